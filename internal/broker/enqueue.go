package broker

import (
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/dedup"
	"github.com/stowmq/stowmq/lazyqueue"
)

// enqueue stages m for the queues that have room for it, or for all if insist is
// set. It also tells whether the same streams would do for another message like it.
func (s *Stage) enqueue(m *message.Message, queues []*Queue, insist bool) (outcome Outcome, reusable bool) {
	priority, persistent := m.Properties.Priority(), m.Properties.Persistent()
	var refusers []*Queue
	var identity identity
	s.streams, s.last, reusable = s.streams[:0], placement{}, true
	for _, q := range queues {
		a := s.arrival(q)
		if a.core == nil || q.Definition().IsHolding() {
			s.divert(a, m, &outcome)
			reusable = false
			continue
		}
		stream, verdict := a.core.Stream(priority, persistent || q.storesAll), admitted
		if q.ids.Load().Table().On() || a.core.Gated() {
			verdict, reusable = s.screen(a, stream, m, &identity, insist, &outcome), false
		}
		switch verdict {
		case admitted:
			outcome.Durable = outcome.Durable || stream.Durable()
			s.streams = append(s.streams, stream)
		case full:
			refusers = append(refusers, q)
		case duplicate:
		}
	}
	switch s.targets += len(s.streams); {
	case len(s.streams) == 0:
	case s.sieve.Holding():
		s.sieve.Append(s.streams, &m.Message, identity.id)
		reusable = false
	default:
		s.batch.Append(s.streams, &m.Message)
	}
	for _, q := range refusers { // last, since a dead letter takes s.streams for itself
		s.refuse(q, m)
	}
	if outcome.Forwarded && s.depth == 0 {
		s.outbox.publishes++
	}
	outcome.Routed, outcome.Refused = len(queues) > 0, len(refusers) > 0
	return outcome, reusable
}

// divert stages m for a queue that cannot share the stored copy: one that is
// reached through its proxy, or a holding queue, which stores even transient messages.
func (s *Stage) divert(a *arrival, m *message.Message, outcome *Outcome) {
	own := m.Message
	// Another node may have forwarded it, with its due time.
	if a.queue.Definition().IsHolding() && !message.WasDelayed(&own) {
		own = m.Delayed(a.queue.clock.now())
	}
	if a.core == nil {
		s.forward(destination{queue: a.queue}, &own, s.publishNumber())
		outcome.Forwarded = true
		return
	}
	s.batch.Append([]*store.Stream{a.core.Stream(0, true)}, &own)
	s.targets++
	outcome.Durable = true
}

// verdict is a plain queue's answer to a message.
type verdict uint8

const (
	admitted verdict = iota
	full
	duplicate
)

// screen puts m to a queue that deduplicates, or that refuses what passes its
// length limit. If m is admitted, stream must be the next of s.streams, and the
// sieve may still find it to be a duplicate.
func (s *Stage) screen(a *arrival, stream *store.Stream, m *message.Message, identity *identity, insist bool, outcome *Outcome) verdict {
	ids := a.queue.ids.Load()
	judged := ids.Table().On() && identity.find(m)
	// An original may be durable even if m is not.
	outcome.Durable = outcome.Durable || judged && a.core.Stream(0, true).Durable()
	if a.core.Gated() {
		// A duplicate needs no room, so it cannot wait for the sieve.
		if judged && s.sieve.Drops(ids, identity.id, stream.Durable()) {
			return duplicate
		}
		if !a.reserve(m, insist) {
			return full
		}
		if judged {
			s.sieve.Promise(ids, identity.id, stream.Durable())
		}
	}
	if judged {
		s.sieve.Check(ids, len(s.streams))
	}
	return admitted
}

// reserve sets room aside for m until the stage is written, and tells whether there was any.
func (a *arrival) reserve(m *message.Message, insist bool) bool {
	size := len(m.Body)
	fits := a.core.Admit(size, insist) || message.WasDelayed(&m.Message) && a.core.AdmitConfirmed(size)
	if fits {
		a.reserved.Count++
		a.reserved.Bytes += int64(size)
	}
	return fits
}

func (s *Stage) refuse(q *Queue, m *message.Message) {
	s.broker.Counters.Refused.Add(1)
	if q.deadLettersRefusals() {
		s.deadLetter(q, m, lazyqueue.Overflowed, false)
	}
}

// passOn is enqueue for a message that the broker itself has routed, with all
// else that follows from its route. targets are among the route's queues.
func (s *Stage) passOn(v *vhost, m *message.Message, result *route, targets []*Queue, insist bool) Outcome {
	outcome, _ := s.enqueue(m, targets, insist)
	s.noteArrival(targets, m.Properties.Persistent(), false, nil)
	s.remember(m, result.Histories)
	if result.MissingAlternate != "" {
		s.broker.warnMissingAlternate(v, result.MissingAlternate)
	}
	return outcome
}

// identity is a message's id, worked out when the first queue asks for it.
type identity struct {
	id         dedup.ID
	known, has bool
}

// find tells whether m has an id.
func (i *identity) find(m *message.Message) bool {
	if !i.known {
		i.id, i.has = dedup.Of(m)
		i.known = true
	}
	return i.has
}
