package event

import (
	"fmt"
	"slices"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// This file has what is said of each kind of record.

// unknownRecord keeps a change from passing in silence if its kind of record is missing here.
const unknownRecord Kind = "definitions.changed"

func (d *describer) describe(c topology.Change) {
	switch r := c.Subject().(type) {
	case *topology.VHost:
		d.vhost(c, r)
	case *topology.User:
		d.user(c, r)
	case *topology.Permission:
		e := Event{Kind: setOrCleared(c, PermissionCreated, PermissionDeleted), VHost: r.VHost, Name: r.User, Class: d.classOf(c, r.User)}
		d.emit(e, ifSet(c, Text("configure", r.Configure), Text("write", r.Write), Text("read", r.Read))...)
	case *topology.TopicPermission:
		e := Event{Kind: setOrCleared(c, TopicPermissionCreated, TopicPermissionDeleted), VHost: r.VHost, Name: r.User, Class: d.classOf(c, r.User)}
		d.emit(e, append(ifSet(c, Text("write", r.Write), Text("read", r.Read)), Text("exchange", r.Exchange))...)
	case *topology.VHostLimit:
		e := Event{Kind: setOrCleared(c, VHostLimitsSet, VHostLimitsCleared), VHost: r.VHost, Name: "limits", Class: d.classOf(c)}
		d.emit(e, limit(c, r.Name, r.Value))
	case *topology.UserLimit:
		e := Event{Kind: setOrCleared(c, UserLimitsSet, UserLimitsCleared), Name: "limits", Class: d.classOf(c, r.User)}
		d.emit(e, Text("username", r.User), limit(c, r.Name, r.Value))
	case *topology.Policy:
		d.policy(c, r)
	case *topology.Parameter:
		d.parameter(c, r)
	case *topology.GlobalParameter:
		d.emit(Event{Kind: setOrCleared(c, ParameterSet, ParameterCleared), Name: r.Name}, Text("component", "global"))
	case *topology.Exchange:
		d.exchange(c, r)
	case *topology.Queue:
		d.queue(c, r)
	case *topology.Binding:
		d.binding(c, r)
	case *topology.Node:
		d.node(c, r)
	case *topology.Cluster: // every node logs the feature level for itself
	default:
		d.emit(Event{Kind: unknownRecord}, Text("record", fmt.Sprintf("%T", r)))
	}
}

func setOrCleared(c topology.Change, set, cleared Kind) Kind {
	if c.New == nil {
		return cleared
	}
	return set
}

func ifSet(c topology.Change, details ...amqp.Field) amqp.Table {
	if c.New == nil {
		return nil
	}
	return details
}

func limit(c topology.Change, name string, value int64) amqp.Field {
	if c.New == nil {
		return Text("limit", name)
	}
	return Number(name, value)
}

func (d *describer) vhost(c topology.Change, v *topology.VHost) {
	kind := setOrCleared(c, VHostUpdated, VHostDeleted)
	if c.Old == nil {
		kind = VHostCreated
	}
	d.emit(Event{Kind: kind, Name: v.Name}, ifSet(c,
		Text("description", v.Description), List("tags", v.Tags),
		Text("default_queue_type", v.DefaultQueueType), Flag("protected_from_deletion", v.Protected),
	)...)
}

func (d *describer) user(c topology.Change, u *topology.User) {
	say := func(kind Kind, details ...amqp.Field) { d.emit(Event{Kind: kind, Name: u.Name}, details...) }
	old, existed := c.Old.(*topology.User)
	switch {
	case c.New == nil:
		say(UserDeleted)
		return
	case !existed:
		say(UserCreated, List("tags", u.Tags))
		if len(u.Tags) > 0 { // those who watch for new administrators bind to this
			d.emit(Event{Kind: UserTagsSet, Name: u.Name, Class: Notice}, List("tags", u.Tags))
		}
		return
	case old.PasswordHash == u.PasswordHash:
	case u.PasswordHash == "":
		say(UserPasswordCleared)
	default:
		say(UserPasswordChanged)
	}
	if !slices.Equal(old.Tags, u.Tags) {
		say(UserTagsSet, List("tags", u.Tags), List("old_tags", old.Tags))
	}
}

func (d *describer) policy(c topology.Change, p *topology.Policy) {
	e := Event{Kind: setOrCleared(c, PolicySet, PolicyCleared), VHost: p.VHost, Name: p.Name, Class: d.classOf(c)}
	details := ifSet(c, Text("pattern", p.Pattern), Table("definition", p.Definition.Table()), Number("priority", p.Priority), Text("apply-to", p.ApplyTo))
	if old, existed := c.Old.(*topology.Policy); existed {
		details = append(details, Text("old_pattern", old.Pattern), Table("old_definition", old.Definition.Table()))
	}
	if p.Operator {
		e.Kind, details = setOrCleared(c, PolicySet, OperatorPolicyCleared), append(details, Flag("operator", true))
	}
	d.emit(e, details...)
}

func (d *describer) exchange(c topology.Change, x *topology.Exchange) {
	e := Event{Kind: ExchangeCreated, Actor: d.by, VHost: x.VHost, Name: x.Name, Class: lifetimeClass(x.Durable, x.AutoDelete)}
	old, existed := c.Old.(*topology.Exchange)
	switch {
	case x.BuiltIn() && x.Name != topology.EventExchange, d.classOf(c) == Notice:
		e.Kind, e.Class = setOrCleared(c, ExchangeCreated, ExchangeDeleted), Notice
	case c.New == nil:
		e.Kind = ExchangeDeleted
		if len(d.losses) > 0 {
			d.chargeHolding(&e, x)
		}
	case !existed:
	case old.Durable != x.Durable || !old.Arguments.Table().Equal(x.Arguments.Table()):
		e.Kind, e.Class = ExchangeUpdated, lifetimeClass(true, x.AutoDelete)
	default: // its first binding, or another home
		return
	}
	if d.wants(e.Class) {
		d.emit(e, ifSet(c,
			Text("type", x.Type), Flag("durable", x.Durable), Flag("auto_delete", x.AutoDelete), Flag("internal", x.Internal),
			Table("arguments", x.Arguments.Table()),
		)...)
	}
}

// chargeHolding counts the messages that waited in a delayed exchange.
func (d *describer) chargeHolding(e *Event, x *topology.Exchange) {
	d.charge(e, func(l Loss) bool { return l.Queue.VHost == x.VHost && l.Queue.HoldsFor == x.Name })
	e.RaiseIfCostly(x.Durable)
}

func (d *describer) queue(c topology.Change, q *topology.Queue) {
	e := Event{Kind: QueueCreated, Actor: d.by, VHost: q.VHost, Name: q.Name, Class: lifetimeClass(q.Durable, d.isTemporary(q))}
	old, existed := c.Old.(*topology.Queue)
	switch {
	case c.New == nil:
		d.removedQueue(e, q)
		return
	case q.IsHolding() && !existed, d.emptied[q.Key()]:
		return
	case !existed:
		d.created[q.ID] = true
		q, _ = d.plan.Find(q).(*topology.Queue) // as the cluster has placed it by the end
	case old.Durable != q.Durable || !old.Arguments.Table().Equal(q.Arguments.Table()):
		e.Kind, e.Class = QueueUpdated, lifetimeClass(true, d.isTemporary(old) && d.isTemporary(q))
		d.chargeQueue(&e, q.ID)
		e.RaiseIfCostly(old.Durable)
		d.emit(e, Flag("durable", q.Durable), Table("arguments", q.Arguments.Table()), Table("old_arguments", old.Arguments.Table()))
		return
	default:
		if !d.created[q.ID] && old.Home != 0 && !slices.Equal(old.Nodes(), q.Nodes()) {
			e.Kind = QueueMembersChanged
			d.emit(e, List("members", d.nodeNames(q)), List("old_members", d.nodeNames(old)))
		}
		return
	}
	if q == nil || !d.wants(e.Class) {
		return
	}
	details := amqp.Table{
		Text("type", q.Type), Flag("durable", q.Durable), Flag("auto_delete", q.AutoDelete), Flag("exclusive", q.Owner != 0),
		Table("arguments", q.Arguments.Table()),
	}
	if q.Home != 0 {
		details = append(details, Text("leader", d.plan.NodeName(q.Home)), List("members", d.nodeNames(q)))
	}
	d.emit(e, details...)
}

func (d *describer) removedQueue(e Event, q *topology.Queue) {
	e.Kind = QueueDeleted
	switch successor, _ := d.plan.Find(q).(*topology.Queue); {
	case successor != nil: // topology.Plan.Recreate
		d.emptied[q.Key()] = true
		delete(d.losses, q.ID)
		d.events = append(d.events, Lost(q, d.plan.State))
		return
	case q.IsHolding():
		return
	case d.plan.VHost(q.VHost) == nil:
		d.goneQueues[q.VHost]++
		e.Class = Notice
	default:
		d.chargeQueue(&e, q.ID)
		e.RaiseIfCostly(q.Durable)
	}
	if d.wants(e.Class) {
		d.emit(e, Text("type", q.Type))
	}
}

// Lost is the event of a queue that has come back empty. What it held is not known.
func Lost(q *topology.Queue, state *topology.State) Event {
	e := Event{Kind: QueueLost, VHost: q.VHost, Name: q.Name, Messages: new(int64), MayBeMore: true, IsTrouble: true}
	e.Details = amqp.Table{List("members", nodeNames(q, state))}
	return e
}

func (d *describer) nodeNames(q *topology.Queue) []string { return nodeNames(q, d.plan.State) }

func nodeNames(q *topology.Queue, state *topology.State) (names []string) {
	for _, number := range q.Nodes() {
		names = append(names, state.NodeName(number))
	}
	return names
}

func (d *describer) binding(c topology.Change, b *topology.Binding) {
	e := Event{Kind: setOrCleared(c, BindingCreated, BindingDeleted), VHost: b.VHost, Class: d.bindingClass(b)}
	switch {
	case !b.ToExchange && len(d.emptied) > 0 && d.emptied[(&topology.Queue{VHost: b.VHost, Name: b.Destination}).Key()],
		c.New == nil && d.plan.Find(b) != nil:
		return // it is taken off a queue that is made again, and put back
	case d.plan.FromDefinitions:
		d.bindings++
		if d.bindings > maxBindingLines {
			e.Class = Notice
		}
	}
	if !d.wants(e.Class) {
		return
	}
	kind := "queue"
	if b.ToExchange {
		kind = "exchange"
	}
	d.emit(e,
		Text("source_name", b.Source), Text("destination_name", b.Destination), Text("destination_kind", kind),
		Text("routing_key", string(b.RoutingKey)), Table("arguments", b.Arguments.Table()),
	)
}

// bindingClass is Notice for a binding that goes with one of its ends.
func (d *describer) bindingClass(b *topology.Binding) Class {
	if !b.Durable || !d.plan.HasEnds(b) {
		return Notice
	}
	isTemporary := d.plan.Exchange(b.VHost, b.Source).AutoDelete
	if b.ToExchange {
		return lifetimeClass(true, isTemporary || d.plan.Exchange(b.VHost, b.Destination).AutoDelete)
	}
	return lifetimeClass(true, isTemporary || d.isTemporary(d.plan.Queue(b.VHost, b.Destination)))
}

func (d *describer) node(c topology.Change, n *topology.Node) {
	e := Event{Name: n.Name}
	switch old, existed := c.Old.(*topology.Node); {
	case c.New == nil || n.Forgotten:
		e.Kind = NodeDeleted
	case !existed || old.Forgotten:
		e.Kind = NodeAdded
	case n.Generation != old.Generation && old.Boot != 0, n.Address != old.Address:
		e.Kind, e.IsTrouble = NodeReplaced, true
	case n.Drained && !old.Drained:
		d.emit(Event{Kind: NodeDrained, Name: n.Name})
		return
	case old.Drained && !n.Drained:
		d.emit(Event{Kind: NodeRevived, Name: n.Name})
		return
	default: // it has started
		return
	}
	d.emit(e, Text("address", n.Address))
}
