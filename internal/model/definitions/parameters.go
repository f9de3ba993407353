package definitions

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// The components under which RabbitMQ keeps what are records of their own here.
const (
	ComponentPolicy         = "policy"
	ComponentOperatorPolicy = "operator_policy"
	ComponentVHostLimits    = "vhost-limits"
)

// Policy is the JSON shape of a policy or an operator policy.
type Policy struct {
	VHost      string     `json:"vhost,omitempty"`
	Name       string     `json:"name,omitempty"`
	Pattern    *string    `json:"pattern"`
	ApplyTo    string     `json:"apply-to"`
	Definition amqp.Table `json:"definition"`
	Priority   Int        `json:"priority"`
}

// FromPolicy returns a policy's shape.
func FromPolicy(p *topology.Policy) Policy {
	return Policy{
		VHost: p.VHost, Name: p.Name, Pattern: new(p.Pattern), ApplyTo: p.ApplyTo,
		Definition: p.Definition.Table(), Priority: Int(p.Priority),
	}
}

// Record returns the policy. A pattern has no default, since the empty one
// matches everything.
func (p Policy) Record(operator bool) (*topology.Policy, error) {
	if p.Pattern == nil {
		return nil, errors.New("pattern is missing")
	}
	return &topology.Policy{
		VHost: p.VHost, Name: p.Name, Operator: operator, Pattern: *p.Pattern, ApplyTo: p.ApplyTo,
		Priority: int64(p.Priority), Definition: topology.Arguments(p.Definition),
	}, nil
}

// Parameter is the JSON shape of a vhost's runtime parameter.
type Parameter struct {
	VHost     string          `json:"vhost,omitempty"`
	Component string          `json:"component"`
	Name      string          `json:"name"`
	Value     json.RawMessage `json:"value"`
}

// Parameters lists the parameters of the given vhost, or of all, with vhost
// limits and operator policies among them. It never returns nil.
func Parameters(state *topology.State, vhost ...string) []Parameter {
	list := convert(state.Parameters(vhost...), func(p *topology.Parameter) Parameter { return Parameter(*p) })
	last := ""
	for l := range state.VHostLimits(vhost...) {
		if l.VHost != last {
			last = l.VHost
			value, _ := json.Marshal(VHostLimits(state, l.VHost)) // numbers always encode
			list = append(list, Parameter{VHost: l.VHost, Component: ComponentVHostLimits, Name: "limits", Value: value})
		}
	}
	for p := range state.Policies(true, vhost...) {
		body := FromPolicy(p)
		body.VHost, body.Name = "", ""
		value, _ := json.Marshal(body) // a table always encodes
		list = append(list, Parameter{VHost: p.VHost, Component: ComponentOperatorPolicy, Name: p.Name, Value: value})
	}
	return list
}

// Records returns what the parameter stands for: vhost limits, a policy, or a
// parameter that is only stored.
func (p Parameter) Records() ([]topology.Record, error) {
	switch p.Component {
	case ComponentVHostLimits:
		var limits Limits
		if err := unmarshal(p.Value, &limits); err != nil {
			return nil, err
		}
		return limits.forVHost(p.VHost), nil
	case ComponentPolicy, ComponentOperatorPolicy:
		var body Policy
		if err := unmarshal(p.Value, &body); err != nil {
			return nil, err
		}
		body.VHost, body.Name = p.VHost, p.Name
		r, err := body.Record(p.Component == ComponentOperatorPolicy)
		if err != nil {
			return nil, err
		}
		return []topology.Record{r}, nil
	}
	p.Value = compact(p.Value)
	return []topology.Record{new(topology.Parameter(p))}, nil
}

// GlobalParameter is a global parameter's JSON shape.
type GlobalParameter topology.GlobalParameter

// FromGlobalParameter returns a global parameter's shape.
func FromGlobalParameter(p *topology.GlobalParameter) GlobalParameter { return GlobalParameter(*p) }

// Record returns the global parameter.
func (p GlobalParameter) Record() *topology.GlobalParameter {
	return &topology.GlobalParameter{Name: p.Name, Value: compact(p.Value)}
}

// compact returns nothing for what is not JSON, which a plan refuses.
func compact(value json.RawMessage) json.RawMessage {
	var b bytes.Buffer
	if json.Compact(&b, value) != nil {
		return nil
	}
	return b.Bytes()
}
