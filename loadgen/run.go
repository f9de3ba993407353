package loadgen

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
)

// Defaults for Options.
const (
	DefaultURL     = "amqp://guest:guest@127.0.0.1:5672/"
	DefaultTimeout = 10 * time.Second
)

const (
	sampleEvery = time.Second
	drainPoll   = 10 * time.Millisecond
	// unconfirmedDrain bounds the drain of a run without confirms, whose
	// publishers can leave any backlog and were promised nothing.
	unconfirmedDrain = 2 * time.Second
)

// Options says where and how to run a workload.
type Options struct {
	URL    string
	Driver Driver
	// Timeout is how long the broker may take to connect or make no progress.
	Timeout time.Duration
	// Progress, if set, is called on Run's goroutine when the timed window
	// opens, every second, and when it closes.
	Progress func(Sample)
}

// Counts are running totals of messages.
type Counts struct {
	Sent      uint64 `json:"sent"`
	Confirmed uint64 `json:"confirmed"`
	// Delivered counts a message once for each queue that it came out of.
	Delivered uint64 `json:"delivered"`
	// Completed counts a message once it has come out of all its queues and,
	// if the workload has confirms, has been confirmed.
	Completed uint64 `json:"completed"`
}

// Sample is the state of a run at one moment of the timed window.
type Sample struct {
	Elapsed time.Duration `json:"elapsed_ns"` // since the window opened
	Counts                // since the run began
	cpu     time.Duration
}

// RateSince returns the messages completed per second since an earlier sample.
func (s Sample) RateSince(earlier Sample) float64 {
	return float64(s.Completed-earlier.Completed) / max(s.Elapsed-earlier.Elapsed, 1).Seconds()
}

// plan is what publishers and consumers share. It is read-only once they start.
type plan struct {
	*topology
	bodies *bodies
	start  time.Time
}

func (p *plan) now() time.Duration { return time.Since(p.start) }

func (p *plan) deliveryMode() uint8 {
	if p.Persistent {
		return amqp.Persistent
	}
	return amqp.Transient
}

type run struct {
	*plan
	options  Options
	endpoint endpoint
	driver   driver

	publishers []*publisher
	consumers  []*consumer
	ledgers    []*ledger
	publishing atomic.Int64 // publishers that have not finished

	lastCounts   Counts
	lastProgress time.Duration
}

// Run runs the workload once. An error means that there is no measurement;
// whether the broker kept its promises is for [Result.Err] to say.
func Run(ctx context.Context, options Options, w Workload) (*Result, error) {
	r, err := newRun(options, w)
	if err != nil {
		return nil, err
	}
	return r.execute(ctx)
}

func newRun(options Options, w Workload) (_ *run, err error) {
	if err := w.Validate(); err != nil {
		return nil, err
	}
	if options.Timeout <= 0 {
		return nil, fmt.Errorf("timeout must be above 0, not %v", options.Timeout)
	}
	r := &run{options: options}
	r.endpoint, err = parseEndpoint(options.URL, options.Timeout)
	if err != nil {
		return nil, err
	}
	r.driver, err = r.endpoint.driver(options.Driver)
	if err != nil {
		return nil, err
	}
	r.plan = &plan{topology: newTopology(w), bodies: newBodies(w)}
	for id := range w.Publishers {
		r.publishers = append(r.publishers, newPublisher(r.plan, id))
	}
	for q, shares := range r.shares() {
		r.ledgers = append(r.ledgers, newLedger(r.queues[q], shares))
		for range w.Consumers {
			r.consumers = append(r.consumers, newConsumer(r.plan, r.ledgers[q]))
		}
	}
	return r, nil
}

func (r *run) execute(ctx context.Context) (_ *Result, err error) {
	control, err := r.endpoint.openLibrary(ctx)
	if err != nil {
		return nil, err
	}
	defer func() {
		control.close()
		err = errors.Join(err, r.cleanUp(context.WithoutCancel(ctx)))
	}()
	if err := r.declare(ctx, control.channel); err != nil {
		return nil, control.explain(err)
	}
	first, last, err := r.load(ctx)
	if err != nil {
		return nil, err
	}
	result := r.result(first, last)
	result.Broker = control.product()
	var exact bool
	result.Faults, exact = r.audit()
	if !exact {
		return nil, errors.New("too many scattered messages are missing or nacked to count them")
	}
	if result.Faults.Lost > 0 {
		// What is still in a queue is late, not lost.
		depth, err := r.depth(control.channel)
		if err != nil {
			return nil, err
		}
		if depth > 0 {
			return nil, fmt.Errorf("%w, with %d messages still queued", r.errStalled(), depth)
		}
	}
	return result, nil
}

// cleanUp uses a new connection, since the first may be why the run ended.
func (r *run) cleanUp(ctx context.Context) error {
	control, err := r.endpoint.openLibrary(ctx)
	if err == nil {
		defer control.close()
		err = r.remove(control.channel)
	}
	if err != nil {
		return fmt.Errorf("queues named %s-* may be left on the broker: %w", r.prefix, err)
	}
	return nil
}

