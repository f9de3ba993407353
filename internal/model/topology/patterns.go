package topology

import (
	"cmp"

	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/model/policy"
)

// These checks refuse a slow pattern, or an invalid value under a key that the first release did
// not know, only in a record that is new. A definitions file is imported at every start, and would
// otherwise stop a broker that ran with it before.
// Other nodes and recovery use Restore, and so never judge a pattern by its time.

func (p *Plan) checkPolicy(r *Policy) error {
	compiled, err := r.Compile()
	if err == nil && !p.has(r) {
		definition := r.Definition.Table()
		err = cmp.Or(policy.CheckFederation(definition, r.Operator), policy.CheckLateKeys(definition, r.Operator))
	}
	if old, _ := p.Find(r).(*Policy); err != nil || old != nil && old.Pattern == r.Pattern {
		return err
	}
	return compiled.Probe(func(yield func(string) bool) {
		for q := range p.Queues(r.VHost) {
			if !yield(q.Name) {
				return
			}
		}
		for x := range p.Exchanges(r.VHost) {
			if !yield(x.Name) {
				return
			}
		}
	})
}

func (p *Plan) checkPermission(r *Permission) error {
	grants, err := auth.NewGrants(r.Configure, r.Write, r.Read)
	if err != nil || p.has(r) {
		return err
	}
	return grants.Probe()
}

func (p *Plan) checkTopicPermission(r *TopicPermission) error {
	var grants auth.Grants
	err := grants.RestrictTopic(r.User, r.VHost, r.Exchange, r.Write, r.Read)
	if err != nil || p.has(r) {
		return err
	}
	return grants.Probe()
}
