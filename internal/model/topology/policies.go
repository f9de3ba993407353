package topology

import (
	"cmp"
	"fmt"
	"sync"

	"github.com/stowmq/stowmq/internal/model/policy"
)

// compiledPolicy returns the same *policy.Policy for as long as its record is in a
// state or in those planned from it, so that a pattern that is disabled stays so.
type compiledPolicy func() (*policy.Policy, error)

// PolicySet is the policies of one vhost, ready for matching.
type PolicySet struct {
	regular, operator []*policy.Policy
	skipped           func(name string, why error)
	reported          sync.Map // of the *policy.Policy that skipped has heard of
}

// PolicySet returns a vhost's policies. Now or later, skipped hears once of each
// that cannot be applied.
func (s *State) PolicySet(vhost string, skipped func(name string, why error)) *PolicySet {
	load := func(operator bool) (policies []*policy.Policy) {
		for record := range s.Policies(operator, vhost) {
			compile, _ := s.compiled.Get(record.Key())
			if compiled, err := compile(); err != nil {
				skipped(record.Name, err)
			} else {
				policies = append(policies, compiled)
			}
		}
		return policies
	}
	return &PolicySet{regular: load(false), operator: load(true), skipped: skipped}
}

// Applied returns the policies that hold for a name of the given kind.
func (s *PolicySet) Applied(kind, name string) policy.Applied {
	return s.AppliedUnder(policy.Own, kind, name)
}

// AppliedUnder is Applied as another broker would have it.
func (s *PolicySet) AppliedUnder(rules policy.Rules, kind, name string) policy.Applied {
	return policy.Apply(rules.Select(s.regular, kind, name, s.reportDisabled), rules.Select(s.operator, kind, name, s.reportDisabled))
}

func (s *PolicySet) reportDisabled(p *policy.Policy, why error) {
	_, again := s.reported.LoadOrStore(p, true)
	if !again {
		s.skipped(p.Name, fmt.Errorf("%w. The policy is disabled, and those of lower priority drop no messages, until it is replaced", why))
	}
}

// Surprises is policy.Surprises for a record.
func (r *Policy) Surprises() []string {
	return policy.Surprises(cmp.Or(r.ApplyTo, "all"), r.Definition.Table())
}

// Compile validates the policy and prepares it for matching.
func (r *Policy) Compile() (*policy.Policy, error) {
	return policy.New(r.Name, r.Pattern, r.ApplyTo, r.Priority, r.Definition.Table(), r.Operator)
}
