package durability

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/topology"
)

func remediesOf(findings []Finding) map[string]string {
	remedies := make(map[string]string)
	for _, f := range findings {
		remedies[f.ID] = f.Remedy
	}
	return remedies
}

func TestQueuesWithTooFewMembers(t *testing.T) {
	quorum := func(name string, size int32) *topology.Queue {
		q := &topology.Queue{VHost: "/", Name: name, Durable: true, Arguments: text("x-queue-type", "quorum")}
		if size > 0 {
			q.Arguments = append(q.Arguments, amqp.Field{Name: "x-quorum-initial-group-size", Value: amqp.Int32(size)})
		}
		return q
	}
	lone := declare(t, quorum("-shrunk", 0), quorum("behind", 0), quorum("whole", 0), quorum("single", 1), quorum("five", 5),
		&topology.Queue{VHost: "/", Name: "ha", Durable: true}, &topology.Queue{VHost: "/", Name: "plain", Durable: true},
		&topology.Exchange{VHost: "/", Name: "later", Type: "x-delayed-message", Durable: true, Arguments: text("x-delayed-type", "direct")},
		&topology.Policy{VHost: "/", Name: "ha", Pattern: "^ha", ApplyTo: "queues", Definition: text("ha-mode", "all")})
	require.Equal(t, map[string]string{
		"too-few-members:/:five":                     "run a cluster of 3 nodes",
		"ineffective-policy-key:/:policy:ha:ha-mode": "run a cluster, or set the policy again without that key",
	}, remediesOf(Check(lone, "/", nil, Members{})))

	require.Contains(t, idsOf(Check(lone, "/", nil, Members{MeansCluster: true})), "too-few-members:/:whole")

	plan, names := lone.Plan(), []string{"n0", "n1", "n2"}
	plan.Restore(&topology.Cluster{ID: "c"})
	for i, name := range names {
		plan.Restore(&topology.Node{Name: name, Number: uint32(i + 1)})
	}
	members := Members{Voters: make(map[uint64][]string)}
	for _, q := range plan.AllQueues() {
		all := topology.Placement{Home: 1}.With(2).With(3)
		switch q.Name {
		case "-shrunk":
			plan.Place(q, all.Lost(2).Lost(3))
			members.Voters[q.ID] = names[:1]
		case "behind", "amq.delayed.later":
			plan.Place(q, all)
			members.Voters[q.ID] = names[:2]
		case "whole", "five":
			plan.Place(q, all)
			members.Voters[q.ID] = names
		default:
			plan.Place(q, topology.Placement{Home: 2})
		}
	}
	findings := Check(plan.State, "/", nil, members)
	require.Equal(t, map[string]string{
		"too-few-members:/:-shrunk": "stowmq ctl add_member -- -shrunk n1 && stowmq ctl add_member -- -shrunk n2",
		"too-few-members:/:behind":  "start these nodes, or let them catch up: n2",
		"too-few-members:/:later":   "start these nodes, or let them catch up: n2",
		"too-few-members:/:ha":      "stowmq ctl add_member ha n0 && stowmq ctl add_member ha n2",
	}, remediesOf(findings))
	require.Contains(t, findings[0].Problem, "queue '-shrunk' has 1 of its 3 members")
}

func TestPolicyKeysWithoutEffect(t *testing.T) {
	policy := func(name, applyTo string, keys ...string) *topology.Policy {
		p := &topology.Policy{VHost: "/", Name: name, Pattern: "^none$", ApplyTo: applyTo}
		for _, key := range keys {
			p.Definition = append(p.Definition, text(key, "7D")...) // both a name and an age
		}
		return p
	}
	operators := policy("sound", "queues", "Max_Length")
	operators.Operator = true
	const drop, move = "set the policy again without that key", "move that key to a policy of its own, or change the policy's apply-to"
	require.Equal(t, map[string]string{
		"ineffective-policy-key:/:policy:typo:dead-leter-exchange":        "set the policy again with 'dead-letter-exchange' in its place, if that was meant",
		"ineffective-policy-key:/:policy:typo:x-message-ttl":              "set the policy again with 'message-ttl' in its place, if that was meant",
		"ineffective-policy-key:/:policy:typo:colour":                     drop,
		"ineffective-policy-key:/:operator-policy:sound:Max_Length":       "set the policy again with 'max-length' in its place, if that was meant",
		"ineffective-policy-key:/:policy:queues:alternate-exchange":       move,
		"ineffective-policy-key:/:policy:exchanges:dead-letter-exchange":  move,
		"ineffective-policy-key:/:policy:passedover:dead-letter-exchange": move,
		"ineffective-policy-key:/:policy:passedover:max-age":              move,
	}, remediesOf(Check(declare(t, operators,
		policy("sound", "all", "dead-letter-exchange", "alternate-exchange"),
		policy("typo", "all", "dead-leter-exchange", "x-message-ttl", "colour"),
		policy("queues", "queues", "dead-letter-exchange", "alternate-exchange"),
		policy("exchanges", "exchanges", "dead-letter-exchange", "alternate-exchange"),
		policy("passedover", "queues", "dead-letter-exchange", "max-age"),
	), "/", nil, Members{})))
}
