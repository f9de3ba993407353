package linking_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func newNamedSite(t *testing.T, name string) *site {
	return newSite(t, func(s *server.Server) { s.Config.ClusterName = name })
}

// setUpstream sets one in the vhost "/".
func (s *site) setUpstream(name, uri string, settings object) {
	s.t.Helper()
	value := object{"uri": uri, "reconnect-delay": 0.05}
	maps.Copy(value, settings)
	s.call("PUT parameters/federation-upstream/%2F/"+name, object{"value": value})
}

// federate gives a policy to all whose names begin with "fed".
func (s *site) federate(key, value string) {
	s.t.Helper()
	s.call("PUT policies/%2F/fed", object{"pattern": "^fed", "definition": object{key: value}})
}

// follow federates with one upstream, named "up".
func (s *site) follow(up *site, settings object) {
	s.t.Helper()
	s.setUpstream("up", up.URL, settings)
	s.federate("federation-upstream", "up")
}

// awaitLinks waits until the links are exactly these, each as "STATE NAME".
func (s *site) awaitLinks(want ...string) (statuses []links.Status) {
	s.t.Helper()
	isMet := amqptest.Eventually(func() bool {
		statuses = s.server.Links().Statuses(s.t.Context())
		return slices.EqualFunc(statuses, want, func(s links.Status, w string) bool { return string(s.State)+" "+s.Name == w })
	})
	require.True(s.t, isMet, "the links are %+v", statuses)
	return statuses
}

func (s *site) awaitConsumers(queue string, count int) {
	s.t.Helper()
	require.True(s.t, amqptest.Eventually(func() bool { return s.Inspect(queue).Consumers == count }), "%s never has %d consumers", queue, count)
}

func TestPolicyChoosesUpstreams(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.call("PUT vhosts/far", object{})
	for _, name := range []string{"east", "west"} {
		s.setUpstream(name, "amqp:///far", nil)
	}
	s.DurableQueue("fed", nil)
	s.DurableQueue("fed of a link", amqp.Table{"x-internal-purpose": "federation"})
	s.Must(s.ExchangeDeclare("fed internal", "fanout", true, false, true, false, nil))

	s.federate("federation-upstream-set", "all")
	status := s.awaitLinks("running fed <- east", "running fed <- west")[0]
	assert.Equal(t, links.FederationStatus{Upstream: "east", Policy: "fed", ConsumerTag: "federation-link-east"}, status.Federation)
	s.federate("federation-upstream-pattern", "^w")
	s.awaitLinks("running fed <- west")
	s.federate("federation-upstream-set", "some")
	s.awaitLinks()
	s.call("PUT parameters/federation-upstream-set/%2F/some", object{"value": []object{{"upstream": "east"}, {"upstream": "east", "queue": "other"}, {"upstream": "none"}}})
	s.awaitLinks("running fed <- east", "running fed <- east (other)")
	assert.Contains(t, s.call("GET queues/far?columns=name", nil), `"other"`)
	s.call("DELETE parameters/federation-upstream/%2F/east", nil)
	s.awaitLinks()
}

func TestFederationIsValidated(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	policy := func(definition object) object { return object{"pattern": "", "definition": definition} }
	for _, c := range []struct {
		path   string
		body   object
		reason string
	}{
		{"parameters/federation-upstream", object{"value": object{"max-hops": 1}}, `Key \"uri\" not found in bad`},
		{"parameters/federation-upstream-set", object{"value": []object{{"upstream": "u", "uri": here}}}, "Unrecognised terms"},
		{"policies", policy(object{"federation-upstream": "u", "federation-upstream-set": "all"}), "together"},
		{"policies", policy(object{"federation-upstream": 1}), "expected a string"},
		{"policies", policy(object{"federation-upstream-pattern": "("}), "invalid pattern"},
		{"operator-policies", policy(object{"federation-upstream": "u"}), "not an operator policy setting"},
	} {
		status, answer := callAs(t, s.HTTPURL, "guest", "PUT "+c.path+"/%2F/bad", c.body)
		assert.Equal(t, http.StatusBadRequest, status, answer)
		assert.Contains(t, answer, c.reason)
	}
}

