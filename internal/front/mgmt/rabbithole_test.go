package mgmt_test

import (
	"net/http"
	"net/url"
	"testing"

	hole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// must fails the test by a panic, so that it can wrap a call with two results.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (r *rig) changed(res *http.Response, err error) {
	r.t.Helper()
	r.NoError(err)
	r.NoError(res.Body.Close())
	r.Contains([]int{201, 204}, res.StatusCode, "%s %s", res.Request.Method, res.Request.URL)
}

func (r *rig) rabbitHole() *hole.Client {
	return must(hole.NewClient(r.broker.HTTPURL, r.user, r.user))
}

func TestRabbitHoleDeclaresAndRemoves(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	h, v := r.rabbitHole(), "shop/eu"
	r.changed(h.PutVhost(v, hole.VhostSettings{Description: "Orders", Tags: hole.VhostTags{"a", "b"}}))
	r.changed(h.PutUser("app", hole.UserSettings{Password: "app", Tags: hole.UserTags{"management"}}))
	r.changed(h.PutUserWithoutPassword("cert", hole.UserSettings{}))
	r.changed(h.UpdatePermissionsIn(v, "app", hole.Permissions{Configure: "^c", Write: "^w", Read: "^r"}))
	r.changed(h.UpdateTopicPermissionsIn(v, "app", hole.TopicPermissions{Exchange: "x", Write: "^w", Read: "^r"}))
	r.changed(h.PutVhostLimits(v, hole.VhostLimitsValues{"max-queues": 5}))
	r.changed(h.PutUserLimits("app", hole.UserLimitsValues{"max-channels": 6}))
	r.changed(h.DeclareExchange(v, "x", hole.ExchangeSettings{Type: "topic", Durable: true}))
	r.changed(h.DeclareQueue(v, "q", hole.QueueSettings{Type: "quorum", Durable: true}))
	r.changed(h.DeclareBinding(v, hole.BindingInfo{Source: "x", Destination: "q", DestinationType: "queue", RoutingKey: "order.#"}))
	r.changed(h.DeclareBinding(v, hole.BindingInfo{Source: "amq.fanout", Destination: "x", DestinationType: "exchange"}))
	r.changed(h.PutPolicy(v, "p", hole.Policy{Pattern: "^q", Definition: hole.PolicyDefinition{"max-length": 7}}))
	r.changed(h.PutOperatorPolicy(v, "o", hole.OperatorPolicy{Pattern: "^q", ApplyTo: "queues", Definition: hole.PolicyDefinition{"max-length": 3}}))
	r.changed(h.PutRuntimeParameter("c", v, "n", map[string]string{"k": "v"}))
	r.changed(h.PutGlobalParameter("g", 1))
	r.changed(h.SetClusterName(hole.ClusterName{Name: "orders"}))
	r.restart()
	h = r.rabbitHole()

	r.Equal(hole.VhostTags{"a", "b"}, must(h.GetVhost(v)).Tags)
	r.Len(must(h.ListVhosts()), 2)
	r.Equal(hole.UserTags{"management"}, must(h.GetUser("app")).Tags)
	r.Equal("cert", must(h.ListUsersWithoutPermissions())[0].Name)
	r.Equal([]hole.PermissionInfo{{User: "app", Vhost: v, Configure: "^c", Write: "^w", Read: "^r"}}, must(h.ListPermissionsOf("app")))
	r.Equal("x", must(h.GetTopicPermissionsIn(v, "app"))[0].Exchange)
	r.Equal(5, must(h.GetVhostLimits(v))[0].Value["max-queues"])
	r.Equal(6, must(h.GetAllUserLimits())[0].Value["max-channels"])
	r.Equal("all", must(h.GetPolicy(v, "p")).ApplyTo)
	r.Equal("o", must(h.ListOperatorPolicies())[0].Name)
	r.Equal(map[string]any{"k": "v"}, must(h.GetRuntimeParameter("c", v, "n")).Value)
	r.Equal(1.0, must(h.GetGlobalParameter("g")).Value)
	r.Equal("orders", must(h.GetClusterName()).Name)
	r.Equal("orders", r.dial().Conn.Properties["cluster_name"])

	r.True(must(h.PublishToExchange(v, "x", hole.PublishOptions{RoutingKey: "order.new", Payload: "m", PayloadEncoding: "string"})).Routed)
	r.Equal(1, must(h.GetExchange(v, "x")).PublishStats.PublishIn)
	q := must(h.GetQueue(v, "q"))
	r.Equal([]any{"quorum", "p", 1, []string{q.Node}}, []any{q.Type, q.Policy, q.Messages, q.Members})
	r.Equal(1, must(h.PagedListQueuesWithParameters(url.Values{"page": {"1"}})).TotalCount)
	r.Len(must(h.ListBindingsIn(v)), 3)
	r.Len(must(h.ListQueueBindings(v, "q")), 2)
	r.Equal("amq.fanout", must(h.ListExchangeBindingsWithDestination(v, "x"))[0].Source)

	copied, exported := newRig(t), must(h.ListDefinitions())
	exported.Permissions = nil // the client's type for them drops the user and the vhost
	copied.changed(copied.rabbitHole().UploadDefinitions(exported))
	r.Equal("quorum", must(copied.rabbitHole().GetQueue(v, "q")).Type)

	r.changed(h.DeleteBinding(v, must(h.ListExchangeBindingsWithSource(v, "x"))[0]))
	r.Empty(must(h.ListQueueBindingsBetween(v, "x", "q")))
	r.changed(h.PurgeQueue(v, "q"))
	r.changed(h.DeleteQueue(v, "q", hole.QueueDeleteOptions{IfEmpty: true, IfUnused: true}))
	r.changed(h.DeleteExchange(v, "x"))
	r.changed(h.DeletePolicy(v, "p"))
	r.changed(h.DeleteOperatorPolicy(v, "o"))
	r.changed(h.DeleteRuntimeParameter("c", v, "n"))
	r.changed(h.DeleteGlobalParameter("g"))
	r.changed(h.DeleteVhostLimits(v, hole.VhostLimits{"max-queues"}))
	r.changed(h.DeleteTopicPermissionsIn(v, "app", "x"))
	r.changed(h.ClearPermissionsIn(v, "app"))
	r.wantJSON("definitions?columns=queues,exchanges,bindings,policies,parameters,topic_permissions",
		`{"queues":[],"exchanges":[],"bindings":[],"policies":[],"parameters":[],"topic_permissions":[]}`)
	r.changed(h.BulkDeleteUsers([]string{"app", "cert"}))
	r.changed(h.DeleteVhost(v))
	r.Equal([]string{"guest"}, r.names("users"))
	r.Equal([]string{"/"}, r.names("vhosts"))
}

