package backup

import (
	"cmp"
	"context"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store/archive"
	"github.com/stowmq/stowmq/lazyqueue"
)

// A round has at most this much, or else one message.
const roundCount, roundBytes = 4096, 1 << 20

// filler adds messages to a live queue in rounds. Each is confirmed before the next is
// sent, so a failure leaves the first messages, in order, and at most one round in doubt.
type filler struct {
	broker  *broker.Broker
	target  *queue.Queue
	mayGoOn func() error
	// stored and uncertain are as in RestoredQueue.
	stored, uncertain int64

	round     []codec.Message
	size      int
	bodyBytes int64
}

func (f *filler) fill(ctx context.Context, from *extract) error {
	err := from.scan(func(m *archive.Message) error {
		size := codec.MessageSize(&m.Message)
		if len(f.round) == roundCount || f.size+size > roundBytes {
			if err := f.send(ctx); err != nil {
				return err
			}
		}
		f.round, f.size, f.bodyBytes = append(f.round, m.Clone()), f.size+size, f.bodyBytes+int64(len(m.Body))
		return nil
	})
	if err != nil {
		return err
	}
	return f.send(ctx)
}

// checkRoom keeps the queue from dropping older messages to take these.
func (f *filler) checkRoom(ctx context.Context, need lazyqueue.Amount) error {
	room, err := f.target.Room(ctx)
	if err != nil {
		return f.target.Explain(err)
	}
	if !room.TakeAll(need) {
		return noRoom(f.target.Definition(), need)
	}
	return nil
}

func (f *filler) send(ctx context.Context) error {
	if len(f.round) == 0 {
		return nil
	}
	if err := cmp.Or(ctx.Err(), f.mayGoOn()); err != nil {
		return err
	}
	// Publishers may have taken the room since the last round.
	if err := f.checkRoom(ctx, lazyqueue.Amount{Count: int64(len(f.round)), Bytes: f.bodyBytes}); err != nil {
		return err
	}
	b, targets := f.broker.NewBatch(), []*queue.Queue{f.target}
	for i := range f.round {
		b.Message.Load(&f.round[i])
		b.Message.MarkMoved() // the queue may remember its id, and would drop it as a duplicate
		b.Enqueue(&b.Message, targets, queue.IgnoreLimit)
		b.End(false)
	}
	receipt := b.Commit()
	count := len(f.round)
	if err := receipt.Wait(); err != nil {
		f.uncertain = int64(count)
		return err
	}
	clear(f.round)
	f.round, f.size, f.bodyBytes = f.round[:0], 0, 0
	return f.account(receipt, count)
}

// account counts the results of a round, and explains the first that is not Stored.
func (f *filler) account(receipt queue.Receipt, count int) error {
	failed := receipt.Having(queue.Unroutable, queue.Refused, queue.Unknown)
	if len(failed) == 0 {
		f.stored += int64(count)
		return nil
	}
	f.stored += int64(failed[0])
	for i := failed[0]; i < count; i++ {
		if result := receipt.Result(i); result == queue.Stored || result == queue.Unknown {
			f.uncertain = int64(i + 1 - failed[0])
		}
	}
	def := f.target.Definition()
	switch receipt.Result(failed[0]) {
	case queue.Unroutable:
		return topology.Missing(def)
	case queue.Refused:
		return refuse("%s is full", def)
	default:
		return amqp.Errorf(amqp.InternalError, "%s has not confirmed, since its node or a majority of its members cannot be reached", def)
	}
}
