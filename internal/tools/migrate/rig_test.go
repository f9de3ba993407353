package migrate_test

import (
	"bytes"
	"crypto/rand"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/server/servertest"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
	"github.com/stowmq/stowmq/internal/tools/migrate"
)

func TestMain(m *testing.M) { proc.Main(m) }

// rig is a vhost of its own at a source, and a target. The source is StowMQ, or the
// broker whose management URL, with an administrator's login, is in STOWMQ_MIGRATE_URL.
type rig struct {
	*require.Assertions
	t          *testing.T
	vhost      string
	sourceURL  *url.URL
	api        *rabbithole.Client
	isRabbitMQ bool
	// from is connected to the source's vhost, at sourceAddr.
	from       *amqptest.Client
	sourceAddr string
	target     *servertest.Broker
}

func newRig(t *testing.T, target ...func(*server.Server)) *rig {
	t.Helper()
	r := newSource(t)
	r.target = servertest.Start(t, target...)
	return r
}

func newSource(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	r := &rig{Assertions: require.New(t), t: t, vhost: "migrate-" + rand.Text()[:8]}
	address := os.Getenv("STOWMQ_MIGRATE_URL")
	if address == "" {
		address = strings.Replace(servertest.Start(t).HTTPURL, "://", "://guest:guest@", 1)
	}
	var err error
	r.sourceURL, err = url.Parse(address)
	r.NoError(err)
	password, _ := r.sourceURL.User.Password()
	r.api, err = rabbithole.NewClient("http://"+r.sourceURL.Host, r.sourceURL.User.Username(), password)
	r.NoError(err)
	overview, err := r.api.Overview()
	r.NoError(err)
	r.isRabbitMQ = overview.ErlangVersion != ""
	for _, l := range overview.Listeners {
		if l.Protocol == "amqp" {
			r.sourceAddr = net.JoinHostPort(r.sourceURL.Hostname(), strconv.Itoa(int(l.Port)))
		}
	}
	r.NotEmpty(r.sourceAddr, "the source shows no AMQP listener, as when its statistics are disabled")
	r.must(r.api.PutVhost(r.vhost, rabbithole.VhostSettings{}))
	t.Cleanup(func() { r.must(r.api.DeleteVhost(r.vhost)) })
	r.permit(r.sourceURL.User.Username())
	r.from = amqptest.Dial(t, "amqp://"+r.sourceURL.User.String()+"@"+r.sourceAddr+"/"+r.vhost)
	return r
}

func (r *rig) must(response *http.Response, err error) {
	r.t.Helper()
	r.NoError(err)
	r.NoError(response.Body.Close())
	r.Less(response.StatusCode, 300)
}

func (r *rig) permit(user string) {
	r.must(r.api.UpdatePermissionsIn(r.vhost, user, rabbithole.Permissions{Configure: ".*", Write: ".*", Read: ".*"}))
}

// to connects to the migrated vhost.
func (r *rig) to() *amqptest.Client {
	r.t.Helper()
	return amqptest.Dial(r.t, "amqp://"+r.sourceURL.User.String()+"@"+r.target.Addr+"/"+r.vhost)
}

func (r *rig) targetAPI() *rabbithole.Client {
	api, err := rabbithole.NewClient(r.target.HTTPURL, "guest", "guest")
	r.NoError(err)
	return api
}

// migrate runs in this process, with the local broker as the target unless an option says otherwise.
func (r *rig) migrate(options ...func(*migrate.Options)) (output string, err error) {
	var out bytes.Buffer
	err = migrate.Run(r.t.Context(), r.options(&out, options))
	r.t.Logf("%s%v", &out, err)
	return out.String(), err
}

func (r *rig) options(out io.Writer, options []func(*migrate.Options)) migrate.Options {
	o := migrate.Options{
		From: migrate.Endpoint{URL: r.sourceURL.String()}, DataDir: r.target.Config.DataDir, VHosts: []string{r.vhost},
		Window: migrate.DefaultWindow, Out: out, Progress: io.Discard,
	}
	for _, option := range options {
		option(&o)
	}
	return o
}

func (r *rig) succeeds(options ...func(*migrate.Options)) string {
	r.t.Helper()
	output, err := r.migrate(options...)
	r.NoError(err)
	return output
}

func (r *rig) leaves(what string, options ...func(*migrate.Options)) string {
	r.t.Helper()
	output, err := r.migrate(options...)
	r.ErrorIs(err, migrate.ErrIncomplete)
	r.Regexp("Left: "+what, output)
	return output
}

func definitionsOnly(o *migrate.Options) { o.DefinitionsOnly = true }
func messagesOnly(o *migrate.Options)    { o.MessagesOnly = true }
func dryRun(o *migrate.Options)          { o.DryRun = true }
func force(o *migrate.Options)           { o.Force = true }

// reversed moves from the rig's target to its source.
func reversed(o *migrate.Options) { o.From, o.To = o.To, o.From }

// definition is what a policy says.
type definition = rabbithole.PolicyDefinition

func (r *rig) putPolicy(api *rabbithole.Client, name, pattern string, d definition) {
	r.t.Helper()
	r.must(api.PutPolicy(r.vhost, name, rabbithole.Policy{Pattern: pattern, ApplyTo: "all", Definition: d}))
}

// prepareTarget makes the vhost at the target, as someone might before any migration.
func (r *rig) prepareTarget() *amqptest.Client {
	r.t.Helper()
	r.must(r.targetAPI().PutVhost(r.vhost, rabbithole.VhostSettings{}))
	r.must(r.targetAPI().UpdatePermissionsIn(r.vhost, "guest", rabbithole.Permissions{Configure: ".*", Write: ".*", Read: ".*"}))
	return amqptest.Dial(r.t, "amqp://guest:guest@"+r.target.Addr+"/"+r.vhost)
}

// quorum names its limit, since RabbitMQ 3 has no default.
var quorum = amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 20}

// blackHole relays one connection, until its client has sent limit bytes. It
// swallows the rest, and says so on swallowing.
func blackHole(t *testing.T, upstream string, limit int64) (addr string, swallowing <-chan struct{}) {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	full := make(chan struct{}, 1)
	var relaying sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close()
		relaying.Wait()
	})
	relaying.Go(func() {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		defer client.Close()
		broker, err := new(net.Dialer).DialContext(t.Context(), "tcp", upstream)
		if err != nil {
			return
		}
		defer broker.Close()
		relaying.Go(func() { _, _ = io.Copy(client, broker) })
		_, _ = io.CopyN(broker, client, limit)
		full <- struct{}{}
		_, _ = io.Copy(io.Discard, client)
	})
	return listener.Addr().String(), full
}
