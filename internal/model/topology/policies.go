package topology

import (
	"errors"

	"github.com/stowmq/stowmq/internal/model/policy"
)

// PolicySet is the policies of one vhost, ready for matching.
type PolicySet struct {
	regular, operator []*policy.Policy
	skipped           func(name string, why error)
}

// PolicySet compiles a vhost's policies. Now and later, skipped hears of each
// that cannot be applied.
func (s *State) PolicySet(vhost string, skipped func(name string, why error)) *PolicySet {
	load := func(operator bool) (policies []*policy.Policy) {
		for record := range s.Policies(operator, vhost) {
			if compiled, err := record.Compile(); err != nil {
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
	slow := func(p *policy.Policy) {
		s.skipped(p.Name, errors.New("its pattern takes too long to match "+name))
	}
	return policy.Apply(policy.Select(s.regular, kind, name, slow), policy.Select(s.operator, kind, name, slow))
}