func TestCopiedUpstreamIsStoppedUntilItIsRestarted(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.DurableQueue("fed", nil)
	s.federate("federation-upstream", "up")
	s.call("POST definitions?links_stopped=true", object{"parameters": []object{
		{"vhost": "/", "component": "federation-upstream", "name": "up", "value": object{"uri": here, "queue": "source"}},
	}})
	id := s.awaitLinks("stopped fed <- up (source)")[0].ID
	assert.False(t, s.HasQueue("source"))
	require.NoError(t, s.server.Links().Restart(t.Context(), event.Actor{}, id, topology.Operator))
	s.awaitLinks("running fed <- up (source)")
	assert.True(t, s.HasQueue("source"))
}

func TestSetCannotBorrowAnUpstreamsRights(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.call("PUT vhosts/secret", object{})
	s.call("PUT users/pam", object{"password": "pam", "tags": "policymaker"})
	s.call("PUT permissions/%2F/pam", object{"configure": "", "write": "", "read": ""})
	s.setUpstream("up", "amqp:///secret", object{"queue": "public"})
	s.DurableQueue("fed", nil)
	s.federate("federation-upstream-set", "mine")
	asPam := func(path string, value any) (int, string) {
		return callAs(t, s.HTTPURL, "pam", "PUT parameters/"+path, object{"value": value})
	}
	for link, member := range map[string]object{
		"stopped fed <- up (payroll)": {"upstream": "up", "queue": "payroll"},
		"stopped fed <- up (public)":  {"upstream": "up", "trust-user-id": true},
		"running fed <- up (public)":  {"upstream": "up", "prefetch-count": 1},
	} {
		status, answer := asPam("federation-upstream-set/%2F/mine", []object{member})
		require.Less(t, status, http.StatusMultipleChoices, answer)
		s.awaitLinks(link)
	}
	_, answer := asPam("federation-upstream/%2F/up", object{"uri": "amqp:///secret"})
	assert.Contains(t, answer, "may not connect to vhost")

	// Her own upstream runs, and may not touch a queue.
	asPam("federation-upstream/%2F/up", object{"uri": here, "queue": "public"})
	s.await(hasFailedFor("ACCESS_REFUSED"))
}

func TestQueueLinkFetchesOnlyForAConsumerWithRoom(t *testing.T) {
	t.Parallel()
	const prefetch, count = 5, 100
	up, down := newSite(t), newSite(t)
	up.Send("", up.DurableQueue("fed", nil), amqptest.Numbers(1, count)...)
	down.DurableQueue("fed", nil)
	down.follow(up, object{"prefetch-count": prefetch})
	down.awaitLinks("running fed <- up")

	down.await(func(s links.Status) bool { return s.Backlog == count })

	down.Must(down.Qos(1, 0, false))
	deliveries := down.Subscribe("fed", "slow", nil)
	first := amqptest.Next(t, deliveries)
	up.awaitConsumers("fed", 0)
	assert.GreaterOrEqual(t, up.Depth("fed"), count-5*prefetch)

	down.Must(first.Ack(false))
	for _, want := range amqptest.Numbers(2, count) {
		d := amqptest.Next(t, deliveries)
		require.Equal(t, want, string(d.Body))
		down.Must(d.Ack(false))
	}
	up.awaitConsumers("fed", 1)
	down.Must(down.Cancel("slow", false))
	up.awaitConsumers("fed", 0)

	// It notices the loss of its upstream while it is idle.
	up.call("DELETE users/guest", nil)
	down.await(hasFailedFor("source"))
}

func TestQueueLinkPushesNothingOutOfAShortQueue(t *testing.T) {
	t.Parallel()
	up, down := newSite(t), newSite(t)
	up.Send("", up.DurableQueue("fed", nil), amqptest.Numbers(1, 20)...)
	down.Must(down.Qos(1, 0, false))
	deliveries := down.Subscribe(down.DurableQueue("fed", amqp.Table{"x-max-length": 5}), "", nil)
	down.follow(up, nil)
	down.await(isHeldFor("is full"))
	for _, n := range amqptest.Numbers(1, 20) {
		down.Must(down.Receive(deliveries, n)[0].Ack(false))
	}
}

