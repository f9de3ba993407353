package mgmt

import (
	"cmp"
	"slices"

	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/model/topology"
)

type limitsView struct {
	VHost string             `json:"vhost,omitempty"`
	User  string             `json:"user,omitempty"`
	Value definitions.Limits `json:"value"`
}

func listVHostLimits(c *call) error {
	var views []limitsView
	for _, vhost := range c.vhosts(c.mayObserve) {
		if limits := definitions.VHostLimits(c.state, vhost); len(limits) > 0 {
			views = append(views, limitsView{VHost: vhost, Value: limits})
		}
	}
	return list(c, views, itself)
}

func listUserLimits(c *call) error {
	if !c.selects("user", c.user.Name) && !c.is(monitoring) {
		return refused(refusals[monitoring])
	}
	if err := c.checkUser(); err != nil {
		return err
	}
	var views []limitsView
	for u := range c.state.Users() {
		visible := c.selects("user", u.Name) && (c.is(monitoring) || u.Name == c.user.Name)
		if limits := definitions.UserLimits(c.state, u.Name); visible && len(limits) > 0 {
			views = append(views, limitsView{User: u.Name, Value: limits})
		}
	}
	return list(c, views, itself)
}

// limit returns the vhost's or the user's limit that the path names.
func (c *call) limit(value int64) topology.Record {
	if user, named := c.params["user"]; named {
		return &topology.UserLimit{User: user, Name: c.params["name"], Value: value}
	}
	return &topology.VHostLimit{VHost: c.params["vhost"], Name: c.params["name"], Value: value}
}

func putLimit(c *call) error {
	var body struct{ Value *definitions.Int }
	if err := cmp.Or(c.checkUser(), c.read(&body, maxBody)); err != nil {
		return err
	}
	if body.Value == nil {
		return missingField("value")
	}
	return c.done(false, c.change(func(plan *topology.Plan) error { return plan.Put(c.limit(int64(*body.Value))) }))
}

// replaceVHostLimits leaves the vhost in the path with no limits but these, and answers.
func (c *call) replaceVHostLimits(limits ...topology.Record) error {
	var created bool
	err := c.change(func(plan *topology.Plan) error {
		old := slices.Collect(plan.VHostLimits(c.params["vhost"]))
		created = len(old) == 0
		for _, limit := range old {
			plan.Delete(limit)
		}
		return putAll(plan, limits)
	})
	return c.done(created, err)
}

// deleteLimit succeeds if there is no such limit, as in RabbitMQ.
func deleteLimit(c *call) error {
	if err := c.checkUser(); err != nil {
		return err
	}
	return c.done(false, c.change(func(plan *topology.Plan) error {
		plan.Delete(c.limit(0))
		return nil
	}))
}
