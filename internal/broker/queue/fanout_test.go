package queue_test

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/broker/queue"
	qt "github.com/stowmq/stowmq/internal/broker/queue/queuetest"
	"github.com/stowmq/stowmq/lazyqueue"
)

// BenchmarkWideFanout commits one message at a time to 10,000 unread queues.
func BenchmarkWideFanout(b *testing.B) {
	n, queues := qt.NewNode(b), make([]*queue.Queue, 10_000)
	for i := range queues {
		queues[i] = n.Declare(qt.Define(strconv.Itoa(i)))
	}
	// Queues are seldom bound in the order in which they lie in memory.
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(queues), func(i, j int) { queues[i], queues[j] = queues[j], queues[i] })
	m := qt.Message("", "", "body")
	for b.Loop() {
		batch := n.NewBatch()
		qt.Publish(batch, m, queues...)
		batch.Commit()
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(queues)), "ns/queue")
}

func TestAnUnreadQueueStillExpiresAMessageByItself(t *testing.T) {
	n := qt.NewNode(t)
	q := n.Declare(qt.Define("q"))
	q.Server().Core().EndPublishesLazily(0) // it now rests

	m := qt.Message("", "q", "brief")
	m.TTL = 1
	b := n.NewBatch()
	qt.Publish(b, m, q)
	b.Commit()
	qt.Eventually(t, func() bool { return len(n.Dropped()) == 1 })
}

func TestAWideFanoutIsCountedAndDelivered(t *testing.T) {
	n, queues := qt.NewNode(t), make([]*queue.Queue, 100)
	for i := range queues {
		queues[i] = n.Declare(qt.Define(strconv.Itoa(i)))
	}
	for _, bodies := range []string{"a", "b", "cd"} {
		b := n.NewBatch()
		for _, body := range bodies {
			qt.Publish(b, qt.Message("", "", string(body)), queues...)
		}
		require.NoError(t, b.Commit().Wait())
	}
	_, err := queues[0].Backend().Close(t.Context(), queue.Conditions{IfEmpty: true})
	require.ErrorIs(t, err, lazyqueue.ErrNotEmpty)
	for _, q := range queues[1:] {
		require.EqualValues(t, 4, q.Published())
		stats := q.Stats()
		require.EqualValues(t, 4, stats.Ready.Count)
		require.EqualValues(t, 4, stats.Published)
		require.Equal(t, []string{"a", "b", "c", "d"}, n.Take(q, lazyqueue.Ack))
	}
}
