package policy

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
)

func field(name string, v amqp.Value) amqp.Table { return amqp.Table{{Name: name, Value: v}} }

func defining(t amqp.Table) *Policy { return &Policy{Name: "p", Definition: t} }

func TestAnOperatorPolicyPrevailsInEitherSpelling(t *testing.T) {
	spellings := []string{"message-deduplication", "x-message-deduplication"}
	for _, regular := range spellings {
		for _, operator := range spellings {
			applied := Apply(defining(field(regular, amqp.Bool(true))), defining(field(operator, amqp.Bool(false))))
			require.False(t, ForQueue(Classic, nil, applied).Deduplication.On(), "%s over %s", operator, regular)
		}
	}
}

func TestTheLowestLimitHolds(t *testing.T) {
	const absent = -99
	for _, test := range []struct{ argument, policy, operator, want int64 }{
		{absent, absent, absent, quorumDeliveryLimit},
		{50, absent, absent, 50},
		{5, 7, 9, 5},
		{9, 5, 7, 5},
		{7, 9, 5, 5},
		{0, 3, absent, 0},
		{-1, absent, absent, Unset},
		{-1, 30, -1, 30},
		{absent, -5, absent, Unset},
		{30, -1, absent, 30},
	} {
		table := func(name string, n int64) amqp.Table {
			if n == absent {
				return nil
			}
			return field(name, amqp.Int64(n))
		}
		applied := Apply(defining(table("delivery-limit", test.policy)), defining(table("delivery-limit", test.operator)))
		require.Equal(t, test.want, ForQueue(Quorum, table("x-delivery-limit", test.argument), applied).DeliveryLimit, "%+v", test)
	}
}

func TestArgumentBeatsOperatorPolicyBeatsPolicy(t *testing.T) {
	regular := defining(field("overflow", amqp.String("reject-publish")))
	both := Apply(regular, defining(field("overflow", amqp.String("reject-publish-dlx"))))
	require.Equal(t, RejectPublishDeadLetter, ForQueue(Classic, nil, both).Overflow)
	require.Equal(t, DropHead, ForQueue(Classic, field("x-overflow", amqp.String("drop-head")), both).Overflow)
	require.Equal(t, RejectPublish, ForQueue(Classic, nil, Apply(regular, nil)).Overflow, "merging changed the policy")
}

func TestSelect(t *testing.T) {
	var policies []*Policy
	for _, p := range []struct {
		name, expr, applyTo string
		priority            int64
	}{
		{"fallback", "", "all", -1},
		{"first", "^o", "queues", 1},
		{"second", "^or", "queues", 1},
		{"quorum", "^o", "quorum_queues", 2},
		{"slow", `^(a|aa|a(?=a))+\1$`, "all", 3},
	} {
		compiled, err := New(p.name, p.expr, p.applyTo, p.priority, field("expires", amqp.Int32(1)), false)
		require.NoError(t, err)
		policies = append(policies, compiled)
	}
	var slow []string
	selected := func(kind, name string) string {
		return Own.Select(policies, kind, name, func(p *Policy, _ error) { slow = append(slow, p.Name) }).Name
	}
	require.Equal(t, "fallback", selected(Classic, strings.Repeat("a", 200)+"!"))
	require.Equal(t, []string{"slow"}, slow)
	require.Equal(t, "first", selected(Classic, "orders"))
	require.Equal(t, "quorum", selected(Quorum, "orders"))
	require.Equal(t, "fallback", selected(Exchange, "orders"))
}

func TestDefinitionsAreChecked(t *testing.T) {
	_, err := New("p", "", "all", 0, field("max-length", amqp.String("3")), false)
	require.ErrorContains(t, err, "max-length")
	_, err = New("p", "", "all", 0, field("dead-letter-exchange", amqp.String("x")), true)
	require.ErrorContains(t, err, "not an operator policy setting")

	// A key that only an argument may set is reported, and changes nothing.
	definition := append(field("single-active-consumer", amqp.Bool(true)), field("max-length", amqp.Int8(3))...)
	require.Equal(t, []string{"single-active-consumer"}, NotInEffect(definition))
	options := ForQueue(Classic, nil, Apply(defining(definition), nil))
	require.False(t, options.SingleActive)
	require.EqualValues(t, 3, options.MaxLength)
}

func TestRabbitMQsClassicQueuesLackMoreKeysWithEachRelease(t *testing.T) {
	for key, release := range map[string][2]string{
		"max-age": {"3.8.34", "3.9.0"}, "delivery-limit": {"3.9.29", "3.10.0"}, "max-in-memory-length": {"3.11.28", "3.12.14"},
	} {
		definition := field(key, amqp.Int32(1))
		require.True(t, RabbitMQ(release[0]).Reaches(Classic, "queues", definition), "%s in %s", key, release[0])
		require.False(t, RabbitMQ(release[1]).Reaches(Classic, "queues", definition), "%s in %s", key, release[1])
	}
}