func TestQueuesThatFederateEachOtherServeWhoeverConsumes(t *testing.T) {
	t.Parallel()
	a, b := newSite(t), newSite(t)
	a.Bind(a.DurableQueue("fed", nil), "key", "amq.direct")
	b.DurableQueue("fed", nil)
	b.DurableQueue("bystander", nil)
	a.follow(b, object{"trust-user-id": true})
	b.follow(a, nil)
	headers := amqptest.EveryFieldType()
	headers["CC"] = []any{"bystander"}
	a.SendMessages("amq.direct", "key", amqp.Publishing{Headers: headers, UserId: "guest", Body: []byte("1")})
	sent := a.Take("fed")
	a.Must(sent.Reject(true))

	// passTo has a consumer get the message, and give it back once the links are idle.
	passTo := func(to, from *site) amqp.Delivery {
		d := amqptest.Next(t, to.Subscribe("fed", "c", nil))
		assert.Equal(t, 1, to.Inspect("fed").Consumers, "the other link is consuming")
		to.Must(to.Cancel("c", false))
		from.awaitConsumers("fed", 0)
		to.Must(d.Reject(true))
		return d
	}
	d := passTo(b, a)
	visit := func(from *site, count int64) amqp.Table {
		return amqp.Table{"uri": "amqp://" + from.Addr + "/", "queue": "fed", "redelivered": true, "visit-count": count}
	}
	want := sent.Headers
	want["x-original-cc"], want["x-original-exchange"], want["x-original-routing-key"] = want["CC"], "amq.direct", "key"
	want["x-received-from"] = []any{visit(a, 1)}
	delete(want, "CC")
	assert.Equal(t, want, d.Headers)
	assert.Equal(t, []string{"", "fed", ""}, []string{d.Exchange, d.RoutingKey, d.UserId})
	assert.Zero(t, b.Depth("bystander"))

	passTo(a, b)
	want["x-received-from"] = []any{visit(a, 2), visit(b, 1)}
	assert.Equal(t, want, passTo(b, a).Headers)
}

// awaitBindings waits until the keys of the bindings from the exchange "fed" to others are these, in order.
func (s *site) awaitBindings(want ...string) {
	s.t.Helper()
	var keys []string
	isMet := amqptest.Eventually(func() bool {
		keys = nil
		for b := range s.server.Links().Broker.State().Bindings("/", "fed") {
			if b.ToExchange {
				keys = append(keys, string(b.RoutingKey))
			}
		}
		slices.Sort(keys)
		return slices.Equal(keys, want)
	})
	require.True(s.t, isMet, "the keys are %q", keys)
}

const outpostQueue = "federation: fed -> down"

