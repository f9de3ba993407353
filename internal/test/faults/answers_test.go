package faults

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/test/faults/rawclient"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

// Acks and nacks in turn cannot be merged, and only the first message is stored,
// so the log never holds the publisher back.
func TestAnswersBehindAStuckSyncAreBounded(t *testing.T) {
	t.Parallel()
	const limit, count = 1 << 16, 160_000
	disk := memfs.New(1)
	r := start(t, on(disk))
	full := durable("full")
	full.Arguments = amqp.Table{{Name: "x-max-length", Value: amqp.Int32(0)}, {Name: "x-overflow", Value: amqp.String("reject-publish")}}
	c := r.dial(durable("orders"), full)
	keys := []string{"orders"}
	for len(keys) < count {
		keys = append(keys, "full", "nowhere")
	}
	stuck := make(chan struct{})
	unstick := sync.OnceFunc(func() { close(stuck) })
	defer unstick()
	disk.SetHook(func(op memfs.Op) error {
		if op.Kind == memfs.OpSync {
			<-stuck
		}
		return nil
	})
	published := inBackground(func() error { return c.Publish(rawclient.Load{Keys: keys, Count: count, Size: 8, Window: count}) })
	received := func() int { return r.metric("rabbitmq_global_messages_received_total") }
	await(t, "the limit is reached", func() bool { return received() > limit })
	require.Less(t, plateau(t, received), 2*limit)

	unstick()
	require.NoError(t, published())
	require.EqualValues(t, count/2, c.Acked.Load())
	require.EqualValues(t, count/2, c.Nacked.Load())
}
