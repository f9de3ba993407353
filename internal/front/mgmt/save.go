package mgmt

import (
	"slices"

	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// save adds or replaces records, all or none, and answers.
func (c *call) save(records ...topology.Record) error {
	created := true
	// Only a link needs to know, and a back end cannot be asked during the change.
	var setter topology.Setter
	if slices.ContainsFunc(records, definesLink) {
		var err error
		setter, err = c.setter()
		if err != nil {
			return err
		}
	}
	for _, r := range records {
		if err := c.checkLinkLogins(r, setter); err != nil {
			return err
		}
	}
	err := c.change(func(plan *topology.Plan) error {
		for _, r := range records {
			created = created && plan.Find(r) == nil
			if err := plan.Put(r); err != nil {
				return err
			}
			if p, ok := r.(*topology.Parameter); ok {
				if err := plan.Permit(p, setter); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return c.done(created, err)
}

// checkLinkLogins tries the passwords that a link has for this broker, so that a wrong one is refused at once.
func (c *call) checkLinkLogins(r topology.Record, setter topology.Setter) error {
	if !definesLink(r) {
		return nil
	}
	p := r.(*topology.Parameter)
	uris, _ := links.Check(p.Component, p.Name, p.Value) // the plan reports any fault
	for _, uri := range uris {
		if uri.IsLocal() {
			if _, err := c.Broker.LinkUser(c.r.Context(), uri, setter); err != nil {
				return err
			}
		}
	}
	return nil
}

func definesLink(r topology.Record) bool {
	p, ok := r.(*topology.Parameter)
	return ok && links.IsLink(p.Component)
}

func putAll(plan *topology.Plan, records []topology.Record) error {
	for _, r := range records {
		if err := plan.Put(r); err != nil {
			return err
		}
	}
	return nil
}

// remove deletes the records that have the same keys as these, and answers.
func (c *call) remove(records ...topology.Record) error {
	return c.done(false, c.change(func(plan *topology.Plan) error {
		for _, r := range records {
			plan.Delete(r)
		}
		if len(plan.Changes) == 0 {
			return errNotFound
		}
		return nil
	}))
}
