package simulation

import (
	"fmt"
	"net"
	"net/http"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

var stories = map[string]*story{
	"deletions": {
		ttl: new(expired), drained: []string{"q"},
		steps: map[string]func(*balance){
			"consume":          (*balance).consume,
			"purge":            (*balance).purge,
			"unbind":           (*balance).unbind,
			"delete":           func(b *balance) { b.deleteAndDeclare(false) },
			"delete if-unused": func(b *balance) { b.deleteAndDeclare(true) },
			"delete if-empty":  (*balance).drainAndDelete,
		},
	},
	"unused queues": {
		ttl: new(expired), drained: []string{"q"},
		steps: map[string]func(*balance){
			"consume":     (*balance).consume,
			"auto-delete": (*balance).autoDelete,
			"x-expires":   (*balance).letExpire,
		},
	},
	"dead letters": {
		arguments: amqp.Table{"x-dead-letter-exchange": "dlx", "x-dead-letter-strategy": "at-least-once", "x-max-length": 50},
		ttl:       new(reasons(0)), drained: []string{"q", "dead"},
		begin: (*balance).openRoute,
		steps: map[string]func(*balance){
			"reject": func(b *balance) { b.race(0, b.rejectSome) },
			"unbind the target": func(b *balance) {
				b.breakRoute(func() { b.client.Must(b.client.QueueUnbind("dead", "q", "dlx", nil)) })
			},
			"delete the exchange": func(b *balance) {
				b.breakRoute(func() { b.client.Must(b.client.ExchangeDelete("dlx", false, false)) })
			},
			"delete the target if-empty": func(b *balance) {
				b.drain("dead")
				b.breakRoute(func() { b.deleteIfEmpty("dead") })
			},
			"delete the source": func(b *balance) {
				b.unreported = true // delete-ok leaves out the dead letters
				b.race(unroutable|queueDeleted, func() {
					b.rejectSome()
					b.deleteQueue(false)
					b.declare()
				})
			},
		},
	},
	"single active consumer": {
		arguments: amqp.Table{"x-single-active-consumer": true}, drained: []string{"q"}, ordered: true,
		begin: func(b *balance) {
			for i := range b.consumers {
				b.consumers[i] = b.newStandby()
			}
		},
		steps: map[string]func(*balance){
			"close the channel":    func(b *balance) { b.replaceConsumer(func(s *standby) error { return s.channel.Close() }) },
			"close the connection": func(b *balance) { b.replaceConsumer(func(s *standby) error { return s.conn.Close() }) },
			"cut the socket":       func(b *balance) { b.replaceConsumer(func(s *standby) error { return s.socket.Close() }) },
		},
		end: func(b *balance) {
			for _, s := range b.consumers {
				require.NoError(b.t, s.conn.Close())
			}
			b.site.Await(func() error {
				if counts, _ := b.site.Counts("q"); counts.Unacked > 0 {
					return fmt.Errorf("%d messages are unacked with no consumer left", counts.Unacked)
				}
				return nil
			})
		},
	},
}

func (b *balance) consume() {
	b.race(0, func() {
		acked := 0
		require.True(b.t, amqptest.Eventually(func() bool {
			b.answerSome(func(d *amqp.Delivery) {
				if b.rng.IntN(8) == 0 {
					b.client.Must(d.Nack(false, true))
					return
				}
				acked++
				b.ack(d)
			})
			return acked > 0
		}), "the queue delivers nothing")
	})
}

func (b *balance) purge() {
	b.raceAndAudit(purged, func() {
		count, err := b.client.QueuePurge("q", false)
		require.NoError(b.t, err)
		b.reported["purged"] += count
	})
}

func (b *balance) unbind() {
	b.race(unroutable, func() {
		b.client.Must(b.client.QueueUnbind("q", "q", "amq.direct", nil))
		b.pause()
		b.client.Bind("q", "q", "amq.direct")
	})
}

func (b *balance) deleteQueue(ifUnused bool) {
	count, err := b.client.QueueDelete("q", ifUnused, false, false)
	require.NoError(b.t, err)
	b.reported["queue_deleted"] += count
}

// deleteAndDeclare deletes the queue while some of its messages are unacked.
func (b *balance) deleteAndDeclare(ifUnused bool) {
	b.site.ProlongDeletion()
	b.raceAndAudit(unroutable|queueDeleted, func() {
		b.reported["queue_deleted"] += b.answerSome(func(*amqp.Delivery) {})
		b.deleteQueue(ifUnused)
		b.pause()
		b.declare()
	})
}

func (b *balance) drainAndDelete() {
	b.site.ProlongDeletion()
	b.drain("q")
	b.raceAndAudit(unroutable, func() {
		if b.deleteIfEmpty("q") {
			b.declare()
		}
	})
}

func (b *balance) autoDelete() {
	b.unreported = true
	b.race(unroutable|queueDeleted, func() { b.deleteQueue(false) })
	_, err := b.site.Dial(0).QueueDeclare("q", true, true, false, false, nil)
	require.NoError(b.t, err)
	b.client.Bind("q", "q", "amq.direct")
	b.site.ProlongDeletion()
	consumer := b.site.Dial(b.rng.IntN(3))
	consumer.Must(consumer.Qos(3, 0, false))
	deliveries := consumer.Subscribe("q", "", nil)
	b.raceAndAudit(unroutable|queueDeleted, func() {
		amqptest.Next(b.t, deliveries)
		consumer.Must(consumer.Close())
		b.site.AwaitGone("q")
		b.declare()
	})
}

func (b *balance) letExpire() {
	b.unreported = true
	b.site.ProlongDeletion()
	b.raceAndAudit(unroutable|queueDeleted, func() {
		b.site.Request(http.MethodPut, "/api/policies/%2F/brief", `{"pattern": "^q$", "priority": 1, "definition": {"expires": 2}}`)
		b.site.AwaitGone("q")
		b.site.Request(http.MethodDelete, "/api/policies/%2F/brief", "")
		b.declare()
	})
}

func (b *balance) openRoute() {
	b.client.DurableQueue("dead", amqp.Table{"x-queue-type": b.site.QueueType})
	b.client.Bind("dead", "q", b.client.DurableExchange("dlx", "direct", nil))
}

func (b *balance) rejectSome() {
	b.answerSome(func(d *amqp.Delivery) { b.client.Must(d.Reject(false)) })
}

// breakRoute has messages die while the way to "dead" goes and comes back.
func (b *balance) breakRoute(cut func()) {
	b.race(0, func() {
		cut()
		b.rejectSome()
		b.pause()
		b.openRoute()
	})
}

// standby is one of the consumers of a queue that serves one at a time.
type standby struct {
	socket     net.Conn
	conn       *amqp.Connection
	channel    *amqp.Channel
	deliveries <-chan amqp.Delivery
}

const standbyPrefetch = 5

func (b *balance) newStandby() *standby {
	node, s := b.site.Nodes[b.rng.IntN(len(b.site.Nodes))], new(standby)
	var err error
	s.socket, err = net.Dial("tcp", node.Addr)
	require.NoError(b.t, err)
	b.t.Cleanup(func() { s.socket.Close() })
	s.conn, err = amqp.DialConfig(node.URL, amqp.Config{Dial: func(string, string) (net.Conn, error) { return s.socket, nil }})
	require.NoError(b.t, err)
	s.channel, err = s.conn.Channel()
	require.NoError(b.t, err)
	require.NoError(b.t, s.channel.Qos(standbyPrefetch, 0, false))
	s.deliveries, err = s.channel.Consume("q", "", false, false, false, false, nil)
	require.NoError(b.t, err)
	return s
}

// nextDelivery returns what either consumer gets next, and which that was.
func (b *balance) nextDelivery() (d amqp.Delivery, consumer int) {
	open := false
	select {
	case d, open = <-b.consumers[0].deliveries:
	case d, open = <-b.consumers[1].deliveries:
		consumer = 1
	case <-time.After(amqptest.Patience):
		b.t.Fatal("no consumer is being served")
	}
	require.True(b.t, open, "a consumer was cancelled")
	return d, consumer
}

// replaceConsumer has the active consumer ack some messages, and leave without a
// cancel while it holds the next ones and more wait behind them.
func (b *balance) replaceConsumer(leave func(*standby) error) {
	b.race(0, func() {
		active := 0
		for range 1 + b.rng.IntN(20) {
			var d amqp.Delivery
			d, active = b.nextDelivery()
			b.ack(&d)
		}
		// The answer follows the acks, so a cut socket takes none of them with it.
		require.True(b.t, amqptest.Eventually(func() bool {
			q, err := b.consumers[active].channel.QueueDeclarePassive("q", false, false, false, false, nil)
			require.NoError(b.t, err)
			return q.Messages > standbyPrefetch
		}), "no backlog builds up")
		require.NoError(b.t, leave(b.consumers[active]))
		b.consumers[active] = b.newStandby()
	})
}
