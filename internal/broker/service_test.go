package broker

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/cluster/remote"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

func TestBatchThatIsUnderWayGoesWithTheSurrenderedStreams(t *testing.T) {
	f := open(t, memfs.New(1))
	f.queue("q", "")
	q := f.broker.Queue("/", "q")
	q.proxy = new(remote.Proxy) // as on a node; forwarding through it would panic
	plain, surrendered := q.enter(), make(chan []*store.Stream)
	go func() { surrendered <- q.Surrender(new(store.Batch)) }()
	for q.Available() {
		runtime.Gosched()
	}

	m, done := store.Message{Route: amqp.AppendRoute(nil, "", "q"), Props: persistent, TTL: store.NoTTL}, make(chan error, 1)
	plain.store([]store.Message{m, m}, func(_ []int, err error) { done <- err })
	q.leave()
	require.NoError(t, <-done)
	count, _ := (<-surrendered)[0].Backlog()
	require.EqualValues(t, 2, count)
}
