package queue

import (
	"maps"
	"sync"
)

// minPruneAt is how many exchanges a queue remembers before it looks for deleted ones.
const minPruneAt = 16

// fewExchanges is how many it remembers, beside the latest, without a map.
const fewExchanges = 4

// inflow counts the messages that this node's clients have published to a queue, by
// exchange. A publish is counted on the node that routes it, so a cluster counts it
// once, and an election takes nothing away.
type inflow struct {
	mu    sync.Mutex
	total uint64
	// Most queues are fed by one exchange or a few, and never need the map, which is out of date for those.
	latest     string
	fromLatest uint64
	few        []exchangeCount
	earlier    map[string]uint64
	pruneAt    int
}

type exchangeCount struct {
	exchange string
	count    uint64
}

func (q *Queue) countPublished(exchange string, count uint64) {
	f := &q.inflow
	f.mu.Lock()
	defer f.mu.Unlock()
	if exchange != f.latest {
		f.turnTo(exchange, q.vhost)
	}
	f.fromLatest += count
	f.total += count
}

func (f *inflow) turnTo(exchange string, v VHost) {
	last := exchangeCount{f.latest, f.fromLatest}
	for i, other := range f.few {
		if other.exchange == exchange {
			f.latest, f.fromLatest, f.few[i] = exchange, other.count, last
			return
		}
	}
	if last.count > 0 && len(f.few) < fewExchanges {
		f.few = append(f.few, last)
	} else if last.count > 0 {
		if f.earlier == nil {
			f.earlier = make(map[string]uint64)
		}
		f.earlier[f.latest] = f.fromLatest
	}
	f.latest, f.fromLatest = exchange, f.earlier[exchange]
	// Waiting until the map has doubled keeps the cost of this constant for each exchange.
	if len(f.earlier) >= max(f.pruneAt, minPruneAt) {
		maps.DeleteFunc(f.earlier, func(name string, _ uint64) bool { return !v.HasExchange(name) })
		f.pruneAt = 2 * len(f.earlier)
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
	maps.Copy(counts, f.earlier)
	for _, other := range f.few {
		counts[other.exchange] = other.count
	}
	counts[f.latest] = f.fromLatest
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