func TestRabbitHoleObserves(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	h, c := r.rabbitHole(), r.dial()
	r.NoError(c.Qos(7, 0, false))
	c.Send("", c.DurableQueue("q", amqp.Table{"x-single-active-consumer": true}), "m")
	amqptest.Next(t, c.Subscribe("q", "first", nil))
	c.Subscribe("q", "second", nil)

	overview := must(h.Overview())
	r.Equal(hole.ObjectTotals{Connections: 1, Channels: 1, Consumers: 2, Queues: 1, Exchanges: 8}, overview.ObjectTotals)
	r.Regexp(`^4\.\d+\.\d+$`, overview.RabbitMQVersion)
	node := must(h.GetNode(must(h.ListNodes())[0].Name))
	r.Equal(overview.Node, node.Name)
	r.Positive(min(node.MemUsed, node.FdUsed, node.DiskFree))
	r.Equal("guest", must(h.Whoami()).Name)
	r.Contains(r.names("feature-flags"), "stream_queue")
	r.Equal(hole.StateEnabled, must(h.ListFeatureFlags())[0].State)

	connection := must(h.GetConnection(must(h.ListVhostConnections("/"))[0].Name))
	r.Equal("golang", connection.ClientProperties["platform"])
	r.Len(must(h.ListConnectionsOfUser("guest")), 1)
	channel := must(h.GetChannel(must(h.ListChannels())[0].Name))
	r.Equal([]int{7, 2, 1}, []int{channel.PrefetchCount, channel.ConsumerCount, channel.UnacknowledgedMessageCount})
	r.Equal(connection.Name, must(h.ListConsumersIn("/"))[0].ChannelDetails.ConnectionName)
	r.wantJSON("queues/%2F/q?columns=single_active_consumer_tag,consumer_details.activity_status",
		`{"single_active_consumer_tag":"first","consumer_details":[{"activity_status":"single_active"},{"activity_status":"waiting"}]}`)
	r.want(400, "DELETE queues/%2F/q?if-unused=true", "")

	for _, status := range []string{
		must(h.HealthCheckAlarms()).Status, must(h.HealthCheckLocalAlarms()).Status, must(h.HealthCheckVirtualHosts()).Status,
		must(h.HealthCheckNodeIsQuorumCritical()).Status, must(h.HealthCheckCertificateExpiration(1, hole.DAYS)).Status,
		must(h.HealthCheckPortListener(uint(connection.Port))).Status, must(h.HealthCheckProtocolListener(hole.AMQP091)).Status,
	} {
		r.Equal("ok", status)
	}
	r.changed(h.CloseAllConnectionsOfUser("guest"))
	r.Equal(amqp.ConnectionForced, c.CloseReason().Code)
	r.await("the totals follow", func() bool { return must(h.Overview()).ObjectTotals == hole.ObjectTotals{Queues: 1, Exchanges: 8} })
}

