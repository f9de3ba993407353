package migrate_test

import (
	"crypto/x509"
	"encoding/pem"
	"math"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	wire "github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/server/servertest"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
	"github.com/stowmq/stowmq/internal/tools/migrate"
)

func TestMessagesArriveAsTheyWere(t *testing.T) {
	r := newRig(t)
	author := r.vhost + "-author"
	r.must(r.api.PutUser(author, rabbithole.UserSettings{Password: "secret"}))
	t.Cleanup(func() { r.must(r.api.DeleteUser(author)) })
	r.permit(author)
	r.from.DurableExchange("orders", "direct", nil)
	for name, args := range map[string]amqp.Table{"main": {"x-max-priority": 5}, "copy": quorum, "blind": nil} {
		r.from.Bind(r.from.DurableQueue(name, args), name, "orders")
	}
	headers := amqptest.EveryFieldType()
	headers["CC"], headers["BCC"] = []any{"copy"}, []any{"blind"}
	rich := amqp.Publishing{
		Headers: headers, ContentType: "text/plain", ContentEncoding: "identity", DeliveryMode: amqp.Persistent, Priority: 4,
		CorrelationId: "c", ReplyTo: "r", Expiration: "3600000", MessageId: "m", Timestamp: time.Unix(1700000000, 0),
		Type: "t", UserId: author, AppId: "a", Body: amqptest.Noise(1, 300_000),
	}
	amqptest.Dial(t, "amqp://"+author+":secret@"+r.sourceAddr+"/"+r.vhost).SendMessages("orders", "main", amqp.Publishing{}, rich)

	output := r.succeeds()
	r.Contains(output, "Moved 4 message(s) in")
	r.Contains(output, "1 of the messages are transient")
	to := amqptest.Dial(t, "amqp://"+author+":secret@"+r.target.Addr+"/"+r.vhost)
	delete(headers, "BCC")
	for name, count := range map[string]int{"main": 2, "copy": 1, "blind": 1} {
		got := to.Drain(name)
		r.Len(got, count, name)
		d := got[0]
		r.Equal([]string{"orders", "main"}, []string{d.Exchange, d.RoutingKey})
		arrived := amqp.Publishing{
			Headers: d.Headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: d.DeliveryMode, Priority: d.Priority,
			CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: d.Expiration, MessageId: d.MessageId, Timestamp: d.Timestamp,
			Type: d.Type, UserId: d.UserId, AppId: d.AppId, Body: d.Body,
		}
		r.Equal(rich, arrived, name)
		r.Zero(r.from.Depth(name))
	}
	users, err := r.targetAPI().ListUsers()
	r.NoError(err)
	for _, user := range users {
		r.NotContains(user.Name, "stowmq-migrate", "the run's own login is gone")
	}
	r.Contains(r.succeeds(), "Definitions: 0 change(s)")
}

func TestDryRunChangesNothing(t *testing.T) {
	r := newRig(t)
	r.from.Send("", r.from.DurableQueue("q", quorum), "1", "2")
	before, err := r.targetAPI().ListDefinitions()
	r.NoError(err)
	output := r.succeeds(dryRun)
	r.Contains(output, `Would create queue "q"`)
	r.Contains(output, `Would move 2 message(s) of queue "q"`)
	after, err := r.targetAPI().ListDefinitions()
	r.NoError(err)
	r.Equal(before, after)
	for _, d := range r.from.Expect("q", "1", "2") {
		r.False(d.Redelivered)
	}
}

func TestResumesAfterAKill(t *testing.T) {
	for name, args := range map[string]amqp.Table{"classic": nil, "quorum": {"x-queue-type": "quorum", "x-delivery-limit": 1}} {
		t.Run(name, func(t *testing.T) {
			const count, window = 3000, 50
			r := newRig(t)
			r.from.Send("", r.from.DurableQueue("q", args), amqptest.Numbers(0, count)...)
			total := r.from.Depth("q")
			relay, swallowing := blackHole(t, r.target.Addr, 40_000)
			common := []string{"migrate", "--from", "amqp://" + r.sourceURL.User.String() + "@" + r.sourceAddr + "/" + r.vhost,
				"--from-http", "http://" + r.sourceURL.Host, "--to", r.target.HTTPURL, "--window", strconv.Itoa(window)}
			run := exec.CommandContext(t.Context(), proc.Binary(t), append(common, "--to-amqp", "amqp://"+relay)...)
			r.NoError(run.Start())
			amqptest.Next(t, swallowing)
			r.NoError(run.Process.Kill())
			r.Error(run.Wait())
			to := r.to()
			r.Less(to.Depth("q"), total)
			r.Positive(to.Depth("q"))

			output, status := proc.Run(t, common...)
			r.Zero(status, output)
			r.NotContains(output, r.sourceURL.User.String())
			r.Zero(r.from.Depth("q"))
			got := to.Drain("q")
			r.LessOrEqual(len(got), total+window)
			seen := make(map[string]bool)
			r.Equal(amqptest.Numbers(0, count), slices.DeleteFunc(amqptest.Bodies(got), func(body string) bool {
				defer func() { seen[body] = true }()
				return seen[body]
			}))
			for _, d := range got {
				r.Empty(d.Headers)
			}
		})
	}
}

