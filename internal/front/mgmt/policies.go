package mgmt

import (
	"iter"

	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// policies has the handlers for one of the two kinds of policy.
type policies struct{ operator bool }

var userPolicies, operatorPolicies = policies{operator: false}, policies{operator: true}

func (c *call) viewPolicy(p *topology.Policy) mgmtapi.Policy {
	return mgmtapi.Policy{
		Policy: definitions.FromPolicy(p), NotInEffect: orEmpty(c.state.NotInEffect(p.Definition.Table())), Warnings: p.Surprises(),
		MissingExchanges: c.missingExchanges(p.VHost, policy.NamedExchanges(p.Definition.Table())...),
	}
}

// wantsPolicies tells whether a list is to have a queue or an exchange with these policies.
func (c *call) wantsPolicies(a policy.Applied) bool {
	fits := func(parameter, name string) bool { return !c.query.Has(parameter) || c.query.Get(parameter) == name }
	return fits("policy", a.Policy) && fits("operator_policy", a.Operator)
}

func (ps policies) key(c *call) *topology.Policy {
	return &topology.Policy{VHost: c.params["vhost"], Name: c.params["name"], Operator: ps.operator}
}

func (ps policies) list(c *call) error {
	inVHost := func(names ...string) iter.Seq[*topology.Policy] { return c.state.Policies(ps.operator, names...) }
	return list(c, inScope(c, inVHost), c.viewPolicy)
}

func (ps policies) get(c *call) error { return showFound(c, find(c, ps.key(c)), c.viewPolicy) }

func (ps policies) put(c *call) error {
	var body definitions.Policy
	if err := c.read(&body, maxBody); err != nil {
		return err
	}
	body.VHost, body.Name = c.params["vhost"], c.params["name"]
	record, err := body.Record(ps.operator)
	if err != nil {
		return badRequest("%v", err)
	}
	return c.save(record)
}

func (ps policies) delete(c *call) error { return c.remove(ps.key(c)) }
