// Package routing is one vhost's router over live queues and exchanges, with the rule
// that keeps routes and recent-history backfills in step: a route that passes through a
// history holds only if it was found under the history's lock. Publishes, dead letters
// and delayed messages all find their queues here.
//
// Any goroutine may call a Table, and a Route belongs to one.
package routing

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/stowmq/stowmq/internal/broker/history"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/router"
)

// Route is where a message goes. Reuse it, and routing stops allocating.
type Route = router.Result[*queue.Queue, *Exchange]

// Exchange is a live exchange.
type Exchange struct {
	queue.Traffic
	IsInternal bool
	// History is nil unless it is a recent-history exchange.
	History *history.History

	isTopic atomic.Bool
	applied atomic.Pointer[policy.Applied]
}

// IsTopic tells whether topic permissions apply to the exchange.
func (x *Exchange) IsTopic() bool { return x.isTopic.Load() }

// Applied returns the policies that hold for the exchange.
func (x *Exchange) Applied() policy.Applied {
	if applied := x.applied.Load(); applied != nil {
		return *applied
	}
	return policy.Applied{}
}

// Table is the exchanges and bindings of a vhost.
type Table struct {
	// Router is for changing them.
	Router *router.Router[*queue.Queue, *Exchange]
	// Default is the exchange without a name.
	Default *Exchange

	historyLock     sync.Mutex
	log             *slog.Logger
	warnNoAlternate rate.Sometimes
}

// NewTable returns a table that has only the default exchange.
func NewTable(log *slog.Logger) *Table {
	nameless := new(Exchange)
	return &Table{
		Router: router.New[*queue.Queue](nameless), Default: nameless,
		log: log, warnNoAlternate: rate.Sometimes{Interval: 10 * time.Second},
	}
}

// NewExchange returns an exchange for the table. stream is the durable copy of its history, or nil.
func (t *Table) NewExchange(def *topology.Exchange, stream *store.Stream) *Exchange {
	x := &Exchange{Traffic: queue.Traffic{Exchange: def.Name}, IsInternal: def.Internal}
	if def.Routing() == router.RecentHistory {
		x.History = history.Open(def, &t.historyLock, stream)
	}
	return x
}

// Configure applies an exchange's arguments and the given policies. The router must have it.
func (t *Table) Configure(x *Exchange, def *topology.Exchange, applied policy.Applied) {
	x.applied.Store(&applied)
	x.isTopic.Store(def.Routing() == router.Topic)
	// Neither can fail for an exchange that the router has.
	if alternate, ok := policy.Alternate(def.Arguments.Table(), applied); ok {
		_ = t.Router.SetAlternate(def.Name, alternate)
	} else {
		_ = t.Router.ClearAlternate(def.Name)
	}
}

// forRouter is inlined, and so allocates nothing.
func forRouter(m *message.Message) *router.Message {
	return &router.Message{Exchange: m.Exchange, Key: m.Key, ExtraKeys: m.ExtraKeys, Properties: m.Props}
}

// Peek finds where m would go. If that passes through a history, Find must follow
// before m is enqueued.
func (t *Table) Peek(m *message.Message, r *Route) { t.Router.Route(forRouter(m), r) }

// Find finds where m goes, for an Enqueue in b.
func (t *Table) Find(b *queue.Batch, m *message.Message, r *Route) {
	t.find(b, r, func() { t.Peek(m, r) })
}

// FindFrom is Find for a message that a delayed exchange has held.
func (t *Table) FindFrom(b *queue.Batch, exchange string, m *message.Message, r *Route) {
	t.find(b, r, func() { t.Router.RouteFrom(exchange, forRouter(m), r) })
}

func (t *Table) find(b *queue.Batch, r *Route, route func()) {
	route()
	if len(r.Histories) > 0 {
		// A binding may have been added, and had its backfill, before the lock was ours.
		b.Lock(&t.historyLock)
		route()
	}
}

// Passed does what follows from m having taken a route, apart from reaching its queues.
func (t *Table) Passed(b *queue.Batch, m *message.Message, r *Route) {
	for _, x := range r.Histories {
		x.History.Remember(b, m)
	}
	if name := r.MissingAlternate; name != "" {
		t.warnNoAlternate.Do(func() { t.log.Warn("Alternate exchange does not exist", "alternate_exchange", name) })
	}
}

// Enqueue sends m along a route that was found for b, as part of the publish in hand.
func (t *Table) Enqueue(b *queue.Batch, m *message.Message, r *Route) {
	b.Enqueue(m, r.Queues, queue.Refuse)
	t.Passed(b, m, r)
}

// Backfill adds to b the history of a new binding's source, for its destination: the
// queue q, or an exchange if that is nil. The binding must be added before b's locks are released.
func (t *Table) Backfill(b *queue.Batch, source *Exchange, binding *topology.Binding, q *queue.Queue) {
	var m message.Message
	r := Route{Queues: []*queue.Queue{q}}
	for _, stored := range source.History.Messages(b) {
		m.Load(&stored)
		if q == nil {
			t.Router.Replay(binding.Source, binding.Destination, forRouter(&m), &r)
		}
		t.Enqueue(b, &m, &r)
		b.End(false)
	}
}