func TestRabbitHoleManagesLinks(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	h, c := r.rabbitHole(), r.dial()
	r.changed(h.PutVhost("up", hole.VhostSettings{}))
	r.changed(h.DeclareExchange("up", "x", hole.ExchangeSettings{Type: "fanout", Durable: true}))
	c.Bind(c.DurableQueue("in", nil), "", c.DurableExchange("x", "fanout", nil))
	shovel := hole.ShovelDefinition{
		SourceURI: hole.URISet{"amqp://"}, SourceQueue: "in", DestinationURI: hole.URISet{"amqp://"}, DestinationQueue: c.DurableQueue("out", nil),
		AckMode: "on-confirm", DeleteAfter: "never", AddForwardHeaders: true, PrefetchCount: 10, ReconnectDelay: 1,
	}
	upstream := hole.FederationDefinition{Uri: hole.URISet{"amqp:///up"}, MaxHops: 1, ReconnectDelay: 1, QueueType: "classic"}
	r.changed(h.DeclareShovel("/", "s", shovel))
	r.changed(h.PutFederationUpstream("/", "u", upstream))
	r.changed(h.PutPolicy("/", "p", hole.Policy{Pattern: "^x$", ApplyTo: "exchanges", Definition: hole.PolicyDefinition{"federation-upstream": "u"}}))

	r.Equal(shovel, must(h.GetShovel("/", "s")).Definition)
	r.Equal(must(h.ListShovels()), must(h.ListShovelsIn("/")))
	r.Equal(upstream, must(h.GetFederationUpstream("/", "u")).Definition)
	r.Equal(must(h.ListFederationUpstreams()), must(h.ListFederationUpstreamsIn("/")))
	r.await("the upstream routes to the link", func() bool {
		return must(h.PublishToExchange("up", "x", hole.PublishOptions{Payload: "m", PayloadEncoding: "string"})).Routed
	})
	c.Receive(c.Subscribe("out", "", nil), "m")
	status := must(h.ListShovelStatus("/"))[0]
	r.Equal(hole.ShovelStatus{Name: "s", Vhost: "/", Type: "dynamic", State: "running", Timestamp: status.Timestamp}, status)
	r.Regexp(`^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d$`, status.Timestamp)
	r.Subset(must(h.ListFederationLinksIn("/"))[0], map[string]any{
		"type": "exchange", "exchange": "x", "upstream_exchange": "x", "upstream": "u", "uri": "amqp:///up", "status": "running",
	})
	r.Empty(must(h.ListFederationLinksIn("up")))

	r.changed(h.DeleteShovel("/", "s"))
	r.changed(h.DeleteFederationUpstream("/", "u"))
	r.Empty(must(h.ListShovelStatus("/")))
	r.Empty(must(h.ListFederationLinks()))
}
