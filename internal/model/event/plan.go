package event

import (
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// maxBindingLines is how many bindings of one import are logged one by one. They can
// outnumber all other records a thousand times.
const maxBindingLines = 1000

// Loss is what a plan takes from one queue: all of its messages if it is deleted, and
// otherwise those that its new limits remove at once.
type Loss struct {
	Queue    *topology.Queue
	Messages int64
	// MayBeMore is set if the queue could not be asked, or not read to the end in time.
	MayBeMore bool
	// Policies names those that hold for the queue after the plan, and then those that did before.
	Policies []string
}

// OfPlan returns the events of a plan. What goes only because its vhost, user, queue or
// exchange does is a Notice, and those are left out unless they are wanted.
func OfPlan(by Actor, plan *topology.Plan, losses []Loss, wantsNotices bool) []Event {
	d := describer{
		plan: plan, wantsNotices: wantsNotices, losses: make(map[uint64]Loss),
		goneQueues: make(map[string]int64), created: make(map[uint64]bool), emptied: make(map[string]bool),
	}
	for _, l := range losses {
		d.losses[l.Queue.ID] = l
	}
	for _, c := range plan.Changes {
		d.describe(c)
	}
	for i := range d.events {
		d.summarise(&d.events[i])
	}
	if plan.FromDefinitions && len(plan.Changes) > 0 {
		d.addImport(losses)
	}
	for i := range d.events {
		d.events[i].Actor = by
	}
	return d.events
}

// describer works out the events of one plan.
type describer struct {
	plan         *topology.Plan
	wantsNotices bool
	events       []Event

	// losses are by queue id, until an event has taken them.
	losses map[uint64]Loss
	// goneQueues counts by vhost those that go with it.
	goneQueues map[string]int64
	// created has the ids of the new queues, which the same plan may place later.
	created map[uint64]bool
	// emptied has the keys of the queues that are deleted and made again.
	emptied  map[string]bool
	bindings int64
}

// charge gives an event the losses that it is the cause of.
func (d *describer) charge(e *Event, isCause func(Loss) bool) {
	e.Messages = new(int64)
	for id, l := range d.losses {
		if isCause(l) {
			e.add(l)
			delete(d.losses, id)
		}
	}
}

// chargeQueue is charge for the loss of one queue.
func (d *describer) chargeQueue(e *Event, id uint64) {
	e.Messages = new(int64)
	e.add(d.losses[id])
	delete(d.losses, id)
}

func (e *Event) add(l Loss) {
	*e.Messages += l.Messages
	e.MayBeMore = e.MayBeMore || l.MayBeMore
}

// summarise completes an event that stands for many queues, once those have taken their own losses.
func (d *describer) summarise(e *Event) {
	switch {
	case e.Class == Notice:
	case e.Kind == VHostDeleted:
		d.charge(e, func(l Loss) bool { return l.Queue.VHost == e.Name })
		e.Details = append(e.Details, Number("queues", d.goneQueues[e.Name]))
	case e.Kind == PolicySet, e.Kind == PolicyCleared, e.Kind == OperatorPolicyCleared:
		d.charge(e, func(l Loss) bool { return l.Queue.VHost == e.VHost && slices.Contains(l.Policies, e.Name) })
	}
}

func (d *describer) addImport(losses []Loss) {
	e := Event{Kind: DefinitionsImported, Messages: new(int64), Details: amqp.Table{Number("bindings", d.bindings)}}
	for _, l := range losses {
		e.add(l)
	}
	d.events = append(d.events, e)
}

// wants tells whether events of a class are worth building.
func (d *describer) wants(class Class) bool { return class != Notice || d.wantsNotices }

func (d *describer) emit(e Event, details ...amqp.Field) {
	if d.wants(e.Class) {
		e.Details = details
		d.events = append(d.events, e)
	}
}

// classOf is Notice for a record that goes with its vhost or with one of the users.
func (d *describer) classOf(c topology.Change, users ...string) Class {
	vhost, hasVHost := topology.VHostOf(c.Subject())
	isGone := func(user string) bool { return d.plan.User(user) == nil }
	if c.New == nil && (hasVHost && d.plan.VHost(vhost) == nil || slices.ContainsFunc(users, isGone)) {
		return Notice
	}
	return Action
}

// IsTemporary tells whether a queue is made to go away, as clients' reply queues are.
func IsTemporary(q *topology.Queue) bool {
	_, expires := q.Arguments.Table().Get("x-expires")
	return !q.Durable || q.AutoDelete || q.Owner != 0 || expires || strings.HasPrefix(q.Name, topology.GeneratedPrefix)
}

func lifetimeClass(isDurable, isTemporary bool) Class {
	switch {
	case !isDurable:
		return Notice
	case isTemporary:
		return Temporary
	}
	return Action
}
