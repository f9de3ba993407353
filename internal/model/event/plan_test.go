package event

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/model/topology"
)

// lines returns the events that are not notices.
func lines(plan *topology.Plan, losses ...Loss) (lines []string) {
	for _, e := range OfPlan(Actor{}, plan, losses, false) {
		line := fmt.Sprint(e.Kind, " ", e.Name)
		if e.Messages != nil {
			line += fmt.Sprint(" ", *e.Messages)
		}
		if e.Class == Churn {
			line += " (temporary)"
		}
		lines = append(lines, line)
	}
	return lines
}

func planOf(t *testing.T, base *topology.Plan, records ...topology.Record) *topology.Plan {
	t.Helper()
	plan := base.Sequel()
	for _, r := range records {
		require.NoError(t, plan.Put(r))
	}
	return plan
}

func withVHost(t *testing.T) *topology.Plan {
	t.Helper()
	return planOf(t, topology.NewState().Plan(), &topology.VHost{Name: "v"})
}

// A new kind of record fails here until it has an event.
func TestEveryKindOfRecordIsDescribed(t *testing.T) {
	kinds := 0
	for letter := range 256 {
		r, err := topology.Decode(append([]byte{byte(letter)}, "{}"...))
		if err != nil {
			continue
		}
		kinds++
		plan := withVHost(t).Sequel()
		plan.Restore(r)
		for _, e := range OfPlan(Actor{}, plan, nil, true) {
			assert.NotEqual(t, unknownRecord, e.Kind, "%T", r)
		}
	}
	assert.Greater(t, kinds, 12)
}

func TestNoEventHoldsASecret(t *testing.T) {
	const secret = "c2VjcmV0c2VjcmV0"
	shovel := `{"src-uri":"amqp://u:` + secret + `@far/v","src-queue":"q","dest-uri":"amqps://near?password=` + secret + `","dest-queue":"q"}`
	plan := planOf(t, withVHost(t),
		&topology.User{Name: "u", PasswordHash: secret},
		&topology.User{Name: "u", PasswordHash: secret + "AAAA"},
		&topology.Parameter{VHost: "v", Component: "shovel", Name: "valid", Value: json.RawMessage(shovel)},
		&topology.Parameter{VHost: "v", Component: "shovel", Name: "invalid", Value: json.RawMessage(`"` + secret + `"`)},
		&topology.Parameter{VHost: "v", Component: "own", Name: "p", Value: json.RawMessage(`"` + secret + `"`)},
		&topology.GlobalParameter{Name: "g", Value: json.RawMessage(`"` + secret + `"`)},
	)
	events := OfPlan(Actor{}, plan, nil, true)
	require.Len(t, events, 6)
	var all string
	for _, e := range events {
		all += e.Headers().String()
	}
	assert.NotContains(t, all, secret)
	assert.Contains(t, all, `"source":{"queue":"q","uris":["amqp://far/v"]}`)
	assert.Contains(t, all, `"destination":{"queue":"q","uris":["amqps://near"]}`)
}

func TestAShovelOverAMQP10IsShownWithItsAddresses(t *testing.T) {
	value := `{"src-protocol":"amqp10","src-uri":"amqp://far","src-address":"/queues/a",` +
		`"dest-protocol":"amqp10","dest-uri":"amqp://near","dest-address":"/queues/b"}`
	details := ParameterDetails(&topology.Parameter{VHost: "v", Component: "shovel", Name: "s", Value: json.RawMessage(value)}).String()
	assert.Contains(t, details, `"source":{"address":"/queues/a","uris":["amqp://far"]}`)
	assert.Contains(t, details, `"destination":{"address":"/queues/b","uris":["amqp://near"]}`)
}

func TestWhatGoesWithItsOwnerHasNoLineOfItsOwn(t *testing.T) {
	a, b := &topology.Queue{VHost: "v", Name: "a", Durable: true}, &topology.Queue{VHost: "v", Name: "b", Durable: true}
	base := planOf(t, withVHost(t), a, b,
		&topology.User{Name: "u"}, &topology.Permission{VHost: "v", User: "u"},
		&topology.Policy{VHost: "v", Name: "p", Pattern: "a", Definition: topology.Arguments{Number("max-length", 1)}},
		&topology.Binding{VHost: "v", Source: "amq.direct", Destination: "a"},
	)
	for want, r := range map[string]topology.Record{
		"vhost.deleted v 7": &topology.VHost{Name: "v"}, "user.deleted u": &topology.User{Name: "u"}, "queue.deleted a 3": a,
	} {
		plan := base.Sequel()
		plan.Delete(r)
		losses := []Loss{{Queue: a, Messages: 3}, {Queue: b, Messages: 4}}
		assert.Equal(t, []string{want}, lines(plan, losses...))
		assert.Greater(t, len(OfPlan(Actor{}, plan, losses, true)), 1, "the exchange hears of the rest")
	}

	plan := base.Sequel()
	plan.Recreate(a)
	assert.Equal(t, []string{"queue.messages.lost a 0"}, lines(plan))
}

