package topology

import (
	"encoding/json"
	"fmt"
	"slices"
)

// Step is a change as it travels to another node.
type Step struct {
	// Record is in its stored form.
	Record []byte `json:"record"`
	Remove bool   `json:"remove,omitempty"`
}

// Steps returns the plan's changes for Replay.
func (p *Plan) Steps() []Step {
	steps := make([]Step, len(p.Changes))
	for i, c := range p.Changes {
		steps[i] = Step{Record: Encode(c.Subject()), Remove: c.New == nil}
	}
	return steps
}

// Subject returns the record that a change is about.
func (c Change) Subject() Record {
	if c.New != nil {
		return c.New
	}
	return c.Old
}

// Replay repeats the steps of a plan that started from the same state.
func (p *Plan) Replay(steps []Step) error {
	for _, step := range steps {
		r, err := Decode(step.Record)
		switch {
		case err != nil:
			return err
		case !step.Remove:
			p.Restore(r)
		case !p.remove(r):
			return fmt.Errorf("removal of %q, which does not exist", r.Key())
		}
	}
	return nil
}

// Become plans the changes that lead to another state. What is the same in both
// is left alone.
func (p *Plan) Become(target *State) {
	// An exchange's old bindings go before its new ones come, and it may hold messages.
	p.sparesAbandoned = true
	defer func() { p.sparesAbandoned = false }()
	for _, r := range slices.Backward(slices.Collect(p.All())) {
		if !continues(r, target.Find(r)) {
			p.Delete(r)
		}
	}
	for r := range target.All() {
		p.set(r)
	}
}

// continues tells whether later is the same object as r, though it may have changed.
func continues(r, later Record) bool {
	switch later := later.(type) {
	case nil:
		return false
	case *Queue:
		return later.ID == r.(*Queue).ID
	case *Exchange:
		return r.(*Exchange).canBecome(later)
	}
	return true
}

// MarshalJSON writes the steps that build the state from nothing, for a node that is far behind.
func (s *State) MarshalJSON() ([]byte, error) {
	var steps []Step
	for r := range s.All() {
		steps = append(steps, Step{Record: Encode(r)})
	}
	return json.Marshal(steps)
}
