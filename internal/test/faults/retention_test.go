package faults

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

const (
	retainedMetric = `stowmq_queue_messages_retained\{vhost="/",queue="orders"\}`
	shedWarning    = "the oldest retained messages are dropped"
)

func (r *rig) retain(definition string) {
	r.request(http.MethodPut, "/api/policies/%2F/retain", `{"pattern": "^orders", "definition": `+definition+`}`)
}

func TestDiskComesBackWhenRetainedMessagesPassTheirLimit(t *testing.T) {
	t.Parallel()
	const count, size = 1000, 8 * kiB
	disk := memfs.New(1)
	r := start(t, on(disk))
	r.retain(`{"retention-age": "7D"}`)
	r.fill("orders", count, size)
	r.drain("orders", count)
	require.Equal(t, count, r.metric(retainedMetric))
	require.Zero(t, depth(t, r.dial(), "orders"))
	before := disk.Used()

	r.retain(`{"retention-age": "7D", "retention-bytes": 81920}`)
	await(t, "the oldest go", func() bool { return r.metric(retainedMetric) == 10 })
	await(t, "their disk comes back", func() bool { return disk.Used() < before/2 })
	require.Zero(t, r.log.count(shedWarning))
}

func TestRetainedMessagesGoBeforeAPublisherIsBlocked(t *testing.T) {
	t.Parallel()
	const count, size = 1000, 8 * kiB
	disk := memfs.New(1)
	r := start(t, on(disk), withDiskLimit)
	r.retain(`{"retention-age": "7D"}`)
	r.fill("orders", count, size)
	r.drain("orders", count)
	client := amqptest.Dial(t, r.URL)
	client.Send("", "orders", "live")

	leaveFree(disk, diskFreeLimit-miB)
	await(t, "there is room", func() bool {
		free, _ := disk.FreeSpace(dataDir)
		return free > diskFreeLimit+4*miB
	})
	r.serves()
	require.Equal(t, count, r.metric("stowmq_retained_messages_dropped_early_total"))
	require.Equal(t, 1, r.log.count(shedWarning))
	require.Zero(t, r.log.count(raised))

	leaveFree(disk, diskFreeLimit-4*miB)
	await(t, "the alarm is raised when nothing is left to give up", func() bool { return r.log.count(raised) == 1 })
	client.Expect("orders", "live")
}
