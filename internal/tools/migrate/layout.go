package migrate

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// layout is what one broker does with messages, at one moment.
type layout struct {
	// rabbit is nil for StowMQ.
	rabbit    *rabbitMQ
	queues    map[definitions.Object]*queueLayout
	exchanges map[definitions.Object]*exchange
	// policies and operators are by vhost.
	policies, operators map[string][]storedPolicy
	routes              map[routeStart]*route
}

// queueLayout is what is known of how a queue treats its messages.
type queueLayout struct {
	// treatments has at least one. It has more if policies tie and the broker
	// does not say which has won.
	treatments []*treatment
	// doubt, unless nil, is why it may be none of them.
	doubt error
}

type storedPolicy struct {
	*topology.Policy
	// compiled is nil, with a fault, for one that StowMQ would refuse.
	compiled *policy.Policy
	fault    error
}

// wiring is the part of an export that decides where messages go.
type wiring struct {
	Policies   []definitions.Policy    `json:"policies"`
	Parameters []definitions.Parameter `json:"parameters"`
	Exchanges  []definitions.Exchange  `json:"exchanges"`
	Bindings   []definitions.Binding   `json:"bindings"`
}

// readLayout returns the present layout of some of a broker's vhosts.
func (p *peer) readLayout(ctx context.Context, vhosts []string) (*layout, error) {
	queues, err := p.listQueues(ctx, vhosts)
	if err != nil {
		return nil, err
	}
	var w wiring
	if err := p.export(ctx, &w); err != nil {
		return nil, err
	}
	l := newLayout(p.rabbit, &w, vhosts)
	for i := range queues {
		l.queues[queues[i].object()] = l.describe(&queues[i])
	}
	return l, nil
}

// newLayout returns one that has yet to be given its queues.
func newLayout(rabbit *rabbitMQ, w *wiring, vhosts []string) *layout {
	l := &layout{
		rabbit: rabbit, queues: make(map[definitions.Object]*queueLayout), exchanges: make(map[definitions.Object]*exchange),
		policies: make(map[string][]storedPolicy), operators: make(map[string][]storedPolicy), routes: make(map[routeStart]*route),
	}
	for _, p := range w.Policies {
		record, err := p.Record(false)
		l.policies[p.VHost] = append(l.policies[p.VHost], newStoredPolicy(p.Name, record, err))
	}
	for _, p := range w.Parameters {
		if p.Component != definitions.ComponentOperatorPolicy {
			continue
		}
		var record *topology.Policy
		records, err := p.Records()
		if err == nil {
			record, _ = records[0].(*topology.Policy)
		}
		l.operators[p.VHost] = append(l.operators[p.VHost], newStoredPolicy(p.Name, record, err))
	}
	l.wire(w, vhosts)
	return l
}

// newStoredPolicy takes a policy that could not be read for one that may apply to anything.
func newStoredPolicy(name string, record *topology.Policy, unreadable error) storedPolicy {
	if unreadable != nil {
		return storedPolicy{Policy: &topology.Policy{Name: name, ApplyTo: "all"}, fault: unreadable}
	}
	record.ApplyTo = cmp.Or(record.ApplyTo, "all")
	compiled, err := record.Compile()
	return storedPolicy{record, compiled, err}
}

// unmatched returns the policy for policy.Apply, which needs no pattern.
func (p storedPolicy) unmatched() *policy.Policy {
	return &policy.Policy{Name: p.Name, Definition: p.Definition.Table()}
}

func (l *layout) describe(q *queue) *queueLayout {
	if l.rabbit == nil {
		return describeOwn(q)
	}
	// RabbitMQ names a queue's policy as it is now, but not a classic queue's operator policy.
	regular, doubt := findPolicy(l.policies[q.VHost], q.Policy)
	if q.State == stateDown {
		regular, doubt = l.winners(l.policies[q.VHost], q.Type, q.Name)
	}
	operators, operatorDoubt := l.winners(l.operators[q.VHost], q.Type, q.Name)
	if q.Operator != "" {
		operators, operatorDoubt = findPolicy(l.operators[q.VHost], q.Operator)
	}
	described := &queueLayout{doubt: cmp.Or(doubt, operatorDoubt)}
	for _, p := range regular {
		for _, operator := range operators {
			described.treatments = append(described.treatments, l.rabbit.treat(q, policy.Apply(p, operator)))
		}
	}
	if !l.rabbit.isKnown() {
		described.doubt = fmt.Errorf("this command knows the rules of RabbitMQ 3.8 to 4.3, and not those of %d.%d", l.rabbit.major, l.rabbit.minor)
	}
	return described
}

// describeOwn takes StowMQ at its word, which holds whatever its release.
func describeOwn(q *queue) *queueLayout {
	described, applied := new(queueLayout), policy.Applied{Policy: q.Policy, Operator: q.Operator}
	if q.Effective != nil {
		applied.Definition = *q.Effective
	} else if q.Policy != "" || q.Operator != "" {
		described.doubt = fmt.Errorf("the broker does not show what policy %q says", cmp.Or(q.Policy, q.Operator))
	}
	described.treatments = []*treatment{ownTreatment(q, applied)}
	return described
}

// findPolicy returns a list of one, which is nil for the empty name.
func findPolicy(among []storedPolicy, name string) (found []*policy.Policy, doubt error) {
	i := slices.IndexFunc(among, func(p storedPolicy) bool { return p.Name == name })
	switch {
	case name == "":
		return []*policy.Policy{nil}, nil
	case i < 0 || len(among[i].Definition) == 0:
		return []*policy.Policy{nil}, fmt.Errorf("it is under policy %q, which could not be read from the export", name)
	}
	return []*policy.Policy{among[i].unmatched()}, nil
}

// winners returns the matching policies of the highest priority, of which RabbitMQ may
// have taken any. If none matches, the list holds nil.
func (l *layout) winners(among []storedPolicy, kind, name string) (tied []*policy.Policy, doubt error) {
	rules := policy.Own
	if l.rabbit != nil {
		rules = l.rabbit.rules
	}
	var highest int64
	for _, p := range among {
		if len(tied) > 0 && p.Priority < highest || !rules.Reaches(kind, p.ApplyTo, p.Definition.Table()) {
			continue
		}
		fault := p.fault
		matches := fault == nil && rules.Select([]*policy.Policy{p.compiled}, kind, name, func(_ *policy.Policy, why error) { fault = why }) != nil
		switch {
		case fault != nil:
			doubt = fmt.Errorf("policy %q may apply to it: %w", p.Name, fault)
		case matches && (len(tied) == 0 || p.Priority > highest):
			tied, highest = []*policy.Policy{p.compiled}, p.Priority
		case matches:
			tied = append(tied, p.compiled)
		}
	}
	if len(tied) == 0 {
		tied = []*policy.Policy{nil}
	}
	return tied, doubt
}
