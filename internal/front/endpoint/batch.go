package endpoint

import (
	"slices"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

// This file and confirm.go are all that knows how the broker takes messages in,
// and how it tells that they are safe.

// batch is the publishes and answers that enter the log together.
type batch struct {
	stage *broker.Stage // nil while it is empty
	// runs are its publishes on confirming channels, and all that it forwards, in order.
	runs []publishRun
	// receipts are for what the callback's earlier batches have forwarded.
	receipts []*broker.Receipt
}

// publishRun is consecutive publishes of one channel that have fared alike.
type publishRun struct {
	channel                     *Channel
	count                       int
	refused, durable, forwarded bool
}

func (b *batch) isFull() bool { return b.stage != nil && b.stage.Full() }

func (b *batch) reset() { b.receipts = nil }

func (c *Conn) stage() *broker.Stage {
	b := &c.loop.batch
	if b.stage == nil {
		b.stage = c.server.broker.NewStage()
	}
	return b.stage
}

// addPublish adds a message that the channel's publisher has just routed.
func (ch *Channel) addPublish(m *message.Message, mandatory bool) {
	outcome := ch.publisher.Publish(ch.conn.stage(), m, mandatory)
	ch.notePublish(m, mandatory && !outcome.Routed)
	if !ch.confirming && !outcome.Forwarded {
		return
	}
	b := &ch.conn.loop.batch
	if n := len(b.runs); n > 0 {
		if run := &b.runs[n-1]; run.channel == ch && run.refused == outcome.Refused && run.forwarded == outcome.Forwarded {
			run.count++
			run.durable = run.durable || outcome.Durable
			return
		}
	}
	b.runs = append(b.runs, publishRun{ch, 1, outcome.Refused, outcome.Durable, outcome.Forwarded})
}

func (c *Conn) addAnswers(s *broker.Subscription, answer lazyqueue.Answer, refs []lazyqueue.Ref) {
	s.Answer(c.stage(), answer, refs)
}

// restore gives back a fetched message that no client will get. Any goroutine may call it.
func (s *Server) restore(f *broker.Fetched) {
	stage := s.broker.NewStage()
	f.Subscription.Answer(stage, lazyqueue.Restore, []lazyqueue.Ref{f.Ref})
	stage.Finish()
}

// commit puts what has been gathered in the log and the queues. It comes before
// all that must see the connection's earlier publishes and answers.
func (c *Conn) commit() {
	c.passAnswers()
	b := &c.loop.batch
	if b.stage == nil {
		return
	}
	receipt, first := b.stage.Receipt(), 0
	if receipt != nil {
		b.receipts = append(b.receipts, receipt)
	}
	ticket, floor := b.stage.FinishPublishes()
	b.stage, c.writes.last = nil, max(c.writes.last, ticket)
	for _, run := range b.runs {
		pending := pendingRun{count: run.count, ticket: floor, refused: run.refused, confirming: run.channel.confirming}
		if run.durable {
			pending.ticket = ticket
		}
		if run.forwarded {
			pending.receipt, pending.first = receipt, first
			first += run.count
		}
		run.channel.expectConfirms(pending)
	}
	clear(b.runs)
	b.runs = b.runs[:0]
}

// commitAtomically commits a transaction's publishes, and the answers that
// addAnswers adds, as one group. That is told whether a publish has been forwarded.
// The result waits until the group is safe.
func (ch *Channel) commitAtomically(publishes []txPublish, addAnswers func(forwarded bool)) (await func() error) {
	c, refused := ch.conn, false
	c.commit()
	stage, m := c.stage(), &c.loop.message
	stage.Atomic = true
	for i := range publishes {
		held := &publishes[i]
		m.Load(&held.Message)
		outcome := held.route.Publish(stage, m, held.mandatory)
		ch.notePublish(m, held.mandatory && !outcome.Routed)
		refused = refused || outcome.Refused
	}
	addAnswers(stage.Receipt() != nil)
	c.passAnswers()
	receipt := stage.Receipt()
	c.commit()
	awaitDurable := c.durabilityAwaiter()
	return func() error {
		if err := awaitDurable(); err != nil {
			return err
		}
		if !receipt.Wait() || refused {
			return amqp.Errorf(amqp.PreconditionFailed, "partial tx completion")
		}
		return nil
	}
}

// durabilityAwaiter returns a function that waits until all that the connection
// has committed to this node's log so far is durable.
func (c *Conn) durabilityAwaiter() func() error {
	log, ticket := c.server.broker.Store(), c.writes.last
	return func() error {
		if err := log.Wait(ticket); err != nil {
			return broker.StorageFailure(err)
		}
		return nil
	}
}

// logIsBehind tells whether the log, or a queue that this callback has forwarded
// to, is behind. If so, w is woken when it has caught up.
func (c *Conn) logIsBehind(w store.Waiter) bool {
	congested := func(r *broker.Receipt) bool { return r.Congested(w) }
	return slices.ContainsFunc(c.loop.batch.receipts, congested) || c.server.broker.Store().Congested(w)
}