func TestATargetsLimitDropsNothing(t *testing.T) {
	for name, args := range map[string]amqp.Table{
		"length":  {"x-max-length": 5},
		"bytes":   {"x-max-length-bytes": 5},
		"refusal": {"x-max-length": 5, "x-overflow": "reject-publish"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.from.Send("", r.from.DurableQueue("q", args), "1", "2", "3", "4", "5")
			r.succeeds(definitionsOnly)
			to := r.to()
			to.Send("", "q", "a", "b")
			r.leaves(`2 message\(s\) in queue "q".* length limit`)
			to.Expect("q", "a", "b", "1", "2", "3")
			r.succeeds()
			to.Expect("q", "4", "5")
		})
	}
}

func TestARefusedMessageStaysWithAllBehindIt(t *testing.T) {
	r := newRig(t, func(s *server.Server) { s.Config.MaxMessageSize = 1000 })
	_, err := r.from.QueueDeclare("q", true, true, false, false, nil) // auto-delete, so a consumer would take it along
	r.NoError(err)
	large := strings.Repeat("x", 2000)
	r.from.Send("", "q", "1", large, "3")
	r.from.Send("", r.from.DurableQueue("z", nil), "next")
	r.leaves(`2 message\(s\) in queue "q".* larger than`, func(o *migrate.Options) { o.Window = 1 })
	r.from.Expect("q", large, "3")
	r.to().Expect("q", "1")
	r.to().Expect("z", "next")
}

func TestFailingRunsDoNotUseUpADeliveryLimit(t *testing.T) {
	r := newRig(t, func(s *server.Server) { s.Config.MaxMessageSize = 1000 })
	large := strings.Repeat("x", 2000)
	r.from.DurableQueue("q", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 1, "x-single-active-consumer": true})
	r.from.Send("", "q", "1", large, "3", "4")
	r.Contains(r.leaves(`.*queue "q".* larger than`), "counts towards its delivery limit of 1")
	r.from.AwaitDepth("q", 3)
	r.Contains(r.leaves(`.*queue "q".* larger than`), "a copy of it is now at the end")
	r.from.AwaitDepth("q", 3)
	r.to().Expect("q", "1")

	r.target = servertest.Start(t)
	r.succeeds()
	r.to().Expect("q", "3", "4", large)
}

func TestAMessageThatWaitsForARetryIsNamed(t *testing.T) {
	r := newRig(t)
	if r.isRabbitMQ {
		t.Skip("RabbitMQ has delayed retries only from 4.3")
	}
	r.from.Send("", r.from.DurableQueue("q", amqp.Table{"x-delayed-retry-min": 3_600_000}), "waits", "moves")
	r.NoError(r.from.Take("q").Reject(true))
	r.from.AwaitDepth("q", 1)
	r.leaves(`1 message\(s\) in queue "q".* wait for a retry`)
	r.to().Expect("q", "moves")
}

func TestAKilledRunsLoginGoesEvenWithNothingToMove(t *testing.T) {
	r := newRig(t)
	dead, live := "stowmq-migrate-"+strconv.Itoa(math.MaxInt32), "stowmq-migrate-"+strconv.Itoa(os.Getpid())
	elsewhere := "stowmq-migrate-" + strconv.Itoa(math.MaxInt32-1)
	for _, name := range []string{dead, live, elsewhere} {
		r.must(r.targetAPI().PutUser(name, rabbithole.UserSettings{Password: "unknown"}))
	}
	r.must(r.targetAPI().UpdatePermissionsIn("/", elsewhere, rabbithole.Permissions{}))
	amqptest.Dial(t, "amqp://"+elsewhere+":unknown@"+r.target.Addr)
	r.succeeds(definitionsOnly)
	_, err := r.targetAPI().GetUser(dead)
	r.ErrorContains(err, "404")
	for _, name := range []string{live, elsewhere} {
		_, err = r.targetAPI().GetUser(name)
		r.NoError(err)
	}
}

