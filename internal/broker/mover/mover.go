package mover

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/stowmq/stowmq/internal/await"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/broker/routing"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

const (
	// These bound the copies that are made at a time.
	roundItems = 1024
	roundBytes = 1 << 20
	// retryInterval is how often held originals look for room, a node or a route.
	retryInterval = 200 * time.Millisecond
)

// mover takes one source's originals through a job. It routes them in order, and
// gives copies straight to the queues of this node that have room. For any other
// queue they join a line, which goes at that queue's pace.
type mover struct {
	pool   *Pool
	source *queue.Server
	// ctx ends with the source's server, or when the store has failed.
	ctx  context.Context
	stop context.CancelFunc
	job  job

	// wakeMu is never held across a call, since the source calls Wake whenever it is called.
	wakeMu           sync.Mutex
	isRunning, woken bool
	wake             store.Signal // of a goroutine that awaits work; nil while none runs

	// routing is held while originals are routed. It comes before the locks of a batch.
	routing            sync.Mutex
	route, oldestRoute routing.Route

	// mu comes after the locks of a batch, and before the source's.
	mu    sync.Mutex
	lines map[*queue.Queue]*line
	// inLines counts the places that originals have in lines.
	inLines int
	// unrouted are held for want of a route, in order, and oldest is the first without its body.
	unrouted []original
	oldest   messageCopy
	// routedAt is the pool's topology when they were routed. mustReroute is set if that does not matter.
	routedAt    uint64
	mustReroute bool
	// asked counts the calls of Await, and caughtUp those whose originals have all been sent.
	asked, caughtUp uint64
	changes         await.Changes
}

// move is an original whose copies have yet to be answered.
type move struct {
	messageCopy
	// parts counts the answers to come: one from each line, and one for the queues that had it at once.
	parts  int
	result queue.Result
	err    error // of reading the original again
}

func newMover(p *Pool, source *queue.Server, job job) *mover {
	m := &mover{pool: p, source: source, job: job}
	m.ctx, m.stop = context.WithCancel(source.Context())
	return m
}

// Wake implements queue.Mover.
func (m *mover) Wake() {
	m.wakeMu.Lock()
	defer m.wakeMu.Unlock()
	m.woken = true
	switch {
	case m.isRunning:
		m.wake.Wake()
	case m.ctx.Err() == nil:
		m.isRunning, m.wake = true, store.NewSignal()
		m.pool.running.Go(m.run)
	}
}

func (m *mover) run() {
	if !receive(m.ctx, m.pool.started) {
		return
	}
	var notBefore time.Time // of routing the held ones again
	for m.ctx.Err() == nil {
		// This comes first. An Await that asked after the next look, and whose wake was
		// then forgotten here, would wait for ever.
		m.wakeMu.Lock()
		m.woken = false
		m.wakeMu.Unlock()
		m.mu.Lock()
		asked, isStale := m.asked, len(m.unrouted) > 0 && (m.mustReroute || m.routedAt != m.pool.topology.Load())
		m.mu.Unlock()
		if isStale {
			// Later ones wait too, or they would pass those that have just gained a route. The
			// pause keeps a busy topology from having a long backlog read without end.
			receive(m.ctx, time.After(time.Until(notBefore)))
			began := time.Now()
			m.reroute()
			notBefore = time.Now().Add(max(retryInterval, time.Since(began)))
		}
		m.sendItems(m.job.Next())
		if !m.awaitWork(asked) {
			return
		}
	}
}

// awaitWork follows the sending of all that Next had. It returns false if the goroutine is to end.
func (m *mover) awaitWork(asked uint64) bool {
	m.mu.Lock()
	m.caughtUp = asked
	holdsAny := len(m.unrouted) > 0
	m.changes.Announce()
	m.mu.Unlock()

	m.wakeMu.Lock()
	woken, wake := m.woken, m.wake
	m.isRunning = woken || holdsAny
	m.wakeMu.Unlock()
	if !woken && holdsAny {
		select {
		case <-wake:
		case <-time.After(retryInterval):
		case <-m.ctx.Done():
		}
	}
	return woken || holdsAny
}

