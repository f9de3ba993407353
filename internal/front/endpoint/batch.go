package endpoint

import (
	"slices"

	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

// batch is the publishes and answers that enter the log together.
type batch struct {
	open *queue.Batch // nil while it is empty
	// runs are its publishes on confirming channels, and all that are Pending, in order.
	runs []publishRun
	// forwarded are the receipts of the callback's earlier batches that went to other nodes.
	forwarded []queue.Receipt
}

// publishRun is consecutive publishes of one channel in one batch.
type publishRun struct {
	channel      *Channel
	first, count int
	firstTag     uint64
	// confirming is false if only the channel's later operations wait for them.
	confirming bool
	// isPending is set if their results have to come from another node.
	isPending bool
	receipt   queue.Receipt // once the batch is committed
}

func (b *batch) isFull() bool { return b.open != nil && b.open.Full() }

func (b *batch) reset() { b.forwarded = nil }

func (c *Conn) batch() *queue.Batch {
	b := &c.loop.batch
	if b.open == nil {
		b.open = c.server.broker.NewBatch()
	}
	return b.open
}

// notePublish follows the publish that the batch has just taken.
func (ch *Channel) notePublish(m *message.Message, mandatory bool, result queue.Result) {
	if !ch.hasPublished {
		ch.hasPublished = true
		ch.conn.server.Usage.Publishers.Add(1)
	}
	ch.totals.Published++
	ch.conn.loop.publishes.add(len(m.Body), ch.confirming)
	if len(m.Body) > store.LargeBody {
		ch.conn.loop.publishedLarge = true
	}
	if ch.confirming {
		ch.lastPublish++
	}
	if mandatory && result == queue.Unroutable {
		ch.returnPublish(ch.lastPublish, m)
	}
	b := &ch.conn.loop.batch
	// One that is returned may still have been relayed to a history's home.
	isPending := result == queue.Pending || result == queue.Unroutable && b.open.HasForwarded()
	if !ch.confirming && !isPending {
		return
	}
	publish := b.open.Publishes() - 1
	if n := len(b.runs); n > 0 {
		if run := &b.runs[n-1]; run.channel == ch && run.isPending == isPending && run.first+run.count == publish {
			run.count++
			return
		}
	}
	b.runs = append(b.runs, publishRun{channel: ch, first: publish, count: 1, firstTag: ch.lastPublish, confirming: ch.confirming, isPending: isPending})
}

// restore gives back a fetched message that no client will get. Any goroutine may call it.
func (s *Server) restore(f *broker.Fetched) {
	b := s.broker.NewBatch()
	f.Subscription.Answer(b, lazyqueue.Restore, []lazyqueue.Ref{f.Ref})
	b.Commit()
}

// commit puts what has been gathered in the log and the queues. It comes before
// all that must see the connection's earlier publishes and answers.
func (c *Conn) commit() (receipt queue.Receipt) {
	c.passAnswers()
	b := &c.loop.batch
	if b.open == nil {
		return receipt
	}
	hasForwarded := b.open.HasForwarded()
	receipt, b.open = b.open.Commit(), nil
	if hasForwarded {
		b.forwarded = append(b.forwarded, receipt)
	}
	c.writes.all = c.writes.all.And(receipt)
	for _, run := range b.runs {
		run.receipt = receipt
		run.channel.expectConfirms(run)
	}
	clear(b.runs)
	b.runs = b.runs[:0]
	return receipt
}

// logIsBehind tells whether the log, or a queue that this callback has forwarded
// to, is behind. If so, w is woken when it has caught up.
func (c *Conn) logIsBehind(w store.Waiter) bool {
	congested := func(r queue.Receipt) bool { return r.Congested(w) }
	log := c.server.broker.Store()
	switch {
	case slices.ContainsFunc(c.loop.batch.forwarded, congested):
		return true
	case c.loop.publishedLarge:
		return log.Congested(w)
	default:
		return log.CongestedBySmall(w)
	}
}
