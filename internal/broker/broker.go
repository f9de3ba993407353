// Package broker makes a topology live: it joins the store, a router for each
// vhost and a lazy queue for each queue, and offers the operations that AMQP,
// HTTP and ctl share. It knows nothing of sockets or frames.
//
// There are two kinds of call. Operations on a Broker or a Client wait until
// their outcome is durable, so they must not run on an event loop. Publishers and
// Subscriptions are the message path, and never wait for the disk.
//
// A topology change is in the log before any publisher can route by it, so a
// confirmed message never outlives the record of the queue that holds it.
//
// Whether a queue takes a message, and when that is safe, is package queue's to say.
// Package mover passes on dead letters, delayed messages and redrives.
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
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/await"
	"github.com/stowmq/stowmq/internal/broker/mover"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/broker/routing"
	"github.com/stowmq/stowmq/internal/eventlog"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/idindex"
	"github.com/stowmq/stowmq/internal/store/schedule"
)

// Options configure a broker.
type Options struct {
	Store  store.Options
	Logger *slog.Logger
	// NodeName is given to events. KeepsEvents has the latest kept beside the store.
	NodeName    string
	KeepsEvents bool
	// FrameMax, unless 0, bounds the properties of the events and traces that the broker publishes.
	FrameMax int
	// Seed declares what a new data directory starts with.
	Seed func(*topology.Plan) error
	// DefaultQueueType holds in vhosts that name none.
	DefaultQueueType string
	HouseRules       topology.HouseRules
	Interceptors     message.Interceptors
	// LoginChain has the login back ends but the internal one, which is used alone if there are no steps.
	LoginChain auth.Chain
	// LoopbackUsers may log in from a loopback address only.
	LoopbackUsers []string
	// Schedule bounds the sorting of delayed messages.
	Schedule schedule.Limits
}

// Broker is a running broker.
type Broker struct {
	Counters queue.Counters
	// Logins are counted by the front ends, which alone know what makes one fail.
	Logins struct{ AMQP, HTTP auth.Attempts }

	logins auth.Chain
	// warnOfBackend keeps one that is down from flooding the log.
	warnOfBackend rate.Sometimes

	options Options
	log     *slog.Logger
	store   *store.Store
	state   atomic.Pointer[topology.State]
	changes await.Changes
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
	// backfills are the receipts of histories that may be on their way to a queue.
	backfills []queue.Receipt
	// orphans are by the id of the queue that is to adopt each.
	orphans map[uint64]*store.Stream

	// live guards vhosts, queuesByID and each vhost's tables. Writers also hold changing.
	live       sync.RWMutex
	vhosts     map[string]*vhost
	queuesByID map[uint64]*queue.Queue

	host    *queue.Host
	movers  *mover.Pool
	replies replyTable

	events               *eventlog.Log
	eventFeed, traceFeed *feed
}

var errClosed = amqp.Errorf(amqp.ConnectionForced, "broker forced connection closure with reason 'shutdown'")

// Open recovers a data directory, or starts a new one.
func Open(options Options) (*Broker, error) {
	st, err := store.Open(options.Store)
	if err != nil {
		return nil, err
	}
	b := newBroker(st, options, nil)
	return b.start(b.recover)
}

func newBroker(st *store.Store, options Options, cluster Cluster) *Broker {
	b := &Broker{
		options: options, log: options.Logger, store: st,
		orphans:    make(map[uint64]*store.Stream),
		queuesByID: make(map[uint64]*queue.Queue),
		vhosts:     make(map[string]*vhost),
	}
	b.logins, b.warnOfBackend.Interval = b.newLoginChain(options.LoginChain), time.Second
	b.events = openEvents(&options)
	b.eventFeed, b.traceFeed = newFeed(b, topology.EventExchange), newFeed(b, topology.TraceExchange)
	b.host = &queue.Host{Store: st, Counters: &b.Counters, IDs: idindex.Open(st, options.Store)}
	if cluster != nil {
		b.cluster, b.host.Cluster, b.self = cluster, cluster, cluster.Self()
	}
	b.movers = mover.NewPool(mover.Options{Host: b.host, Logger: b.log, Schedule: options.Schedule, QueueByID: b.QueueByID})
	b.state.Store(topology.NewState())
	return b
}

func (b *Broker) start(restore func() error) (*Broker, error) {
	if err := restore(); err != nil {
		err = cmp.Or(b.store.Err(), err) // the store's own error tells a full disk from other faults
		_ = b.Close()                    // the first error is the one that explains
		return nil, err
	}
	b.movers.Start()
	return b, nil
}

// Close makes everything durable and releases the data directory. The caller
// closes its clients first.
func (b *Broker) Close() error {
	b.changing.Lock()
	b.closed = true
	b.changing.Unlock()
	b.eventFeed.close()
	b.traceFeed.close()
	b.events.Close()
	b.host.IDs.Close()

	var batch store.Batch
	var finishes []func()
	for _, q := range b.queuesByID {
		finishes = append(finishes, q.ShutDown(&batch))
	}
	for _, finish := range finishes {
		finish()
	}
	b.movers.ShutDownLeftovers()
	b.movers.Wait()
	b.store.Commit(&batch)
	return b.store.Close()
}

// NewBatch returns an empty batch for publishes and answers, which must be committed.
func (b *Broker) NewBatch() *queue.Batch { return b.host.NewBatch() }

// State returns all that is declared.
func (b *Broker) State() *topology.State { return b.state.Load() }

// Store returns the store, for its figures and for waiting on tickets.
func (b *Broker) Store() *store.Store { return b.store }

// Interceptors returns what is written into messages, which the caller must not change.
func (b *Broker) Interceptors() *message.Interceptors { return &b.options.Interceptors }

// Queue returns a live queue, or nil.
func (b *Broker) Queue(vhost, name string) *queue.Queue {
	b.live.RLock()
	defer b.live.RUnlock()
	if v := b.vhosts[vhost]; v != nil {
		return v.queues[name]
	}
	return nil
}

// Exchange returns a live exchange, or nil.
func (b *Broker) Exchange(vhost, name string) *routing.Exchange {
	b.live.RLock()
	defer b.live.RUnlock()
	if v := b.vhosts[vhost]; v != nil {
		return v.exchanges[name]
	}
	return nil
}

// Watch is State, with a channel that is closed once that may be out of date.
func (b *Broker) Watch() (*topology.State, <-chan struct{}) {
	changed := b.changes.Next()
	return b.State(), changed
}

// Movers returns the pool that a link's relay belongs to.
func (b *Broker) Movers() *mover.Pool { return b.movers }

// QueueByID returns a live queue, or nil.
func (b *Broker) QueueByID(id uint64) *queue.Queue {
	b.live.RLock()
	defer b.live.RUnlock()
	return b.queuesByID[id]
}