func (m *mover) reroute() {
	m.mu.Lock()
	items := m.unrouted
	m.unrouted, m.oldest, m.mustReroute = nil, messageCopy{}, false
	m.mu.Unlock()
	m.sendItems(items)
}

// sendItems reads originals and sends their copies, round by round.
func (m *mover) sendItems(items []original) {
	for len(items) > 0 && m.ctx.Err() == nil {
		var skipped store.Batch
		var copies []messageCopy
		count, release := m.read(len(items), func(i int) lazyqueue.Ref { return items[i].Ref }, func(i int, stored *codec.Message, err error) {
			if err != nil {
				m.job.Skip(&skipped, items[i], err)
			} else {
				copies = append(copies, m.job.Copy(items[i], stored))
			}
		})
		m.source.Commit(&skipped)
		m.send(copies, release)
		items = items[count:]
	}
}

// read passes a round's worth of count originals to visit, and returns how many that
// was. It waits for the disk only for the first, and then takes one of the pool's slots,
// which release gives back. So a read that is stuck has no slot that others need.
func (m *mover) read(count int, ref func(int) lazyqueue.Ref, visit func(int, *codec.Message, error)) (done int, release func()) {
	var cursor store.Cursor
	defer cursor.Release()
	release = func() {}
	for loaded, bytes := store.NewSignal(), 0; done < min(count, roundItems) && bytes < roundBytes; {
		entry, err := cursor.Read(m.source.Core().StreamOf(ref(done)), ref(done).Place().Seq, loaded)
		isCold := errors.Is(err, store.ErrCold)
		switch {
		case m.ctx.Err() != nil, isCold && done > 0: // the streams of a server that has stopped may be gone
			return done, release
		case errors.Is(err, store.ErrClosed):
			m.stop()
			continue
		case isCold:
			receive(m.ctx, loaded)
			continue
		case done == 0:
			m.pool.slots <- struct{}{}
			release = sync.OnceFunc(func() { <-m.pool.slots })
		}
		if err != nil {
			visit(done, nil, err)
		} else {
			visit(done, &entry.Message, nil)
			bytes += len(entry.Props) + len(entry.Body)
		}
		done++
	}
	return done, release
}

// send passes copies on, and calls written once they are out of its hands or in lines.
// It returns when each has arrived or has to wait, so that no more are made than can go.
func (m *mover) send(copies []messageCopy, written func()) {
	m.routing.Lock()
	defer m.routing.Unlock()
	defer written()
	for len(copies) > 0 && m.ctx.Err() == nil {
		r := m.beginRound()
		var held []original
		var joined []*line
		for places := 0; len(copies) > 0 && !r.batch.Full() && places < maxRoundPlaces; copies = copies[1:] {
			later, isHeld := m.place(r, &copies[0])
			joined, places = m.joinLines(joined, r.last, later), places+len(later)
			if isHeld {
				held = append(held, copies[0].original)
			}
		}
		receipt := r.batch.Commit()
		written()
		m.hold(held)
		for _, l := range joined {
			m.startLine(l)
		}
		if r.finish(receipt) {
			m.pool.Host.AwaitLog()
			m.await(m.linesAreStuck)
		}
	}
}

// maxRoundPlaces bounds the places in lines that one round adds, under a wide fanout.
const maxRoundPlaces = 64 << 10

