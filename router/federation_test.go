package router

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/federation"
)

func TestFederationUpstreamRoutesWhatItsDownstreamTakes(t *testing.T) {
	r := New[string]("")
	require.ErrorContains(t, r.AddExchange("x", FederationUpstream, nil, "x"), "Argument x-max-hops missing")
	require.NoError(t, r.AddExchange("x", FederationUpstream, federation.Downstream{Cluster: "down", VHost: "v", MaxHops: 2}.Arguments(), "x"))
	require.NoError(t, r.AddQueue("q", "q"))
	_, err := r.Bind(Binding{Source: "x", Destination: Queue("q")})
	require.NoError(t, err)
	visit := func(cluster, vhost string) amqp.Value {
		return amqp.TableValue(amqp.Table{{Name: "cluster-name", Value: amqp.String(cluster)}, {Name: "vhost", Value: amqp.String(vhost)}})
	}
	var result Result[string, string] // shared, since one message's route must not be taken for the next one's
	for _, c := range []struct {
		visits amqp.Value
		queues int
	}{
		{amqp.Array(), 1},
		{amqp.Array(visit("down", "v")), 0},
		{amqp.Array(visit("down", "other")), 1},
		{amqp.Array(visit("a", "v"), amqp.Int8(1)), 0},
		{amqp.String("no array"), 1},
	} {
		var p amqp.Properties
		p.EditHeaders(amqp.Table{{Name: federation.ReceivedFromHeader, Value: c.visits}})
		r.Route(&Message{Exchange: []byte("x"), Properties: p.Append(nil)}, &result)
		assert.Len(t, result.Queues, c.queues, c.visits.String())
	}
}
