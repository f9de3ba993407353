// Package broker makes a topology live: it joins the store, a router for each
// vhost and a lazy queue for each queue, and offers the operations that AMQP,
// HTTP and ctl share. It knows nothing of sockets or frames.
//
// There are two kinds of call. Operations on a Broker or a Client wait until
// their outcome is durable, so they must not run on an event loop. Publishers,
// Stages and Subscriptions are the message path, and never wait for the disk.
//
// A topology change is in the log before any publisher can route by it, so a
// confirmed message never outlives the record of the queue that holds it.
//
// In a cluster a queue is plain, as on a lone broker, only on its home node and
// while it is not replicated. Any other is reached through its remote.Proxy, and
// what a stage sends that way is safe when its Receipt says so.
//
// The broker also moves messages itself: dead letters, delayed messages that fall
// due, and redrives. An original is settled in the same group as its copy, or else
// only once that is safe.
//
// Errors that a client caused are *amqp.Error.
package broker

import (
	"cmp"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/schedule"
)

// Options configure a broker.
type Options struct {
	Store  store.Options
	Logger *slog.Logger
	// Seed declares what a new data directory starts with.
	Seed func(*topology.Plan) error
	// DefaultQueueType holds in vhosts that name none.
	DefaultQueueType string
	// LoopbackUsers may log in from a loopback address only.
	LoopbackUsers []string
	// Schedule bounds the sorting of delayed messages.
	Schedule schedule.Limits
}

// Broker is a running broker.
type Broker struct {
	Counters Counters

	options Options
	log     *slog.Logger
	store   *store.Store
	state   atomic.Pointer[topology.State]
	// cluster is nil on a lone broker, and self is 0.
	cluster Cluster
	self    uint32

	// changing serialises topology changes. It is not held while they wait to
	// be durable, so that concurrent ones share a sync.
	changing sync.Mutex
	// lastChange covers every change made so far.
	lastChange store.Ticket
	closed     bool
	clients    clientTable
	// replays are the receipts of histories that may be on their way to a queue.
	replays []*Receipt
	// orphans are by the id of the queue that is to adopt each.
	orphans map[uint64]*store.Stream

	// live guards vhosts, queuesByID and each vhost's tables. Writers also hold changing.
	live       sync.RWMutex
	vhosts     map[string]*vhost
	queuesByID map[uint64]*Queue

	// historyMu orders publishes through recent-history exchanges with the
	// bindings that replay them.
	historyMu sync.Mutex

	undertaker       undertaker
	schedules        *schedule.Pool
	replies          replyTable
	warnNoAlternate  rate.Sometimes
	warnNoDeadLetter rate.Sometimes
	warnDelayed      rate.Sometimes
}

const warningInterval = 10 * time.Second

var errClosed = amqp.Errorf(amqp.ConnectionForced, "broker forced connection closure with reason 'shutdown'")

// Open recovers a data directory, or starts a new one.
func Open(options Options) (*Broker, error) {
	st, err := store.Open(options.Store)
	if err != nil {
		return nil, err
	}
	b := newBroker(st, options)
	return b.start(b.recover)
}

func newBroker(st *store.Store, options Options) *Broker {
	b := &Broker{
		orphans:          make(map[uint64]*store.Stream),
		queuesByID:       make(map[uint64]*Queue),
		options:          options,
		log:              options.Logger,
		store:            st,
		vhosts:           make(map[string]*vhost),
		warnNoAlternate:  rate.Sometimes{Interval: warningInterval},
		warnNoDeadLetter: rate.Sometimes{Interval: warningInterval},
		warnDelayed:      rate.Sometimes{Interval: warningInterval},
		schedules:        schedule.NewPool(options.Schedule),
	}
	b.state.Store(topology.NewState())
	b.undertaker.init(b)
	return b
}

func (b *Broker) start(restore func() error) (*Broker, error) {
	err := restore()
	// Only now, so that what expired meanwhile finds its dead-letter exchange.
	go b.undertaker.run(err == nil)
	if err != nil {
		err = cmp.Or(b.store.Err(), err) // the store's own error tells a full disk from other faults
		_ = b.Close()                    // the first error is the one that explains
		return nil, err
	}
	return b, nil
}

// Close makes everything durable and releases the data directory. The caller
// closes its clients first.
func (b *Broker) Close() error {
	b.changing.Lock()
	b.closed = true
	b.changing.Unlock()

	for _, q := range b.queuesByID {
		q.service.Load().stopSchedule()
	}
	b.schedules.Wait()
	var batch store.Batch
	for _, v := range b.vhosts {
		for _, q := range v.queues {
			q.expiry.stop()
			q.closeIDs()
			if s := q.enter(); s != nil {
				s.core.Close(&batch)
				q.leave()
			}
		}
	}
	b.undertaker.finish()
	b.store.Commit(&batch)
	return b.store.Close()
}

// State returns all that is declared.
func (b *Broker) State() *topology.State { return b.state.Load() }

// Store returns the store, for its figures and for waiting on tickets.
func (b *Broker) Store() *store.Store { return b.store }

// Change carries out what build plans, as one atomic group, or nothing if build
// fails. It returns once the outcome is durable, even if build planned nothing,
// since it may have found what another caller has only just declared.
//
// In a cluster build may be called several times, so it must have no effect
// beyond the plan and the results that it overwrites.
func (b *Broker) Change(build func(*topology.Plan) error) error {
	if b.cluster != nil {
		return b.cluster.Agree(build)
	}
	ticket, err := b.stageChange(build)
	if err != nil {
		return err
	}
	return b.wait(ticket)
}

func (b *Broker) stageChange(build func(*topology.Plan) error) (store.Ticket, error) {
	b.changing.Lock()
	defer b.changing.Unlock()
	if b.closed {
		return 0, errClosed
	}
	plan := b.newPlan()
	if err := build(plan); err != nil {
		return 0, err
	}
	if len(plan.Changes) > 0 {
		b.apply(plan, b.NewStage(), nil)
	}
	return b.lastChange, nil
}

// Preview returns the changes that Change would make.
func (b *Broker) Preview(build func(*topology.Plan) error) ([]topology.Change, error) {
	b.changing.Lock()
	plan := b.newPlan()
	b.changing.Unlock()
	err := build(plan)
	return plan.Changes, err
}

func (b *Broker) newPlan() *topology.Plan {
	plan := b.State().Plan()
	plan.DefaultQueueType = b.options.DefaultQueueType
	return plan
}

func (b *Broker) wait(ticket store.Ticket) error {
	if err := b.store.Wait(ticket); err != nil {
		return StorageFailure(err)
	}
	return nil
}

// letLogCatchUp waits while the log is behind.
func (b *Broker) letLogCatchUp() {
	if written := store.NewSignal(); b.store.Err() == nil && b.store.Congested(written) {
		<-written
	}
}

// StorageFailure is what clients are told when the store has failed.
func StorageFailure(cause error) *amqp.Error {
	return amqp.Errorf(amqp.InternalError, "cannot write to the data directory: %v", cause)
}

// Queue returns a live queue, or nil.
func (b *Broker) Queue(vhost, name string) *Queue {
	b.live.RLock()
	defer b.live.RUnlock()
	if v := b.vhosts[vhost]; v != nil {
		return v.queues[name]
	}
	return nil
}

// Exchange returns a live exchange, or nil.
func (b *Broker) Exchange(vhost, name string) *Exchange {
	b.live.RLock()
	defer b.live.RUnlock()
	if v := b.vhosts[vhost]; v != nil {
		return v.exchanges[name]
	}
	return nil
}