// place routes a copy and gives it to the queues that can have it now. It returns the
// others, or that the original is held for want of a route.
func (m *mover) place(r *round, c *messageCopy) (later []*queue.Queue, isHeld bool) {
	b, routedAt := r.batch, m.pool.topology.Load()
	targets, table := m.job.Route(b, c, &m.route)
	if len(targets) == 0 && m.job.Decide(b.Host().Unrouted()) == retryLater || m.oldestHasRoute(b) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.keepUnrouted(c, routedAt, len(targets) > 0 || b.Host().Unrouted() == queue.Unknown)
		return nil, true
	}
	var now []*queue.Queue
	m.mu.Lock()
	for _, q := range targets {
		if m.lines[q] != nil || q.Backend().Forwards(b) {
			later = append(later, q)
		} else {
			now = append(now, q)
		}
	}
	m.mu.Unlock()

	limit := m.job.Limit()
	full := b.Enqueue(c.Message, now, limit)
	if limit == queue.Postpone {
		later = append(later, full...)
	}
	if table != nil {
		table.Passed(b, c.Message, &m.route)
	}
	r.end(&move{messageCopy: *c, parts: 1 + len(later)})
	return later, false
}

// oldestHasRoute tells whether the first of those without a route has gained one. A
// binding may be added while they are being routed again, and the rest must not pass them.
func (m *mover) oldestHasRoute(b *queue.Batch) bool {
	m.mu.Lock()
	oldest := m.oldest
	m.mu.Unlock()
	if oldest.Message == nil {
		return false
	}
	targets, _ := m.job.Route(b, &oldest, &m.oldestRoute)
	return len(targets) > 0
}

// keepUnrouted needs mu.
func (m *mover) keepUnrouted(c *messageCopy, routedAt uint64, mustReroute bool) {
	if len(m.unrouted) == 0 {
		m.routedAt = routedAt
		if c.Message != nil {
			bare := c.Message.Message
			bare.Body = nil
			m.oldest, m.oldest.Message = *c, new(message.Message)
			m.oldest.Message.Load(new(bare.Clone()))
		}
	}
	m.unrouted, m.mustReroute = append(m.unrouted, c.original), m.mustReroute || mustReroute
}

// hold tells the job of originals that have no route, and sees that they are looked at again.
func (m *mover) hold(items []original) {
	if len(items) > 0 {
		var marks store.Batch
		m.job.Hold(&marks, items, nil)
		m.source.Commit(&marks)
		m.Wake()
	}
}

// conclude takes one of a move's answers, and ends the original in b if that was the last. It needs mu.
func (m *mover) conclude(b *store.Batch, mv *move, result queue.Result) {
	mv.result = max(mv.result, result)
	mv.parts--
	if mv.parts > 0 {
		return
	}
	if mv.result == queue.Unroutable {
		mv.result = m.pool.Host.Unrouted()
	}
	switch {
	case mv.err != nil:
		m.job.Skip(b, mv.original, mv.err)
	case m.job.Decide(mv.result) == retryLater: // its queues were deleted under it, say
		m.job.Hold(b, []original{mv.original}, nil)
		m.keepUnrouted(&mv.messageCopy, 0, true)
		m.Wake()
	default:
		m.job.End(b, &mv.messageCopy, mv.result)
	}
}

// await waits until a condition holds, which it tests under mu, or the source stops.
func (m *mover) await(condition func() bool) {
	for {
		m.mu.Lock()
		if condition() {
			m.mu.Unlock()
			return
		}
		changed := m.changes.Next()
		m.mu.Unlock()
		if !receive(m.ctx, changed) {
			return
		}
	}
}

// Await implements queue.Mover.
func (m *mover) Await() {
	if !m.pool.hasStarted() {
		return
	}
	m.mu.Lock()
	m.asked++
	asked := m.asked
	m.mu.Unlock()
	m.Wake()
	m.await(func() bool { return m.caughtUp >= asked && m.linesAreStuck() })
}

// Finish implements queue.Mover.
func (m *mover) Finish() {
	m.Await()
	// One that was held for want of a route may gain one, and a line, at any time.
	m.await(func() bool {
		for _, l := range m.lines {
			if l.isStuck && l.leftovers == nil && m.ctx.Err() == nil {
				l.divert(m.ctx, m.pool.openLeftovers(l.target, m.source.Queue()))
			}
		}
		return len(m.lines) == 0
	})
}
