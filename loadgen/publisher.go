package loadgen

import (
	"fmt"
	"math"
	"sync/atomic"
	"time"
)

// answered replaces a send time once the broker has acked or nacked.
const answered time.Duration = -1

// sendTick is how often publishers at a fixed rate send what has come due. A
// write for every message would take the broker's cores. The wait for the tick
// counts as latency.
const sendTick = time.Millisecond

// publisher decides when to send and accounts for confirms. Its connection
// calls back into it, all on one goroutine; others may read only the atomics
// until that goroutine has ended.
type publisher struct {
	*plan
	id   int
	keys []string

	next      uint64          // the sequence number to send next; the confirm tag is one more
	floor     uint64          // everything below has been answered
	sentAt    []time.Duration // a ring over floor..next, or nil without confirms
	batchTime time.Duration
	acks      uint64
	nacked    seqSet
	latency   recorder

	sent, confirmed atomic.Uint64
}

func newPublisher(plan *plan, id int) *publisher {
	p := &publisher{plan: plan, id: id, keys: plan.keys(id), latency: newRecorder(plan.Warmup)}
	if n := plan.maxUnconfirmed(); n > 0 {
		p.sentAt = make([]time.Duration, ceilPow2(n))
	}
	return p
}

// run publishes until the end of the timed window, then awaits the last confirms.
func (p *publisher) run(conn sender) error {
	end, batchLimit := p.Warmup+p.Duration, uint64(conn.batchLimit())
	// The first batch goes out however late this goroutine starts.
	for now := min(p.now(), end-1); now < end; now = p.now() {
		allowed, due := p.allowed(), p.due(now)
		if to := min(allowed, due, p.next+batchLimit); to > p.next {
			p.batchTime = now
			if err := conn.send(p.next, to); err != nil {
				return err
			}
			p.next = to
			p.sent.Store(to)
		}
		var wait time.Duration
		if p.next >= allowed {
			wait = forever
		} else if p.next >= due {
			wait = max(0, min(p.intended(p.next).Truncate(sendTick)+sendTick, end)-p.now())
		}
		if err := conn.receive(wait); err != nil {
			return err
		}
	}
	for p.sentAt != nil && p.floor < p.next {
		if err := conn.receive(forever); err != nil {
			return err
		}
	}
	return nil
}

// allowed returns the first sequence number that confirms still hold back.
func (p *publisher) allowed() uint64 {
	switch batch := uint64(p.ConfirmBatch); {
	case batch > 0:
		return (p.floor/batch + 1) * batch
	case p.ConfirmWindow > 0:
		return p.floor + uint64(p.ConfirmWindow)
	default:
		return math.MaxUint64
	}
}

// due returns the first sequence number whose time has not come.
func (p *publisher) due(now time.Duration) uint64 {
	if p.Rate == 0 {
		return math.MaxUint64
	}
	// Publishers take turns on one schedule.
	slots := uint64(now.Truncate(sendTick).Seconds()*float64(p.Rate)) + 1
	return (slots + uint64(p.Publishers-1-p.id)) / uint64(p.Publishers)
}

// intended returns when the schedule of a fixed rate has seq sent.
func (p *publisher) intended(seq uint64) time.Duration {
	slot := seq*uint64(p.Publishers) + uint64(p.id)
	return time.Duration(float64(slot) / float64(p.Rate) * float64(time.Second))
}

// stamp marks a copy of seq's template as sent. At a fixed rate the time is the
// intended one, so a stall counts against every message that it held up.
func (p *publisher) stamp(body []byte, seq uint64) {
	at := p.batchTime
	if p.Rate > 0 {
		at = min(p.intended(seq), at)
	}
	if p.sentAt != nil {
		*p.slot(seq) = at
	}
	p.bodies.write(body, stamp{p.id, seq, at})
}

func (p *publisher) slot(seq uint64) *time.Duration { return &p.sentAt[seq&uint64(len(p.sentAt)-1)] }

// beginConfirms precedes the calls to confirm for what has just arrived.
func (p *publisher) beginConfirms() { p.latency.arrive(p.now()) }

// confirm takes the broker's ack or nack.
func (p *publisher) confirm(tag uint64, multiple, ack bool) error {
	if p.sentAt == nil || tag > p.next {
		return fmt.Errorf("the broker confirmed message %d, which is not awaiting a confirm", tag)
	}
	from := p.floor
	if !multiple {
		from = max(from, tag-1)
	}
	for seq := from; seq < tag; seq++ {
		sentAt := p.slot(seq)
		switch {
		case *sentAt == answered:
		case ack:
			p.acks++
			p.latency.observe(*sentAt)
		default:
			p.nacked.add(seq)
		}
		*sentAt = answered
	}
	for p.floor < p.next && *p.slot(p.floor) == answered {
		p.floor++
	}
	p.confirmed.Store(p.acks)
	return nil
}

// wasConfirmed may be asked once run has returned nil, when every message sent
// has had its answer.
func (p *publisher) wasConfirmed(seq uint64) bool {
	return seq < p.floor && !p.nacked.contains(seq)
}
