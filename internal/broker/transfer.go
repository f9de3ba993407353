package broker

import (
	"cmp"
	"errors"

	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

// move is a ready message and the copy that is to replace it in another queue.
type move struct {
	ref     lazyqueue.Ref
	target  *Queue
	revived *message.Message
}

// escorted is a move whose original has to wait for its copy's confirm.
type escorted struct {
	move
	// publish is the copy's number in the receipt, or incidental if it was not forwarded.
	publish int
}

// transfer carries out moves, and returns when they are durable. It keeps the rule
// of a handover, but for each message apart, and puts back any whose copy fails
// instead of trying again. It tells count of each, apart from those that a
// consumer has got to first.
func (s *service) transfer(moves []move, count func(target *Queue, fate Fate)) error {
	b := s.queue.vhost.broker
	// A queue that was deleted between the check and the commit would take its copies with it.
	b.changing.Lock()
	plain := s.queue.enter()
	stage := b.newCopyingStage()
	var atOnce, confirmed, missed []lazyqueue.Ref
	var waiting []escorted
	var retired error
	for _, m := range moves {
		if m.target.deleted.Load() || m.target.isRetired() {
			count(m.target, QueueGone)
			continue
		}
		var isReady bool
		if isReady, retired = s.core.Withdraw(m.ref); !isReady {
			continue
		}
		publish := int(stage.publishNumber())
		// A publisher may have taken the room since, but a refusal could dead-letter the copy.
		switch outcome, _ := stage.enqueue(m.revived, []*Queue{m.target}, true); {
		case outcome.Forwarded:
			waiting = append(waiting, escorted{m, publish})
		case plain != s:
			waiting = append(waiting, escorted{m, incidental})
		default:
			atOnce = append(atOnce, m.ref)
		}
	}
	s.core.Answer(&stage.batch, nil, lazyqueue.Remove, atOnce)
	receipt, ticket := stage.Receipt(), stage.Finish()
	if plain != nil {
		s.queue.leave()
	}
	b.changing.Unlock()

	receipt.Wait()
	failed := b.wait(max(ticket, b.store.Flush()))
	for _, m := range waiting {
		if fate := receipt.fateOf(m); fate == Moved && failed == nil {
			confirmed = append(confirmed, m.ref)
		} else {
			missed = append(missed, m.ref)
			count(m.target, fate)
		}
	}
	s.core.Answer(new(store.Batch), nil, lazyqueue.Restore, missed)
	if err := cmp.Or(failed, s.settle(confirmed), retired); err != nil {
		return err
	}
	moved := len(atOnce) + len(confirmed)
	for range moved {
		count(nil, Moved)
	}
	b.Counters.Redriven.Add(uint64(moved))
	return nil
}

// settle removes withdrawn messages, and waits until that is durable.
func (s *service) settle(refs []lazyqueue.Ref) error {
	var settles store.Batch
	s.core.Answer(&settles, nil, lazyqueue.Remove, refs)
	s.Commit(&settles)
	return s.awaitFlush()
}

// fateOf tells what became of a copy, once the outcome is known.
func (r *Receipt) fateOf(m escorted) Fate {
	if m.publish == incidental {
		return Moved
	}
	for _, missed := range r.misses {
		// To a publisher, what was sent to a deleted queue counts as stored.
		if missed.queue == m.target && (!r.Stored(m.publish) || errors.Is(missed.err, lazyqueue.ErrDeleted)) {
			return fateOf(missed.err)
		}
	}
	return Moved
}

// fateOf explains why a queue has not taken a message. No error means a refusal.
func fateOf(err error) Fate {
	switch {
	case err == nil:
		return QueueFull
	case errors.Is(err, lazyqueue.ErrDeleted):
		return QueueGone
	}
	return QueueUnreachable
}
