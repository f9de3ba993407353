//go:build links

package linked

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/rabbitmq"
)

var sharedRabbitMQ *rabbitmq.Node

// useRabbitMQ returns the one that all tests share, since it is slow to start. They must not
// be parallel, must use names of their own, and must leave it running.
func useRabbitMQ(t *testing.T) *broker {
	if sharedRabbitMQ == nil {
		dir, err := os.MkdirTemp("", "stowmq-rabbitmq-") //nolint:usetesting // It outlives the test.
		require.NoError(t, err)
		node, err := rabbitmq.New(dir)
		require.NoError(t, err)
		cleanups = append(cleanups, node.Close, func() { _ = os.RemoveAll(dir) })
		require.NoError(t, node.Start(t.Context()))
		sharedRabbitMQ = node
	}
	n := sharedRabbitMQ
	return &broker{
		url: n.URL, httpURL: n.HTTPURL, kill: n.Kill, start: func() { require.NoError(t, n.Start(t.Context())) },
		keepsQueue: n.HasRegistered,
	}
}
