package mover

import (
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/store"
)

// round is one batch of copies. It holds the rule that an original outlives them.
type round struct {
	mover *mover
	batch *queue.Batch
	// isJoined is set if the batch can take the source's settles.
	isJoined bool
	// waiting are the moves whose answer is in the receipt.
	waiting []sent
	last    *move
}

type sent struct {
	*move
	publish int
}

func (m *mover) beginRound() *round {
	b := m.pool.Host.NewBatch()
	return &round{mover: m, batch: b, isJoined: m.source.Log().Join(b)}
}

// settlesWithCopy tells whether an original may end in the batch of its copy, which makes the
// two atomic. Any other waits until that batch's receipt holds, and for Pool.awaitResume.
func settlesWithCopy(isJoined bool, result queue.Result) bool {
	return isJoined && result != queue.Pending
}

// end completes the publish of a move's copy.
func (r *round) end(mv *move) {
	m, publish, isEmpty := r.mover, r.batch.Publishes(), r.batch.Unrouted()
	result := r.batch.End(false)
	r.last = mv
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case isEmpty && mv.parts > 1: // the lines have all of it
		mv.parts--
	// Only the last part may end here. Another line could end the original at
	// any moment after that, and so ahead of this batch in the log.
	case settlesWithCopy(r.isJoined, result) && mv.parts == 1:
		m.conclude(r.batch.Changes(), mv, result)
	default:
		r.waiting = append(r.waiting, sent{mv, publish})
	}
}

// finish ends the originals that had to wait for the receipt. It returns false if the source stops first.
func (r *round) finish(receipt queue.Receipt) bool {
	m := r.mover
	if len(r.waiting) == 0 {
		return true
	}
	if !m.awaitReceipt(receipt) {
		return false
	}
	m.settle(func(b *store.Batch) {
		for _, s := range r.waiting {
			m.conclude(b, s.move, receipt.Result(s.publish))
		}
	})
	return true
}

// awaitReceipt waits until originals may be ended by a receipt's results.
func (m *mover) awaitReceipt(receipt queue.Receipt) bool {
	if !receipt.AwaitResults(m.ctx) {
		return false
	}
	if receipt.Wait() != nil {
		m.stop()
		return false
	}
	return m.pool.awaitResume(m.ctx)
}

// settle commits to the source what change adds to a batch, under mu.
func (m *mover) settle(change func(*store.Batch)) {
	var b store.Batch
	m.mu.Lock()
	change(&b)
	m.mu.Unlock()
	m.source.Commit(&b)
}