func TestWhatCannotMoveIsNamed(t *testing.T) {
	r := newRig(t)
	r.from.DurableQueue("differs", nil)
	r.succeeds(definitionsOnly)
	to := r.to()
	_, err := to.QueueDelete("differs", false, false, false)
	r.NoError(err)
	to.DurableQueue("differs", quorum)

	other := r.from.Sibling()
	_, err = other.QueueDeclare("exclusive", false, false, true, false, nil)
	r.NoError(err)
	r.from.DurableQueue("held", nil)
	r.from.DurableQueue("consumed", nil)
	r.from.DurableQueue("brittle", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 0})
	for _, name := range []string{"differs", "exclusive", "held", "consumed", "brittle"} {
		r.from.Send("", name, "1", "2")
	}
	other.Take("held")
	r.NoError(other.Qos(1, 0, false))
	other.Receive(other.Subscribe("consumed", "", nil), "1")

	output := r.leaves(`2 message\(s\) in queue "differs".* refused`)
	r.Regexp(`2 message\(s\) in queue "exclusive".* exclusive to`, output)
	r.Regexp(`1 message\(s\) in queue "held".* unacked`, output)
	r.Regexp(`2 message\(s\) in queue "consumed".* has consumers`, output)
	r.Regexp(`2 message\(s\) in queue "brittle".* delivery limit of 0`, output)
	to.Expect("held", "2")
	r.Zero(to.Depth("consumed") + to.Depth("differs") + to.Depth("brittle"))

	r.leaves(`1 message\(s\) in queue "consumed".* unacked`, messagesOnly, force)
	to.Expect("differs", "1", "2")
	to.Expect("brittle", "1", "2")
	to.Expect("consumed", "2")
}

func TestTransientMessagesCanBeMadeToLast(t *testing.T) {
	r := newRig(t)
	r.from.SendMessages("", r.from.DurableQueue("q", nil), amqp.Publishing{Body: []byte("1")})
	r.NotContains(r.succeeds(func(o *migrate.Options) { o.Persistent = true }), "transient")
	r.NoError(r.target.Stop())
	dir := r.target.Config.DataDir
	r.target = servertest.Start(t, func(s *server.Server) { s.Config.DataDir = dir })
	r.to().Expect("q", "1")
}

func TestTheTargetsLoginsStay(t *testing.T) {
	r := newRig(t)
	boss := r.vhost + "-boss"
	r.must(r.api.PutUser(boss, rabbithole.UserSettings{Password: "old"}))
	t.Cleanup(func() { r.must(r.api.DeleteUser(boss)) })
	r.must(r.api.UpdatePermissionsIn(r.vhost, boss, rabbithole.Permissions{Configure: "^$", Write: "^$", Read: ".*"}))
	r.must(r.targetAPI().PutUser(boss, rabbithole.UserSettings{Password: "n@w/", Tags: rabbithole.UserTags{"administrator"}}))
	r.from.Send("", r.from.DurableQueue("q", nil), "1")
	asBoss := func(o *migrate.Options) {
		o.To = migrate.Endpoint{URL: "amqp://" + boss + "@" + r.target.Addr, HTTP: r.target.HTTPURL + "/#/queues", Password: "n@w/"}
	}
	r.Contains(r.succeeds(asBoss), `user "`+boss+`" is at the target already`)
	r.succeeds(asBoss)
	r.to().Expect("q", "1")
}

func TestAClusterTakesMessagesThroughAnyNode(t *testing.T) {
	r := newSource(t)
	c := clustertest.Start(t, 3)
	r.from.Bind(r.from.DurableQueue("safe", quorum), "k", "amq.direct")
	r.from.Bind(r.from.DurableQueue("plain", nil), "k", "amq.direct")
	r.from.Send("amq.direct", "k", amqptest.Numbers(0, 600)...)
	r.target = c.Nodes[0].Broker
	r.succeeds(definitionsOnly)
	r.target = c.Nodes[1].Broker
	r.succeeds()
	for _, name := range []string{"safe", "plain"} {
		to := r.to()
		for _, d := range to.Receive(to.Subscribe(name, "", nil), amqptest.Numbers(0, 600)...) {
			r.Equal("amq.direct", d.Exchange)
		}
	}

	plain, err := r.targetAPI().GetQueue(r.vhost, "plain")
	r.NoError(err)
	r.Equal(c.Nodes[0].Config.NodeName, plain.Node)
	c.Nodes[0].Stop() // so its publishes are nacked
	r.from.Send("", "plain", "1", "2")
	r.leaves(`2 message\(s\) in queue "plain".* refused a message`, messagesOnly)
	r.from.Expect("plain", "1", "2")

	_, err = r.migrate(func(o *migrate.Options) { o.From.URL = c.Nodes[2].HTTPURL })
	r.ErrorContains(err, "same broker or cluster")
}

