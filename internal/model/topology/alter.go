package topology

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/router"
)

// Alteration is a change to a queue or an exchange that leaves it the same object.
type Alteration struct {
	// Durable is nil to leave the durability as it is.
	Durable *bool
	// Arguments are set, or removed if their value is void. The others stay.
	Arguments amqp.Table
}

func (a Alteration) applyTo(durable bool, args Arguments) (bool, Arguments) {
	if a.Durable != nil {
		durable = *a.Durable
	}
	merged := args.Table().Clone()
	for _, f := range a.Arguments {
		if f.Value.Kind() == amqp.KindVoid {
			merged.Delete(f.Name)
		} else {
			merged.Set(f.Name, f.Value)
		}
	}
	return durable, Arguments(merged)
}

func unalterable(what fmt.Stringer, why string) error {
	return amqp.Errorf(amqp.PreconditionFailed, "cannot alter %s: %s", what, why)
}

// AlterQueue changes a queue, and returns its new record. Errors are as for Put.
func (p *Plan) AlterQueue(vhost, name string, change Alteration) (*Queue, error) {
	old := p.Queue(vhost, name)
	if old == nil {
		return nil, Missing(&Queue{VHost: vhost, Name: name})
	}
	q := *old
	q.Durable, q.Arguments = change.applyTo(old.Durable, old.Arguments)
	if err := cmp.Or(policy.CheckQueueArguments(q.String(), q.Arguments.Table()), checkStreamArguments(&q)); err != nil {
		return nil, err
	}
	if why := whyNotInPlace(old, &q); why != "" {
		return nil, unalterable(old, why)
	}
	p.set(&q)
	p.reviewBindings(p.BindingsTo(vhost, name, false))
	return &q, nil
}

// whyNotInPlace returns what keeps a queue from becoming q, or "".
func whyNotInPlace(old, q *Queue) string {
	before, after := old.Arguments.Table(), q.Arguments.Table()
	_, hadType := before.Get("x-queue-type")
	asked, hasType := after.Get("x-queue-type")
	switch {
	case hasType && asked.String() != old.Type, hadType && !hasType && old.Type != policy.Classic:
		return "its type cannot change"
	case q.MaxPriority() != old.MaxPriority(), q.HasTwoPriorities() != old.HasTwoPriorities():
		return "x-max-priority cannot change, since its messages are stored by priority"
	case old.Type == policy.Quorum && policy.InitialGroup(after).Count != policy.InitialGroup(before).Count:
		return "x-quorum-initial-group-size counts only when a queue is declared: add or delete members instead"
	case old.IsStream() && clusterSize(after) != clusterSize(before):
		return "x-initial-cluster-size counts only when a stream is declared: add or delete members instead"
	case q.Durable == old.Durable:
		return ""
	case q.Owner != 0:
		return "an exclusive queue goes with its connection, so it cannot be durable"
	case q.HasReplicatedType():
		return "a " + q.Type + " queue is always durable"
	case q.Replicated():
		return "a mirrored queue is always durable"
	}
	return ""
}

// AlterExchange changes an exchange, and returns its new record. Errors are as for Put.
func (p *Plan) AlterExchange(vhost, name string, change Alteration) (*Exchange, error) {
	old := p.Exchange(vhost, name)
	switch {
	case old == nil:
		return nil, Missing(&Exchange{VHost: vhost, Name: name})
	case old.BuiltIn():
		return nil, unalterable(old, "it is built in")
	}
	x := *old
	x.Durable, x.Arguments = change.applyTo(old.Durable, old.Arguments)
	args := x.Arguments.Table()
	if err := cmp.Or(router.ValidateExchange(router.Type(x.Type), args), policy.CheckExchangeArguments(x.String(), args)); err != nil {
		return nil, err
	}
	if !old.canBecome(&x) {
		return nil, unalterable(old, "x-delayed-type cannot change to or from "+string(router.RecentHistory))
	}
	for b := range p.Bindings(vhost, name) {
		if err := x.Routing().ValidateBinding(b.ForRouter()); err != nil {
			return nil, unalterable(old, fmt.Sprintf("its binding to '%s' does not suit the type %s: %v", b.Destination, x.Routing(), err))
		}
	}
	p.set(&x)
	p.reviewBindings(p.Bindings(vhost, name))
	p.reviewBindings(p.BindingsTo(vhost, name, true))
	return &x, nil
}

// canBecome tells whether all that differs between two exchanges can change in place.
func (x *Exchange) canBecome(later *Exchange) bool {
	return x.Type == later.Type && x.AutoDelete == later.AutoDelete && x.Internal == later.Internal &&
		(x.Routing() == router.RecentHistory) == (later.Routing() == router.RecentHistory)
}

// reviewBindings gives bindings the durability of their ends.
func (p *Plan) reviewBindings(bindings iter.Seq[*Binding]) {
	for _, b := range slices.Collect(bindings) {
		if durable := p.hasDurableEnds(b); durable != b.Durable {
			reviewed := *b
			reviewed.Durable = durable
			p.Restore(&reviewed)
		}
	}
}

// hasDurableEnds needs a binding whose ends exist.
func (s *State) hasDurableEnds(b *Binding) bool {
	if b.ToExchange {
		return s.Exchange(b.VHost, b.Source).Durable && s.Exchange(b.VHost, b.Destination).Durable
	}
	return s.Exchange(b.VHost, b.Source).Durable && s.Queue(b.VHost, b.Destination).Durable
}
