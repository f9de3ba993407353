package topology

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
)

func TestBecomeKeepsAnAutoDeleteExchangeWhoseBindingsWereReplaced(t *testing.T) {
	old := &Binding{VHost: "v", Source: "x", Destination: "q", RoutingKey: "old"}
	before := stateOf(t,
		&VHost{Name: "v"},
		&Exchange{VHost: "v", Name: "x", Type: "x-delayed-message", AutoDelete: true, Arguments: Arguments{{Name: "x-delayed-type", Value: amqp.String("direct")}}},
		&Queue{VHost: "v", Name: "q"},
		old,
	)
	after := before.Plan()
	require.NoError(t, after.Put(&Binding{VHost: "v", Source: "x", Destination: "q", RoutingKey: "new"}))
	require.True(t, after.Delete(old))

	plan := before.Plan()
	plan.Become(after.State)
	require.Len(t, plan.Changes, 2, "only the bindings differ")
}
