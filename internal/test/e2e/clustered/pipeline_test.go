package clustered

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

var padding = strings.Repeat("x", 500)

// pipeline is a fanout exchange under load, with two quorum queues. Consumers
// empty the work queue as it fills. The archive is read once, at the end, so
// that it shows exactly what was stored and in which order.
type pipeline struct {
	cluster                 *cluster
	exchange, work, archive string

	mu         sync.Mutex // also guards the publishers and consumers
	publishers []*publisher
	consumers  []*consumer
	faults     []string
}

// order is one publish.
type order struct {
	sent                time.Time
	answered, confirmed bool
	// Deliveries: from the work queue, those of them not marked as redelivered, and from the archive.
	worked, fresh, archived int
}

type consumer struct {
	node int
	// newest is when the latest of the messages that it has had was sent.
	newest time.Time
}

// newPipeline declares it through a node, which makes that the queues' first leader.
func (c *cluster) newPipeline(leader int) *pipeline {
	name, client := "led-by-"+nodeName(leader), c.dial(leader)
	p := &pipeline{
		cluster: c, exchange: client.DurableExchange(name, "fanout", nil),
		work: client.DurableQueue(name+".work", quorum), archive: client.DurableQueue(name+".archive", quorum),
	}
	client.Bind(p.work, "", name)
	client.Bind(p.archive, "", name)
	return p
}

// attach adds a publisher and a consumer on each of some nodes. They never reconnect.
func (p *pipeline) attach(nodes ...int) {
	for _, node := range nodes {
		p.startPublisher(node)
		p.startConsumer(node)
	}
}

func (p *pipeline) startConsumer(node int) {
	client, k := p.cluster.dial(node), &consumer{node: node}
	client.Must(client.Qos(window, 0, false))
	deliveries := client.Subscribe(p.work, "", nil)
	p.locked(func() { p.consumers = append(p.consumers, k) })
	go func() {
		for d := range deliveries {
			p.locked(func() { p.noteWork(k, &d) })
			_ = d.Ack(false) // fails if the node has been killed
		}
	}()
}

func (p *pipeline) noteWork(k *consumer, d *amqp.Delivery) {
	from, seq := p.identify(d.Body)
	if from == nil {
		return
	}
	o := &from.orders[seq]
	o.worked++
	if !d.Redelivered {
		o.fresh++
	}
	if o.sent.After(k.newest) {
		k.newest = o.sent
	}
}

func body(publisher, seq int) string { return fmt.Sprint(publisher, seq, " ", padding) }

// identify returns who published a message, or nil if nobody did.
func (p *pipeline) identify(message []byte) (*publisher, int) {
	var id, seq int
	_, err := fmt.Sscan(string(message), &id, &seq)
	if err != nil || uint(id) >= uint(len(p.publishers)) || uint(seq) >= uint(len(p.publishers[id].orders)) || string(message) != body(id, seq) {
		p.fault("invented or damaged: %.40q", message)
		return nil, 0
	}
	return p.publishers[id], seq
}

func (p *pipeline) fault(format string, args ...any) {
	if len(p.faults) < 20 {
		p.faults = append(p.faults, fmt.Sprintf(format, args...))
	}
}

func (p *pipeline) locked(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
}

func (p *pipeline) await(what string, condition func() bool) {
	p.cluster.t.Helper()
	met := amqptest.Eventually(func() (met bool) {
		p.locked(func() { met = condition() })
		return met
	})
	require.True(p.cluster.t, met, "%s: timed out waiting for %s", p.exchange, what)
}

// abandon stops expecting anything of the clients of a node that has been killed.
func (p *pipeline) abandon(node int) {
	p.locked(func() {
		p.consumers = slices.DeleteFunc(p.consumers, func(k *consumer) bool { return k.node == node })
		for _, w := range p.publishers {
			w.abandoned = w.abandoned || w.node == node
		}
	})
}

