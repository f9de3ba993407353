package broker

import (
	"slices"
	"sync"
	"time"

	"github.com/stowmq/stowmq/internal/message"
	"github.com/stowmq/stowmq/internal/store"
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
		Queue:    q.def.Name,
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
		return slices.Contains(visited, target.def.Name)
	})
	if !s.Atomic && s.depth == 0 && mayHold {
		s.makeRoom(targets, len(dead.Body))
	}
	mustArrive := mayHold && options.HoldDeadLetters
	if mustArrive && slices.ContainsFunc(targets, func(target *Queue) bool {
		return target.core.Gated() && !target.core.Fits(len(dead.Body))
	}) {
		return false
	}
	s.depth++
	// A publisher may have taken the room since. One message too many beats one lost.
	outcome, _ := s.enqueue(dead, targets, mustArrive)
	s.depth--
	s.remember(dead, result.Histories)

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
				"vhost", q.def.VHost, "queue", q.def.Name, "dead_letter_exchange", options.DeadLetterExchange)
		})
	}
	if result.MissingAlternate != "" {
		b.warnMissingAlternate(q.vhost, result.MissingAlternate)
	}
	return true
}

// undertaker dead-letters for all queues, on one goroutine. That keeps a
// queue's dead letters in order, keeps the reading of their bodies off the event
// loops, and lets a chain of queues be followed without nesting their locks.
type undertaker struct {
	broker *Broker
	work   lazyqueue.Signal
	done   chan struct{}

	mu       sync.Mutex
	line     []*Queue // each at most once
	stopping bool
}

func (u *undertaker) init(b *Broker) {
	u.broker, u.work, u.done = b, lazyqueue.NewSignal(), make(chan struct{})
}

// await asks for a queue's dying messages to be dealt with.
func (u *undertaker) await(q *Queue) {
	u.mu.Lock()
	if !q.awaited {
		q.awaited = true
		u.line = append(u.line, q)
	}
	u.mu.Unlock()
	u.work.Wake()
}

// run works until finish. If the topology is not whole it does nothing, and the
// messages stay where they are.
func (u *undertaker) run(topologyIsWhole bool) {
	defer close(u.done)
	written := lazyqueue.NewSignal()
	for topologyIsWhole {
		u.mu.Lock()
		line, stopping := u.line, u.stopping
		u.line = nil
		for _, q := range line {
			q.awaited = false
		}
		u.mu.Unlock()
		if len(line) == 0 {
			if stopping {
				return
			}
			<-u.work
		}
		for _, q := range line {
			u.drain(q)
			if st := u.broker.store; st.Err() == nil && st.Congested(written) {
				<-written
			}
		}
	}
}

func (u *undertaker) drain(q *Queue) {
	stage := u.broker.NewStage()
	held := false
	left := q.core.DrainDying(&stage.batch, func(reason lazyqueue.Reason, stored *store.Message) bool {
		if stage.Full() {
			return false
		}
		stage.Message.Load(stored)
		held = !stage.deadLetter(q, &stage.Message, reason, true)
		return !held
	})
	stage.Finish()
	if held {
		time.AfterFunc(heldRetry, func() { u.await(q) })
	} else if left {
		u.await(q)
	}
}

// finish deals with the messages that are dying already, and stops. The queues
// must have been closed, so that no more die.
func (u *undertaker) finish() {
	u.mu.Lock()
	u.stopping = true
	u.mu.Unlock()
	u.work.Wake()
	<-u.done
}
