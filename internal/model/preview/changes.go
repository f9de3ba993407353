package preview

import (
	"bytes"
	"slices"

	"github.com/stowmq/stowmq/internal/model/topology"
)

// The actions of a Change.
const (
	Create = "create"
	Update = "update"
	Delete = "delete"
)

// Change is one object that ends up different.
type Change struct {
	Action string `json:"action"`
	Object
	Values
}

// edits are a plan's changes, with one for each record that ends up different.
type edits struct {
	asked []topology.Change
	// entailed follow from the others, as a binding goes with its queue.
	entailed []topology.Change
}

// Changes returns what a plan was asked to do. It leaves out what follows from that, and
// what the broker does of its own accord.
func Changes(plan *topology.Plan) []Change { return editsOf(plan).changes() }

func editsOf(plan *topology.Plan) (e edits) {
	seen := make(map[string]bool)
	for _, c := range plan.Changes {
		key := c.Subject().Key()
		if seen[key] {
			continue
		}
		seen[key] = true
		c.New = plan.Find(c.Subject())
		switch {
		case !isShown(c):
		case isEntailed(plan, c):
			e.entailed = append(e.entailed, c)
		default:
			e.asked = append(e.asked, c)
		}
	}
	// An auto-delete exchange goes with its last binding, unless nothing else was deleted.
	isAbandoned := func(c topology.Change) bool {
		x, ok := c.Old.(*topology.Exchange)
		return ok && c.New == nil && x.AutoDelete
	}
	if others := slices.DeleteFunc(slices.Clone(e.asked), isAbandoned); len(others) > 0 {
		e.entailed = append(e.entailed, slices.DeleteFunc(e.asked, func(c topology.Change) bool { return !isAbandoned(c) })...)
		e.asked = others
	}
	return e
}

func isShown(c topology.Change) bool {
	switch r := c.Subject().(type) {
	case nil, *topology.Cluster:
		return false
	case *topology.Parameter:
		if r.IsPermit() {
			return c.New == nil
		}
	case *topology.Queue:
		return !r.IsHolding() && (c.Old == nil || c.New == nil || isAltered(c))
	case *topology.Exchange:
		return !r.BuiltIn() && (c.Old == nil || c.New == nil || isAltered(c))
	}
	return c.Old == nil || c.New == nil || !bytes.Equal(topology.Encode(c.Old), topology.Encode(c.New))
}

// isAltered is false for a queue that only moves, and for an exchange that gets its first binding.
func isAltered(c topology.Change) bool { return !valuesOf(c.Old).Equal(valuesOf(c.New)) }

func isEntailed(plan *topology.Plan, c topology.Change) bool {
	b, isBinding := c.Old.(*topology.Binding)
	if c.New != nil {
		return isBinding // its durability follows that of its ends
	}
	if vhost, ok := topology.VHostOf(c.Old); ok && plan.VHost(vhost) == nil {
		return true
	}
	switch r := c.Old.(type) {
	case *topology.Permission:
		return plan.User(r.User) == nil
	case *topology.TopicPermission:
		return plan.User(r.User) == nil
	case *topology.UserLimit:
		return plan.User(r.User) == nil
	case *topology.Parameter:
		return r.IsPermit()
	}
	return isBinding && !plan.HasEnds(b)
}

func (e edits) changes() []Change {
	changes := make([]Change, len(e.asked))
	for i, c := range e.asked {
		changes[i] = Change{Action: actionOf(c), Object: Identify(c.Subject()), Values: valuesOfChange(c)}
	}
	return changes
}

func actionOf(c topology.Change) string {
	switch node, isNode := c.New.(*topology.Node); {
	case c.Old == nil:
		return Create
	case c.New == nil, isNode && node.Forgotten:
		return Delete
	}
	return Update
}
