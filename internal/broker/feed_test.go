package broker

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
	"github.com/stowmq/stowmq/lazyqueue"
)

func TestTracesThatFindNoRoomAreDroppedAndTheirMessagesAreNot(t *testing.T) {
	f := open(t, memfs.New(1))
	f.queue("q", "")
	f.broker.SetTracing("/", true)
	feed := f.broker.traceFeed
	feed.isRunning = true // as if it waited for a queue on a node that is down
	const count, size = 20, 1 << 20
	for range count {
		result, err := f.Publish(amqp.AppendRoute(nil, "", "q"), persistent, make([]byte, size))
		require.NoError(t, err)
		require.Equal(t, queue.Stored, result)
	}
	_, dropped := f.broker.Unpublished()
	assert.EqualValues(t, count-maxFeedBytes/size, dropped)
	assert.Len(t, feed.waiting, maxFeedBytes/size)
	assert.EqualValues(t, count, f.broker.Queue("/", "q").Stats().Ready.Count)
}

func TestEventsAndTracingCostNothingOnceTheyAreUnused(t *testing.T) {
	f := open(t, memfs.New(1))
	f.queue("events", "")
	binding := topology.Binding{Source: topology.EventExchange, Destination: "events"}
	require.NoError(t, f.Bind(binding))
	require.True(t, f.broker.Events().WantsNotices())
	require.NoError(t, f.Unbind(binding))
	assert.False(t, f.broker.Events().WantsNotices())

	f.broker.SetTracing("/", true)
	f.broker.SetTracing("/", false)
	q, run := f.broker.Queue("/", "events"), make([]lazyqueue.Delivery, 100)
	assert.Zero(t, testing.AllocsPerRun(100, func() { f.TraceDeliveries(1, q, run) }))
}
