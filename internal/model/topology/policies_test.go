package topology

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/model/policy"
)

const (
	// nested takes a backtracking engine for ever on a long name that does not match.
	nested = `^(\w+\.?)+-dlq$`
	// slow is the same behind a look-ahead, which only such an engine has.
	slow = `^(?!amq\.)(\w+\.?)+-dlq$`
)

func longName(i int) string {
	return fmt.Sprintf("orders_of_the_eastern_warehouse_awaiting_payment_%d", i)
}

func policyOf(name, expr string, priority int64, definition ...amqp.Field) *Policy {
	return &Policy{VHost: "v", Name: name, Pattern: expr, ApplyTo: "all", Priority: priority, Definition: definition}
}

func number(key string, n int64) amqp.Field { return amqp.Field{Name: key, Value: amqp.Int64(n)} }
func word(key, text string) amqp.Field      { return amqp.Field{Name: key, Value: amqp.String(text)} }

// withStored returns a state with records that nothing has checked, as an older release may have left them.
func withStored(t *testing.T, records ...Record) *Plan {
	plan := stateOf(t, &VHost{Name: "v"}, &User{Name: "u"}).Plan()
	for _, r := range records {
		require.NoError(t, plan.Replay([]Step{{Record: Encode(r)}}))
	}
	return plan
}

func TestNestedRepetitionNeverRunsOutOfTime(t *testing.T) {
	state := stateOf(t, &VHost{Name: "v"}, policyOf("dlq", nested, 0, number("max-length", 1)))
	set := state.PolicySet("v", func(_ string, why error) { require.NoError(t, why) })
	for i := range 50 {
		require.Empty(t, set.Applied(policy.Classic, longName(i)).Policy)
		require.Equal(t, "dlq", set.Applied(policy.Classic, longName(i)+"-dlq").Policy)
	}
}

func TestSlowPatternsAreRefusedWhenSet(t *testing.T) {
	for name, r := range map[string]Record{
		"policy":           policyOf("p", slow, 0, number("max-length", 1)),
		"behind a prefix":  policyOf("p", `^(?!amq\.)eu\.orders\.(\d+-?)+$`, 0, number("max-length", 1)),
		"permission":       &Permission{VHost: "v", User: "u", Read: slow},
		"topic permission": &TopicPermission{VHost: "v", User: "u", Exchange: "x", Write: slow},
	} {
		require.ErrorContains(t, withStored(t).Put(r), "pattern is too slow", name)
	}

	// Only a real name shows this one up.
	rare := policyOf("p", `^(?=\d\D\d\D)(\w+\.?)+-dlq$`, 0, number("max-length", 1))
	require.NoError(t, withStored(t).Put(rare))
	require.ErrorContains(t, withStored(t, &Queue{VHost: "v", Name: "1a1a" + longName(0)}).Put(rare), "pattern is too slow")
}

// A definitions file is imported at each start, which must not begin to fail.
func TestStoredSlowPatternsMayBeSetAgain(t *testing.T) {
	for _, r := range []Record{
		policyOf("p", slow, 0, number("max-length", 1)),
		&Permission{VHost: "v", User: "u", Read: slow},
		&TopicPermission{VHost: "v", User: "u", Exchange: "x", Write: slow},
	} {
		require.NoError(t, withStored(t, r).Put(r))
	}
}

func TestAStoredPolicyHoldsWithAKeyThatHasSinceBecomeInvalid(t *testing.T) {
	for _, bad := range []amqp.Field{number("retention-age", 7), word("x-retention-bytes", "1GB"), word("id-header", "")} {
		r := policyOf("p", ".*", 0, bad, word("dead-letter-exchange", "dlx"))
		require.ErrorContains(t, withStored(t).Put(r), bad.Name)

		plan := withStored(t, r)
		require.NoError(t, plan.Put(r))
		applied := plan.PolicySet("v", func(string, error) {}).Applied(policy.Classic, "q")
		o := policy.ForQueue(policy.Classic, amqp.Table{word("x-retention-age", "1h")}, applied)
		require.Equal(t, "dlx", o.DeadLetterExchange)
		require.Equal(t, time.Hour, o.Retention.Age)
		require.Equal(t, []string{bad.Name}, policy.NotInEffect(r.Definition.Table()))
	}
}

func TestSlowPolicyIsDisabledOnce(t *testing.T) {
	plan := withStored(t, policyOf("p", slow, 0, number("max-length", 1)))
	var warnings []string
	warn := func(name string, why error) { warnings = append(warnings, name+": "+why.Error()) }
	set := plan.PolicySet("v", warn)
	require.Equal(t, "p", set.Applied(policy.Classic, "a-dlq").Policy)
	for i := range 50 {
		require.Empty(t, set.Applied(policy.Classic, longName(i)).Policy)
	}
	require.Len(t, warnings, 1)
	require.Contains(t, warnings[0], longName(0))

	// A cluster asks a new plan for the policies at each declare.
	next := plan.Plan()
	require.Empty(t, next.PolicySet("v", warn).Applied(policy.Classic, "a-dlq").Policy)
	require.Equal(t, warnings[:1], warnings[1:])

	require.NoError(t, next.Put(policyOf("p", nested, 0, number("max-length", 1))))
	require.Equal(t, "p", next.PolicySet("v", warn).Applied(policy.Classic, "a-dlq").Policy)
}