// excuse allows nacks on a node that is without a majority for longer than a publish waits.
func (p *pipeline) excuse(node int) {
	p.locked(func() {
		for _, w := range p.publishers {
			w.mayBeNacked = w.mayBeNacked || w.node == node
		}
	})
}

// awaitService waits until, on each of some nodes, the publisher has had a
// confirm and the consumer a delivery of a message that was sent after a moment.
func (p *pipeline) awaitService(since time.Time, nodes ...int) {
	p.cluster.t.Helper()
	for _, node := range nodes {
		p.await("a confirm on "+nodeName(node), func() bool { return p.hasConfirmed(node, since) })
		p.await("a delivery on "+nodeName(node), func() bool {
			return slices.ContainsFunc(p.consumers, func(k *consumer) bool { return k.node == node && k.newest.After(since) })
		})
	}
}

func (p *pipeline) hasConfirmed(node int, since time.Time) bool {
	return slices.ContainsFunc(p.publishers, func(w *publisher) bool { return w.node == node && w.newest.After(since) })
}

// run lets the load go on until every publisher has had some more confirms.
func (p *pipeline) run() {
	p.cluster.t.Helper()
	var goals []int
	p.locked(func() {
		for _, w := range p.publishers {
			goals = append(goals, w.acks+3*window)
		}
	})
	for i, w := range p.publishers {
		p.await("more confirms on "+nodeName(w.node), func() bool { return w.abandoned || w.acks >= goals[i] })
	}
}

func (p *pipeline) stop() {
	for _, w := range p.publishers {
		w.stop()
	}
}

// finish ends the load and checks every publish against what came of it.
func (p *pipeline) finish() {
	t := p.cluster.t
	t.Helper()
	p.stop()
	for _, w := range p.publishers {
		p.await("an answer to every publish on "+nodeName(w.node), func() bool { return w.abandoned || w.acks+w.nacks == len(w.orders) })
	}
	p.readArchive()
	for _, w := range p.publishers {
		p.await("the consumers to get every confirmed message", func() bool {
			return !slices.ContainsFunc(w.orders, func(o order) bool { return o.confirmed && o.worked == 0 })
		})
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	var published, acks, nacks int
	for _, w := range p.publishers {
		published, acks, nacks = published+len(w.orders), acks+w.acks, nacks+w.nacks
		if w.nacks > 0 && !w.mayBeNacked {
			p.fault("%d nacks on %s", w.nacks, nodeName(w.node))
		}
		for seq, o := range w.orders {
			if o.archived > 1 || o.confirmed && o.archived == 0 || o.fresh > 1 {
				p.fault("message %d of a publisher on %s: %+v", seq, nodeName(w.node), o)
			}
		}
	}
	require.Empty(t, p.faults, p.exchange)
	t.Logf("%s: %d published, %d acked, %d nacked", p.exchange, published, acks, nacks)
}

func (p *pipeline) readArchive() {
	const end = "end"
	client := p.cluster.dial(0)
	// An election on a busy machine may nack it.
	require.True(p.cluster.t, amqptest.Eventually(func() bool { return client.Offer("", p.archive, false, amqptest.Persistent(end))[0] }))
	deliveries, next := client.Subscribe(p.archive, "", nil), make(map[*publisher]int)
	for {
		d := amqptest.Next(p.cluster.t, deliveries)
		if string(d.Body) == end {
			return
		}
		client.Must(d.Ack(false))
		p.locked(func() {
			from, seq := p.identify(d.Body)
			if from == nil || d.Redelivered && from.orders[seq].archived > 0 {
				return
			}
			from.orders[seq].archived++
			if !from.orders[seq].confirmed {
				return
			}
			if seq < next[from] {
				p.fault("message %d of a publisher on %s is behind %d", seq, nodeName(from.node), next[from]-1)
			}
			next[from] = seq + 1
		})
	}
}
