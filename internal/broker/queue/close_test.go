package queue_test

import (
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/broker/queue"
	qt "github.com/stowmq/stowmq/internal/broker/queue/queuetest"
	"github.com/stowmq/stowmq/internal/cluster/remote"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
	"github.com/stowmq/stowmq/lazyqueue"
)

var ifEmpty = queue.Conditions{IfEmpty: true}

func closeQueue(t *testing.T, q *queue.Queue, c queue.Conditions) <-chan int64 {
	return qt.Go(func() int64 {
		count, err := q.Backend().Close(t.Context(), c)
		assert.NoError(t, err)
		return count
	})
}

func TestIfEmptyFailsForAPublishThatIsNotCommittedYet(t *testing.T) {
	n := qt.NewNode(t)
	q, b := n.Declare(qt.Define("q")), n.NewBatch()
	require.Equal(t, queue.Stored, qt.Publish(b, qt.Message("", "q", "m"), q))
	_, err := q.Backend().Close(t.Context(), ifEmpty)
	require.ErrorContains(t, q.Explain(err), "not empty")
	b.Commit()
	n.Send(q, "after")
	n.Expect(q, "m after")
}

func TestCloseWaitsForAPublishAndCountsIt(t *testing.T) {
	n := qt.NewNode(t)
	q, early, late := n.Declare(qt.Define("q")), n.NewBatch(), n.NewBatch()
	qt.Publish(early, qt.Message("", "q", "1"), q)
	count := closeQueue(t, q, queue.Conditions{IfUnused: true})
	qt.Eventually(t, q.Server().IsClosing)
	qt.Stays(t, count)

	require.Equal(t, queue.Unroutable, qt.Publish(late, qt.Message("", "q", "turned away"), q))
	require.Equal(t, queue.Stored, qt.Publish(early, qt.Message("", "q", "2"), q))
	late.Commit()
	early.Commit()
	require.EqualValues(t, 2, <-count)
	_, err := q.Backend().Stats(t.Context(), true)
	require.ErrorContains(t, q.Explain(err), "no queue 'q'")
	require.Zero(t, <-closeQueue(t, q, ifEmpty), "a second deleter")

	n.Delete(q)
	require.True(t, q.Deleted())
	require.Equal(t, map[string]uint64{"queue_deleted": 2}, n.Dropped())
	require.EqualValues(t, 1, n.Counters.Returned.Load())
	require.Empty(t, n.Store.Streams())
}

func TestDropWithoutACloseWaitsForAPublishToo(t *testing.T) {
	n := qt.NewNode(t)
	q, b := n.Declare(qt.Define("q")), n.NewBatch()
	qt.Publish(b, qt.Message("", "q", "m"), q)
	deleted := qt.Go(func() bool {
		n.Delete(q)
		return true
	})
	qt.Stays(t, deleted)
	b.Commit()
	<-deleted
	require.Equal(t, map[string]uint64{"queue_deleted": 1}, n.Dropped())
}

func TestAnotherQueueKeepsAPublishRouted(t *testing.T) {
	n := qt.NewNode(t)
	closed, open, b := n.Declare(qt.Define("closed")), n.Declare(qt.Define("open")), n.NewBatch()
	<-closeQueue(t, closed, ifEmpty)
	require.Equal(t, queue.Stored, qt.Publish(b, qt.Message("", "", "m"), closed, open))
	b.Commit()
	n.Expect(open, "m")
}

