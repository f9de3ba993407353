package mgmt_test

import (
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/server"
)

// withConf gives a broker the settings of a rabbitmq.conf, but for its folder and its usual ports.
func withConf(t *testing.T, conf string) func(*server.Server) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "rabbitmq.conf")
	require.NoError(t, os.WriteFile(path, []byte(conf), 0o600))
	cfg, _, err := config.Load(config.Sources{Files: []string{path}, Getenv: func(string) string { return "" }})
	require.NoError(t, err)
	return func(s *server.Server) {
		cfg.DataDir, cfg.AMQPAddrs, cfg.HTTPAddrs = s.Config.DataDir, s.Config.AMQPAddrs, s.Config.HTTPAddrs
		s.Config = cfg
	}
}

func (r *rig) channel() *amqp.Channel {
	r.t.Helper()
	conn, err := amqp.Dial(r.url(""))
	r.NoError(err)
	r.t.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	r.NoError(err)
	return ch
}

func TestAMetricsPortThatIsTakenIsLeftOut(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	r := newRig(t, withConf(t, "listeners.metrics = "+taken.Addr().String()+",127.0.0.1:0"))
	r.Len(r.broker.Config.Metrics.Addrs, 1)
	r.broker.HTTPURL = "http://" + r.broker.Config.Metrics.Addrs[0]
	r.Equal(200, r.as("").do("GET /metrics", "").status)
	r.Equal(404, r.do("GET overview", "").status)
}

const vhostDefaults = `
default_limits.vhosts.1.pattern = ^shop
default_limits.vhosts.1.max_queues = 1
default_limits.vhosts.2.max_connections = 7
default_policies.operator.short.vhost_pattern = ^shop
default_policies.operator.short.message_ttl = 1d
default_users.watch.vhost_pattern = ^shop
default_users.watch.password = watch
default_users.watch.tags = monitoring
default_users.watch.configure = ^$
vhost_max = 3`

func TestNewVHostsGetTheDefaults(t *testing.T) {
	r := newRig(t, withConf(t, vhostDefaults))
	r.Contains(r.do("GET vhost-limits/%2F", "").body, `{"max-connections":7}`)
	r.JSONEq("[]", r.do("GET operator-policies", "").body)

	r.want(201, "PUT vhosts/shop", "")
	r.Contains(r.do("GET vhost-limits/shop", "").body, `{"max-queues":1}`)
	r.Contains(r.do("GET operator-policies/shop/short", "").body, `"message-ttl":86400000`)
	r.Contains(r.do("GET permissions/shop/watch", "").body, `"configure":"^$"`)
	r.True(r.as("watch").canConnect("shop"))
	r.False(r.as("watch").canConnect(""))

	r.want(204, "DELETE operator-policies/shop/short", "")
	r.want(204, "PUT vhosts/shop", `{"description":"not new"}`)
	r.want(404, "GET operator-policies/shop/short", "")

	r.want(204, "PUT users/watch", `{"password":"changed","tags":""}`)
	imported := r.do("POST definitions", `{"vhosts":[{"name":"shop2"}],
		"queues":[{"vhost":"shop2","name":"a","durable":true},{"vhost":"shop2","name":"b","durable":true}],
		"parameters":[{"vhost":"shop2","component":"vhost-limits","name":"limits","value":{"max-queues":5}}]}`)
	r.Less(imported.status, 300, imported.body)
	r.Contains(r.do("GET vhost-limits/shop2", "").body, `{"max-queues":5}`)
	r.want(200, "GET operator-policies/shop2/short", "")
	r.False(r.as("watch").canConnect("shop2"), "a user who exists keeps their password")
	r.Contains(r.do("PUT vhosts/fourth", "").body, "vhost limit of 3 is reached")
}

func TestHouseRulesDoNotTouchWhatIsStored(t *testing.T) {
	r := newRig(t)
	r.want(201, "PUT vhosts/shop", "")
	r.want(201, "PUT queues/shop/a", `{"durable":true}`)
	r.want(201, "PUT queues/shop/b", `{"durable":true}`)
	r.NoError(r.broker.Stop())
	dir := r.broker.Config.DataDir
	r = newRig(t, func(s *server.Server) { s.Config.DataDir = dir },
		withConf(t, vhostDefaults+"\nvhost_max = 1\ncluster_queue_limit = 1\ncluster_exchange_limit = 1"))
	r.JSONEq("[]", r.do("GET operator-policies", "").body)
	r.want(204, "PUT queues/shop/b", `{"durable":true}`)
	r.Contains(r.do("PUT queues/shop/c", `{"durable":true}`).body, "queue limit in cluster (1) is reached")
	r.Contains(r.do("PUT exchanges/shop/x", `{"type":"direct"}`).body, "exchange limit of 1 is reached")
}

