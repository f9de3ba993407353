package loadgen

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/await"
)

// Defaults for Options.
const (
	DefaultURL     = "amqp://guest:guest@127.0.0.1:5672/"
	DefaultTimeout = 10 * time.Second
)

const (
	drainPoll = 10 * time.Millisecond
	// unconfirmedDrain bounds the drain of a run without confirms, whose
	// publishers can leave any backlog and were promised nothing.
	unconfirmedDrain = 2 * time.Second
	// never is a time that no run reaches.
	never time.Duration = math.MaxInt64
)

// Options says where and how to run a workload.
type Options struct {
	URL string
	// MoreURLs are other nodes of URL's cluster. Connections take the nodes in
	// turn, and all must answer when the run begins.
	MoreURLs []string
	// Reconnect replaces a lost connection with one to the next node, and sends
	// again what was unconfirmed. Otherwise a lost connection ends the run.
	Reconnect bool
	// MetricsURLs are the Prometheus pages of StowMQ or RabbitMQ nodes, from
	// which [Result.Usage] is read.
	MetricsURLs []string
	Driver      Driver
	// Timeout is how long the broker may take to connect or make no progress.
	Timeout time.Duration
	// Progress, if set, is called on Run's goroutine when the timed window
	// opens, every second, and when it closes. While a backlog is being filled
	// it is called every second, with no time elapsed.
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

// plan is what publishers and consumers share. Once they start, only closes and
// the contents of resends change.
type plan struct {
	*topology
	bodies  *bodies
	start   time.Time
	resends []resends // by publisher

	closes     atomic.Int64 // when the timed window does, counted from start
	publishing atomic.Int64 // publishers that have not finished
}

func (p *plan) now() time.Duration { return time.Since(p.start) }

func (p *plan) windowEnd() time.Duration { return time.Duration(p.closes.Load()) }

func (p *plan) deliveryMode() uint8 {
	if p.Persistent {
		return amqp.Persistent
	}
	return amqp.Transient
}

type run struct {
	*plan
	options Options
	nodes   nodes
	meters  *meters
	losses  *losses // nil unless the run reconnects

	publishers []*publisher
	consumers  []*consumer
	ledgers    []*ledger

	window  window
	backlog *Backlog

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
	if w.Stream && options.Reconnect {
		return nil, errors.New("streams are read once, from their start: turn off reconnecting")
	}
	r := &run{options: options}
	if options.Reconnect {
		if w.maxUnconfirmed() > 0 && w.AckBatch == 0 {
			return nil, errors.New("reconnecting needs acks: without them, what is on its way to a consumer is lost with its connection")
		}
		r.losses = &losses{}
	}
	if w.ConsumerDelay >= options.Timeout {
		return nil, fmt.Errorf("a consumer delay of %v needs a longer timeout than %v", w.ConsumerDelay, options.Timeout)
	}
	r.nodes, err = parseNodes(options)
	if err != nil {
		return nil, err
	}
	r.meters, err = newMeters(options)
	if err != nil {
		return nil, err
	}
	r.plan = &plan{topology: newTopology(w), bodies: newBodies(w), resends: make([]resends, w.Publishers)}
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
	ctx, cancel := context.WithCancel(ctx)
	defer r.meters.readers.Wait()
	defer cancel()
	if err := r.meters.check(ctx); err != nil {
		return nil, err
	}
	control, err := r.nodes[0].openLibrary(ctx)
	if err != nil {
		return nil, err
	}
	// Deleting a queue succeeds on a stranger too, so only nodes that are known to have it are asked.
	holders := r.nodes[:1]
	defer func() { err = errors.Join(err, r.cleanUp(context.WithoutCancel(ctx), holders)) }()
	if err := r.declareOn(ctx, control); err != nil {
		return nil, err
	}
	broker, err := r.nodes.identify(ctx, r.queues[0])
	if err != nil {
		return nil, err
	}
	holders = r.nodes
	if r.Backlog > 0 {
		if err := r.fill(ctx); err != nil {
			return nil, err
		}
	}
	err = r.load(ctx, r.consumers, r.beginLoad, func(loading context.Context) error {
		if err := r.measure(loading, ctx); err != nil {
			return err
		}
		return r.drain(loading)
	})
	if err != nil {
		return nil, err
	}
	faults, exact := r.audit()
	if !exact {
		return nil, errors.New("too many scattered messages are missing or nacked to count them")
	}
	if faults.Lost > 0 && !r.Stream { // whose depth says nothing of what has been read
		if err := r.checkEmpty(ctx, faults.Lost); err != nil {
			return nil, err
		}
	}
	return r.result(broker, faults), nil
}

// declareOn closes control, since its node may not last the run.
func (r *run) declareOn(ctx context.Context, control *libraryConn) error {
	defer control.close()
	if err := r.declare(ctx, control.channel); err != nil {
		return control.explain(err)
	}
	return nil
}

func (r *run) cleanUp(ctx context.Context, holders nodes) error {
	control, err := holders.openAny(ctx)
	if err == nil {
		defer control.close()
		err = r.remove(control.channel)
	}
	if err != nil {
		return fmt.Errorf("queues named %s-* may be left on the broker: %w", r.prefix, err)
	}
	return nil
}

// load connects the publishers and the given consumers, calls begin, and has them
// work until supervise returns. The context of supervise ends if one of them fails.
func (r *run) load(ctx context.Context, consumers []*consumer, begin func(), supervise func(context.Context) error) error {
	clients := &clientGroup{nodes: r.nodes, losses: r.losses}
	defer clients.disconnect()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	for _, p := range r.publishers {
		if err := clients.add(ctx, p); err != nil {
			return err
		}
	}
	for _, c := range consumers {
		if err := clients.add(ctx, c); err != nil {
			return err
		}
	}
	r.publishing.Store(int64(len(r.publishers)))
	begin()
	clients.start(ctx, fail)
	return supervise(ctx)
}

func (r *run) result(broker string, faults Faults) *Result {
	var confirms, deliveries []*recorder
	var nacked uint64
	for _, p := range r.publishers {
		confirms, nacked = append(confirms, &p.latency), nacked+p.floor-p.acks
	}
	for _, c := range r.consumers {
		deliveries = append(deliveries, &c.latency)
	}
	first, last := r.window.first, r.window.last
	result := &Result{
		Broker: broker, Address: r.nodes.addresses(), Driver: r.options.Driver, Workload: r.Workload,
		Rate: last.RateSince(first), Confirm: summarize(confirms), EndToEnd: summarize(deliveries),
		Counts: r.counts(), Nacked: nacked, Faults: faults,
		ClientCores: (last.cpu - first.cpu).Seconds() / max(last.Elapsed, 1).Seconds(),
		Failover:    r.failover(), Backlog: r.backlog, Usage: r.meters.result(),
	}
	accepted := last.Confirmed
	if r.maxUnconfirmed() == 0 {
		accepted = last.Sent
	}
	result.Behind = accepted - min(accepted, last.Completed)
	return result
}

// sleep returns why ctx has ended, if it has.
func sleep(ctx context.Context, d time.Duration) error {
	await.Sleep(ctx, d)
	return context.Cause(ctx)
}