// In a cluster the deletion of a closed queue may never be agreed.
func TestPublishToAClosedQueueWaitsForItsDeletion(t *testing.T) {
	for name, c := range map[string]struct {
		then func(*qt.Pair, *queue.Queue)
		want queue.Result
	}{
		"agreed":     {func(p *qt.Pair, q *queue.Queue) { p.Here.Delete(q) }, queue.Unroutable},
		"not agreed": {func(*qt.Pair, *queue.Queue) {}, queue.Unknown},
		"declared again": {func(p *qt.Pair, q *queue.Queue) {
			p.Here.Declare(qt.Define("q"))
			p.Here.Delete(q)
		}, queue.Unknown},
		"cut off": {func(p *qt.Pair, q *queue.Queue) {
			p.SetQuorum(false)
			p.Here.Delete(q)
		}, queue.Unknown},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := qt.NewPair(t, 2*time.Second)
			q, b := p.Here.Declare(qt.Define("q")), p.Here.NewBatch()
			<-closeQueue(t, q, ifEmpty)
			require.Equal(t, queue.Pending, qt.Publish(b, qt.Message("", "q", "m"), q))
			receipt := b.Commit()
			require.False(t, receipt.Done(nil))
			c.then(p, q)
			require.NoError(t, receipt.Wait())
			require.Equal(t, c.want, receipt.Result(0))

			returned := maps.Collect(receipt.Returned(0, 1))
			if c.want == queue.Unroutable {
				require.Equal(t, "m", string(returned[0].Body))
			} else {
				require.Empty(t, returned)
			}
		})
	}
}

func TestCloseIsDurableOnANodeBeforeItIsAnswered(t *testing.T) {
	p := qt.NewPair(t, time.Minute)
	here, there := p.DeclareThere(qt.Define("q"))
	p.There.Send(there, "m")
	release := p.There.HoldSyncs()
	count := qt.Go(func() error {
		_, err := there.Server().Close(queue.Conditions{})
		return err
	})
	qt.Stays(t, count)
	release()
	require.NoError(t, <-count)

	restarted := qt.Open(t, p.There.Disk.CrashCopy(memfs.KeepNone))
	restarted.Cluster = p.There.Cluster
	again := restarted.Restore(here.Definition(), restarted.Store.Streams()[0])
	require.True(t, again.Server().IsClosed())
	require.False(t, again.Server().Publish(remote.Stamp{}, []codec.Message{qt.Message("", "q", "m").Message}, nil))
	_, mayReplicate := again.DetachStreams()
	require.False(t, mayReplicate)

	restarted.Delete(again)
	_, isMarked := restarted.Store.Get(queue.ClosedKey(here.Definition().ID))
	require.False(t, isMarked)
	require.Empty(t, restarted.Dropped(), "the server that closed it has counted its message")
}

func TestDetachWaitsForABatchAndTakesItsMessages(t *testing.T) {
	p := qt.NewPair(t, time.Minute)
	q, b := p.Here.Declare(qt.Define("q")), p.Here.NewBatch()
	old := q.Server()
	qt.Publish(b, qt.Message("", "q", "1"), q)
	streams := qt.Go(func() []*store.Stream {
		streams, _ := q.DetachStreams()
		return streams
	})
	qt.Stays(t, streams)
	require.Equal(t, queue.Stored, qt.Publish(b, qt.Message("", "q", "2"), q))
	b.Commit()
	persistent := (<-streams)[0]

	var late store.Batch
	late.Settle(persistent, 0, 1, 1)
	old.Commit(&late)
	require.ErrorIs(t, old.OpenForDelivery(), lazyqueue.ErrDeleted)
	count, _ := persistent.Backlog()
	require.EqualValues(t, 2, count, "a settle after the detach would reach one replica only")
	require.Nil(t, q.Server())
}

func TestExpiryYieldsToAUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := qt.NewNode(t)
		q := n.Declare(qt.Define("q", "x-expires", 1000))
		n.Send(q, "m")
		time.Sleep(999 * time.Millisecond)
		_, err := q.Backend().Stats(t.Context(), true)
		require.NoError(t, err)
		time.Sleep(999 * time.Millisecond)
		require.False(t, q.Deleted())
		time.Sleep(time.Second)
		require.True(t, q.Deleted())
		require.Equal(t, map[string]uint64{"queue_deleted": 1}, n.Dropped())
	})
}