func TestAQuorumQueuePassesForClassic(t *testing.T) {
	r := newRig(t, withConf(t, "quorum_queue.property_equivalence.relaxed_checks_on_redeclaration = true"))
	r.want(201, "PUT queues/%2F/q", `{"durable":true,"arguments":{"x-queue-type":"quorum","x-max-length":5,"x-delivery-limit":3}}`)
	_, err := r.channel().QueueDeclare("q", false, true, false, false, amqp.Table{"x-queue-type": "classic", "x-max-length": 5, "x-max-priority": 9})
	r.NoError(err)
	_, err = r.channel().QueueDeclare("q", true, false, false, false, amqp.Table{"x-queue-type": "classic", "x-max-length": 6})
	r.ErrorContains(err, "inequivalent arg 'x-max-length'")
	r.Contains(r.do("GET queues/%2F/q", "").body, `"type":"quorum"`)
}

func TestLimitsOnChannelsAndConsumers(t *testing.T) {
	r := newRig(t, withConf(t, "channel_max_per_node = 2\nconsumer_max_per_channel = 1"))
	r.want(201, "PUT queues/%2F/q", `{"durable":true}`)
	r.NoError(r.channel().Close())
	first, _ := r.channel(), r.channel()
	conn, err := amqp.Dial(r.url(""))
	r.NoError(err)
	defer conn.Close()
	_, err = conn.Channel()
	r.ErrorContains(err, "maximum allowed limit of (2)")
	_, err = first.Consume("q", "a", false, false, false, false, nil)
	r.NoError(err)
	_, err = first.Consume("q", "b", false, false, false, false, nil)
	r.ErrorContains(err, "reached maximum (1) of consumers")
}

type anonymous struct{}

func (anonymous) Mechanism() string { return "ANONYMOUS" }
func (anonymous) Response() string  { return "" }

func TestAnonymousLoginsAreTheConfiguredUser(t *testing.T) {
	r := newRig(t, withConf(t, "anonymous_login_user = kiosk\nanonymous_login_pass = kiosk"))
	dial := func() (*amqp.Connection, error) {
		return amqp.DialConfig("amqp://"+r.broker.Addr, amqp.Config{SASL: []amqp.Authentication{anonymous{}}})
	}
	_, err := dial()
	r.Error(err)
	r.addUser("kiosk", "")
	conn, err := dial()
	r.NoError(err)
	defer conn.Close()
	r.Contains(r.do("GET connections", "").body, `"user":"kiosk"`)
}

func TestMessagesAreStamped(t *testing.T) {
	for _, overwrite := range []string{"true", "false"} {
		r := newRig(t, withConf(t, `node_name = one
message_interceptors.outgoing.timestamp.enabled = true
message_interceptors.incoming.set_header_routing_node.overwrite = `+overwrite+`
message_interceptors.incoming.set_header_timestamp.overwrite = `+overwrite))
		r.want(201, "PUT queues/%2F/q", `{"durable":true}`)
		ch, began := r.channel(), time.Now()
		r.want(200, "POST exchanges/%2F/amq.default/publish", `{"routing_key":"q","payload":"","payload_encoding":"string","properties":{}}`)
		r.NoError(ch.Publish("", "q", false, false, amqp.Publishing{}))
		r.NoError(ch.Publish("", "q", false, false, amqp.Publishing{
			Timestamp: time.Unix(7, 0), Headers: amqp.Table{"timestamp_in_ms": int64(8), "x-routed-by": "mine", "kept": "yes"},
		}))
		for i := range 3 {
			d, found, err := ch.Get("q", true)
			r.NoError(err)
			r.True(found)
			r.GreaterOrEqual(d.Headers["x-opt-rabbitmq-sent-time"], began.UnixMilli())
			if i == 2 {
				r.Equal("yes", d.Headers["kept"])
			}
			if i == 2 && overwrite == "false" {
				r.Equal([]any{int64(7), int64(8), "mine"}, []any{d.Timestamp.Unix(), d.Headers["timestamp_in_ms"], d.Headers["x-routed-by"]})
				continue
			}
			r.GreaterOrEqual(d.Headers["timestamp_in_ms"], began.UnixMilli())
			r.Equal(d.Headers["timestamp_in_ms"].(int64)/1000, d.Timestamp.Unix())
			r.Equal("one", d.Headers["x-routed-by"])
		}
	}
}
