package linked

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

// cleanups follow all the tests, for brokers that several of them share.
var cleanups []func()

func TestMain(m *testing.M) {
	defer func() {
		for _, cleanUp := range cleanups {
			cleanUp()
		}
	}()
	proc.Main(m)
}

// broker is a StowMQ or a RabbitMQ, which keeps its ports through a restart.
type broker struct {
	url, httpURL string
	// kill sends SIGKILL, and start waits until a new process serves.
	kill, start func()
	// log is nil for a RabbitMQ.
	log func() string
	// keepsQueue is rabbitmq.Node.HasRegistered. It is nil for a StowMQ, whose declares are durable.
	keepsQueue func(text string) bool
}

// awaitQueues waits until the queues whose names contain a text would survive the brokers' kills.
func awaitQueues(t *testing.T, text string, brokers []*broker) {
	for _, b := range brokers {
		require.True(t, b.keepsQueue == nil || amqptest.Eventually(func() bool { return b.keepsQueue(text) }))
	}
}

func startStowMQ(t *testing.T) *broker {
	addrs := proc.FixedAddrs(t, 2)
	b := proc.Start(t, proc.Options{Args: []string{"--amqp-addr", addrs[0], "--http-addr", addrs[1]}})
	return &broker{url: b.URL, httpURL: b.HTTPURL, kill: b.Kill, start: b.Restart, log: b.Log}
}

// uriFrom returns how a link on a node names the broker. To RabbitMQ a last slash is the vhost "".
func (b *broker) uriFrom(node *broker) string {
	if b == node {
		return "amqp://"
	}
	return strings.TrimSuffix(b.url, "/")
}
