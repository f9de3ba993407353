package migrate

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// sandbox is a broker that has definitions and nothing else. An import into it follows
// the rules that one into the target does.
type sandbox struct{ state *topology.State }

func (s *sandbox) Change(_ event.Actor, build func(*topology.Plan) error) error {
	plan := s.state.Plan()
	err := build(plan)
	if err == nil {
		s.state = plan.State
	}
	return err
}

func (s *sandbox) Preview(build func(*topology.Plan) error) ([]topology.Change, error) {
	plan := s.state.Plan()
	err := build(plan)
	return plan.Changes, err
}

// load leaves out what the target would.
func (s *sandbox) load(doc document) error {
	data, err := json.Marshal(doc)
	if err == nil {
		_, err = definitions.Import(s, data, definitions.Options{Partial: true})
	}
	return err
}

func (s *sandbox) layout(vhosts []string) *layout {
	doc := definitions.Export(s.state, "", "")
	l := newLayout(nil, &wiring{doc.Policies, doc.Parameters, doc.Exchanges, doc.Bindings}, vhosts)
	for _, vhost := range vhosts {
		policies := s.state.PolicySet(vhost, func(string, error) {}) // the result is then the target's stand-in too
		for r := range s.state.Queues(vhost) {
			q := &queue{VHost: vhost, Name: r.Name, Type: r.Type, Durable: r.Durable, AutoDelete: r.AutoDelete, Arguments: r.Arguments.Table()}
			l.queues[q.object()] = &queueLayout{treatments: []*treatment{ownTreatment(q, policies.Applied(q.Type, q.Name))}}
		}
	}
	return l
}

// forecast returns the target's layout before and after it has imported doc.
func (m *migration) forecast(ctx context.Context, doc document, vhosts []string) (*comparison, error) {
	var present document
	if err := m.target.export(ctx, &present); err != nil {
		return nil, err
	}
	s := &sandbox{topology.NewState()}
	if err := s.load(present); err != nil {
		return nil, fmt.Errorf("read the target's definitions: %w", err)
	}
	before := s.layout(vhosts)
	if err := s.load(doc); err != nil {
		return nil, fmt.Errorf("foresee the import: %w", err)
	}
	return newComparison(before, s.layout(vhosts)), nil
}

// findEndangered returns the queues of the target whose messages an import would treat
// worse, since it brings policies and overwrites those of the same name.
func (m *migration) findEndangered(ctx context.Context, change *comparison, vhosts []string) (endangered []definitions.Problem, err error) {
	queues, err := m.target.listQueues(ctx, vhosts)
	if err != nil {
		return nil, err
	}
	for _, q := range queues {
		if isEmpty := q.Messages == 0 && (q.Bytes != nil || !m.target.isStowMQ() && q.State != stateDown); isEmpty {
			continue
		}
		if harm := harmOf(change.ofQueue(q.object())); harm != "" {
			endangered = append(endangered, definitions.Problem{Object: q.object(), Reason: harm})
		}
	}
	return endangered, nil
}
