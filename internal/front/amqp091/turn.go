package amqp091

import (
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

// turn gathers what one callback does, so that locks, counters and the log are
// touched once for a whole read and not once for each message. It belongs to an
// event loop, which is why an idle connection costs no buffers.
type turn struct {
	stage *broker.Stage
	// admitted is set once the connection may begin publishes in this turn.
	// published is also set by finishing a message or a transaction begun earlier.
	admitted, published bool
	// unconfirmed are the stage's publishes on confirming channels, and all
	// that it forwards, in order.
	unconfirmed []publishRun
	// receipts are for what the turn has forwarded so far.
	receipts []*broker.Receipt

	// Consecutive like answers to one consumer go to its queue together.
	answered *consumer
	answer   lazyqueue.Answer
	refs     []lazyqueue.Ref

	clock                                        time.Duration // since the server started; 0 until read
	delivered, deliveredNoAck, redelivered, acks uint64

	_ [64]byte // keeps the loops off each other's cache lines
}

type publishRun struct {
	channel                     *channel
	count                       int
	refused, durable, forwarded bool
}

func (c *connection) stage() *broker.Stage {
	if c.turn.stage == nil {
		c.turn.stage = c.server.broker.NewStage()
	}
	return c.turn.stage
}

func (c *connection) now() time.Duration {
	if c.turn.clock == 0 {
		c.turn.clock = time.Since(c.server.started)
	}
	return c.turn.clock
}

func (t *turn) awaitConfirm(ch *channel, outcome broker.Outcome) {
	if n := len(t.unconfirmed); n > 0 {
		if run := &t.unconfirmed[n-1]; run.channel == ch && run.refused == outcome.Refused && run.forwarded == outcome.Forwarded {
			run.count++
			run.durable = run.durable || outcome.Durable
			return
		}
	}
	t.unconfirmed = append(t.unconfirmed, publishRun{ch, 1, outcome.Refused, outcome.Durable, outcome.Forwarded})
}

// answer ends a consumer's hold on a message, by the end of the turn.
func (c *connection) answer(to *consumer, answer lazyqueue.Answer, ref lazyqueue.Ref) {
	t := c.turn
	if t.answered != to || t.answer != answer {
		c.passAnswers()
		t.answered, t.answer = to, answer
	}
	t.refs = append(t.refs, ref)
}

func (c *connection) passAnswers() {
	t := c.turn
	if len(t.refs) == 0 {
		return
	}
	if t.answer == lazyqueue.Ack {
		t.acks += uint64(len(t.refs))
		t.answered.channel.totals.Acked += uint64(len(t.refs))
	}
	t.answered.subscription.Answer(c.stage(), t.answer, t.refs)
	t.answered.channel.forwarded.touch(t.answered.subscription)
	t.answered, t.refs = nil, t.refs[:0]
}

// commit puts what the turn has gathered in the log and the queues. It comes
// before every operation that must see the connection's earlier publishes.
func (c *connection) commit() {
	t := c.turn
	c.passAnswers()
	if t.stage == nil {
		return
	}
	receipt, first := t.stage.Receipt(), 0
	if receipt != nil {
		t.receipts = append(t.receipts, receipt)
	}
	ticket, floor := t.stage.FinishPublishes()
	t.stage, c.ticket = nil, max(c.ticket, ticket)
	for _, run := range t.unconfirmed {
		ch, needed := run.channel, ticket
		if !run.durable {
			needed = floor
		}
		isHeldUp := len(ch.forwarded.runs) > 0
		if ch.confirms.Pending() == 0 && !isHeldUp {
			c.confirming = append(c.confirming, ch)
		}
		if !run.forwarded && !isHeldUp {
			ch.confirms.Publish(run.count, uint64(needed), !run.refused)
			continue
		}
		held := heldRun{count: run.count, ticket: needed, refused: run.refused, confirming: ch.confirming}
		if run.forwarded {
			held.receipt, held.first = receipt, first
			first += run.count
		}
		ch.forwarded.hold(held)
	}
	clear(t.unconfirmed)
	t.unconfirmed = t.unconfirmed[:0]
}

// endTurn finishes a callback: it commits, confirms and delivers.
func (c *connection) endTurn() {
	t := c.turn
	c.commit()
	if c.state == running {
		c.sendConfirms()
		c.outlet.Drain()
		c.socket.Flush()
		c.unsent.Store(int64(c.socket.Unsent()))
		congested := c.socket.Congested()
		if congested {
			c.outlet.Shut()
		}
		if c.commit(); !congested {
			c.outlet.Refill()
		}
		if t.published {
			c.stallIfLogIsBehind()
		}
	}
	counters := &c.server.broker.Counters
	addIfAny(&counters.Delivered, &t.delivered)
	addIfAny(&counters.DeliveredNoAck, &t.deliveredNoAck)
	addIfAny(&counters.Redelivered, &t.redelivered)
	addIfAny(&counters.Acked, &t.acks)
	t.admitted, t.published, t.clock, t.receipts = false, false, 0, nil
}

func addIfAny(total *atomic.Uint64, n *uint64) {
	if *n > 0 {
		total.Add(*n)
		*n = 0
	}
}

// sendConfirms answers the publishes whose sync has returned, and has the
// connection woken for the next.
func (c *connection) sendConfirms() {
	if len(c.confirming) == 0 {
		return
	}
	// The failure is read first: after it, the durable ticket is final.
	failure, durable := c.store.Err(), uint64(c.store.Durable())
	waiting, next := c.confirming[:0], uint64(0)
	for _, ch := range c.confirming {
		if ch.closing {
			continue
		}
		if len(ch.forwarded.runs) > 0 {
			ch.collectReceipts()
		}
		if failure != nil {
			ch.confirms.Fail(durable)
		}
		ch.sendConfirms(durable)
		if ticket, ok := ch.confirms.Waiting(); ok {
			waiting = append(waiting, ch)
			if next == 0 || ticket < next {
				next = ticket
			}
		} else if len(ch.forwarded.runs) > 0 {
			waiting = append(waiting, ch)
		}
	}
	clear(c.confirming[len(waiting):])
	c.confirming = waiting
	if ticket := store.Ticket(next); ticket != 0 && ticket != c.notified {
		c.notified = ticket
		c.store.Notify(ticket, c)
	}
}

func (ch *channel) sendConfirms(durable uint64) {
	for {
		confirm, ok := ch.confirms.Next(durable)
		if !ok {
			return
		}
		out := ch.conn.socket.Out()
		if confirm.Ack {
			*out = amqp.AppendAck(*out, ch.id, confirm.Tag, confirm.Multiple)
			ch.totals.Confirmed += uint64(confirm.Count)
			ch.conn.server.broker.Counters.Confirmed.Add(uint64(confirm.Count))
		} else {
			*out = amqp.AppendNack(*out, ch.id, confirm.Tag, confirm.Multiple, false)
		}
	}
}