// load connects, runs the timed window, drains and disconnects. It returns the
// samples at both ends of the window.
func (r *run) load(ctx context.Context) (first, last Sample, err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var connections []connection
	var workers sync.WaitGroup
	defer func() { disconnect(connections, &workers) }()

	var jobs []func() error
	for _, c := range r.consumers {
		conn, err := r.driver.openReceiver(ctx, c)
		if err != nil {
			return first, last, err
		}
		connections, jobs = append(connections, conn), append(jobs, conn.consume)
	}
	for _, p := range r.publishers {
		conn, err := r.driver.openSender(ctx, p)
		if err != nil {
			return first, last, err
		}
		connections, jobs = append(connections, conn), append(jobs, func() error {
			err := p.run(conn)
			if err == nil {
				r.publishing.Add(-1)
			}
			return err
		})
	}
	r.publishing.Store(int64(len(r.publishers)))
	r.start = time.Now()
	for _, job := range jobs {
		workers.Go(func() {
			if err := job(); err != nil {
				fail(err)
			}
		})
	}
	first, last, err = r.measure(ctx)
	if err != nil {
		return first, last, err
	}
	return first, last, r.drain(ctx)
}

func disconnect(connections []connection, workers *sync.WaitGroup) {
	for _, conn := range connections {
		conn.interrupt()
	}
	workers.Wait()
	for _, conn := range connections {
		workers.Go(conn.close)
	}
	workers.Wait()
}

func (r *run) measure(ctx context.Context) (first, last Sample, err error) {
	var opened time.Duration
	for offset := time.Duration(0); ; offset = min(offset+sampleEvery, r.Duration) {
		if err := sleep(ctx, r.Warmup+offset-r.now()); err != nil {
			return first, last, err
		}
		now := r.now()
		last = Sample{now - opened, r.counts(), processCPU()}
		if offset == 0 {
			opened, last.Elapsed = now, 0
			first = last
		}
		if r.options.Progress != nil {
			r.options.Progress(last)
		}
		if r.stalled(last.Counts) {
			return first, last, r.errStalled()
		}
		if offset == r.Duration {
			return first, last, nil
		}
	}
}

// drain waits until every confirmed message has been delivered, or deliveries
// have stopped; the audit then tells which.
func (r *run) drain(ctx context.Context) error {
	for deadline := r.now() + unconfirmedDrain; ; {
		finished := r.publishing.Load() == 0 // before counts, so that they are final
		counts := r.counts()
		switch {
		case r.maxUnconfirmed() == 0:
			if finished && counts.Completed == counts.Sent || r.now() > deadline && counts.Delivered > 0 {
				return nil
			}
		case finished && counts.Completed == counts.Confirmed:
			// Nacked messages may have been delivered and made up the number.
			if faults, _ := r.audit(); faults.Lost == 0 {
				return nil
			}
		}
		if r.stalled(counts) {
			if finished && r.maxUnconfirmed() > 0 {
				return nil
			}
			return r.errStalled()
		}
		if err := sleep(ctx, drainPoll); err != nil {
			return err
		}
	}
}

// stalled reports whether work has been outstanding, with no count moving, for
// longer than the timeout.
func (r *run) stalled(counts Counts) bool {
	idle := r.Rate > 0 && counts.Sent > 0 && counts.Completed == counts.Sent
	if counts != r.lastCounts || idle && r.now() < r.Warmup+r.Duration {
		r.lastCounts, r.lastProgress = counts, r.now()
	}
	return r.now()-r.lastProgress > r.options.Timeout
}

func (r *run) errStalled() error {
	return fmt.Errorf("the broker made no progress for %v (%d sent, %d confirmed, %d delivered)",
		r.options.Timeout, r.lastCounts.Sent, r.lastCounts.Confirmed, r.lastCounts.Delivered)
}

func (r *run) counts() (c Counts) {
	slowest := r.ledgers[0].delivered.Load()
	for _, l := range r.ledgers {
		delivered := l.delivered.Load()
		c.Delivered, slowest = c.Delivered+delivered, min(slowest, delivered)
	}
	for _, p := range r.publishers {
		c.Confirmed += p.confirmed.Load()
		c.Sent += p.sent.Load()
	}
	c.Completed = c.Delivered
	if r.Exchange == ExchangeFanout {
		c.Completed = slowest
	}
	if r.maxUnconfirmed() > 0 {
		c.Completed = min(c.Completed, c.Confirmed)
	}
	return c
}

func (r *run) audit() (total Faults, exact bool) {
	exact = true
	for _, l := range r.ledgers {
		faults, ok := l.audit(r.publishers)
		total.add(faults)
		exact = exact && ok
	}
	return total, exact
}

func (r *run) result(first, last Sample) *Result {
	var confirms, deliveries []*recorder
	var nacked uint64
	for _, p := range r.publishers {
		confirms, nacked = append(confirms, &p.latency), nacked+p.floor-p.acks
	}
	for _, c := range r.consumers {
		deliveries = append(deliveries, &c.latency)
	}
	return &Result{
		Address: r.endpoint.address(), Driver: r.options.Driver, Workload: r.Workload,
		Rate: last.RateSince(first), Confirm: summarize(confirms), EndToEnd: summarize(deliveries),
		Counts: r.counts(), Nacked: nacked,
		ClientCores: (last.cpu - first.cpu).Seconds() / max(last.Elapsed, 1).Seconds(),
	}
}

// processCPU returns the user and system time that this process has used.
func processCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only on bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return context.Cause(ctx)
}