func TestTemporaryQueuesAreToldApart(t *testing.T) {
	transient := &topology.Queue{VHost: "v", Name: "transient"}
	base := planOf(t, withVHost(t), transient,
		&topology.Queue{VHost: "v", Name: "auto", Durable: true, AutoDelete: true},
		&topology.Queue{VHost: "v", Name: "expires", Durable: true, Arguments: topology.Arguments{Number("x-expires", 1000)}},
		&topology.Binding{VHost: "v", Source: "amq.direct", Destination: "auto"},
		&topology.Binding{VHost: "v", Source: "amq.direct", Destination: "transient"},
	)
	assert.Equal(t, []string{"queue.created auto (temporary)", "queue.created expires (temporary)", "binding.created  (temporary)"}, lines(base))
	plan := base.Sequel()
	plan.Delete(transient)
	assert.Empty(t, lines(plan))
	assert.Equal(t, []string{"queue.deleted transient 2 (temporary)"}, lines(plan, Loss{Queue: transient, Messages: 2}))
}

func TestAPolicyCanMakeAQueueTemporary(t *testing.T) {
	expiring := func(name string, ms int64) *topology.Policy {
		return &topology.Policy{VHost: "v", Name: name, Pattern: name, Definition: topology.Arguments{Number("expires", ms)}}
	}
	session := &topology.Queue{VHost: "v", Name: "session", Durable: true}
	base := planOf(t, planOf(t, withVHost(t), expiring("session", 60_000), expiring("orders", 30*longestTemporary)),
		session, &topology.Queue{VHost: "v", Name: "orders", Durable: true})
	assert.Equal(t, []string{"queue.created session (temporary)", "queue.created orders"}, lines(base))

	plan := base.Sequel()
	plan.Delete(session)
	loss := []Loss{{Queue: session, Messages: 2}}
	assert.Equal(t, Action, OfPlan(Actor{User: "ann", Way: HTTP}, plan, loss, false)[0].Class, "no flood may hide who took its messages")
	assert.Equal(t, Churn, OfPlan(Itself("it has expired"), plan, loss, false)[0].Class)
}

func TestALinkThatIsSetAgainHasALine(t *testing.T) {
	plan := withVHost(t)
	for _, want := range []string{"parameter.set a/b", "link.restarted a/b"} {
		value := `{"src-uri":"amqp://far","src-queue":"q","dest-uri":"amqp://near","dest-queue":"q"}`
		shovel := &topology.Parameter{VHost: "v", Component: "shovel", Name: "a/b", Value: json.RawMessage(value)}
		plan = planOf(t, plan, shovel)
		plan.PermitUnchecked(shovel, topology.Operator)
		assert.Equal(t, []string{want}, lines(plan))
	}
}

func TestAnImportCountsTheBindingsThatItDoesNotList(t *testing.T) {
	plan := planOf(t, withVHost(t), &topology.Queue{VHost: "v", Name: "q", Durable: true}).Sequel()
	plan.FromDefinitions = true
	for i := range maxBindingLines + 5 {
		require.NoError(t, plan.Put(&topology.Binding{VHost: "v", Source: "amq.direct", Destination: "q", RoutingKey: topology.Binary(fmt.Sprint(i))}))
	}
	events := OfPlan(Actor{}, plan, nil, false)
	require.Len(t, events, maxBindingLines+1)
	assert.JSONEq(t, `{"bindings":1005}`, events[maxBindingLines].Details.String())
}

func TestHostsAreSpeltAsRabbitMQDoes(t *testing.T) {
	assert.Equal(t, "{127,0,0,1}", Host(netip.MustParseAddr("::ffff:127.0.0.1")))
	assert.Equal(t, "{8193,3512,0,0,0,0,0,1}", Host(netip.MustParseAddr("2001:db8::1")))
}