func TestMixedUpAddressesMoveNothing(t *testing.T) {
	r := newRig(t)
	r.from.Send("", r.from.DurableQueue("q", nil), "1")
	r.succeeds(definitionsOnly)
	r.to().Send("", "q", "a")
	_, err := r.migrate(func(o *migrate.Options) { o.From.URL = r.target.HTTPURL })
	r.ErrorContains(err, "same broker")
	_, err = r.migrate(func(o *migrate.Options) { o.From.AMQP = "amqp://" + r.target.Addr })
	r.ErrorContains(err, "same broker")
	r.leaves(`1 message.*(not StowMQ|different brokers)`, func(o *migrate.Options) {
		o.To = migrate.Endpoint{URL: r.target.HTTPURL, AMQP: "amqp://" + r.sourceURL.User.String() + "@" + r.sourceAddr}
	})
	_, err = r.migrate(func(o *migrate.Options) { o.From.URL = "http://guest:wrong-secret@" + r.sourceURL.Host })
	r.ErrorContains(err, "401")
	r.NotContains(err.Error(), "wrong-secret")
	_, err = r.migrate(func(o *migrate.Options) { o.VHosts = []string{r.vhost + "-typo"} })
	r.ErrorContains(err, "has no vhost")
	r.from.Expect("q", "1")
	r.to().Expect("q", "a")
}

func TestOverTLS(t *testing.T) {
	donor := httptest.NewTLSServer(nil) // for its certificate, which is good for 127.0.0.1
	donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "pair.pem")
	require.NoError(t, os.WriteFile(file, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))
	r := newRig(t, func(s *server.Server) {
		s.Config.AMQPSAddrs, s.Config.HTTPSAddrs = []string{"127.0.0.1:0"}, []string{"127.0.0.1:0"}
		s.Config.TLS.CertFile, s.Config.TLS.KeyFile = file, file
		s.Config.ManagementTLS = s.Config.TLS
	})
	r.from.Send("", r.from.DurableQueue("q", nil), "1")
	to := migrate.Endpoint{URL: "https://" + r.target.Config.HTTPSAddrs[0]}
	_, err = r.migrate(func(o *migrate.Options) { o.To = to })
	r.ErrorContains(err, "certificate")
	to.CAFile = file
	r.succeeds(func(o *migrate.Options) { o.To = to })
	r.to().Expect("q", "1")
}

func TestOnlyAnAdministratorPublishesToAPinnedQueue(t *testing.T) {
	t.Parallel()
	r := &rig{Assertions: require.New(t), t: t, target: servertest.Start(t)}
	amqptest.Dial(t, r.target.URL).DurableQueue("q", nil)
	r.must(r.targetAPI().PutUser("app", rabbithole.UserSettings{Password: "app"}))
	r.must(r.targetAPI().UpdatePermissionsIn("/", "app", rabbithole.Permissions{Configure: ".*", Write: ".*", Read: ".*"}))
	for _, c := range []struct {
		login, queue string
		code         int
	}{{"app:app", "q", amqp.AccessRefused}, {"guest:guest", "missing", amqp.NotFound}, {"guest:guest", "", amqp.NotFound}} {
		conn, err := amqp.DialConfig("amqp://"+c.login+"@"+r.target.Addr, amqp.Config{Properties: amqp.Table{wire.PinnedQueue: c.queue}})
		r.NoError(err)
		ch, err := conn.Channel()
		r.NoError(err)
		closed := ch.NotifyClose(make(chan *amqp.Error, 1))
		r.NoError(ch.PublishWithContext(t.Context(), "", "q", false, false, amqp.Publishing{}))
		r.Equal(c.code, amqptest.Next(t, closed).Code)
		r.NoError(conn.Close())
	}
	r.Zero(amqptest.Dial(t, r.target.URL).Depth("q"))
}
