package loadgen

import (
	"context"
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

// maxPause is how soon a publisher at a low rate sees that the window has closed early.
const maxPause = 100 * time.Millisecond

// noLimit is a number of messages that no publisher reaches.
const noLimit uint64 = 1 << seqBits

// stage is a stretch of publishing. A run has one, or two if it fills a backlog first.
type stage struct {
	began      time.Duration
	rate       int    // over all publishers, or 0 for unthrottled
	first, end uint64 // sequence numbers
}

// publisher decides when to send and accounts for confirms. Its connection
// calls back into it, all on one goroutine; others may read only the atomics
// until that goroutine has ended.
type publisher struct {
	*plan
	id   int
	keys []string

	stage stage

	// The present connection has sent resent, and then the numbers from resumedAt
	// on. Its confirm tags count those from 1.
	resent    []uint64
	resumedAt uint64

	next      uint64          // the sequence number to send next
	floor     uint64          // everything below has been answered
	sentAt    []time.Duration // a ring over floor..next, or nil without confirms
	batchTime time.Duration
	acks      uint64
	nacked    seqSet
	latency   recorder
	gap       gap // between acks

	sent, confirmed atomic.Uint64
}

func newPublisher(plan *plan, id int) *publisher {
	p := &publisher{plan: plan, id: id, keys: plan.keys(id), latency: newRecorder(plan.Warmup)}
	if n := plan.maxUnconfirmed(); n > 0 {
		p.sentAt = make([]time.Duration, ceilPow2(n))
	}
	p.begin(0, plan.Rate, noLimit)
	return p
}

// begin starts a stage of at most count messages.
func (p *publisher) begin(now time.Duration, rate int, count uint64) {
	p.stage = stage{now.Truncate(sendTick), rate, p.next, p.next + count}
	p.gap.last = now
}

func (p *publisher) connect(ctx context.Context, d driver) (*session, error) {
	conn, err := d.openSender(ctx, p)
	if err != nil {
		return nil, err
	}
	return &session{conn, func(context.Context) error {
		if err := p.resume(conn); err != nil {
			return err
		}
		return p.run(conn)
	}}, nil
}

// resume sends again what earlier connections left unanswered, as an application
// must. Each message keeps its send time, so its latency takes in the outage.
func (p *publisher) resume(conn sender) error {
	p.resent, p.resumedAt = p.resent[:0], p.next
	for seq := p.floor; p.sentAt != nil && seq < p.next; seq++ {
		if *p.slot(seq) != answered {
			p.resent = append(p.resent, seq)
		}
	}
	for _, seq := range p.resent {
		p.resends[p.id].add(seq)
		p.batchTime = *p.slot(seq)
		if err := conn.send(seq, seq+1); err != nil {
			return err
		}
		if err := conn.receive(0); err != nil {
			return err
		}
	}
	return nil
}

// run publishes until the end of the stage or of the timed window, then awaits
// the last confirms.
func (p *publisher) run(conn sender) error {
	batchLimit := uint64(conn.batchLimit())
	// The first batch goes out however late this goroutine starts.
	for now := min(p.now(), p.windowEnd()-1); now < p.windowEnd() && p.next < p.stage.end; now = p.now() {
		allowed, due := p.allowed(), p.due(now)
		if from, to := p.next, min(allowed, due, p.next+batchLimit, p.stage.end); to > from {
			// A batch whose write fails counts as sent, since a part of it may arrive.
			p.batchTime, p.next = now, to
			p.sent.Store(to)
			if err := conn.send(from, to); err != nil {
				return err
			}
		}
		var wait time.Duration
		if p.next >= allowed {
			wait = forever
		} else if p.next >= due {
			wait = max(0, min(p.intended(p.next).Truncate(sendTick)+sendTick, p.windowEnd(), now+maxPause)-p.now())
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
	if p.sentAt != nil && p.next < p.stage.end {
		p.gap.mark(p.windowEnd()) // in case nacks were all that came until then
	}
	p.publishing.Add(-1)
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
	if p.stage.rate == 0 {
		return math.MaxUint64
	}
	// Publishers take turns on one schedule.
	slots := uint64((now-p.stage.began).Truncate(sendTick).Seconds()*float64(p.stage.rate)) + 1
	return p.stage.first + (slots+uint64(p.Publishers-1-p.id))/uint64(p.Publishers)
}

// intended returns when the schedule of a fixed rate has seq sent.
func (p *publisher) intended(seq uint64) time.Duration {
	slot := (seq-p.stage.first)*uint64(p.Publishers) + uint64(p.id)
	return p.stage.began + time.Duration(float64(slot)/float64(p.stage.rate)*float64(time.Second))
}

// stamp marks a copy of seq's template as sent. At a fixed rate the time is the
// intended one, so a stall counts against every message that it held up.
func (p *publisher) stamp(body []byte, seq uint64) {
	at := p.batchTime
	if p.stage.rate > 0 {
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
	resent := uint64(len(p.resent))
	if p.sentAt == nil || tag > resent+p.next-p.resumedAt {
		return fmt.Errorf("the broker confirmed message %d, which is not awaiting a confirm", tag)
	}
	if tag == 0 {
		return nil
	}
	from, to, acks := p.floor, p.resumedAt+tag-resent, p.acks
	if tag <= resent {
		to = p.resent[tag-1] + 1
	}
	if !multiple {
		from = max(from, to-1)
	}
	for seq := from; seq < to; seq++ {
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
	if p.acks > acks {
		p.confirmed.Store(p.acks)
		p.gap.mark(p.latency.now)
	}
	return nil
}

// wasConfirmed may be asked once run has returned nil, when every message sent
// has had its answer.
func (p *publisher) wasConfirmed(seq uint64) bool {
	return seq < p.floor && !p.nacked.contains(seq)
}
