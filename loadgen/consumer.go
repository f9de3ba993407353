package loadgen

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// ledger records what came out of one queue. Its consumers share it.
type ledger struct {
	queue  string
	shares []share // by publisher

	mu     sync.Mutex
	seen   []seqSet // by publisher, of positions within its share
	unique uint64
	faults Faults
	gap    gap // between new deliveries
	// redelivered is how many of the duplicates were marked so.
	redelivered uint64

	delivered atomic.Uint64 // unique, as of the last batch
}

func newLedger(queue string, shares []share) *ledger {
	return &ledger{queue: queue, shares: shares, seen: make([]seqSet, len(shares))}
}

// audit returns the queue's faults. The publishers must have ended.
func (l *ledger) audit(publishers []*publisher) (faults Faults, exact bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	faults, exact = l.faults, true
	for i, p := range publishers {
		share := l.shares[i]
		if share.stride == 0 || p.floor == 0 {
			continue
		}
		exact = exact && !l.seen[i].overflowed && !p.nacked.overflowed
		for position := range l.seen[i].missing(p.floor/share.stride + 1) {
			if p.wasConfirmed(share.first + position*share.stride) {
				faults.Lost++
			}
		}
	}
	return faults, exact
}

// consumer checks deliveries and decides when to ack. Its connection calls it
// from one goroutine: begin, then deliver for each message of a batch, then end.
// No system call may come between begin and end.
type consumer struct {
	*plan
	ledger  *ledger
	after   []uint64 // by publisher: one past the highest sequence number seen here
	unacked int
	latency recorder
	// overslept is how much longer than asked the delays so far have taken.
	overslept time.Duration
}

func newConsumer(plan *plan, ledger *ledger) *consumer {
	return &consumer{plan: plan, ledger: ledger, after: make([]uint64, plan.Publishers), latency: newRecorder(plan.Warmup)}
}

func (c *consumer) connect(ctx context.Context, d driver) (*session, error) {
	conn, err := d.openReceiver(ctx, c)
	if err != nil {
		return nil, err
	}
	c.unacked = 0 // what the last connection held went back to the queue
	return &session{conn, conn.consume}, nil
}

// slow reports whether work is due for each delivery. That ends with the timed
// window, since checking what slow consumers have left could take hours.
func (c *consumer) slow() bool { return c.ConsumerDelay > 0 && c.now() < c.windowEnd() }

// maxOverslept is about how late a timer may be on a machine that is not overloaded.
const maxOverslept = 5 * time.Millisecond

// work spends the consumer delay. Timers are coarse, so it makes up for one that
// was late with the next messages.
func (c *consumer) work(ctx context.Context) (err error) {
	c.overslept -= c.ConsumerDelay
	if c.overslept < 0 {
		began := time.Now()
		err = sleep(ctx, -c.overslept)
		c.overslept = min(c.overslept+time.Since(began), maxOverslept)
	}
	return err
}

func (c *consumer) begin() {
	c.latency.arrive(c.now())
	c.ledger.mu.Lock()
}

func (c *consumer) end() {
	l := c.ledger
	if l.delivered.Swap(l.unique) != l.unique {
		l.gap.mark(c.latency.now)
	}
	l.mu.Unlock()
}

// deliver checks one body, which it does not keep, and reports whether an ack is
// due.
func (c *consumer) deliver(body []byte, redelivered bool) (ack bool) {
	c.check(body, redelivered)
	c.unacked++
	if c.unacked != c.AckBatch {
		return false
	}
	c.unacked = 0
	return true
}

// held returns the deliveries that wait for their batch of acks to fill.
func (c *consumer) held() int {
	if c.AckBatch == 0 {
		return 0
	}
	return c.unacked
}

func (c *consumer) check(body []byte, redelivered bool) {
	l := c.ledger
	s, intact := c.bodies.read(body)
	if !intact || s.publisher >= len(l.shares) || s.sentAt < 0 || s.sentAt > c.latency.now {
		l.faults.Damaged++
		return
	}
	position, ours := l.shares[s.publisher].position(s.seq)
	switch {
	case !ours:
		l.faults.Misrouted++
		return
	case !l.seen[s.publisher].add(position):
		l.faults.Duplicated++
		if redelivered {
			l.redelivered++
		}
		return
	case s.seq >= c.after[s.publisher]:
		c.after[s.publisher] = s.seq + 1
	case !redelivered && !c.resends[s.publisher].contains(s.seq):
		l.faults.Reordered++
	}
	l.unique++
	c.latency.observe(s.sentAt)
}

// position returns how many messages of the share precede seq, if it is one.
func (s share) position(seq uint64) (uint64, bool) {
	if s.stride <= 1 { // the usual case, spared a division
		return seq, s.stride == 1
	}
	return seq / s.stride, seq%s.stride == s.first
}
