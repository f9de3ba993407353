package migrate_test

import (
	"context"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/server/servertest"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
	"github.com/stowmq/stowmq/internal/tools/migrate"
)

// followingRun is one in this process, and its output.
type followingRun struct {
	*rig
	// stop is Ctrl-C, and returns the run's outcome.
	stop func() error

	mu  sync.Mutex
	out strings.Builder
	// read is how much of it await has passed.
	read int
}

func (r *rig) follow(options ...func(*migrate.Options)) *followingRun {
	r.t.Helper()
	f := &followingRun{rig: r}
	ctx, cancel := context.WithCancel(r.t.Context())
	o, outcome := r.options(f, options), make(chan error, 1)
	o.Follow = true
	go func() { outcome <- migrate.Run(ctx, o) }()
	f.stop = sync.OnceValue(func() error {
		cancel()
		return <-outcome
	})
	r.t.Cleanup(func() {
		err := f.stop()
		r.t.Logf("%s%v", f.output(), err)
	})
	f.await("Following the source")
	return f
}

func (f *followingRun) Write(line []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.out.Write(line)
}

func (f *followingRun) output() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.out.String()
}

// await waits for output behind what it has last found.
func (f *followingRun) await(pattern string) {
	f.t.Helper()
	expr := regexp.MustCompile(pattern)
	f.True(amqptest.Eventually(func() bool { return expr.MatchString(f.output()[f.read:]) }), "the run does not say %s", pattern)
	f.read += expr.FindStringIndex(f.output()[f.read:])[1]
}

func TestFollowingWaitsForConsumersAndKeepsTheOrder(t *testing.T) {
	r := newRig(t)
	r.from.Send("", r.from.DurableQueue("q", nil), "1", "2", "3")
	r.from.DurableQueue("retry", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "q"})
	old := r.from.Sibling()
	r.NoError(old.Qos(1, 0, false))
	old.Receive(old.Subscribe("q", "old", nil), "1")
	f := r.follow()
	f.await(`Waiting: 2 message\(s\) in queue "q".* has consumers`)
	f.await(`Waiting: .* queue "retry".* dead letters go to`)
	r.from.Send("", "retry", "later")
	to := r.to()

	r.NoError(old.Cancel("old", false))
	f.await(`Waiting: .* queue "q".* unacked`)
	r.Zero(to.Depth("q"))
	r.NoError(old.Close())
	f.await(`Waiting: 3 message\(s\) in queue "q".* once it has one at the target`)
	deliveries := to.Subscribe("q", "", nil)
	to.Receive(deliveries, "1", "2", "3")
	to.Expect("retry", "later")
	r.from.Send("", "q", amqptest.Numbers(4, 600)...)
	to.Receive(deliveries, amqptest.Numbers(4, 600)...)

	back := r.from.Subscribe("q", "", nil)
	f.await(`Waiting: .* queue "q".* has consumers`)
	r.from.Send("", "q", "stays")
	r.NoError(r.from.Receive(back, "stays")[0].Ack(false))
	r.NoError(f.stop())
	r.Contains(f.output(), "Moved 601 message(s) in")
}

func TestFollowingCopiesWhatIsNewAndNothingElse(t *testing.T) {
	r := newRig(t)
	r.putPolicy(r.api, "cap", "^q$", definition{"max-length": 100})
	r.from.DurableQueue("q", nil)
	f := r.follow()
	r.putPolicy(r.targetAPI(), "cap", "^q$", definition{"max-length": 200})
	to := r.to()
	to.Send("", "q", "a", "b")

	_, err := r.from.QueueDeclare("passing", false, true, false, false, nil)
	r.NoError(err)
	r.from.Bind(r.from.DurableQueue("new", quorum), "k", r.from.DurableExchange("x", "direct", nil))
	r.from.Send("x", "k", "1")
	f.await(`Copied binding "x -> queue new`)
	to.Expect("new", "1")
	r.False(to.HasQueue("passing"))
	policy, err := r.targetAPI().GetPolicy(r.vhost, "cap")
	r.NoError(err)
	r.EqualValues(200, policy.Definition["max-length"])

	r.putPolicy(r.api, "cap", "^q$", definition{"max-length": 1})
	f.await(`Refused: policy "cap".* worse for the messages of queue "q"`)
	r.Equal(2, to.Depth("q"))
	_, err = r.from.QueueDelete("new", false, false, false)
	r.NoError(err)
	f.await(`queue "new".* has gone from the source`)
	r.True(to.HasQueue("new"))
	r.ErrorIs(f.stop(), migrate.ErrIncomplete)
	r.Contains(f.output(), `Left: policy "cap"`)
}

func TestFollowingSaysWhenTheSourceIsIdle(t *testing.T) {
	r := newRig(t)
	r.from.Send("", r.from.DurableQueue("q", quorum), "1")
	f := r.follow()
	f.await("Caught up: (.|\n)*Idle: ")
	r.Equal(1, r.to().Depth("q"))
	r.from.Send("", "q", "2")
	f.await("Caught up: ")
	r.NoError(f.stop())
	r.to().Expect("q", "1", "2")
}

