package loadgen

import (
	"fmt"
	"sync"
	"time"
)

// Failover is what a run that may reconnect saw of the broker's failures, from
// its warmup to its drain. Nacks, duplicates and losses are in the [Result].
type Failover struct {
	// ConfirmGap is the longest that a publisher went without a positive confirm,
	// and DeliveryGap the longest that a queue went without a new delivery.
	ConfirmGap  time.Duration `json:"confirm_gap_ns"`
	DeliveryGap time.Duration `json:"delivery_gap_ns"`
	// LostConnections counts those of publishers and consumers. LastLoss says
	// where and why the last of them ended.
	LostConnections int    `json:"lost_connections"`
	LastLoss        string `json:"last_loss,omitempty"`
	// Resent counts publishes that were repeated because their connection ended
	// before their confirm came. Each may cause a duplicate in each of its queues.
	Resent uint64 `json:"resent"`
	// Redelivered is how many of the duplicates were marked as redelivered.
	Redelivered uint64 `json:"redelivered_duplicates"`
}

func (r *run) failover() *Failover {
	if r.losses == nil {
		return nil
	}
	var f Failover
	f.LostConnections, f.LastLoss = r.losses.read()
	for _, p := range r.publishers {
		f.ConfirmGap, f.Resent = max(f.ConfirmGap, p.gap.longest), f.Resent+r.resends[p.id].total
	}
	for _, l := range r.ledgers {
		if r.Backlog == 0 || r.Rate > 0 {
			l.gap.mark(r.windowEnd()) // in case deliveries stopped for good
		}
		f.DeliveryGap, f.Redelivered = max(f.DeliveryGap, l.gap.longest), f.Redelivered+l.redelivered
	}
	return &f
}

func (f *Failover) rows(duplicated uint64) table {
	lost := plural(f.LostConnections, "connection") + " lost"
	if f.LostConnections > 0 {
		lost += ", the last at " + f.LastLoss
	}
	return table{
		{"Failover", lost},
		{"Longest gap", fmt.Sprintf("%s between confirms, %s between deliveries", FormatLatency(f.ConfirmGap), FormatLatency(f.DeliveryGap))},
		{"Duplicates", fmt.Sprintf("%s marked as redelivered, %s not; loadgen sent %s again",
			formatCount(f.Redelivered), formatCount(duplicated-f.Redelivered), plural(int(f.Resent), "unconfirmed message"))},
	}
}

// losses counts the connections that a run has lost.
type losses struct {
	mu    sync.Mutex
	count int
	last  string
}

func (l *losses) add(at *node, cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.count++
	l.last = Printable(fmt.Sprintf("%s: %v", at.address(), cause))
}

func (l *losses) read() (count int, last string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.count, l.last
}

// gap finds the longest time between two events.
type gap struct{ last, longest time.Duration }

func (g *gap) mark(now time.Duration) {
	g.longest, g.last = max(g.longest, now-g.last), max(g.last, now)
}

// resends is what one publisher has sent more than once. Such a message may
// rightly arrive after later ones, so consumers ask before they call it reordered.
type resends struct {
	mu    sync.Mutex
	seqs  seqSet
	total uint64
}

func (r *resends) add(seq uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.seqs.add(seq)
	r.total++
}

func (r *resends) contains(seq uint64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.seqs.contains(seq)
}
