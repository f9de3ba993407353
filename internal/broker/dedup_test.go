package broker

import (
	"encoding/binary"
	"fmt"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/dedup"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
	"github.com/stowmq/stowmq/lazyqueue"
)

var deduplicating = amqp.Field{Name: "x-message-deduplication", Value: amqp.Bool(true)}

func propsWithID(id string) []byte {
	var p amqp.Properties
	p.SetDeliveryMode(amqp.Persistent)
	p.SetText(amqp.PropMessageID, []byte(id))
	return p.Append(nil)
}

// addWithID stages message n for the queue "q".
func (f fixture) addWithID(batch *queue.Batch, id string, n uint64) {
	m, publisher := &batch.Message, f.NewPublisher()
	require.NoError(f.t, m.Parse(amqp.AppendRoute(nil, "", "q"), propsWithID(id), binary.BigEndian.AppendUint64(nil, n)))
	require.NoError(f.t, publisher.Route(m))
	publisher.Publish(batch, m, false)
}

// sendAgain publishes message n, always under the same id.
func (f fixture) sendAgain(n uint64) store.Ticket {
	batch := f.broker.NewBatch()
	f.addWithID(batch, "a", n)
	return batch.Commit().Ticket()
}

func TestDuplicateWaitsForTheSyncOfItsOriginal(t *testing.T) {
	for name, limit := range map[string][]amqp.Field{"open": nil, "full": {number("x-max-length", 1), text("x-overflow", "reject-publish")}} {
		t.Run(name, func(t *testing.T) {
			disk, resume := memfs.New(1), make(chan struct{})
			f := open(t, disk)
			f.queue("q", "", append(limit, deduplicating)...)
			disk.SetHook(func(op memfs.Op) error {
				if op.Kind == memfs.OpSync {
					<-resume
				}
				return nil
			})
			defer close(resume)
			first, second := f.sendAgain(1), f.sendAgain(2)
			require.Greater(t, first, f.broker.store.Durable())
			require.GreaterOrEqual(t, second, first)
		})
	}
}

func TestIDsOfAQueueThatWasMadeTransientAreSwept(t *testing.T) {
	f := open(t, memfs.New(1))
	f.queue("q", "", deduplicating)
	f.sendAgain(1)
	require.Len(t, sweepJournals(f.broker.store, f.broker.State()), 1)
	require.NoError(t, f.AlterQueue("q", topology.Alteration{Durable: new(false)}))
	require.Empty(t, sweepJournals(f.broker.store, f.broker.State()))
}

func TestTheFirstBatchToCommitHasTheOriginal(t *testing.T) {
	f := open(t, memfs.New(1))
	f.queue("q", "", deduplicating)
	early, late := f.broker.NewBatch(), f.broker.NewBatch()
	f.addWithID(early, "a", 1)
	f.addWithID(late, "a", 2)
	f.addWithID(late, "", 3)
	f.addWithID(late, "b", 4)
	require.LessOrEqual(t, late.Commit().Ticket(), early.Commit().Ticket())
	require.Equal(t, []uint64{2, 3, 4}, f.drain("q"))
}

func TestIDsExpireAndLeaveNothingBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := memfs.New(1)
		f := open(t, disk)
		f.queue("q", "", deduplicating)
		f.sendAgain(1)
		time.Sleep(policy.DefaultDedupTTL - time.Second)
		require.NoError(t, f.broker.Close())

		f = open(t, disk)
		f.sendAgain(2)
		time.Sleep(time.Second)
		f.sendAgain(3)
		require.Equal(t, []uint64{1, 3}, f.drain("q"))

		time.Sleep(policy.DefaultDedupTTL + time.Minute)
		require.Equal(t, dedup.Stats{Duplicates: 1}, f.broker.Queue("/", "q").Deduplication())
		require.Zero(t, f.broker.store.Stats().LiveBytes)
	})
}

func TestIDsGoWithTheirQueue(t *testing.T) {
	for name, lose := range map[string]func(fixture, *store.Batch){
		"deleted": func(f fixture, _ *store.Batch) {
			_, err := f.DeleteQueue("q", false, false)
			require.NoError(f.t, err)
			require.Empty(f.t, f.broker.store.Streams())
		},
		"record lost": func(f fixture, b *store.Batch) { b.Delete(recordPrefix + f.broker.Queue("/", "q").Definition().Key()) },
		"all entries lost": func(f fixture, b *store.Batch) {
			for key := range f.broker.store.Catalog("") {
				b.Delete(key)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			disk := memfs.New(1)
			f := open(t, disk)
			f.queue("q", "", deduplicating)
			f.sendAgain(1)
			f.take("q", 1, lazyqueue.Ack)
			var batch store.Batch
			lose(f, &batch)
			f.broker.store.Commit(&batch)
			require.NoError(t, f.broker.Close())

			f = open(t, disk)
			require.Zero(t, topology.Count(f.broker.State().Queues()))
			require.Empty(t, f.broker.store.Streams())
		})
	}
}

func TestARepairForgetsTheIDsOnce(t *testing.T) {
	disk := memfs.New(1)
	f := open(t, disk)
	f.queue("q", "", deduplicating)
	f.sendAgain(1)
	require.Len(t, JournalOwners(maps.Collect(f.broker.store.Catalog(""))), 1)
	var batch store.Batch
	batch.Put(store.RepairedKey, []byte{1})
	f.broker.store.Commit(&batch)
	for n := range uint64(2) {
		require.NoError(t, f.broker.Close())
		f = open(t, disk)
		f.sendAgain(2 + n)
	}
	require.Equal(t, []uint64{1, 2}, f.drain("q"))
}

func TestDeduplicatingAPublishAllocatesNothing(t *testing.T) {
	const count = 500
	f := open(t, memfs.New(1))
	f.queue("q", "", deduplicating, number("x-cache-size", 100))
	var props [count][]byte
	for i := range props {
		props[i] = propsWithID(fmt.Sprint(i))
	}
	publisher, route := f.NewPublisher(), amqp.AppendRoute(nil, "", "q")
	perBatch := testing.AllocsPerRun(20, func() {
		batch := f.broker.NewBatch()
		for i := range props {
			if m := &batch.Message; m.Parse(route, props[i], nil) == nil && publisher.Route(m) == nil {
				publisher.Publish(batch, m, false)
			}
		}
		batch.Commit()
	})
	require.EqualValues(t, 21*count, f.broker.Queue("/", "q").Stats().Ready.Count)
	// The fake disk allocates for each commit.
	require.Less(t, perBatch, float64(count)/4)
}
