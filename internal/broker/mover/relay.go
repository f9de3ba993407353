package mover

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/store"
)

const (
	// maxRetryInterval is what the pause before a refused copy is sent again grows to.
	maxRetryInterval = 2 * time.Second
	minRetryInterval = 10 * time.Millisecond
	// cautionPeriod is how long after a refusal copies go one at a time. A queue that was full
	// is soon full again, and could take the second of two copies after refusing the first.
	cautionPeriod = 5 * time.Second
	// takenPerFlight is how many copies must be taken in a row for each further one in flight. So
	// a queue that is nearly full when a link starts refuses a copy that has few or none behind it.
	takenPerFlight = 16
	// maxKnownRoutes is how many routes have their first copy sent alone. See Relay.sendable.
	maxKnownRoutes = 64
	// cancelDelay is how long a relay that is paused only stops sending, before it cancels its
	// consumer. With no acks coming, that has nothing on its way by then. RabbitMQ's quorum
	// queues would take such a delivery back, and count it towards the delivery limit.
	cancelDelay = 250 * time.Millisecond
)

// RelayOptions describe a relay.
type RelayOptions struct {
	Source      Source
	Destination Destination
	AckMode     links.AckMode
	// Prefetch is the source's. It also bounds the copies that a crash can make duplicates of.
	Prefetch int
	// Limit is how many originals it settles before it ends, or 0 for no limit.
	Limit int64
	// DropsUnroutable settles an original whose copy reaches no queue, which is otherwise held.
	DropsUnroutable bool
	Aim             Aim
	// Rewrite, if not nil, makes each delivery what is to be published, once. If it returns
	// false, the original is settled with no copy.
	Rewrite func(*Delivery) bool
	// StartsPaused leaves the first consuming to SetPaused.
	StartsPaused bool
}

// Relay is the mover of a link. Its originals are deliveries to a consumer, so either end
// may be another broker.
//
// An original is settled after its copy's outcome, or in the same atomic group. One that
// is refused is kept, not requeued, so retries count towards no delivery limit. Those behind
// it wait. Only copies that were on their way to another node or broker by then can pass it.
type Relay struct {
	RelayOptions
	pool        *Pool
	wake        store.Signal
	isPaused    atomic.Bool
	isFinishing atomic.Bool

	// window has the originals in order from head on. The first inFlight await their outcomes.
	window         []Delivery
	head, inFlight int
	// refused are those whose outcome was bad. They rejoin the window once none is in flight.
	refused []Delivery
	size    int // of all of these
	// taken and settled count originals.
	taken, settled int64
	isConsuming    bool
	// cancelAt is zero unless the relay is paused and still consuming.
	cancelAt time.Time
	outcomes []Outcome

	knownRoutes map[string]bool
	takenInARow int
	// isAlone is set while the copy in flight must have none behind it.
	isAlone bool
	// refusal is why the oldest original is held, if it is.
	refusal                error
	retryInterval          time.Duration
	retryAt, cautiousUntil time.Time

	mu       sync.Mutex
	progress links.Progress
}

// NewRelay returns a relay, which does nothing until Run.
func (p *Pool) NewRelay(options RelayOptions) *Relay {
	r := &Relay{RelayOptions: options, pool: p, wake: store.NewSignal(), knownRoutes: make(map[string]bool)}
	r.isPaused.Store(options.StartsPaused)
	r.report()
	return r
}

// SetPaused stops or resumes the flow. If a pause lasts, the consumer is cancelled, and what
// it has had is passed on. Any goroutine may call it, as it may all but Run.
func (r *Relay) SetPaused(isPaused bool) {
	r.isPaused.Store(isPaused)
	r.wake.Wake()
}

// IsPaused tells what SetPaused was last told.
func (r *Relay) IsPaused() bool { return r.isPaused.Load() }

// Finish has Run send no more, and return once the copies in flight have had their outcomes.
func (r *Relay) Finish() {
	r.isFinishing.Store(true)
	r.wake.Wake()
}

// Progress returns the relay's figures. It knows of no backlog.
func (r *Relay) Progress() links.Progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.progress
}

