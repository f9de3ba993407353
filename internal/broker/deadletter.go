package broker

import (
	"slices"
	"time"

	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/lazyqueue"
)

const (
	// maxRefusalDepth bounds a chain of full queues that each dead-letter what they refuse.
	maxRefusalDepth = 8
	// maxRefusalCopies bounds all the chains that one dead letter starts, since
	// they branch wherever an exchange leads to several full queues.
	maxRefusalCopies = 1024
	// heldRetry is how often a held dead letter looks for room.
	heldRetry = 200 * time.Millisecond
)

// deadLetter stages the copy of a message that has died in q. If mayHold is
// set and a queue has no room for it, it stages nothing and returns false.
func (s *Stage) deadLetter(q *Queue, m *message.Message, reason lazyqueue.Reason, mayHold bool) bool {
	b, options := s.broker, q.Options()
	if !options.DeadLetter { // its policy has changed since
		b.Counters.died[reason].Add(1)
		return true
	}
	if s.depth == 0 {
		s.copies = 0
	}
	if s.copies++; s.depth >= maxRefusalDepth || s.copies > maxRefusalCopies {
		b.Counters.lost[lostDeadLetterRefused].Add(1)
		return true
	}
	dead, visited := m.DeadLetter(message.Death{
		Queue:    q.Definition().Name,
		Reason:   reason.String(),
		ByClient: reason == lazyqueue.Rejected || reason == lazyqueue.DeliveryLimit,
		Time:     time.Now(),
		Exchange: options.DeadLetterExchange,
		Key:      options.DeadLetterKey,
		HasKey:   options.HasDeadLetterKey,
	})
	var result route
	routeMessage(q.vhost, dead, &result)
	if len(result.Histories) > 0 && !s.hasHistory {
		s.holdHistory()
		routeMessage(q.vhost, dead, &result)
	}
	targets := slices.DeleteFunc(slices.Clone(result.Queues), func(target *Queue) bool {
		return slices.Contains(visited, target.Definition().Name)
	})
	if !s.Atomic && s.depth == 0 && mayHold {
		s.makeRoom(targets, len(dead.Body))
	}
	mustArrive := mayHold && options.HoldDeadLetters
	if mustArrive && slices.ContainsFunc(targets, func(target *Queue) bool {
		return s.arrival(target).isFull(len(dead.Body))
	}) {
		return false
	}
	s.depth++
	// A publisher may have taken the room since. One message too many beats one lost.
	outcome := s.passOn(q.vhost, dead, &result, targets, mustArrive)
	s.depth--

	switch {
	case outcome.Refused:
		b.Counters.lost[lostDeadLetterRefused].Add(1)
	case outcome.Routed:
		b.Counters.deadLettered[reason].Add(1)
	case len(result.Queues) > 0:
		b.Counters.lost[lostDeadLetterCycle].Add(1)
	case result.Found:
		b.Counters.lost[lostDeadLetterUnroutable].Add(1)
	default:
		b.Counters.lost[lostNoDeadLetterExchange].Add(1)
		b.warnNoDeadLetter.Do(func() {
			b.log.Warn("Dead-letter exchange does not exist, so messages are dropped",
				"vhost", q.Definition().VHost, "queue", q.Definition().Name, "dead_letter_exchange", options.DeadLetterExchange)
		})
	}
	return true
}
