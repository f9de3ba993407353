package simulation

import (
	"encoding/binary"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/server/servertest"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
	"github.com/stowmq/stowmq/internal/test/linked"
	"github.com/stowmq/stowmq/internal/test/soak"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

const (
	linkPrefetch   = 10
	crashesPerLink = 3
	ordersPerCrash = 300
)

// host is a broker that keeps its port through crashes.
type host struct {
	*servertest.Broker
	t    *testing.T
	addr string
	disk *memfs.FS
}

func (h *host) boot(disk *memfs.FS) {
	// A slow sync gives an ack that does not wait for it the time to get ahead.
	disk.SetHook(func(op memfs.Op) error {
		if isSync(op) {
			time.Sleep(200 * time.Microsecond)
		}
		return nil
	})
	h.disk, h.Broker = disk, servertest.Start(h.t, func(s *server.Server) {
		s.Config.DataDir, s.Config.AMQPAddrs, s.Logger = "/var/data", []string{h.addr}, slog.New(slog.DiscardHandler)
		s.Store = store.Options{FS: disk, SegmentSize: 256 << 10, CheckpointEvery: 512 << 10, CacheSize: 8 << 20}
	})
}

// TestSimulationOfShovels cuts the power under a shovel's ends and its node. Every confirmed
// message must arrive, and in order. Each crash may repeat one prefetch, and none if the shovel is local.
func TestSimulationOfShovels(t *testing.T) {
	layouts := [][2]int{{0, 0}, {0, 1}, {1, 0}, {1, 2}} // the hosts of the ends, with the shovel on host 0
	for _, seed := range soak.Seeds(t, 8, 100) {
		t.Run("seed"+strconv.FormatUint(seed, 10), func(t *testing.T) {
			rng, layout := rand.New(rand.NewPCG(seed, 0)), layouts[seed%uint64(len(layouts))]
			var hosts []*host
			for i, addr := range proc.FixedAddrs(t, 1+max(layout[0], layout[1])) {
				hosts = append(hosts, &host{t: t, addr: addr})
				hosts[i].boot(memfs.New(seed))
			}
			from, to, uris := hosts[layout[0]], hosts[layout[1]], []string{"amqp://"}
			for _, h := range hosts[1:] {
				uris = append(uris, h.URL)
			}
			amqptest.Dial(t, from.URL).DurableQueue("in", nil)
			amqptest.Dial(t, to.URL).DurableQueue("out", nil)
			linked.Call(t, hosts[0].HTTPURL, "PUT parameters/shovel/%2F/s", fmt.Sprintf(
				`{"value": {"src-uri": %q, "src-queue": "in", "dest-uri": %q, "dest-queue": "out", "src-prefetch-count": %d, "reconnect-delay": 0.01}}`,
				uris[layout[0]], uris[layout[1]], linkPrefetch))

			confirmed := make(map[int64]bool)
			for crash := range int64(crashesPerLink) {
				victim, publisher := hosts[rng.IntN(len(hosts))], amqptest.Dial(t, from.URL)
				// Here a process outlives its disk, and would deliver past a backlog that it can no longer read.
				publisher.AwaitDepth("in", 0)
				victim.disk.CutPowerAt(1 + rng.IntN(40))
				publishNumbered(publisher, crash*ordersPerCrash, confirmed)
				victim.disk.CutPower() // a node that has neither end writes nothing
				require.Error(t, victim.Stop())
				victim.boot(victim.disk.Crash([]memfs.Survival{memfs.KeepNone, memfs.KeepRandom, memfs.KeepAll}[rng.IntN(3)]))
			}
			const last = crashesPerLink * ordersPerCrash
			amqptest.Dial(t, from.URL).SendMessages("", "in", numbered(last))
			duplicates := requireInOrder(t, amqptest.Dial(t, to.URL), last, confirmed)
			require.LessOrEqual(t, duplicates, min(len(hosts)-1, 1)*crashesPerLink*linkPrefetch)
		})
	}
}

// publishNumbered sends a few messages at a time until the broker goes away, and notes which are confirmed.
func publishNumbered(c *amqptest.Client, first int64, confirmed map[int64]bool) {
	const atATime = 10
	for n, err := first, c.Confirm(false); n < first+ordersPerCrash && err == nil; n += atATime {
		var waits []func() bool
		for i := int64(0); i < atATime && err == nil; i++ {
			confirm, publishErr := c.PublishWithDeferredConfirm("", "in", false, false, numbered(n+i))
			err = publishErr
			if err == nil {
				waits = append(waits, confirm.Wait)
			}
		}
		for i, wait := range waits {
			if wait() {
				confirmed[n+int64(i)] = true
			}
		}
	}
}

// requireInOrder reads the destination up to a number, and returns how many came twice.
func requireInOrder(t *testing.T, c *amqptest.Client, last int64, confirmed map[int64]bool) (duplicates int) {
	deliveries, err := c.Consume("out", "", true, false, false, false, nil)
	require.NoError(t, err)
	seen := make(map[int64]bool)
	for newest := int64(-1); newest != last; {
		body := amqptest.Next(t, deliveries).Body
		n := int64(binary.BigEndian.Uint64(body))
		require.Equal(t, numbered(n).Body, body)
		if seen[n] {
			duplicates++
			continue
		}
		require.Greater(t, n, newest, "a message has been overtaken")
		seen[n], newest = true, n
	}
	for n := range confirmed {
		require.True(t, seen[n], "message %d was confirmed, and is lost", n)
	}
	return duplicates
}
