package topology

import (
	"bytes"
	"iter"
	"slices"
	"sync"
)

// Change is one record added, replaced or removed.
type Change struct {
	// Old is nil for an addition, and New for a removal.
	Old, New Record
}

// Plan is a list of changes in the making. Its State shows their outcome. A
// Put that fails changes nothing, so a caller may go on and collect every fault.
type Plan struct {
	*State
	// Changes are in an order in which they can be applied one by one.
	Changes []Change
	// DefaultQueueType holds in vhosts that name none. Empty means classic.
	DefaultQueueType string
	House            HouseRules
	// Importing admits queues that another broker named.
	Importing bool
	// FromDefinitions marks the import of a file of definitions, which only an administrator or the configuration asks for.
	FromDefinitions bool
	// Spread has a cluster place new queues on its least used nodes, and not on the one that was asked.
	Spread bool
	// GeneratedName, unless empty, is the one that a queue without a name gets.
	GeneratedName string
	// newVHosts are those that Put has created.
	newVHosts []string
	// sparesAbandoned keeps an auto-delete exchange that loses its last binding.
	sparesAbandoned bool
}

// Plan starts a plan from s, at no cost that depends on its size. Calls on one
// state must not overlap, though reads may overlap with them.
func (s *State) Plan() *Plan {
	return &Plan{State: &State{records: s.records.Copy(), bindings: s.bindings.copy(), compiled: s.compiled.Copy()}}
}

// Restore adds or replaces a record without a check, for records that come
// from a plan that was checked before.
func (p *Plan) Restore(r Record) {
	p.Changes = append(p.Changes, Change{Old: p.Find(r), New: r})
	switch r := r.(type) {
	case *Binding:
		p.bindings.set(r)
	case *Policy:
		p.records.Set(r.Key(), r)
		p.compiled.Set(r.Key(), sync.OnceValues(r.Compile))
	default:
		p.records.Set(r.Key(), r)
	}
}

// set is Restore, unless the record is there already just as it is.
func (p *Plan) set(r Record) {
	if !p.has(r) {
		p.Restore(r)
	}
}

// has tells whether the state holds r just as it is.
func (s *State) has(r Record) bool {
	old := s.Find(r)
	return old != nil && bytes.Equal(Encode(old), Encode(r))
}

// Delete removes the record with r's key and all that depends on it, and tells
// whether there was one.
func (p *Plan) Delete(r Record) bool {
	r = p.Find(r)
	if r == nil {
		return false
	}
	p.deleteDependents(r)
	// An auto-delete exchange has gone with its last binding by now.
	if !p.remove(r) {
		return true
	}
	if b, ok := r.(*Binding); ok && !p.sparesAbandoned {
		p.deleteIfAbandoned(p.Exchange(b.VHost, b.Source))
	}
	return true
}

// remove is Delete without the consequences.
func (p *Plan) remove(r Record) bool {
	old := p.Find(r)
	switch old := old.(type) {
	case nil:
		return false
	case *Binding:
		p.bindings.delete(old)
	case *Policy:
		p.records.Delete(old.Key())
		p.compiled.Delete(old.Key())
	default:
		p.records.Delete(old.Key())
	}
	p.Changes = append(p.Changes, Change{Old: old})
	return true
}

func (p *Plan) deleteDependents(r Record) {
	switch r := r.(type) {
	case *VHost:
		deleteAll(p, p.Queues(r.Name))
		deleteAll(p, p.Exchanges(r.Name))
		deleteAll(p, p.Policies(false, r.Name))
		deleteAll(p, p.Policies(true, r.Name))
		deleteAll(p, slices.Values(p.permits(r.Name)))
		deleteAll(p, p.Parameters(r.Name))
		deleteAll(p, p.TopicPermissions(r.Name))
		deleteAll(p, p.Permissions(r.Name))
		deleteAll(p, p.VHostLimits(r.Name))
	case *User:
		for _, v := range slices.Collect(p.VHosts()) {
			deleteAll(p, p.TopicPermissions(v.Name, r.Name))
			deleteAll(p, p.Permissions(v.Name, r.Name))
			p.deletePermitsOf(v.Name, r.Name)
		}
		deleteAll(p, p.UserLimits(r.Name))
	case *Parameter:
		p.remove(r.permitRecord())
	case *Exchange:
		deleteAll(p, p.BindingsTo(r.VHost, r.Name, true))
		deleteAll(p, p.Bindings(r.VHost, r.Name))
		deleteAll(p, p.HoldingQueues(r.VHost, r.Name))
	case *Queue:
		deleteAll(p, p.bindingsToQueue(r))
	}
}

// bindingsToQueue lists none for a holding queue, though a queue may share its name.
func (s *State) bindingsToQueue(q *Queue) iter.Seq[*Binding] {
	if q.IsHolding() {
		return slices.Values([]*Binding(nil))
	}
	return s.BindingsTo(q.VHost, q.Name, false)
}

func deleteAll[R Record](p *Plan, records iter.Seq[R]) {
	for _, r := range slices.Collect(records) {
		p.Delete(r)
	}
}

func (p *Plan) deleteIfAbandoned(x *Exchange) {
	if x != nil && x.AutoDelete && x.Used && !p.HasBindings(x) {
		p.Delete(x)
	}
}

// DeleteAbandonedExchanges deletes the auto-delete exchanges whose last
// bindings did not survive a restart.
func (p *Plan) DeleteAbandonedExchanges() {
	for _, x := range slices.Collect(p.Exchanges()) {
		p.deleteIfAbandoned(x)
	}
}
