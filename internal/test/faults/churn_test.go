package faults

import (
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/faults/rawclient"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

// idleDisk is what a small store may keep with next to nothing live: its spare
// files, the segments since the checkpoint, and one with the live messages.
const idleDisk = 10 * segmentSize

func liveObjects() int {
	runtime.GC()
	runtime.GC() // the first only moves what the pools hold
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return int(memory.HeapObjects)
}

// It measures the whole process, so it runs alone.
func TestChurnLeavesNothingBehind(t *testing.T) {
	const rounds = 1000
	for name, churn := range map[string]func(t *testing.T, r *rig, c *rawclient.Conn, unique string){
		"connections": func(t *testing.T, r *rig, _ *rawclient.Conn, unique string) {
			c, err := r.open()
			require.NoError(t, err)
			defer c.Close()
			require.NoError(t, c.Do(&amqp.QueueDeclare{Queue: unique, Exclusive: true}, &amqp.QueueBind{Queue: unique, Exchange: "amq.fanout"}))
			require.NoError(t, c.Publish(load(unique, 1, kiB)))
			require.NoError(t, c.Subscribe(unique, 0, false))
		},
		"channels and consumers": func(t *testing.T, _ *rig, c *rawclient.Conn, unique string) {
			require.NoError(t, c.Do(
				&amqp.BasicConsume{Queue: "empty", ConsumerTag: unique}, &amqp.BasicCancel{ConsumerTag: unique},
				&amqp.QueueDeclare{Queue: unique, Durable: true, AutoDelete: true}, &amqp.BasicConsume{Queue: unique},
				&amqp.BasicConsume{Queue: "empty"}, &amqp.ChannelClose{}, &amqp.ChannelOpen{}))
		},
		"queues": func(t *testing.T, _ *rig, c *rawclient.Conn, unique string) {
			declare := durable(unique)
			declare.Arguments = amqp.Table{{Name: "x-expires", Value: amqp.Int32(3_600_000)}, {Name: "x-message-ttl", Value: amqp.Int32(3_600_000)}}
			require.NoError(t, c.Do(declare))
			require.NoError(t, c.Publish(load(unique, 2, kiB)))
			require.NoError(t, c.Do(&amqp.QueueDelete{Queue: unique}))
		},
		"exchanges and bindings": func(t *testing.T, _ *rig, c *rawclient.Conn, unique string) {
			for _, exchange := range []string{"amq.direct", "amq.topic"} {
				key := "order." + unique + ".*"
				require.NoError(t, c.Do(
					&amqp.QueueBind{Queue: "empty", Exchange: exchange, RoutingKey: key},
					&amqp.QueueUnbind{Queue: "empty", Exchange: exchange, RoutingKey: key}))
			}
			require.NoError(t, c.Do(&amqp.ExchangeDeclare{Exchange: unique, Type: "topic", Durable: true},
				&amqp.QueueBind{Queue: "empty", Exchange: unique}, &amqp.ExchangeDelete{Exchange: unique}))
		},
		"requeues": func(t *testing.T, _ *rig, c *rawclient.Conn, _ string) {
			reply, err := c.Call(&amqp.BasicGet{Queue: "counted"})
			require.NoError(t, err)
			require.IsType(t, &amqp.BasicGetOk{}, reply)
			require.NoError(t, c.Write(amqp.AppendNack(nil, rawclient.Channel, 0, true, true)))
		},
		"expiry and dead letters": func(t *testing.T, _ *rig, c *rawclient.Conn, _ string) {
			require.NoError(t, c.Publish(load("dying", 2, kiB)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			disk := memfs.New(1)
			// Segments this small leave the cache and the index little room to hide a leak in.
			r := start(t, on(disk), func(s *server.Server) { s.Store.CacheSize = segmentSize })
			setup := amqptest.Dial(t, r.URL)
			setup.DurableQueue("empty", nil)
			setup.Send("", setup.DurableQueue("counted", amqp091.Table{"x-delivery-limit": 1_000_000}), "again and again")
			setup.DurableQueue("dead", amqp091.Table{"x-message-ttl": 1})
			setup.DurableQueue("dying", amqp091.Table{"x-message-ttl": 1, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
			c := r.dial()
			run := func(from, to int) {
				for i := from; i < to; i++ {
					churn(t, r, c, "name-"+strconv.Itoa(i))
				}
			}
			run(0, rounds/5)
			objects, goroutines := liveObjects(), runtime.NumGoroutine()
			run(rounds/5, rounds/5+rounds)

			removeKeptEvents(t, disk)
			var grown int
			await(t, "the directory is small again", func() bool { return disk.Used() <= idleDisk })
			await(t, "the goroutines have ended", func() bool { return runtime.NumGoroutine() <= goroutines })
			settled := amqptest.Eventually(func() bool {
				grown = liveObjects() - objects
				return grown < rounds/2
			})
			require.True(t, settled, "%d rounds left %d objects on the heap", rounds, grown)
			require.Less(t, disk.OpenFiles(), 5)
		})
	}
}

// removeKeptEvents takes away what is meant to stay behind, and has a bound of its own.
func removeKeptEvents(t *testing.T, disk *memfs.FS) {
	t.Helper()
	names, err := disk.List(dataDir)
	require.NoError(t, err)
	for _, name := range names {
		if strings.HasPrefix(name, "events-") {
			require.NoError(t, disk.Remove(path.Join(dataDir, name)))
		}
	}
	require.NoError(t, disk.SyncDir(dataDir)) // until which the fake holds them, for a crash to bring back
}

func TestGetHeldAcrossCompaction(t *testing.T) {
	t.Parallel()
	disk := memfs.New(1)
	r := start(t, on(disk))
	holder := amqptest.Dial(t, r.URL)
	holder.DurableQueue("stuck", nil)
	// Each held message lies in another segment, and 100 segments pass in all.
	bodies := amqptest.Numbers(1, 20)
	for _, body := range bodies {
		holder.Send("", "stuck", body)
		holder.Take("stuck")
		r.fill("busy", 5*segmentSize/(16*kiB), 16*kiB)
		r.drain("busy", 5*segmentSize/(16*kiB))
	}
	holder.Send("", "stuck", "never taken")
	await(t, "compaction has freed those segments", func() bool { return disk.Used() <= idleDisk })

	want := append(slices.Clone(bodies), "never taken")
	amqptest.Dial(t, start(t, on(disk.CrashCopy(memfs.KeepNone))).URL).Expect("stuck", want...)
	holder.Must(holder.Nack(0, true, true))
	for i, d := range holder.Expect("stuck", want...) {
		require.Equal(t, i < len(bodies), d.Redelivered)
	}
}
