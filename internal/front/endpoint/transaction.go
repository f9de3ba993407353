package endpoint

import (
	"cmp"
	"slices"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/message"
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
	codec.Message
	route     *broker.DeferredRoute
	mandatory bool
}

type txAnswer struct {
	delivery
	answer lazyqueue.Answer
}

func (a txAnswer) isForwarded() bool { return a.consumer.subscription.Forwarded() }

var errNotTransactional = amqp.Errorf(amqp.PreconditionFailed, "channel is not transactional")

// SelectTransactions has the channel's later publishes and answers wait for a commit.
func (ch *Channel) SelectTransactions() error {
	if ch.confirming {
		return amqp.Errorf(amqp.PreconditionFailed, "cannot switch from confirm to tx mode")
	}
	if ch.tx == nil {
		ch.tx = new(transaction)
	}
	return nil
}

func (ch *Channel) holdPublish(m *message.Message, mandatory bool) error {
	var previous *broker.DeferredRoute
	if n := len(ch.tx.publishes); n > 0 {
		previous = ch.tx.publishes[n-1].route
	}
	route, routeSize := ch.publisher.Defer(previous)
	size := int64(len(m.Route) + len(m.Props) + len(m.Body) + routeSize + txOverhead)
	if limit := ch.conn.server.options.MaxTransactionSize; ch.tx.bytes+size > limit {
		return amqp.Errorf(amqp.PreconditionFailed, "transaction is larger than configured max size %d", limit)
	}
	if err := ch.Reserve(size); err != nil {
		return err
	}
	ch.tx.bytes += size
	held := m.Clone()
	ch.tx.publishes = append(ch.tx.publishes, txPublish{held, route, mandatory})
	return nil
}

// Commit makes the transaction's publishes and answers one atomic group in the
// log, and is done when that is safe. Queues that are served through the cluster
// each take their part by themselves. Then the answers wait until the publishes
// are safe, so that a failure cannot take a message and lose what was made of it.
func (ch *Channel) Commit(done func(error)) {
	if ch.tx == nil {
		done(errNotTransactional)
		return
	}
	c, tx := ch.conn, ch.tx
	c.commit()
	batch, m := c.batch(), &c.loop.message
	batch.Atomic = true
	for i := range tx.publishes {
		held := &tx.publishes[i]
		m.Load(&held.Message)
		ch.notePublish(m, held.mandatory, held.route.Publish(batch, m, held.mandatory))
	}
	var later []txAnswer
	if len(tx.publishes) > 0 && (batch.HasForwarded() || slices.ContainsFunc(tx.answers, txAnswer.isForwarded)) {
		later, tx.answers = tx.answers, nil
	}
	for _, a := range tx.answers {
		c.answer([]delivery{a.delivery}, a.answer)
	}
	receipt := c.commit()
	earlier := c.writes.all
	ch.endTransaction()
	tx.answers, c.loop.published = later, true
	ch.Run(func() error {
		if err := cmp.Or(receipt.Wait(), earlier.Wait()); err != nil {
			return err
		}
		if receipt.LostAnswers() || len(receipt.Having(queue.Refused, queue.Unknown)) > 0 {
			return amqp.Errorf(amqp.PreconditionFailed, "partial tx completion")
		}
		return nil
	}, func(err error) {
		c.sendConfirms() // for the returns of what other nodes could not take
		if err == nil && len(later) > 0 {
			ch.Commit(done)
		} else {
			done(err)
		}
	})
}

// Rollback drops the transaction's publishes, and leaves what it answered unacked again.
func (ch *Channel) Rollback() error {
	if ch.tx == nil {
		return errNotTransactional
	}
	ch.abortTransaction()
	return nil
}

func (ch *Channel) abortTransaction() {
	if ch.tx == nil {
		return
	}
	back := make([]delivery, len(ch.tx.answers))
	for i, a := range ch.tx.answers {
		back[i] = a.delivery
		ch.watchDeadline(a.deadline)
	}
	ch.unacked.putBack(back)
	ch.endTransaction()
}

func (ch *Channel) endTransaction() {
	ch.Unreserve(ch.tx.bytes)
	*ch.tx = transaction{}
}
