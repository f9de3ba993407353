package queue

import (
	"errors"

	"github.com/stowmq/stowmq/internal/cluster/remote"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

const (
	// shipmentSize is the size at which a shipment takes no more messages.
	shipmentSize = 1 << 20
	// maxSpareMessages bounds the list that a batch keeps for its next shipment.
	maxSpareMessages = 1024
)

// destination is a queue that is reached through its proxy, or else an address on a node.
type destination struct {
	backend *remoteBackend
	node    uint32
	address remote.Address
}

// shipment is messages that go to one destination together.
type shipment struct {
	to       destination
	messages []codec.Message // until they are sent
	// publishes has the number of each message's publish, or noPublish.
	publishes []int32
	bytes     int
	inflow    pendingInflow
	// hadQuorum is whether this node's definitions could be up to date when it sent them.
	hadQuorum bool

	// The answer.
	refused []int
	err     error
}

// outbox is the part of a batch that has yet to leave through the cluster.
type outbox struct {
	shipments []*shipment
	open      map[destination]*shipment
	// spare is the emptied list of messages of an earlier shipment.
	spare []codec.Message
}

// Relay sends m to an address on a node, whose answer counts for the publish in hand.
func (b *Batch) Relay(node uint32, to remote.Address, m *codec.Message) {
	b.forward(destination{node: node, address: to}, m, b.current)
}

// Send is Relay for a message whose loss does not fail the publish.
func (b *Batch) Send(node uint32, to remote.Address, m *codec.Message) {
	b.forward(destination{node: node, address: to}, m, noPublish)
}

func (b *Batch) forward(to destination, m *codec.Message, publish int32) {
	o := &b.outbox
	var s *shipment
	if n := len(o.shipments); n > 0 && o.shipments[n-1].to == to {
		s = o.shipments[n-1]
	} else {
		s = o.open[to]
	}
	if s == nil || s.bytes >= shipmentSize {
		if o.open == nil {
			o.open = make(map[destination]*shipment)
		}
		s = &shipment{to: to, messages: o.spare}
		o.spare = nil
		o.shipments, o.open[to] = append(o.shipments, s), s
		b.needDetails()
	}
	s.messages, s.publishes = append(s.messages, *m), append(s.publishes, publish)
	s.bytes += len(m.Route) + len(m.Props) + len(m.Body)
	b.size++
	if to.backend != nil {
		b.countRouted(&s.inflow, to.backend.queue)
	}
	b.isForwarded, b.last = b.isForwarded || publish != noPublish, repeat{}
}

// send hands the shipments to the cluster, which copies them.
func (o *outbox) send(d *details) {
	for _, s := range o.shipments {
		messages := s.messages
		s.messages, s.hadQuorum, d.shipments = nil, d.host.HasQuorum(), append(d.shipments, s)
		d.expect()
		done := func(refused []int, err error) {
			s.refused, s.err = refused, err
			d.complete()
		}
		if s.to.backend != nil {
			s.inflow.flush(s.to.backend.queue)
			s.to.backend.forward(messages, done)
		} else {
			d.host.Cluster.Remote().Send(s.to.node, s.to.address, messages, done)
		}
		if cap(messages) <= maxSpareMessages {
			clear(messages)
			o.spare = messages[:0]
		}
	}
	clear(o.shipments)
	clear(o.open)
	o.shipments = o.shipments[:0]
}

// result returns what the answer means for all the messages that it does not refuse.
func (s *shipment) result() Result {
	switch {
	case s.err == nil:
		return Stored
	case s.to.backend == nil || !errors.Is(s.err, lazyqueue.ErrDeleted) || !s.hadQuorum:
		return Unknown
	}
	return Unroutable
}

// wasReplaced tells whether a new queue has the name of the one that the shipment was for.
func (s *shipment) wasReplaced() bool {
	q := s.to.backend.queue
	named := q.vhost.Queue(q.Definition().Name)
	return named != nil && named != q
}

func (s *shipment) isCongested(h *Host, w store.Waiter) bool {
	if s.to.backend != nil {
		return s.to.backend.proxy.Congested(w)
	}
	return h.Cluster.Remote().Congested(s.to.node, w)
}

// Receive commits messages that another node has sent to an address, each with a call
// of publish. It answers as remote.Host.Receive does, and waits while the log is behind.
func (h *Host) Receive(messages []codec.Message, done remote.Completion, publish func(*Batch, *message.Message)) {
	h.receive(h.NewBatch(), messages, publish).whenSafe(func(r Receipt, err error) {
		done(r.Having(Refused, Unknown), err)
	})
	h.AwaitLog()
}

func (h *Host) receive(b *Batch, messages []codec.Message, publish func(*Batch, *message.Message)) Receipt {
	b.isReceived = true
	for i := range messages {
		b.Message.Load(&messages[i])
		publish(b, &b.Message)
		b.End(false)
	}
	return b.Commit()
}
