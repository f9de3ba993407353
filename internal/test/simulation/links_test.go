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

// linkLayout is a link on host 0, which feeds the queue "out".
type linkLayout struct {
	// from and to are the hosts of its ends.
	from, to int
	// exchange takes the messages, with the key "in". They wait for the link in backlog.
	exchange, backlog string
	define            func(t *testing.T, node, from *host, fromURI, toURI string)
}

func defineShovel(t *testing.T, node *host, source, fromURI, toURI string) {
	linked.Call(t, node.HTTPURL, "PUT parameters/shovel/%2F/s", fmt.Sprintf(
		`{"value": {"src-uri": %q, "src-queue": %q, "dest-uri": %q, "dest-queue": "out", "src-prefetch-count": %d, "reconnect-delay": 0.01}}`,
		fromURI, source, toURI, linkPrefetch))
}

func TestSimulationOfShovels(t *testing.T) {
	define := func(t *testing.T, node, _ *host, fromURI, toURI string) { defineShovel(t, node, "in", fromURI, toURI) }
	var layouts []linkLayout
	for _, ends := range [][2]int{{0, 0}, {0, 1}, {1, 0}, {1, 2}} {
		layouts = append(layouts, linkLayout{from: ends[0], to: ends[1], backlog: "in", define: define})
	}
	simulateLinks(t, layouts)
}

func TestSimulationOfFederation(t *testing.T) {
	settings := func(uri string) string {
		return fmt.Sprintf(`"uri": %q, "queue": "in", "exchange": "in", "prefetch-count": %d, "reconnect-delay": 0.01`, uri, linkPrefetch)
	}
	// The queue's consumer is a local shovel, which repeats nothing.
	defineQueue := func(t *testing.T, node, _ *host, fromURI, toURI string) {
		linked.Federate(t, node.HTTPURL, "queues", amqptest.Dial(t, node.URL).DurableQueue("fed", nil), settings(fromURI))
		defineShovel(t, node, "fed", toURI, toURI)
	}
	defineExchange := func(t *testing.T, node, from *host, fromURI, _ string) {
		c := amqptest.Dial(t, node.URL)
		c.Bind("out", "in", c.DurableExchange("fed", "direct", nil))
		linked.Call(t, node.HTTPURL, "PUT cluster-name", `{"name": "down"}`)
		linked.Federate(t, node.HTTPURL, "exchanges", "fed", settings(fromURI))
		linked.AwaitBindings(t, from.HTTPURL, "in", 1)
	}
	var layouts []linkLayout
	for from := range 2 {
		layouts = append(layouts,
			linkLayout{from: from, backlog: "in", define: defineQueue},
			linkLayout{from: from, exchange: "in", backlog: "federation: in -> down:fed", define: defineExchange})
	}
	simulateLinks(t, layouts)
}

// simulateLinks cuts the power under a link's ends and its node. Every confirmed message must
// arrive, and in order. Each crash may repeat one prefetch, and none if the link is local.
func simulateLinks(t *testing.T, layouts []linkLayout) {
	for _, seed := range soak.Seeds(t, 8, 100) {
		t.Run("seed"+strconv.FormatUint(seed, 10), func(t *testing.T) {
			rng, layout := rand.New(rand.NewPCG(seed, 0)), layouts[seed%uint64(len(layouts))]
			var hosts []*host
			for i, addr := range proc.FixedAddrs(t, 1+max(layout.from, layout.to)) {
				hosts = append(hosts, &host{t: t, addr: addr})
				hosts[i].boot(memfs.New(seed))
			}
			from, to, uris := hosts[layout.from], hosts[layout.to], []string{"amqp://"}
			for _, h := range hosts[1:] {
				uris = append(uris, h.URL)
			}
			amqptest.Dial(t, from.URL).DurableQueue("in", nil)
			amqptest.Dial(t, to.URL).DurableQueue("out", nil)
			layout.define(t, hosts[0], from, uris[layout.from], uris[layout.to])

			confirmed := make(map[int64]bool)
			for crash := range int64(crashesPerLink) {
				victim, publisher := hosts[rng.IntN(len(hosts))], amqptest.Dial(t, from.URL)
				// Here a process outlives its disk, and would deliver past a backlog that it can no longer read.
				publisher.AwaitDepth(layout.backlog, 0)
				victim.disk.CutPowerAt(1 + rng.IntN(40))
				publishNumbered(publisher, layout.exchange, crash*ordersPerCrash, confirmed)
				victim.disk.CutPower() // a node that has neither end writes nothing
				require.Error(t, victim.Stop())
				victim.boot(victim.disk.Crash([]memfs.Survival{memfs.KeepNone, memfs.KeepRandom, memfs.KeepAll}[rng.IntN(3)]))
			}
			const last = crashesPerLink * ordersPerCrash
			amqptest.Dial(t, from.URL).SendMessages(layout.exchange, "in", numbered(last))
			duplicates := requireInOrder(t, amqptest.Dial(t, to.URL), last, confirmed)
			require.LessOrEqual(t, duplicates, min(len(hosts)-1, 1)*crashesPerLink*linkPrefetch)
		})
	}
}

// publishNumbered sends a few messages at a time until the broker goes away, and notes which are confirmed.
func publishNumbered(c *amqptest.Client, exchange string, first int64, confirmed map[int64]bool) {
	const atATime = 10
	for n, err := first, c.Confirm(false); n < first+ordersPerCrash && err == nil; n += atATime {
		var waits []func() bool
		for i := int64(0); i < atATime && err == nil; i++ {
			confirm, publishErr := c.PublishWithDeferredConfirm(exchange, "in", false, false, numbered(n+i))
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
