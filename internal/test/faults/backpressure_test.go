package faults

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/test/faults/rawclient"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

// A flood is far more than the broker's buffers and the kernel's can hold together.
const floodCount, floodSize = 2048, 16 * kiB

// overEachTransport runs a test with plain clients and with TLS clients.
func overEachTransport(t *testing.T, test func(t *testing.T, r *rig, disk *memfs.FS)) {
	t.Parallel()
	for _, transport := range []string{"plain", "TLS"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			disk, pki := memfs.New(1), newAuthority(t)
			r := start(t, on(disk), pki.serve, func(s *server.Server) { s.Store.CacheSize = 8 * miB })
			if transport == "TLS" {
				r.open = func() (*rawclient.Conn, error) { return pki.open(r) }
			}
			test(t, r, disk)
		})
	}
}

func TestPublisherFasterThanTheDiskIsHeldBack(t *testing.T) {
	overEachTransport(t, func(t *testing.T, r *rig, disk *memfs.FS) {
		const others = 10 * rawclient.AckEvery
		r.fill("other", others, 100)
		flooder, other := r.dial(durable("orders")), r.subscribe("other", rawclient.AckEvery, true)
		stuck := make(chan struct{})
		unstick := sync.OnceFunc(func() { close(stuck) })
		defer unstick()
		disk.SetHook(func(op memfs.Op) error {
			if op.Kind == memfs.OpWrite {
				<-stuck
			}
			return nil
		})
		flooded := inBackground(func() error {
			return flooder.Publish(rawclient.Load{Keys: []string{"orders"}, Count: floodCount, Size: floodSize})
		})
		taken := plateau(t, func() int { return r.metric("rabbitmq_global_messages_received_total") - others })
		require.Less(t, taken*floodSize, 12*miB)
		require.NoError(t, other.ConsumeInOrder(0, others), "another client is served meanwhile")

		unstick()
		require.NoError(t, flooded())
		r.drain("orders", floodCount)
	})
}

func TestConsumerThatNeverReadsLeavesTheBacklogQueued(t *testing.T) {
	overEachTransport(t, func(t *testing.T, r *rig, _ *memfs.FS) {
		r.fill("orders", floodCount, floodSize)
		deaf, observer := r.subscribe("orders", 0, true), r.dial()
		taken := plateau(t, func() int { return floodCount - depth(t, observer, "orders") })
		require.Less(t, taken, floodCount/2)
		r.serves()
		require.NoError(t, deaf.ConsumeInOrder(0, floodCount), "it gets the rest once it reads")
	})
}

func TestConsumerThatNeverAcksStopsAtItsPrefetch(t *testing.T) {
	overEachTransport(t, func(t *testing.T, r *rig, _ *memfs.FS) {
		r.fill("orders", 1000, 100)
		hoarder := r.subscribe("orders", 100, false)
		require.NoError(t, hoarder.ConsumeInOrder(0, 100))
		other := r.subscribe("orders", 0, true)
		require.NoError(t, other.ConsumeInOrder(100, 900))
		hoarder.Close()
		require.NoError(t, other.ConsumeInOrder(0, 100))
	})
}

func TestConsumerWithoutAPrefetchThatNeverAcksIsStoppedToo(t *testing.T) {
	t.Parallel()
	const held, rest = 250_000, 1000
	r := start(t, on(memfs.New(1)))
	r.fill("orders", held+rest, 8)
	require.NoError(t, r.subscribe("orders", 0, false).ConsumeInOrder(0, held))
	require.NoError(t, r.subscribe("orders", 0, true).ConsumeInOrder(held, rest))
}
