package logins

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/server/servertest"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func shovel(uri, from string) string {
	return fmt.Sprintf(`{"value":{"src-uri":%q,"src-queue":%q,"dest-uri":"amqp://","dest-queue":"ann-out"}}`, uri, from)
}

func TestLinkHasItsSettersRightsAndNotThoseOfANamesake(t *testing.T) {
	t.Parallel()
	i := newIssuer(t)
	r := start(t, i.conf)
	r.addNamesake()
	r.want(http.StatusCreated, guest, "PUT vhosts/other", "")
	r.want(http.StatusCreated, guest, "PUT permissions/other/ann", `{"configure":".*","write":".*","read":".*"}`)
	admin := r.dial(guest)
	admin.DurableQueue("ann-out", nil)
	admin.Send("", admin.DurableQueue("ann-in", nil), "hers")
	admin.Send("", admin.DurableQueue("payroll", nil), "not hers")
	ann := i.token("mq.tag:policymaker mq.read:%2F/ann-* mq.write:%2F/amq.default", nil)

	r.want(http.StatusCreated, ann, "PUT parameters/shovel/%2F/own", shovel("amqp://", "ann-in"))
	admin.AwaitDepth("ann-out", 1)
	for name, uri := range map[string]string{"bare": "amqp://", "named": "amqp://ann@"} {
		r.want(http.StatusCreated, ann, "PUT parameters/shovel/%2F/"+name, shovel(uri, "payroll"))
		r.awaitLog("name=" + name + ` reason="ACCESS_REFUSED - read access to queue 'payroll'`)
	}
	r.Equal(1, admin.Depth("payroll"))
	r.Contains(r.want(http.StatusBadRequest, ann, "PUT parameters/shovel/%2F/far", shovel("amqp:///other", "ann-in")), "may not connect to vhost")

	// The link owes nothing to the namesake, and outlasts a restart.
	r.want(http.StatusNoContent, guest, "DELETE users/ann", "")
	r.NoError(r.broker.Stop())
	dir := r.broker.Config.DataDir
	r.broker = servertest.Start(t, configured(t, i.conf, r.log), func(s *server.Server) { s.Config.DataDir = dir })
	admin = r.dial(guest)
	admin.Send("", "ann-in", "hers too")
	r.True(amqptest.Eventually(func() bool { return admin.Depth("ann-out") >= 2 }))
	r.Equal(1, admin.Depth("payroll"))
}

func TestPasswordInALinkIsALoginLikeAnyOther(t *testing.T) {
	t.Parallel()
	i, s := newIssuer(t), startService(t)
	r := start(t, i.conf+s.conf+"auth_backends.3 = http")
	c := r.dial(guest)
	c.DurableQueue("ann-out", nil)
	c.Send("", c.DurableQueue("payroll", nil), "1")
	const scopes = "mq.read:%2F/ann-* mq.write:%2F/amq.default mq.tag:"
	ann, admin := i.token(scopes+"policymaker", nil), i.token(scopes+"administrator", nil)
	const put = "PUT parameters/shovel/%2F/s"

	r.want(http.StatusBadRequest, ann, put, shovel("amqp://guest:guest@/%2F", "payroll"))
	r.awaitLog("may log in from loopback only")
	r.want(http.StatusCreated, ann, put, shovel("amqp://"+r.broker.Addr, "payroll"))
	r.awaitLog("only a link that an administrator has set")
	r.Equal(1, c.Depth("payroll"))

	r.want(http.StatusNoContent, ann, put, shovel("amqp://"+url.UserPassword(bob.name, bob.password).String()+"@/%2F", "payroll"))
	c.AwaitDepth("ann-out", 1)
	r.want(http.StatusNoContent, admin, put, shovel("amqp://guest:guest@/%2F", "payroll"))
}

func TestImportedLinkMayEnterAVHostOfItsFile(t *testing.T) {
	t.Parallel()
	i := newIssuer(t)
	r := start(t, i.conf)
	admin := i.token(everything+" mq.tag:administrator", nil)
	r.want(http.StatusNoContent, admin, "POST definitions", `{"vhosts":[{"name":"shop"}],
		"queues":[{"vhost":"shop","name":"in","durable":true},{"vhost":"shop","name":"out","durable":true}],
		"parameters":[{"vhost":"shop","component":"shovel","name":"s",
			"value":{"src-uri":"amqp:///shop","src-queue":"in","dest-uri":"amqp:///shop","dest-queue":"out"}}]}`)
	c := amqptest.Dial(t, r.url(admin, "shop"))
	c.Send("", "in", "1")
	c.AwaitDepth("out", 1)
}

func TestAnotherNodeActsWithTheCallersRights(t *testing.T) {
	t.Parallel()
	i, log := newIssuer(t), new(logBuffer)
	nodes := clustertest.Start(t, 3, configured(t, i.conf, log)).Nodes
	near, far := &rig{require.New(t), t, nodes[0].Broker, log}, &rig{require.New(t), t, nodes[1].Broker, log}
	near.addNamesake()
	ann := i.token("mq.tag:management mq.configure:*/ann-* mq.read:*/dead mq.write:*/amq.default", nil)

	there := fmt.Sprintf(`{"durable":true,"node":%q}`, nodes[1].Name)
	near.want(http.StatusCreated, ann, "PUT queues/%2F/ann-1", there)
	near.want(http.StatusUnauthorized, ann, "PUT queues/%2F/bob-1", there)

	c := far.dial(guest)
	c.DurableQueue("dead", nil)
	c.DurableQueue("work", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	c.Bind("work", "work", "amq.direct")
	c.Send("", "work", "she may publish there")
	c.Send("amq.direct", "work", "she may not")
	for range 2 {
		far.NoError(c.Take("work").Reject(false))
	}
	c.AwaitDepth("dead", 2)
	counts := near.want(http.StatusOK, ann, "POST queues/%2F/dead/redrive", "{}")
	near.Contains(counts, `"moved":1`)
	near.Contains(counts, `"not_permitted":1`)
}
