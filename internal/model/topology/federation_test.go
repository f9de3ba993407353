package topology

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/federation"
	"github.com/stowmq/stowmq/router"
)

func TestFederationExchangeIsStoredAsAFanout(t *testing.T) {
	x := &Exchange{VHost: "/", Name: "x", Type: string(router.FederationUpstream), Arguments: Arguments(federation.Downstream{MaxHops: 1}.Arguments())}
	assert.Contains(t, string(Encode(x)), `"type":"fanout"`)
	decoded, err := Decode(Encode(x))
	require.NoError(t, err)
	assert.Equal(t, x.Type, decoded.(*Exchange).Type)
	assert.True(t, x.Arguments.Table().Equal(decoded.(*Exchange).Arguments.Table()))

	// The mark alone must not make an exchange that no start could route by.
	forged := &Exchange{Type: "fanout", Arguments: Arguments{{Name: typeArgument, Value: amqp.String(x.Type)}}}
	decoded, err = Decode(Encode(forged))
	require.NoError(t, err)
	assert.Equal(t, forged, decoded)
}

func TestStoredPolicyWithInvalidFederationKeysStaysInEffect(t *testing.T) {
	stored := Policy{VHost: "/", Name: "p", ApplyTo: "all", Definition: Arguments{
		{Name: "federation-upstream", Value: amqp.Int8(1)}, {Name: "max-length", Value: amqp.Int8(1)},
	}}
	plan := NewState().Plan()
	plan.EnsureVHost("/")
	require.Error(t, plan.Put(new(stored)))
	plan.Restore(new(stored))
	require.NoError(t, plan.Put(new(stored)), "a boot imports it again")
	assert.Equal(t, "p", plan.PolicySet("/", nil).Applied("classic", "q").Policy)
	assert.Equal(t, []string{"federation-upstream"}, plan.NotInEffect(stored.Definition.Table()))
}
