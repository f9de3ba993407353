package mgmt_test

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func TestAQuorumQueuePassesOverAMirroringPolicy(t *testing.T) {
	r := newRig(t)
	r.want(201, "PUT policies/%2F/ha-all", `{"pattern":".*","priority":1,"definition":{"ha-mode":"all"}}`)
	r.want(201, "PUT policies/%2F/dlx", `{"pattern":"^orders","definition":{"dead-letter-exchange":"amq.fanout"}}`)
	c := r.dial()
	c.Bind(c.DurableQueue("dead", nil), "", "amq.fanout")
	c.Send("", c.DurableQueue("orders", amqp.Table{"x-queue-type": "quorum"}), "1042")
	c.Must(c.Take("orders").Reject(false))
	c.Expect("dead", "1042")
	r.wantJSON("queues/%2F/dead?columns=policy", `{"policy":"ha-all"}`)
}

func TestAClassicQueuePassesOverAPolicyForStreams(t *testing.T) {
	r := newRig(t)
	r.want(201, "PUT policies/%2F/keep", `{"pattern":".*","definition":{"max-age":"7D","max-length-bytes":10000}}`)
	c := r.dial()
	c.DurableQueue("orders", nil)
	for range 100 {
		c.Post("", "orders", strings.Repeat("x", 1000))
	}
	r.Equal(100, c.Depth("orders"))
	r.Equal([]string{
		"does not apply to classic queues at all, since they lack max-age",
		"does not apply to quorum queues at all, since they lack max-age",
	}, decode[mgmtapi.Policy](r, r.want(200, "GET policies/%2F/keep", "")).Warnings)
}

func TestAPolicysRejectPublishBeatsAQuorumQueuesArgument(t *testing.T) {
	r := newRig(t)
	r.want(201, "PUT policies/%2F/keep", `{"pattern":".*","definition":{"overflow":"reject-publish"}}`)
	c := r.dial()
	for queueType, kept := range map[string]string{"quorum": "first", "classic": "second"} {
		c.DurableQueue(queueType, amqp.Table{"x-queue-type": queueType, "x-max-length": 1, "x-overflow": "drop-head"})
		acks := c.Offer("", queueType, false, amqptest.Persistent("first"), amqptest.Persistent("second"))
		r.Equal([]bool{true, kept == "second"}, acks, queueType)
		c.Expect(queueType, kept)
	}
}

func TestAnImportThatAnswersNothingLogsWhatItNarrowed(t *testing.T) {
	t.Parallel()
	var log bytes.Buffer
	r := newRig(t, func(s *server.Server) { s.Logger = slog.New(slog.NewTextHandler(&log, nil)) })
	r.want(204, "POST definitions", `{"rabbit_version":"4.2.5","policies":[{"name":"p","pattern":".*","definition":{"delivery-limit":5,"message-ttl":3000}}]}`)
	r.NoError(r.broker.Stop())
	r.Contains(log.String(), "is narrowed to quorum_queues")
}
