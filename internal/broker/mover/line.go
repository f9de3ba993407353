package mover

import (
	"context"
	"slices"
	"time"

	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

// stuckAfter is how long a queue has to answer before its source goes on without it.
const stuckAfter = time.Second

// line is the originals that one queue is owed, in order. It has a goroutine, and
// ends when it is empty. The mover's mu guards it.
type line struct {
	target *queue.Queue
	// leftovers, if not nil, takes the copies in place of the target.
	leftovers *leftovers
	moves     []*move
	// isStuck is set from when the queue is full, or slow to answer, until it has nearly caught up. The
	// line then keeps no copies, only where their originals lie.
	isStuck bool
	// marked is how many at its front the job has been told to hold.
	marked int
	// isInRound is set from when a round adds to the line until its commit.
	isInRound, isRunning bool
	// ctx ends the wait for an answer, when the line is diverted.
	ctx    context.Context
	cancel context.CancelFunc
}

// joinLines puts a move in the lines of queues, and adds those lines to joined.
func (m *mover) joinLines(joined []*line, mv *move, queues []*queue.Queue) []*line {
	if len(queues) == 0 {
		return joined
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, q := range queues {
		l := m.lines[q]
		if l == nil {
			if m.lines == nil {
				m.lines = make(map[*queue.Queue]*line)
			}
			l = &line{target: q}
			l.ctx, l.cancel = context.WithCancel(m.ctx)
			m.lines[q] = l
		}
		l.moves = append(l.moves, mv)
		if !l.isInRound {
			l.isInRound, joined = true, append(joined, l)
		}
	}
	m.inLines += len(queues)
	return joined
}

// startLine follows the commit of a round that has added to a line.
func (m *mover) startLine(l *line) {
	m.settle(func(b *store.Batch) {
		l.isInRound = false
		m.markStuck(b, l)
		if !l.isRunning {
			l.isRunning = true
			m.pool.running.Go(func() { m.runLine(l) })
		}
	})
}

// markStuck has the job hold the originals of a stuck line. It needs mu.
func (m *mover) markStuck(b *store.Batch, l *line) {
	if !l.isStuck || l.marked == len(l.moves) {
		return
	}
	var items []original
	for _, mv := range l.moves[l.marked:] {
		if mv.parts > 0 { // or else the round that is under way has just ended it
			items, mv.Message = append(items, mv.original), nil
		}
	}
	l.marked = len(l.moves)
	m.job.Hold(b, items, l.target)
}

func (m *mover) setStuck(l *line) {
	m.settle(func(b *store.Batch) {
		l.isStuck = true
		m.markStuck(b, l)
	})
	m.mu.Lock()
	defer m.mu.Unlock()
	m.changes.Announce()
}

// linesAreStuck needs mu.
func (m *mover) linesAreStuck() bool {
	for _, l := range m.lines {
		if !l.isStuck {
			return false
		}
	}
	return true
}

// divert sends the rest of the line to leftovers. What is on its way goes there too.
func (l *line) divert(ctx context.Context, to *leftovers) {
	l.cancel()
	l.leftovers = to
	l.ctx, l.cancel = context.WithCancel(ctx)
}

func (m *mover) runLine(l *line) {
	defer func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if l.leftovers != nil {
			l.leftovers.release()
		}
	}()
	for limit := roundItems; m.ctx.Err() == nil; {
		m.mu.Lock()
		moves, to, ctx := l.moves[:min(limit, len(l.moves))], l.target, l.ctx
		if l.leftovers != nil {
			to = l.leftovers.queue
		}
		if len(moves) == 0 {
			delete(m.lines, l.target)
			l.cancel()
			m.changes.Announce()
			m.mu.Unlock()
			return
		}
		m.mu.Unlock()

		slow := time.AfterFunc(stuckAfter, func() { m.setStuck(l) })
		isBlocked := !m.sendLine(ctx, l, moves, to)
		if wasPrompt := slow.Stop(); wasPrompt && !isBlocked && limit == roundItems {
			m.mu.Lock()
			l.isStuck = l.isStuck && len(l.moves) > roundItems
			m.mu.Unlock()
		}
		limit = roundItems
		if isBlocked {
			limit = 1 // which is enough to find out whether it still is
			m.setStuck(l)
			receive(ctx, time.After(retryInterval))
		}
	}
}

// sendLine offers a queue a round's worth from the front of its line. It returns false
// if one of them has to be offered again.
func (m *mover) sendLine(ctx context.Context, l *line, moves []*move, to *queue.Queue) bool {
	limit, fits := m.job.Limit(), func(int) bool { return true }
	// Another node would take an offer that does not fit for a refusal, and might dead-letter it.
	if limit == queue.Postpone && to.Options().Overflow != policy.DropHead {
		room, err := to.Room(ctx)
		switch {
		case err == nil:
			fits = room.Take
		case !to.Deleted():
			return false
		}
	}
	copies, release := m.copiesOf(moves)
	defer release()

	r, offered := m.beginRound(), 0
	for ; offered < len(copies); offered++ {
		if c := copies[offered]; c != nil {
			if !fits(len(c.Body)) || len(r.batch.Enqueue(c, []*queue.Queue{to}, limit)) > 0 && limit == queue.Postpone {
				break
			}
		}
		r.end(moves[offered])
	}
	receipt := r.batch.Commit()
	release()
	if len(r.waiting) > 0 && (!receipt.AwaitResults(ctx) || !m.awaitReceipt(receipt)) {
		m.settle(func(*store.Batch) { m.removeFront(l, offered, r.waiting) })
		return false
	}

	var again []sent
	m.settle(func(b *store.Batch) {
		for i, s := range r.waiting {
			result := receipt.Result(s.publish)
			switch decided := m.job.Decide(result); {
			case decided == leaveInSource:
				for _, later := range r.waiting[i:] {
					m.conclude(b, later.move, receipt.Result(later.publish))
				}
				for _, mv := range l.moves[offered:] {
					m.conclude(b, mv, result)
				}
				m.removeFront(l, len(l.moves), nil)
				return
			case decided == retryLater && result != queue.Unroutable:
				again = append(again, s)
			default:
				m.conclude(b, s.move, result)
			}
		}
		m.removeFront(l, offered, again)
	})
	m.pool.Host.AwaitLog()
	return len(again) == 0 && offered == len(copies)
}

// removeFront takes count moves off a line, apart from some of them. It needs mu.
func (m *mover) removeFront(l *line, count int, except []sent) {
	gone := count - len(except)
	for i, s := range except {
		l.moves[gone+i] = s.move
	}
	clear(l.moves[:gone])
	l.moves, l.marked = l.moves[gone:], max(l.marked-gone, 0)
	m.inLines -= gone
}

// copiesOf returns the copies of the first few moves, with nil for an original that cannot be read.
func (m *mover) copiesOf(moves []*move) (copies []*message.Message, release func()) {
	m.mu.Lock()
	for _, mv := range moves {
		copies = append(copies, mv.Message)
	}
	m.mu.Unlock()
	switch missing := slices.Index(copies, nil); {
	case missing < 0:
		return copies, func() {}
	case missing > 0:
		return copies[:missing], func() {}
	}
	count, release := m.read(len(moves), func(i int) lazyqueue.Ref { return moves[i].Ref }, func(i int, stored *codec.Message, err error) {
		if err == nil {
			copies[i] = m.job.Copy(moves[i].original, stored).Message
			return
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		copies[i], moves[i].err = nil, err
	})
	return copies[:count], release
}
