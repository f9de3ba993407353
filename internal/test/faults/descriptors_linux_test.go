package faults

import (
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
	"github.com/stowmq/stowmq/internal/test/faults/rawclient"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

// A limit that is known at the start is never reached: clients are refused
// first. The test lowers this process's limit for a moment, so it runs alone.
func TestDescriptorLimitLowersTheConnectionLimit(t *testing.T) {
	r := func() *rig {
		var limit unix.Rlimit
		require.NoError(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
		require.NoError(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 512, Max: limit.Max}))
		defer func() { require.NoError(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &limit)) }()
		return start(t, on(memfs.New(1)))
	}()
	first := r.dial(durable("orders"))
	for range 256 {
		c, err := r.open()
		if err != nil {
			requireClosed(t, err, amqp.NotAllowed, "connection limit")
			require.NoError(t, first.Publish(load("orders", 1000, kiB)))
			return
		}
		defer c.Close()
	}
	t.Fatal("no client was refused")
}

// The limit is lowered under a running broker, so that it really does run out.
func TestRunningOutOfDescriptorsHarmsNoClient(t *testing.T) {
	t.Parallel()
	const limit, count, size = 64, 80, miB // more than a segment, so the store needs new files
	b := proc.Start(t, proc.Options{Args: []string{"--set", "handshake_timeout=10m"}})
	r := &rig{t: t, open: func() (*rawclient.Conn, error) { return rawclient.Dial(b.Addr) }}
	publisher := r.dial(durable("orders"))
	consumer := r.subscribe("orders", 1000, true)

	require.NoError(t, unix.Prlimit(b.PID(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: limit}, nil))
	var crowd []net.Conn
	for range 2 * limit {
		socket, err := net.Dial("tcp", b.Addr)
		require.NoError(t, err)
		defer socket.Close()
		crowd = append(crowd, socket)
	}
	await(t, "descriptors run out", func() bool { return strings.Contains(b.Log(), "too many open files") })
	require.NoError(t, publisher.Publish(load("orders", 1000, kiB)))
	require.NoError(t, consumer.ConsumeInOrder(0, 1000))

	published := inBackground(func() error { return publisher.Publish(load("orders", count, size)) })
	consumed := inBackground(func() error { return consumer.ConsumeInOrder(0, count) })
	plateau(t, func() int { return int(publisher.Sent.Load()) })
	for _, socket := range crowd {
		socket.Close()
	}
	require.NoError(t, published())
	require.NoError(t, consumed())
	require.Zero(t, publisher.Nacked.Load())
	r.serves()
	b.Stop()
}
