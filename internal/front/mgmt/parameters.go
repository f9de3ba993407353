package mgmt

import (
	"encoding/json"
	"slices"

	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// parameters returns those that the path selects.
func (c *call) parameters() (selected []definitions.Parameter) {
	for _, vhost := range c.vhosts(c.mayEnter) {
		for _, p := range definitions.Parameters(c.state, vhost) {
			p.VHost = vhost
			if c.selects("component", p.Component) && c.selects("name", p.Name) {
				selected = append(selected, p)
			}
		}
	}
	return selected
}

func listParameters(c *call) error { return list(c, c.parameters(), c.viewParameter) }

// viewParameter leaves out the passwords in URIs on request, and for a caller who may not read parameters.
func (c *call) viewParameter(p definitions.Parameter) definitions.Parameter {
	if c.flag("hide_passwords") || !c.is(policymaker) {
		p.Value = links.WithoutSecrets(p.Value)
	}
	return p
}

func getParameter(c *call) error {
	found := c.parameters()
	if len(found) == 0 {
		return errNotFound
	}
	return c.show(c.viewParameter(found[0]))
}

func (c *call) readValue() (json.RawMessage, error) {
	var body struct{ Value json.RawMessage }
	if err := c.read(&body, maxBody); err != nil {
		return nil, err
	}
	if body.Value == nil {
		return nil, missingField("value")
	}
	return body.Value, nil
}

// changeParameter passes on the records that a parameter stands for. Otherwise
// a policymaker could lift an administrator's limits by way of their parameters.
func (c *call) changeParameter(p definitions.Parameter, change func(...topology.Record) error) error {
	reserved := p.Component == definitions.ComponentOperatorPolicy || p.Component == definitions.ComponentVHostLimits
	if reserved && !c.is(administrator) {
		return refused(refusals[administrator])
	}
	records, err := p.Records()
	if err != nil {
		return badRequest("%v", err)
	}
	return change(records...)
}

func putParameter(c *call) error {
	value, err := c.readValue()
	if err != nil {
		return err
	}
	p := definitions.Parameter{VHost: c.params["vhost"], Component: c.params["component"], Name: c.params["name"], Value: value}
	if p.Component == definitions.ComponentVHostLimits {
		return c.changeParameter(p, c.replaceVHostLimits) // the one parameter stands for all of them
	}
	return c.changeParameter(p, c.save)
}

func deleteParameter(c *call) error {
	found := c.parameters()
	if len(found) == 0 {
		return errNotFound
	}
	return c.changeParameter(found[0], c.remove)
}

func listGlobalParameters(c *call) error {
	return list(c, slices.Collect(c.state.GlobalParameters()), definitions.FromGlobalParameter)
}

func getGlobalParameter(c *call) error {
	return showFound(c, c.state.GlobalParameter(c.params["name"]), definitions.FromGlobalParameter)
}

func putGlobalParameter(c *call) error {
	value, err := c.readValue()
	if err != nil {
		return err
	}
	return c.save(&topology.GlobalParameter{Name: c.params["name"], Value: value})
}

func deleteGlobalParameter(c *call) error {
	return c.remove(&topology.GlobalParameter{Name: c.params["name"]})
}
