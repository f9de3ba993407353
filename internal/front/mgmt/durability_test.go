package mgmt_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/model/durability"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func (r *rig) checkDurability(query string) (report durability.Report, ids []string) {
	r.t.Helper()
	report = decode[durability.Report](r, r.want(200, "GET durability"+query, ""))
	for _, f := range report.Findings {
		ids = append(ids, f.ID)
	}
	return report, ids
}

// misuse commits each lapse, on a connection that it closes.
func (r *rig) misuse(queue string) {
	r.t.Helper()
	conn, err := amqp.DialConfig(r.url(""), amqp.Config{Properties: amqp.Table{"connection_name": "careless"}})
	r.NoError(err)
	ch, err := conn.Channel()
	r.NoError(err)
	r.NoError(ch.PublishWithContext(r.t.Context(), "", queue, false, false, amqptest.Persistent("1")))
	r.NoError(ch.PublishWithContext(r.t.Context(), "", queue, false, false, amqp.Publishing{}))
	deliveries, err := ch.Consume(queue, "", true, false, false, false, nil)
	r.NoError(err)
	amqptest.Next(r.t, deliveries)
	r.NoError(ch.Close())
	r.NoError(conn.Close())
}

func TestLapsesOutliveTheirClientAndAgeOut(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	c.Send("", c.DurableQueue("careful", nil), "1")
	tx := c.Sibling()
	r.NoError(tx.Tx())
	tx.Post("", "careful", "2")
	r.NoError(tx.TxCommit())
	c.Receive(c.Subscribe("careful", "", nil), "1", "2")
	report, _ := r.checkDurability("")
	r.True(report.Passed, report)

	r.misuse(c.DurableQueue("q", nil))
	report, ids := r.checkDurability("/%2F")
	r.Equal([]string{"transient-messages:/:q", "unconfirmed-publishes:/:q", "auto-ack-consumer:/:q"}, ids)
	for _, f := range report.Findings {
		r.Equal("careless", f.Clients[0].Label)
	}
	report, _ = r.checkDurability("?accept=transient-messages&accept=*:/:q")
	r.True(report.Passed)

	_, err := c.Consume(c.DurableQueue("live", nil), "", true, false, false, false, nil)
	r.NoError(err)
	r.await("only the consumer that is still there counts", func() bool {
		_, ids := r.checkDurability("?within=1s")
		return len(ids) == 1 && ids[0] == "auto-ack-consumer:/:live"
	})
	r.want(400, "GET durability?within=soon", "")
	r.want(400, "GET durability?accept=typo", "")
}

func TestDeadLettersAndGetsAreLapsesToo(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	c.DurableQueue("dead", nil)
	c.DurableQueue("q", amqp.Table{"x-message-ttl": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	r.want(200, "POST exchanges/%2F/amq.default/publish", message("q", "1"))
	c.AwaitDepth("dead", 1)
	_, _, err := c.Get("dead", true)
	r.NoError(err)
	_, ids := r.checkDurability("")
	r.Equal([]string{"transient-messages:/:dead", "transient-messages:/:q", "auto-ack-consumer:/:dead"}, ids)
}

func TestLapsesThroughADelayedExchange(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.dial()
	c.Bind(c.DurableQueue("q", nil), "", c.DurableExchange("later", "x-delayed-message", amqp.Table{"x-delayed-type": "fanout"}))
	for _, mode := range []uint8{amqp.Transient, amqp.Persistent} {
		r.NoError(c.PublishWithContext(t.Context(), "later", "", false, false, amqp.Publishing{DeliveryMode: mode, Headers: amqp.Table{"x-delay": 1}}))
	}
	c.AwaitDepth("q", 2)
	_, ids := r.checkDurability("")
	r.Equal([]string{"transient-messages:/:q", "unconfirmed-publishes:/:later"}, ids)
}

func TestDurabilityCheckKeepsToPermissions(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.want(201, "PUT vhosts/hidden", "")
	r.asOperator().want(201, "PUT queues/hidden/secret", "{}")
	r.misuse(r.dial().DurableQueue("q", nil))
	user := r.addUser("ann", "management")
	report, ids := user.checkDurability("")
	r.Len(ids, 3)
	r.Empty(report.Findings[0].Clients, "they are another user's")
	user.want(401, "GET durability/hidden", "")
	_, ids = r.checkDurability("/hidden")
	r.Equal([]string{"transient-queue:hidden:secret"}, ids)
}

func TestDurabilityCheckCoversEveryNode(t *testing.T) {
	t.Parallel()
	c, rigs := startCluster(t)
	rigs[1].misuse(rigs[0].dial().DurableQueue("plain", nil))
	rigs[2].misuse(rigs[0].dial().DurableQueue("safe", quorum))
	r := rigs[0]
	_, ids := r.checkDurability("")
	r.Equal([]string{
		"transient-messages:/:plain", "unconfirmed-publishes:/:plain", "unconfirmed-publishes:/:safe",
		"auto-ack-consumer:/:plain", "auto-ack-consumer:/:safe",
	}, ids)

	c.Nodes[2].Stop()
	report, _ := r.checkDurability("?accept=*")
	r.Equal([]string{"n2"}, report.Unreachable)
	r.False(report.Passed)
}
