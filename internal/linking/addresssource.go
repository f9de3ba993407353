package linking

import (
	"context"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/amqp10"
	"github.com/stowmq/stowmq/internal/amqp10/amqp10client"
	"github.com/stowmq/stowmq/internal/broker/mover"
	"github.com/stowmq/stowmq/internal/store"
)

// addressSource is a mover.Source over AMQP 1.0. Its credit plays the part of a prefetch.
type addressSource struct {
	end   *addressEnd
	route *relayRoute
	wake  store.Waiter

	// The rest belongs to the end's lock. read and splitter are those of the read under way.
	read        []mover.Delivery
	splitter    amqp.Splitter
	arrivals    arrivals
	isConsuming bool
	// received and settled count messages.
	received, settled int64
}

func (s *addressSource) Open(_ context.Context, w store.Waiter) error {
	s.wake = w
	s.end.start(s)
	return nil
}

func (s *addressSource) Start(context.Context) error {
	s.setConsuming(true)
	return nil
}

func (s *addressSource) Stop() { s.setConsuming(false) }

func (s *addressSource) setConsuming(isConsuming bool) {
	s.end.mu.Lock()
	defer s.end.mu.Unlock()
	s.isConsuming = isConsuming
	s.grant()
}

// grant needs the lock. It asks for no message beyond the limit, whose return would count as a failed delivery.
func (s *addressSource) grant() {
	var credit int64
	if s.isConsuming {
		credit = int64(s.route.Prefetch) - (s.received - s.settled)
	}
	if s.route.Limit > 0 {
		credit = min(credit, s.route.Limit-s.received)
	}
	s.end.link.Grant(uint32(max(credit, 0)))
	s.end.flush()
}

func (s *addressSource) Take(into []mover.Delivery, held int) ([]mover.Delivery, error) {
	s.end.mu.Lock()
	defer s.end.mu.Unlock()
	return s.arrivals.take(into, held, false), atSide(sourceSide, s.end.socket.Err())
}

func (s *addressSource) Settle(originals []mover.Delivery, _ bool) {
	s.end.mu.Lock()
	defer s.end.mu.Unlock()
	s.settled += int64(len(originals))
	for len(originals) > 0 {
		run := 1
		for run < len(originals) && originals[run].Tag == originals[0].Tag+uint64(run) {
			run++
		}
		s.end.link.Accept(uint32(originals[0].Tag), uint32(originals[run-1].Tag))
		originals = originals[run:]
	}
	s.grant()
}

// Unsaved cannot be known: nothing in AMQP 1.0 says when an outcome is stored.
func (*addressSource) Unsaved() int { return 0 }

func (*addressSource) backlog(context.Context) int64            { return unknownBacklog }
func (*addressSource) riskedDeliveries(d *mover.Delivery) int64 { return int64(d.Failures) }

// Message implements part of amqp10client.Handler.
func (s *addressSource) Message(m *amqp10client.Message) error {
	s.received++
	if s.received-s.settled > 2*int64(s.route.Prefetch) { // some may cross a lowering of the credit
		return errUnexpected("messages")
	}
	origin := amqp.OriginOf(m.Payload)
	d := mover.Delivery{Tag: uint64(m.ID), Route: origin.Route, Failures: origin.Failures, Redelivered: origin.Failures > 0}
	if len(m.Payload) < m.Size {
		d.Fault = errTooLarge(uint64(m.Size))
	} else {
		d.Props, d.Body, d.Fault = s.splitter.Split(m.Payload)
	}
	s.read = append(s.read, d)
	return nil
}

// Outcome implements part of amqp10client.Handler.
func (*addressSource) Outcome(uint32, uint32, *amqp10.State) error {
	return errUnexpected("an outcome")
}

func (s *addressSource) endRead() <-chan struct{} {
	resume := s.arrivals.add(s.read, false)
	clear(s.read)
	s.read, s.splitter = s.read[:0], amqp.Splitter{} // the deliveries keep the old one's buffer
	return resume
}

func (s *addressSource) finish()    { s.arrivals.finish() }
func (s *addressSource) wakeRelay() { s.wake.Wake() }
