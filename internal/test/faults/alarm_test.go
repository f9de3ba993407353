package faults

import (
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/faults/rawclient"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

const (
	diskFreeLimit = 40 * miB
	raised        = "Alarm raised"
	cleared       = "Alarm cleared"
)

func withDiskLimit(s *server.Server) { s.Config.DiskFreeLimit = config.Threshold{Bytes: diskFreeLimit} }

// leaveFree stands for another program that shares the disk.
func leaveFree(disk *memfs.FS, free int64) { disk.SetCapacity(disk.Used() + free) }

// blockPublisher publishes during an alarm and checks what the client is told.
// It returns a function that waits for the unblock and the confirm.
func blockPublisher(r *rig, reason string) (awaitRelease func()) {
	r.t.Helper()
	c := amqptest.Dial(r.t, r.URL)
	notices := c.Conn.NotifyBlocked(make(chan amqp091.Blocking, 16))
	c.DurableQueue("late", nil)
	c.Must(c.Confirm(false))
	confirms := c.NotifyPublish(make(chan amqp091.Confirmation, 1))
	c.Post("", "late", "held back")
	require.Equal(r.t, amqp091.Blocking{Active: true, Reason: reason}, amqptest.Next(r.t, notices))
	require.Zero(r.t, depth(r.t, r.dial(), "late"))
	return func() {
		r.t.Helper()
		require.False(r.t, amqptest.Next(r.t, notices).Active)
		require.True(r.t, amqptest.Next(r.t, confirms).Ack)
		c.Expect("late", "held back")
	}
}

func TestDiskAlarmClearsAtAHigherMark(t *testing.T) {
	t.Parallel()
	disk := memfs.New(1)
	disk.SetCapacity(diskFreeLimit + 16*miB)
	r := start(t, on(disk), withDiskLimit)
	r.fill("orders", 10, kiB)
	leaveFree(disk, diskFreeLimit-miB)
	await(t, "the alarm is raised", func() bool { return r.log.count(raised) == 1 })
	awaitRelease := blockPublisher(r, "low on disk")
	r.drain("orders", 10)

	leaveFree(disk, diskFreeLimit+2*miB)
	readings := make(chan bool)
	disk.SetHook(func(op memfs.Op) error {
		if op.Kind == memfs.OpFreeSpace {
			select {
			case readings <- true:
			default:
			}
		}
		return nil
	})
	amqptest.Next(t, readings)
	amqptest.Next(t, readings)
	require.Zero(t, r.log.count(cleared), "just above the limit is not enough")

	leaveFree(disk, diskFreeLimit+6*miB)
	awaitRelease()
}

func TestStartOnADiskBelowTheLimit(t *testing.T) {
	t.Parallel()
	disk := memfs.New(1)
	r := start(t, on(disk))
	r.fill("orders", 1000, 16*kiB)
	require.NoError(t, r.Stop())

	leaveFree(disk, diskFreeLimit-4*miB)
	r = start(t, on(disk), withDiskLimit)
	awaitRelease := blockPublisher(r, "low on disk")
	r.drain("orders", 1000) // nothing else frees any space
	awaitRelease()
}

func TestManyPublishersHoverAtTheDiskLimit(t *testing.T) {
	t.Parallel()
	const publishers, each, size = 32, 400, 4 * kiB
	disk := memfs.New(1)
	disk.SetCapacity(diskFreeLimit + 8*miB)
	disk.SetHook(func(op memfs.Op) error {
		if op.Kind == memfs.OpSync { // or the fake would be faster than any disk
			time.Sleep(2 * time.Millisecond)
		}
		return nil
	})
	r := start(t, on(disk), withDiskLimit)
	observer := r.dial(durable("orders"))
	var clients []*rawclient.Conn
	var waits []func() error
	for i := range publishers {
		c := r.dial()
		clients, waits = append(clients, c), append(waits, inBackground(func() error {
			return c.Publish(rawclient.Load{Keys: []string{"orders"}, First: i * each, Count: each, Size: size, Window: 1})
		}))
	}
	count := func(of func(*rawclient.Conn) int64) (n int) {
		for _, c := range clients {
			n += int(of(c))
		}
		return n
	}
	isBlocked := func(c *rawclient.Conn) int64 { return c.Blocks.Load() - c.Unblocks.Load() }
	isFinished := func(c *rawclient.Conn) int64 { return c.Acked.Load() / each }

	// The consumer works only while all the publishers wait for it.
	seen := make(map[int]bool)
	for len(seen) < publishers*each {
		await(t, "every publisher is blocked", func() bool { return count(isBlocked)+count(isFinished) == publishers })
		ready := depth(t, observer, "orders")
		consumer := r.subscribe("orders", 1000, true)
		require.NoError(t, consumer.Consume(ready, func(number int) { seen[number] = true }))
		require.NoError(t, consumer.Goodbye())
		await(t, "acks have cleared the alarm", func() bool { return r.log.count(cleared) == r.log.count(raised) || depth(t, observer, "orders") > 0 })
	}
	for _, wait := range waits {
		require.NoError(t, wait())
	}
	require.Equal(t, publishers, count(isFinished))
	require.GreaterOrEqual(t, r.log.count(raised), 2)
	require.Equal(t, 1, r.starts(), "the disk never ran out")
}

// It measures the whole process, so it runs alone.
func TestMemoryAlarmBlocksPublishersOnly(t *testing.T) {
	const headroom = 128 * miB
	debug.FreeOSMemory()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	watermark := int64(memory.Sys-memory.HeapReleased) + headroom
	r := start(t, on(memfs.New(1)), func(s *server.Server) { s.Config.MemoryWatermark = config.Threshold{Bytes: watermark} })
	r.fill("orders", 1000, kiB)

	ballast := make([]byte, 2*headroom)
	await(t, "the alarm is raised", func() bool { return r.log.count(raised) == 1 })
	awaitRelease := blockPublisher(r, "low on memory")
	r.drain("orders", 1000)
	runtime.KeepAlive(ballast)
	awaitRelease() // the monitor finds out by itself that the ballast is garbage
}