func TestExchangeLinkFollowsBindingsAndKeepsItsBacklog(t *testing.T) {
	t.Parallel()
	up, down := newNamedSite(t, "up"), newNamedSite(t, "down")
	down.Bind(down.DurableQueue("out", nil), "a.*", down.DurableExchange("fed", "topic", nil))
	down.Bind(down.DurableQueue("also", nil), "a.*", "fed")
	down.follow(up, object{"trust-user-id": true})
	id := down.awaitLinks("running fed <- up")[0].ID
	up.awaitBindings("a.*")
	up.Send("fed", "b.1", "unwanted")
	up.SendMessages("fed", "a.1", amqp.Publishing{UserId: "guest", Body: []byte("1")})
	d := down.Expect("out", "1")[0]
	assert.Equal(t, []string{"fed", "a.1", "guest"}, []string{d.Exchange, d.RoutingKey, d.UserId})
	assert.Equal(t, amqp.Table{"x-received-from": []any{
		amqp.Table{"uri": "amqp://" + up.Addr + "/", "exchange": "fed", "redelivered": false, "cluster-name": "up", "vhost": "/"},
	}}, d.Headers)

	down.Bind("out", "b.*", "fed")
	down.Must(down.QueueUnbind("also", "a.*", "fed", nil))
	up.awaitBindings("a.*", "b.*")

	// While it is stopped, messages wait, and a binding goes stale.
	down.call("POST definitions?links_stopped=true", object{"parameters": []object{
		{"vhost": "/", "component": "federation-upstream", "name": "up", "value": object{"uri": up.URL, "message-ttl": 1}},
	}})
	up.awaitConsumers(outpostQueue, 0)
	up.Send("fed", "a.1", "no longer wanted")
	up.Send("fed", "b.1", "2")
	down.Must(down.QueueUnbind("out", "a.*", "fed", nil))
	// An earlier start has left the second exchange half made.
	up.Must(up.ExchangeDeclare(outpostQueue+" A", "fanout", true, true, true, false, nil))
	require.NoError(t, down.server.Links().Restart(t.Context(), event.Actor{}, id, topology.Operator))
	down.Expect("out", "2")
	up.awaitBindings("b.*")
	assert.Contains(t, down.log.String(), "keeps its old arguments")

	down.call("DELETE policies/%2F/fed", nil)
	up.awaitBindings()
	assert.False(t, up.HasQueue(outpostQueue) || up.HasExchange(outpostQueue+" A") || up.HasExchange(outpostQueue+" B"))
}

func TestExchangeLinkMissesNothingThroughRestarts(t *testing.T) {
	t.Parallel()
	up, down := newNamedSite(t, "up"), newNamedSite(t, "down")
	down.Bind(down.DurableQueue("out", nil), "", down.DurableExchange("fed", "fanout", nil))
	settings := object{"resource-cleanup-mode": "never"}
	down.follow(up, settings)
	down.awaitLinks("running fed <- up")
	for _, n := range amqptest.Numbers(1, 100) {
		if strings.HasSuffix(n, "0") {
			down.setUpstream("up", up.URL, settings)
		}
		up.Send("fed", "", n)
	}
	down.Expect("out", amqptest.Numbers(1, 100)...)
	down.call("DELETE policies/%2F/fed", nil)
	layout{node: down}.awaitRelease()
	assert.True(t, up.HasQueue(outpostQueue))
}

func TestExchangeLinkWaitsForAnotherConsumerToGo(t *testing.T) {
	t.Parallel()
	up, down := newNamedSite(t, "up"), newNamedSite(t, "down")
	up.Send("", up.DurableQueue(outpostQueue, nil), "1", "2")
	ghost := amqptest.Dial(t, up.URL)
	ghost.Must(ghost.Qos(1, 0, false))
	amqptest.Next(t, ghost.Subscribe(outpostQueue, "", nil))
	down.Bind(down.DurableQueue("out", nil), "", down.DurableExchange("fed", "fanout", nil))
	down.follow(up, nil)
	down.await(hasFailedFor("has a consumer"))
	ghost.Must(ghost.Close())
	down.Expect("out", "1", "2")
}

func TestHopsBoundBindingsAndMessagesInARing(t *testing.T) {
	for hops, want := range map[int][3]int{1: {1, 1, 0}, 2: {1, 1, 1}, 9: {1, 1, 1}} {
		t.Run(fmt.Sprint(hops), func(t *testing.T) {
			t.Parallel()
			ring := []*site{newNamedSite(t, "a"), newNamedSite(t, "b"), newNamedSite(t, "c")}
			for _, s := range ring {
				s.DurableExchange("fed", "direct", nil)
				s.Bind(s.DurableQueue("out", nil), "all", "fed")
			}
			ring[2].Bind("out", "far", "fed")
			for i, s := range ring {
				s.follow(ring[(i+2)%3], object{"max-hops": hops})
			}
			if hops == 1 {
				ring[0].awaitBindings("all")
				ring[1].awaitBindings("all", "far")
				ring[2].awaitBindings("all")
			} else { // none comes back to where it was made
				ring[0].awaitBindings("all", "all", "far")
				ring[1].awaitBindings("all", "all", "far")
				ring[2].awaitBindings("all", "all")
			}
			// A broker's own message, sent once it has had the first, shows the next that no more will come.
			ring[0].Send("fed", "all", "first")
			for i, from := range ring {
				marker, to, got := fmt.Sprint("after ", i), ring[(i+1)%3], 0
				from.Send("fed", "all", marker)
				for d := to.Take("out"); string(d.Body) != marker; d = to.Take("out") {
					if string(d.Body) == "first" {
						got++
					}
				}
				assert.Equal(t, want[(i+1)%3], got, "at broker %d", (i+1)%3)
			}
		})
	}
}

