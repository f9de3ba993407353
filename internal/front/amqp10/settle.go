package amqp10

import (
	wire "github.com/stowmq/stowmq/internal/amqp10"
	"github.com/stowmq/stowmq/lazyqueue"
)

// This file takes the outcomes that a client gives its deliveries.

func (s *session) handleDisposition(f *wire.Frame) error {
	var d wire.Disposition
	if err := d.Decode(f.Fields); err != nil {
		return err
	}
	if int32(d.Last-d.First) < 0 {
		return wire.Errorf(wire.InvalidField, "a disposition's last, %d, comes before its first, %d", d.Last, d.First)
	}
	answer, isOutcome := answerOf(&d.State)
	// The broker settles a publish itself, so what its sender says of it changes nothing.
	if d.Role == wire.Sender || !isOutcome && !d.Settled {
		return nil
	}
	// Ids wrap around, and tags do not.
	first := int64(s.lastSent) + int64(int32(d.First-deliveryID(s.lastSent)))
	last := min(first+int64(d.Last-d.First), int64(s.lastSent))
	first = max(first, 1)
	if first <= last {
		s.settle(uint64(first), uint64(last), answer)
	}
	if !d.Settled {
		s.sendDisposition(wire.Sender, d.First, d.Last, wire.State{Kind: d.State.Kind})
	}
	return nil
}

// answerOf returns what a state means to a queue. One that is no outcome counts as released.
func answerOf(state *wire.State) (answer lazyqueue.Answer, isOutcome bool) {
	switch {
	case state.Kind == wire.DescriptorAccepted:
		return lazyqueue.Ack, true
	case state.Kind == wire.DescriptorRejected, state.UndeliverableHere:
		return lazyqueue.Reject, true
	case state.DeliveryFailed:
		return lazyqueue.Fail, true
	}
	return lazyqueue.Requeue, state.Kind == wire.DescriptorReleased || state.Kind == wire.DescriptorModified
}

// settle answers the deliveries with those tags, on whichever links they are.
func (s *session) settle(first, last uint64, answer lazyqueue.Answer) {
	left := last - first + 1
	for i, l := range s.outgoing {
		left -= uint64(l.SettleRange(first, last, answer))
		if left == 0 {
			s.outgoing[0], s.outgoing[i] = l, s.outgoing[0]
			return
		}
	}
}
