//go:build !race

package faults

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/test/faults/rawclient"
)

// It counts the allocations of the whole process, clients included, so it runs
// alone. The race detector makes sync.Pool drop things on purpose.
func TestSteadyTrafficAllocatesNothingPerMessage(t *testing.T) {
	// Timers, segments, checkpoints and pools that grow allocate a little, but not by the message.
	const mostPerMessage = 0.05
	for name, l := range map[string]rawclient.Load{
		"orders":    {Keys: []string{"orders"}, Size: kiB},
		"small":     {Keys: []string{"orders"}, Size: 16},
		"transient": {Keys: []string{"orders"}, Size: 16, Transient: true},
		"topic":     {Exchange: "amq.topic", Keys: []string{"order.eu.created", "order.us.paid"}, Size: 16},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t)
			publisher := r.dial(durable("orders"), &amqp.QueueBind{Queue: "orders", Exchange: "amq.topic", RoutingKey: "order.*.#"})
			consumer := r.subscribe("orders", 1000, true)
			l.Count, l.Window = 10_000, 256
			// Short rounds keep the consumer close behind, as in steady traffic.
			pass := func(rounds int) (allocations uint64) {
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				for range rounds {
					consumed := inBackground(func() error { return consumer.ConsumeInOrder(0, l.Count) })
					require.NoError(t, publisher.Publish(l))
					require.NoError(t, consumed())
				}
				runtime.ReadMemStats(&after)
				return after.Mallocs - before.Mallocs
			}
			pass(4) // fills the pools and the cache
			const rounds = 5
			perMessage := float64(pass(rounds)) / float64(rounds*l.Count)
			t.Logf("%.4f allocations for each message", perMessage)
			require.Less(t, perMessage, mostPerMessage)
		})
	}
}
