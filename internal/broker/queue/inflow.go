package queue

import (
	"maps"
	"sync"
	"sync/atomic"
)

// minPruneAt is how many exchanges a queue remembers before it looks for deleted ones.
const minPruneAt = 16

// fewExchanges is how many it remembers, beside the latest, without a map.
const fewExchanges = 4

// inflow counts the messages that this node's clients have published to a queue, by
// exchange. A publish is counted on the node that routes it, so a cluster counts it
// once, and an election takes nothing away.
type inflow struct {
	mu     sync.Mutex
	total  uint64
	latest exchangeCount
	// others is nil while one exchange has fed the queue. It is atomic only for warm.
	others atomic.Pointer[otherInflows]
}

// otherInflows has the counts of all exchanges but the latest.
type otherInflows struct {
	// A queue that a few exchanges feed never needs the map, which is out of date for those.
	fewInUse atomic.Int32
	few      [fewExchanges]exchangeCount
	earlier  map[string]uint64
	pruneAt  int
}

type exchangeCount struct {
	exchange string
	count    uint64
}

func (q *Queue) countPublished(exchange string, count uint64) {
	f := &q.inflow
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case exchange == f.latest.exchange:
	case f.total == 0:
		f.latest.exchange = exchange
	default:
		if f.others.Load() == nil {
			f.others.Store(new(otherInflows))
		}
		f.latest = f.others.Load().swap(f.latest, exchange, q)
	}
	f.latest.count += count
	f.total += count
}

// warm reads what countPublished will need, without its lock.
func (f *inflow) warm() {
	if others := f.others.Load(); others != nil {
		others.fewInUse.Load()
	}
}

// swap takes in the count that was the latest, and gives out that of another exchange.
// It seldom needs q's vhost, and in a wide fanout reading that is a cache miss.
func (o *otherInflows) swap(last exchangeCount, exchange string, q *Queue) exchangeCount {
	inUse := o.fewInUse.Load()
	for i, other := range o.few[:inUse] {
		if other.exchange == exchange {
			o.few[i] = last
			return other
		}
	}
	if inUse < fewExchanges {
		o.few[inUse] = last
		o.fewInUse.Add(1)
	} else {
		if o.earlier == nil {
			o.earlier = make(map[string]uint64)
		}
		o.earlier[last.exchange] = last.count
	}
	next := exchangeCount{exchange, o.earlier[exchange]}
	// Waiting until the map has doubled keeps the cost of this constant for each exchange.
	if len(o.earlier) >= max(o.pruneAt, minPruneAt) {
		maps.DeleteFunc(o.earlier, func(name string, _ uint64) bool { return !q.vhost.HasExchange(name) })
		o.pruneAt = 2 * len(o.earlier)
	}
	return next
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
		maps.Copy(counts, o.earlier)
		for _, other := range o.few[:o.fewInUse.Load()] {
			counts[other.exchange] = other.count
		}
	}
	counts[f.latest.exchange] = f.latest.count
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
