package event

import (
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/policy"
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
		by: by, policies: make(map[string]*topology.PolicySet), parameters: make(map[string]bool), expiresSoon: make(map[*topology.Queue]bool),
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
	by           Actor
	plan         *topology.Plan
	wantsNotices bool
	events       []Event

	// policies are by vhost, and parameters has the keys of those that the plan has set.
	policies   map[string]*topology.PolicySet
	parameters map[string]bool
	// expiresSoon spares matching the policies again for each binding of a queue.
	expiresSoon map[*topology.Queue]bool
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

// longestTemporary is the longest expiry of a temporary queue, in milliseconds. A longer
// one is a precaution, which a policy may take for every queue.
const longestTemporary = 24 * 60 * 60 * 1000

// isTemporary tells whether a queue is made to go away, as clients' reply queues are.
func (d *describer) isTemporary(q *topology.Queue) bool {
	if !q.Durable || q.AutoDelete || q.Owner != 0 || strings.HasPrefix(q.Name, topology.GeneratedPrefix) {
		return true
	}
	soon, known := d.expiresSoon[q]
	if !known {
		if d.policies[q.VHost] == nil {
			d.policies[q.VHost] = d.plan.PolicySet(q.VHost, func(string, error) {}) // applying the plan tells of those
		}
		expires := policy.ForQueue(q.Type, q.Arguments.Table(), d.policies[q.VHost].Applied(q.Type, q.Name)).Expires
		soon = expires != policy.Unset && expires <= longestTemporary
		d.expiresSoon[q] = soon
	}
	return soon
}

// RaiseIfCostly is for an event with an actor and a count of messages. If any went with it,
// it is logged even about a transient object, and no flood hides who took them from a durable one.
func (e *Event) RaiseIfCostly(isDurable bool) {
	switch {
	case isDurable && e.Why == "" && e.Way != Broker && (*e.Messages > 0 || e.MayBeMore):
		e.Class = Action
	case e.Class == Notice && *e.Messages > 0:
		e.Class = Churn
	}
}

func lifetimeClass(isDurable, isTemporary bool) Class {
	switch {
	case !isDurable:
		return Notice
	case isTemporary:
		return Churn
	}
	return Action
}