// Run moves messages until an end fails or ctx ends. It returns nil at its limit, and after
// Finish. The caller then closes the source, which takes back all that is not settled.
// started is called once both ends have taken up their work.
func (r *Relay) Run(ctx context.Context, started func()) error {
	defer r.report()
	demands := Demands{Confirms: r.AckMode == links.OnConfirm, DropsUnroutable: r.DropsUnroutable, Aim: r.Aim}
	if err := r.Destination.Start(ctx, r.wake, demands); err != nil {
		return err
	}
	if err := r.Source.Open(ctx, r.wake); err != nil {
		return err
	}
	retry := time.NewTimer(0)
	defer retry.Stop()
	for ctx.Err() == nil {
		if err := r.collect(ctx); err != nil {
			return err
		}
		if r.inFlight == 0 && r.isFinishing.Load() || r.Limit > 0 && r.settled == r.Limit {
			return nil
		}
		if err := r.steer(ctx); err != nil {
			return err
		}
		if err := r.take(); err != nil {
			return err
		}
		if started != nil {
			started()
			started = nil
		}
		isCancelling := !r.cancelAt.IsZero()
		pause := time.Until(r.retryAt)
		if isCancelling {
			pause = time.Until(r.cancelAt)
		}
		hasSent := pause <= 0 && !isCancelling && r.send(ctx)
		r.report()
		if hasSent {
			continue
		}
		if pause > 0 || isCancelling {
			retry.Reset(pause)
		}
		select {
		case <-r.wake:
		case <-retry.C:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

// Oldest returns the first original that is not settled, or nil. It is for after Run.
func (r *Relay) Oldest() *Delivery {
	switch {
	case len(r.refused) > 0:
		return &r.refused[0]
	case len(r.held()) > 0:
		return &r.held()[0]
	}
	return nil
}

func (r *Relay) held() []Delivery { return r.window[r.head:] }

// steer starts or stops the source's consumer.
func (r *Relay) steer(ctx context.Context) error {
	switch isPaused := r.isPaused.Load(); {
	case r.isFinishing.Load(), r.Limit > 0 && r.taken == r.Limit:
		r.stopConsuming()
	case !isPaused && r.isConsuming:
		r.cancelAt = time.Time{}
	// A new consumer has a prefetch of its own, on top of what the last one still holds.
	case !isPaused && r.taken == r.settled:
		r.isConsuming = true
		return r.Source.Start(ctx)
	case !r.isConsuming:
	case r.cancelAt.IsZero():
		r.cancelAt = time.Now().Add(cancelDelay)
	case !time.Now().Before(r.cancelAt):
		r.stopConsuming()
	}
	return nil
}

// take adds the source's new deliveries to the window.
func (r *Relay) take() (err error) {
	if r.head > len(r.held()) {
		r.window, r.head = slices.Delete(r.window, 0, r.head), 0
	}
	kept := len(r.window)
	r.window, err = r.Source.Take(r.window, r.size)
	for i := kept; i < len(r.window) && (r.Limit == 0 || r.taken < r.Limit); i++ {
		d := &r.window[i]
		r.taken++
		if d.Fault == nil && r.Rewrite != nil && !r.Rewrite(d) {
			r.settle(r.window[i:i+1], false)
			r.wake.Wake()
			continue
		}
		r.size += d.Size()
		r.window[kept] = *d
		kept++
	}
	clear(r.window[kept:])
	r.window = r.window[:kept]
	if r.Limit > 0 && r.taken == r.Limit { // now, or the next acks would bring more
		r.stopConsuming()
	}
	return err
}

func (r *Relay) stopConsuming() {
	if r.isConsuming {
		r.Source.Stop()
		r.isConsuming, r.cancelAt = false, time.Time{}
	}
}

// send passes copies to the destination, and tells whether there were any.
func (r *Relay) send(ctx context.Context) bool {
	next, isAlone := r.sendable()
	if len(next) == 0 {
		return false
	}
	if fault := next[0].Fault; fault != nil {
		r.holdFor(fault)
		r.wake.Wake()
		return false
	}
	count := r.Destination.Send(ctx, r.Source, next)
	r.inFlight += count
	r.isAlone = isAlone
	return count > 0
}

// sendable returns the originals whose copies may go now.
//
// The first copy on each route goes alone. Most that are refused are so for their route, and
// then have none behind them. Keys that never repeat would cost a round trip each, hence the limit.
func (r *Relay) sendable() (next []Delivery, isAlone bool) {
	room := r.Prefetch - r.Source.Unsaved()
	if r.AckMode == links.OnConfirm {
		room = min(room, 1+r.takenInARow/takenPerFlight)
	}
	next = r.held()[r.inFlight:]
	next = next[:max(min(len(next), room-r.inFlight), 0)]
	if len(next) == 0 || len(r.refused) > 0 || r.isAlone && r.inFlight > 0 || r.isFinishing.Load() {
		return nil, false
	}
	isCautious := r.refusal != nil || time.Now().Before(r.cautiousUntil)
	mindsRoutes := r.AckMode == links.OnConfirm && len(r.knownRoutes) < maxKnownRoutes
	for i := range next {
		d := &next[i]
		isNew := mindsRoutes && (i == 0 || string(d.Route) != string(next[i-1].Route)) && !r.knownRoutes[string(d.Route)]
		switch {
		case !isCautious && !isNew && d.Fault == nil:
		case i > 0 || r.inFlight > 0:
			return next[:i], false
		default:
			if isNew {
				r.knownRoutes[string(d.Route)] = true
			}
			return next[:1], true
		}
	}
	return next, false
}

// collect acts on the outcomes that the destination has.
func (r *Relay) collect(ctx context.Context) (err error) {
	r.outcomes, err = r.Destination.Outcomes(r.outcomes[:0], r.held()[:r.inFlight])
	for rest := r.outcomes; len(rest) > 0; {
		outcome, count := rest[0], 1
		for outcome.Refusal == nil && count < len(rest) && rest[count].Refusal == nil && rest[count].isSettled == outcome.isSettled {
			count++
		}
		if !r.conclude(ctx, r.held()[:count], outcome) {
			return context.Cause(ctx)
		}
		clear(r.held()[:count])
		rest, r.head, r.inFlight = rest[count:], r.head+count, r.inFlight-count
	}
	if len(r.refused) > 0 && r.inFlight == 0 {
		r.window, r.head, r.refused = slices.Replace(r.window, 0, r.head, r.refused...), 0, nil
	}
	return err
}

// conclude deals with originals that have the same outcome. It returns false if ctx ends first.
func (r *Relay) conclude(ctx context.Context, originals []Delivery, outcome Outcome) bool {
	if outcome.Refusal != nil {
		if len(r.refused) == 0 {
			r.holdFor(outcome.Refusal)
		}
		r.refused = append(r.refused, originals...)
		return true
	}
	switch _, isLocal := r.Source.(LocalSource); {
	case outcome.isSettled:
		r.settled += int64(len(originals))
	case isLocal && !r.pool.awaitResume(ctx):
		return false
	default:
		r.settle(originals, len(r.refused) == 0)
	}
	for i := range originals {
		r.size -= originals[i].Size()
	}
	if len(r.refused) == 0 {
		r.refusal, r.retryInterval, r.takenInARow = nil, 0, r.takenInARow+len(originals)
	}
	return true
}

func (r *Relay) settle(originals []Delivery, areOldest bool) {
	r.Source.Settle(originals, areOldest)
	r.settled += int64(len(originals))
}

func (r *Relay) holdFor(refusal error) {
	now := time.Now()
	r.retryInterval = min(max(2*r.retryInterval, minRetryInterval), maxRetryInterval)
	r.refusal, r.retryAt, r.cautiousUntil = refusal, now.Add(r.retryInterval), now.Add(cautionPeriod)
	r.takenInARow = 0
}

func (r *Relay) report() {
	p := links.Progress{
		Forwarded: uint64(r.settled), Pending: int(r.taken-r.settled) - r.inFlight, Unconfirmed: r.inFlight,
		Remaining: links.Unlimited, Blocked: r.Destination.Blocked(),
	}
	if r.Limit > 0 {
		p.Remaining = r.Limit - r.settled
	}
	if r.refusal != nil {
		p.Held = r.refusal.Error()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.progress = p
}