// newFederatedPair returns an upstream, and a broker whose queue "out" follows its exchange "fed" by the key "a".
func newFederatedPair(t *testing.T) (up, down *site) {
	up, down = newNamedSite(t, "up"), newNamedSite(t, "down")
	down.Bind(down.DurableQueue("out", nil), "a", down.DurableExchange("fed", "topic", nil))
	down.follow(up, nil)
	down.awaitLinks("running fed <- up")
	return up, down
}

func (s *site) awaitLog(text string) {
	s.t.Helper()
	require.True(s.t, amqptest.Eventually(func() bool { return strings.Contains(s.log.String(), text) }), "the log lacks %q", text)
}

func TestAnotherUpstreamForTheSameBrokerInheritsTheBacklog(t *testing.T) {
	t.Parallel()
	up, down := newFederatedPair(t)
	down.setDiskFreeLimit("1000000000000000000")
	up.Send("fed", "a", "1", "2")
	down.setUpstream("renamed", "amqp://guest:wrong@"+up.Addr, nil)
	down.federate("federation-upstream", "renamed")
	down.awaitLog("the link to upstream 'renamed' may need it")
	down.setUpstream("renamed", up.URL, nil)
	down.setDiskFreeLimit("1")
	down.Expect("out", "1", "2")

	// One that is at work elsewhere is no reason to keep a queue.
	down.setUpstream("elsewhere", newNamedSite(t, "elsewhere").URL, nil)
	down.federate("federation-upstream-pattern", "renamed|elsewhere")
	down.awaitLinks("running fed <- elsewhere", "running fed <- renamed")
	down.call("DELETE parameters/federation-upstream/%2F/renamed", nil)
	down.awaitLog("has deleted its queue")
	assert.False(t, up.HasQueue(outpostQueue))
}

func TestQueueThatIsLeftBehindIsLogged(t *testing.T) {
	t.Parallel()
	up, down := newFederatedPair(t)
	down.call("PUT cluster-name", object{"name": "other"})
	down.setUpstream("up", up.URL, nil)
	down.awaitLog("this cluster's name has changed")
	require.True(t, amqptest.Eventually(func() bool { return up.HasExchange("federation: fed -> other B") }))
	up.call("DELETE users/guest", nil)
	down.await(hasFailedFor("source"))
	down.call("DELETE policies/%2F/fed", nil)
	down.awaitLog(`queue="federation: fed -> other" uri=amqp://` + up.Addr)
}

func TestLostAndRefusedBindingsAreMadeAgain(t *testing.T) {
	t.Parallel()
	up, down := newFederatedPair(t)
	up.Must(up.ExchangeDelete("fed", false, false))
	up.DurableExchange("fed", "topic", nil)
	up.awaitBindings("a")

	up.call("PUT topic-permissions/%2F/guest", object{"exchange": "fed", "write": ".*", "read": "^a$"})
	down.Bind("out", "b", "fed")
	down.await(isHeldFor(`refuses 1 of its bindings, such as that with the key "b"`))
	up.Send("fed", "a", "1")
	down.Expect("out", "1")
	up.call("DELETE topic-permissions/%2F/guest", nil)
	up.awaitBindings("a", "b")
	down.await(func(s links.Status) bool { return isRunning(s) && s.Held == "" })
}

func TestLinkToItselfIsStopped(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.DurableExchange("fed", "fanout", nil)
	s.setUpstream("up", here, nil)
	s.federate("federation-upstream", "up")
	assert.Contains(t, s.awaitLinks("stopped fed <- up")[0].Reason, "read from what it feeds")
}
