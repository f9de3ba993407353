package queue

import (
	"maps"
	"sync"
	"sync/atomic"
)

// minPruneAt is how many exchanges a queue remembers before it looks for deleted ones.
const minPruneAt = 16

// fewExchanges is how many it remembers, beside the first, without a map.
const fewExchanges = 4

// inflow counts the messages that this node's clients have published to a queue, by
// exchange. A publish is counted on the node that routes it, so a cluster counts it
// once, and an election takes nothing away.
type inflow struct {
	mu    sync.Mutex
	total uint64
	first exchangeCount
	// others is nil while one exchange has fed the queue. It is atomic only for warm.
	others atomic.Pointer[otherInflows]
}

// otherInflows has the counts of all exchanges but the first.
type otherInflows struct {
	// A queue that a few exchanges feed never needs the map.
	fewInUse atomic.Int32
	few      [fewExchanges]exchangeCount
	rest     map[string]uint64
	pruneAt  int
}

type exchangeCount struct {
	exchange string
	count    uint64
}

func (q *Queue) countPublished(exchange string, count uint64) {
	f := &q.inflow
	f.mu.Lock()
	switch {
	case f.total == 0:
		f.first = exchangeCount{exchange, count}
	case exchange == f.first.exchange:
		f.first.count += count
	default:
		if f.others.Load() == nil {
			f.others.Store(new(otherInflows))
		}
		f.others.Load().add(exchange, count, q)
	}
	f.total += count
	f.mu.Unlock()
}

// warm reads what countPublished will need, without its lock.
func (f *inflow) warm() {
	if others := f.others.Load(); others != nil {
		others.fewInUse.Load()
	}
}

// add seldom needs q's vhost, and in a wide fanout reading that is a cache miss.
func (o *otherInflows) add(exchange string, count uint64, q *Queue) {
	inUse := o.fewInUse.Load()
	for i := range inUse {
		if other := &o.few[i]; other.exchange == exchange {
			other.count += count
			return
		}
	}
	if inUse < fewExchanges {
		o.few[inUse] = exchangeCount{exchange, count}
		o.fewInUse.Add(1)
		return
	}
	if o.rest == nil {
		o.rest = make(map[string]uint64)
	}
	o.rest[exchange] += count
	// Waiting until the map has doubled keeps the cost of this constant for each exchange.
	if len(o.rest) >= max(o.pruneAt, minPruneAt) {
		maps.DeleteFunc(o.rest, func(name string, _ uint64) bool { return !q.vhost.HasExchange(name) })
		o.pruneAt = 2 * len(o.rest)
	}
}

// Published returns how many messages this node has routed to the queue for clients.
// What the broker moves, such as dead letters, is not among them.
func (q *Queue) Published() uint64 {
	q.inflow.mu.Lock()
	defer q.inflow.mu.Unlock()
	return q.inflow.total
}

// PublishedByExchange is Published for each exchange that still exists.
func (q *Queue) PublishedByExchange() map[string]uint64 {
	f := &q.inflow
	counts := make(map[string]uint64)
	f.mu.Lock()
	if o := f.others.Load(); o != nil {
		maps.Copy(counts, o.rest)
		for _, other := range o.few[:o.fewInUse.Load()] {
			counts[other.exchange] = other.count
		}
	}
	counts[f.first.exchange] = f.first.count
	f.mu.Unlock()
	maps.DeleteFunc(counts, func(name string, count uint64) bool { return count == 0 || !q.vhost.HasExchange(name) })
	return counts
}

// pendingInflow is what a batch has routed to one queue and not yet added to its inflow.
type pendingInflow struct {
	through *Traffic
	count   uint64
}

func (p *pendingInflow) flush(q *Queue) {
	if p.count > 0 {
		q.countPublished(p.through.Exchange, p.count)
		p.count = 0
	}
}

// countRouted counts the message in hand for q, if a client has published it.
func (b *Batch) countRouted(p *pendingInflow, q *Queue) {
	if b.through == nil || b.refusalDepth > 0 {
		return
	}
	if p.through != b.through {
		p.flush(q)
		p.through = b.through
	}
	p.count++
	b.copies++
}

// countRepeats credits the repeats of the last publish to the queues that it reached.
func (b *Batch) countRepeats() {
	if b.repeats > 0 {
		for _, i := range b.reached {
			b.targets[i].inflow.count += b.repeats
		}
		b.copies += b.repeats * uint64(len(b.reached))
	}
	b.reached, b.repeats = b.reached[:0], 0
}
