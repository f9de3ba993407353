package amqp091

import (
	"bytes"
	"slices"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

// txOverhead is charged for each publish in a transaction, for its bookkeeping.
const txOverhead = 256

// transaction is what a channel has done since its last commit or rollback.
type transaction struct {
	publishes []txPublish
	answers   []txAnswer
	bytes     int64
}

type txPublish struct {
	store.Message
	route     *broker.HeldRoute
	mandatory bool
}

type txAnswer struct {
	delivery
	answer lazyqueue.Answer
}

var errNotTransactional = amqp.Errorf(amqp.PreconditionFailed, "channel is not transactional")

func (ch *channel) selectTransactions() error {
	if ch.confirming {
		return amqp.Errorf(amqp.PreconditionFailed, "cannot switch from confirm to tx mode")
	}
	if ch.tx == nil {
		ch.tx = new(transaction)
	}
	ch.send(&amqp.TxSelectOk{})
	return nil
}

func (ch *channel) holdPublish(m *message.Message, mandatory bool) error {
	var previous *broker.HeldRoute
	if n := len(ch.tx.publishes); n > 0 {
		previous = ch.tx.publishes[n-1].route
	}
	route, routeSize := ch.publisher.Hold(previous)
	server, size := ch.conn.server, int64(len(m.Route)+len(m.Props)+len(m.Body)+routeSize+txOverhead)
	if limit := server.options.MaxTransactionSize; ch.tx.bytes+size > limit {
		return amqp.Errorf(amqp.PreconditionFailed, "transaction is larger than configured max size %d", limit)
	}
	if err := server.reserve(size); err != nil {
		return err
	}
	ch.tx.bytes += size
	held := store.Message{Route: bytes.Clone(m.Route), Props: bytes.Clone(m.Props), Body: bytes.Clone(m.Body), TTL: m.TTL}
	ch.tx.publishes = append(ch.tx.publishes, txPublish{held, route, mandatory})
	return nil
}

// commitTransaction puts the publishes and acks in one stage, which is one
// atomic group in the log. Queues that are served through the cluster each take
// their part by themselves. Then the acks wait until the publishes are safe, so
// that a failure cannot take a message and lose what was made of it.
func (ch *channel) commitTransaction() error {
	if ch.tx == nil {
		return errNotTransactional
	}
	c, refused := ch.conn, false
	stage := c.stage()
	stage.Atomic = true
	for i := range ch.tx.publishes {
		held, m := &ch.tx.publishes[i], &stage.Message
		m.Load(&held.Message)
		outcome := held.route.Publish(stage, m, held.mandatory)
		ch.notePublish(outcome, m, held.mandatory)
		refused = refused || outcome.Refused
	}
	var later []txAnswer
	if len(ch.tx.publishes) > 0 && (stage.Receipt() != nil || slices.ContainsFunc(ch.tx.answers, txAnswer.isForwarded)) {
		later, ch.tx.answers = ch.tx.answers, nil
	}
	for _, a := range ch.tx.answers {
		c.answer(a.consumer, a.answer, a.ref)
	}
	c.passAnswers()
	receipt := stage.Receipt()
	c.commit()
	ch.endTransaction()
	ch.tx.answers, c.turn.published = later, true
	ticket := c.ticket
	ch.await(amqp.IDTxCommit, func() result {
		if err := c.store.Wait(ticket); err != nil {
			return result{err: broker.StorageFailure(err)}
		}
		if !receipt.Wait() || refused {
			return result{err: amqp.Errorf(amqp.PreconditionFailed, "partial tx completion")}
		}
		if len(later) > 0 {
			return result{done: func() {
				c.commit()
				_ = ch.commitTransaction() // fails only on a channel that is not transactional
			}}
		}
		return ch.replied(nil, false, &amqp.TxCommitOk{})
	})
	return nil
}

func (a txAnswer) isForwarded() bool { return a.consumer.subscription.Forwarded() }

func (ch *channel) rollBackTransaction() error {
	if ch.tx == nil {
		return errNotTransactional
	}
	ch.abortTransaction()
	ch.send(&amqp.TxRollbackOk{})
	return nil
}

// abortTransaction drops the publishes, and leaves what was answered unacked again.
func (ch *channel) abortTransaction() {
	back := make([]delivery, len(ch.tx.answers))
	for i, a := range ch.tx.answers {
		back[i] = a.delivery
		ch.watchDeadline(a.deadline)
	}
	ch.unacked.putBack(back)
	ch.endTransaction()
}

func (ch *channel) endTransaction() {
	ch.conn.server.unfinished.Add(-ch.tx.bytes)
	*ch.tx = transaction{}
}