func TestDisabledPolicyDropsNothing(t *testing.T) {
	drops := []amqp.Field{
		number("message-ttl", 1), number("expires", 1), number("max-length", 1), number("max-length-bytes", 1), number("delivery-limit", 1),
		{Name: "x-message-deduplication", Value: amqp.Bool(true)},
	}
	protects := []amqp.Field{
		word("dead-letter-exchange", "dlx"), word("dead-letter-strategy", "at-least-once"), word("overflow", "reject-publish"),
		word("alternate-exchange", "spare"), number("delivery-limit", -1), number("message-ttl", 2),
	}
	applied := func(kind string, records ...Record) policy.Applied {
		return withStored(t, records...).PolicySet("v", func(string, error) {}).Applied(kind, longName(0))
	}
	disabled := policyOf("disabled", slow, 1, protects...)
	lower := policyOf("lower", ".*", 0, append(drops, word("overflow", "drop-head"), word("message-group-header", "key"))...)

	o := policy.ForQueue(policy.Quorum, nil, applied(policy.Quorum, disabled, lower))
	require.Equal(t, policy.Settings{
		MessageTTL: policy.Unset, MaxLength: policy.Unset, MaxBytes: policy.Unset, DeliveryLimit: policy.Unset,
		Takeover: true, TwoPriorities: true,
		GroupHeader: "key", Overflow: policy.RejectPublish, DeadLetter: true,
	}, o.Settings)
	require.EqualValues(t, policy.Unset, o.Expires)
	require.False(t, o.Deduplication.On())
	require.Equal(t, "dlx", o.DeadLetterExchange)
	require.True(t, o.HoldDeadLetters)

	alternate, _ := policy.Alternate(nil, applied(policy.Exchange, disabled, lower))
	require.Equal(t, "spare", alternate)

	// What a queue's own arguments say is certain, and so is a policy that outranks the disabled one.
	o = policy.ForQueue(policy.Classic, amqp.Table{number("x-message-ttl", 7)}, applied(policy.Classic, disabled, lower))
	require.EqualValues(t, 7, o.MessageTTL)
	o = policy.ForQueue(policy.Classic, nil, applied(policy.Classic, disabled, policyOf("higher", ".*", 2, drops...)))
	require.EqualValues(t, 1, o.MessageTTL)
	require.False(t, o.DeadLetter)
}

func TestDisabledPolicyCostsNoHistory(t *testing.T) {
	const year = 365 * 24 * time.Hour
	options := func(kind string, args amqp.Table, disabled, lower []amqp.Field) *policy.QueueOptions {
		plan := withStored(t, policyOf("disabled", slow, 1, disabled...), policyOf("lower", ".*", 0, lower...))
		return policy.ForQueue(kind, args, plan.PolicySet("v", func(string, error) {}).Applied(kind, longName(0)))
	}
	short := []amqp.Field{word("max-age", "1h"), number("max-length-bytes", 1)}
	long := []amqp.Field{word("max-age", "1Y"), number("max-length-bytes", 1<<30)}
	other := []amqp.Field{word("id-header", "order")}
	// A stream's policy beats its arguments, so either policy may be what has kept its messages.
	args := amqp.Table{word("x-max-age", "1h"), number("x-max-length-bytes", 1)}
	for i, policies := range [][2][]amqp.Field{{long, short}, {short, long}, {long, other}, {other, long}} {
		limits := options(policy.Stream, args, policies[0], policies[1]).StreamLimits
		require.GreaterOrEqual(t, limits.Age, year, i)
		require.GreaterOrEqual(t, limits.Bytes, int64(1<<30), i)
	}
	require.Equal(t, time.Hour, options(policy.Stream, args, other, other).StreamLimits.Age)

	short, long = []amqp.Field{word("retention-age", "1h")}, []amqp.Field{word("x-retention-age", "1Y")}
	for i, policies := range [][2][]amqp.Field{{long, short}, {short, long}, {long, other}} {
		require.GreaterOrEqual(t, options(policy.Classic, nil, policies[0], policies[1]).Retention.Age, year, i)
	}
	require.Equal(t, year, options(policy.Classic, amqp.Table{word("x-retention-age", "1Y")}, short, other).Retention.Age)
	require.False(t, options(policy.Classic, nil, other, other).Retention.IsSet())
}

func TestPermissionsWithNestedRepetition(t *testing.T) {
	expr := nested + "|^orders"
	state := stateOf(t, &VHost{Name: "v"}, &User{Name: "u"},
		&Permission{VHost: "v", User: "u", Read: expr}, &TopicPermission{VHost: "v", User: "u", Exchange: "x", Read: expr})
	grants, err := state.Grants("v", "u")
	require.NoError(t, err)
	require.True(t, grants.Allows(auth.Read, longName(0)))
	require.True(t, grants.AllowsTopic(auth.Read, "x", longName(0)))
	require.False(t, grants.Allows(auth.Read, strings.ToUpper(longName(0))))
}
