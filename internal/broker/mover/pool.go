// Package mover passes on the messages that the broker itself moves between queues:
// dead letters, delayed messages that fall due, redrives, replays and single moves. Each kind
// is a job, and all share one way of moving. A link's messages come from a consumer, and may go to
// another broker: a Relay moves those, by the same rules.
//
// The invariants are:
//
//   - An original is settled in the same atomic group as its copies if all are on
//     this node and unreplicated, and otherwise only after their receipts. So a failure
//     may leave both, but never neither.
//   - Copies from one source reach each queue in order.
//   - Each source has goroutines of its own while it has work, and so has each queue
//     that it waits for. A read, a full queue or a lost node holds up nothing else.
//   - An original that goes nowhere is held, or counted under a reason.
//
// Any goroutine may call a Pool.
package mover

import (
	"context"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/broker/routing"
	"github.com/stowmq/stowmq/internal/store/schedule"
)

// Options set up a pool.
type Options struct {
	Host   *queue.Host
	Logger *slog.Logger
	// Schedule bounds the sorting of delayed messages.
	Schedule schedule.Limits
	// QueueByID returns a live queue, or nil.
	QueueByID func(id uint64) *queue.Queue
}

// Pool is what all the movers of a broker share.
type Pool struct {
	Options
	schedules *schedule.Pool
	running   sync.WaitGroup
	started   chan struct{}
	// slots has an element for each mover that is reading and writing copies, which bounds their memory.
	slots chan struct{}
	// topology counts the changes, after any of which a message may have a route.
	topology atomic.Uint64

	warnHeld, warnDropped, warnDelayed rate.Sometimes

	mu     sync.Mutex
	pauses int
	// resumed is closed when the last pause ends.
	resumed   chan struct{}
	leftovers map[uint64]*leftovers // by the id of their target
}

const warningInterval = 10 * time.Second

// NewPool returns a pool whose movers wait for Start.
func NewPool(options Options) *Pool {
	p := &Pool{
		Options: options, schedules: schedule.NewPool(options.Schedule), leftovers: make(map[uint64]*leftovers),
		started: make(chan struct{}), slots: make(chan struct{}, 2*runtime.GOMAXPROCS(0)),
	}
	p.warnHeld.Interval, p.warnDropped.Interval, p.warnDelayed.Interval = warningInterval, warningInterval, warningInterval
	return p
}

// Start follows the recovery of the whole topology. Any earlier, what expired while
// the broker was down would not find its dead-letter exchange.
func (p *Pool) Start() { close(p.started) }

func (p *Pool) hasStarted() bool {
	select {
	case <-p.started:
		return true
	default:
		return false
	}
}

// TopologyChanged has the messages that are held for want of a route routed again.
func (p *Pool) TopologyChanged() { p.topology.Add(1) }

// New returns the mover of a queue that is served here, in the vhost of a table.
func (p *Pool) New(source *queue.Server, table *routing.Table) queue.Mover {
	if source.Queue().Definition().IsHolding() {
		return newDelayed(p, source, table)
	}
	return &onDemand{pool: p, source: source, table: table}
}

// onDemand is the mover of a queue's dead letters. Most queues never have one, so
// the mover and its context are made at the first call.
type onDemand struct {
	pool   *Pool
	source *queue.Server
	table  *routing.Table

	once  sync.Once
	mover *mover
}

func (d *onDemand) get() *mover {
	d.once.Do(func() {
		d.mover = newMover(d.pool, d.source, &deadLetters{pool: d.pool, source: d.source, table: d.table})
	})
	return d.mover
}

func (d *onDemand) Wake()   { d.get().Wake() }
func (d *onDemand) Await()  { d.get().Await() }
func (d *onDemand) Finish() { d.get().Finish() }

// Wait returns once no mover is at work. The servers of all must have stopped.
func (p *Pool) Wait() {
	p.schedules.Wait()
	p.running.Wait()
}

// Pause keeps originals that wait for a receipt from being settled, until resume is
// called. A cluster's backup reads each node at another moment. Without a pause it
// could read the target before the copy came, and the source after the original went.
func (p *Pool) Pause() (resume func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pauses == 0 {
		p.resumed = make(chan struct{})
	}
	p.pauses++
	return sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.pauses--
		if p.pauses == 0 {
			close(p.resumed)
			p.resumed = nil
		}
	})
}

// awaitResume returns false if ctx ends first. A pause that begins after it is no
// harm: the caller's copies were stored before that, so the backup has them.
func (p *Pool) awaitResume(ctx context.Context) bool {
	p.mu.Lock()
	resumed := p.resumed
	p.mu.Unlock()
	return resumed == nil || receive(ctx, resumed)
}

// receive returns false if ctx ends first.
func receive[T any](ctx context.Context, from <-chan T) bool {
	select {
	case <-from:
		return true
	case <-ctx.Done():
		return false
	}
}