func TestFollowingDoesNotClearPublishersWhileTheTargetLacksSomething(t *testing.T) {
	r := newRig(t)
	user := r.vhost + "-user"
	r.must(r.api.PutUser(user, rabbithole.UserSettings{Password: "secret", Tags: rabbithole.UserTags{"administrator"}}))
	t.Cleanup(func() { r.must(r.api.DeleteUser(user)) })
	r.permit(user)
	r.from.DurableQueue("q", nil)
	r.succeeds(definitionsOnly)
	atSource, err := r.api.GetUser(user)
	r.NoError(err)
	r.must(r.api.PutUser(user, rabbithole.UserSettings{PasswordHash: atSource.PasswordHash, Tags: rabbithole.UserTags{"monitoring"}}))
	to := r.to()
	to.Bind("q", "deleted", "amq.direct")
	to.DurableExchange("x", "fanout", nil)
	r.from.DurableExchange("x", "direct", nil)

	f := r.follow()
	f.await(`Caught up in part: .* exchange "x"`)
	r.Regexp(`only the target has it\n    for binding "amq.direct -> queue q`, f.output())
	r.Contains(f.output(), `user "`+user+`" is at the target already`)
	r.NotContains(f.output(), "may switch")
}

func TestFollowingWaitsForRoom(t *testing.T) {
	for name, args := range map[string]amqp.Table{
		"drop-head":      {"x-max-length": 5},
		"bytes":          {"x-max-length-bytes": 5},
		"reject-publish": {"x-queue-type": "quorum", "x-delivery-limit": 1, "x-max-length": 5, "x-overflow": "reject-publish"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.from.Send("", r.from.DurableQueue("q", args), "1", "2", "3", "4", "5")
			r.succeeds(definitionsOnly)
			to := r.to()
			to.Send("", "q", "a", "b", "c")
			f := r.follow()
			f.await(`Waiting: 3 message\(s\) in queue "q".* length limit(.|\n)*Behind: `)
			for _, want := range []string{"a", "b", "c", "1", "2", "3", "4", "5"} {
				d := to.Take("q")
				r.Equal(want, string(d.Body))
				r.NoError(d.Ack(false))
			}
			r.NoError(f.stop())
			r.Zero(to.Depth("q"))
		})
	}
}

func TestFollowingOutlastsTheTargetWithoutUsingUpADeliveryLimit(t *testing.T) {
	addr := proc.FixedAddrs(t, 1)
	r := newRig(t, func(s *server.Server) { s.Config.MaxMessageSize, s.Config.AMQPAddrs = 1000, addr })
	large := strings.Repeat("x", 2000)
	r.from.DurableQueue("q", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 1})
	f := r.follow()
	f.await("Caught up")
	r.from.Send("", "q", large, "2", "3")
	f.await(`Waiting: 3 message\(s\) in queue "q".* larger than`)
	r.NoError(r.target.Stop())
	f.await(`Waiting: 3 message\(s\) in queue "q".* AMQP at`)
	dir := r.target.Config.DataDir
	r.target = servertest.Start(t, func(s *server.Server) { s.Config.DataDir, s.Config.AMQPAddrs = dir, addr })
	r.to().Expect("q", large, "2", "3")
	r.NoError(f.stop())
}

func TestFollowingOutlastsTheLossOfItsLogin(t *testing.T) {
	r := newRig(t)
	r.from.Send("", r.from.DurableQueue("q", nil), "1")
	f := r.follow()
	f.await("Caught up")
	r.must(r.targetAPI().DeleteUser("stowmq-migrate-" + strconv.Itoa(os.Getpid())))
	r.from.Send("", "q", "2")
	r.to().Expect("q", "1", "2")
}

func TestTwoRunsDoNotFollowOneQueue(t *testing.T) {
	r := newRig(t)
	r.from.DurableQueue("q", nil)
	r.from.DurableQueue("other", nil)
	r.succeeds(definitionsOnly)
	remote := func(o *migrate.Options) { o.To.URL = r.target.HTTPURL }
	r.must(r.targetAPI().PutUser("app", rabbithole.UserSettings{Password: "app"}))
	r.must(r.targetAPI().UpdatePermissionsIn("/", "app", rabbithole.Permissions{}))
	pretender, err := amqp.DialConfig("amqp://app:app@"+r.target.Addr, amqp.Config{Properties: amqp.Table{"stowmq_following": "{}"}})
	r.NoError(err)
	defer pretender.Close()
	f := r.follow(remote, only("q"))
	f.await("Caught up")
	var refusals sync.WaitGroup
	for way, option := range map[string]func(*migrate.Options){"the other way": reversed, "the same way": func(o *migrate.Options) { o.Follow = true }} {
		refusals.Go(func() {
			if _, err := r.migrate(remote, option); err == nil || !strings.Contains(err.Error(), "another run follows it "+way) {
				t.Errorf("a run %s ends with %v", way, err)
			}
		})
	}
	refusals.Wait()

	r.follow(remote, reversed, only("other"))
	r.to().Send("", "other", "back")
	r.from.Send("", "q", "forth")
	r.from.Expect("other", "back")
	r.to().Expect("q", "forth")
}

func TestALocalBrokerIsASourceAndItsDelayedMessagesAreNamed(t *testing.T) {
	r := newRig(t)
	to := r.prepareTarget()
	to.Bind(to.DurableQueue("q", nil), "k", to.DurableExchange("later", "x-delayed-message", amqp.Table{"x-delayed-type": "direct"}))
	to.SendMessages("later", "k", amqptest.Delayed("waits", 3_600_000), amqptest.Persistent("moves"))
	r.leaves(`1 message\(s\) in exchange "later".* wait for their delay`, reversed)
	r.from.Expect("q", "moves")
	for _, api := range []*rabbithole.Client{r.api, r.targetAPI()} {
		users, err := api.ListUsers()
		r.NoError(err)
		for _, user := range users {
			r.NotContains(user.Name, "stowmq-migrate")
		}
	}
}
