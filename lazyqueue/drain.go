package lazyqueue

import (
	"errors"

	"github.com/stowmq/stowmq/internal/store"
)

// The broker takes dead letters through TakeDeadLetters. DrainDying is for the
// programs that were written against the first release of this package.

// These bound one call of DrainDying.
const (
	dyingPerDrain      = 512
	dyingBytesPerDrain = 1 << 20
)

// DrainDying passes some dying messages to forward, oldest first, and tells
// whether more are left. After each call of forward it adds the message's
// settlement to b, so that a caller who stages the new copy in b moves the
// message atomically. If forward returns false, that message stays and the
// drain ends. The message is valid during the call.
//
// DrainDying waits for the disk only before the first call of forward, which may
// therefore take locks and keep them. One goroutine at a time may call it, and a
// queue's owner uses either this or TakeDeadLetters.
func (q *Queue) DrainDying(b *store.Batch, forward func(Reason, *store.Message) bool) bool {
	q.lock()
	// Others only append, so this part of the list is stable.
	untaken := q.needDeadLetters().untaken
	letters := untaken[:min(len(untaken), dyingPerDrain)]
	q.mu.Unlock()

	reader := store.NewReader()
	done, bytes, refused := 0, 0, false
	for read := reader.Read; done < len(letters) && bytes < dyingBytesPerDrain; done++ {
		d := letters[done]
		entry, err := read(q.StreamOf(d.Ref), d.Ref.seq)
		if errors.Is(err, store.ErrCold) {
			break
		}
		if err != nil {
			d.Reason = Unreadable
		} else {
			refused = !forward(d.Reason, (*store.Message)(&entry.Message))
			read, bytes = reader.TryRead, bytes+len(entry.Props)+len(entry.Body)
		}
		if refused {
			break
		}
		q.EndDeadLetter(b, d)
	}
	reader.Close()

	q.lock()
	q.dead.take(done)
	q.dead.refused = refused && done == 0
	left := len(q.dead.untaken) > 0
	q.freeIfDone()
	q.unlock()
	q.resume()
	return left
}
