// Package preview says what an action would cost, in the one shape that the HTTP API, ctl and
// the web UI all show. The broker counts the messages and the clients, in a Cost. This package
// adds what the plan says of definitions, puts it all in words, and tells whether a user's
// agreement to one preview covers a later one.
//
// A preview holds no password, hash or URI with a password. Nothing here has an effect, and any
// goroutine may call it.
package preview

import (
	"cmp"
	"slices"

	"github.com/stowmq/stowmq/internal/amqp"
)

// maxListed bounds each list of queues, consumers or dependents. The totals count them all.
const maxListed = 1000

// Preview is the answer to a dry run.
type Preview struct {
	// Consequences are the sentences that a user should read before agreeing. There are none
	// if the action takes nothing away and widens nobody's access.
	Consequences []string `json:"consequences"`
	Losses
	ConnectionsClosed int64 `json:"connections_closed"`
	// LocksOut is set if no administrator could sign in afterwards.
	LocksOut bool `json:"locks_out"`

	// Changes are what was asked for, and Dependents what goes or stops working with that.
	Changes        []Change    `json:"changes"`
	Dependents     []Dependent `json:"dependents"`
	DependentCount int         `json:"dependent_count"`
	// Queues has first those that lose most.
	Queues     []Queue     `json:"queues"`
	QueueCount int         `json:"queue_count"`
	Consumers  []Consumers `json:"consumers"`

	// Plan names this preview, for a request that is to go ahead only while it holds.
	Plan string `json:"plan"`
}

// Losses count what an action takes, from one queue or from all. No message is counted twice.
type Losses struct {
	// Lost leave their queue and reach no other, at once or within Horizon.
	Lost int64 `json:"messages_lost"`
	// DeadLettered leave their queue, and reach another that keeps them.
	DeadLettered int64 `json:"messages_dead_lettered"`
	// AtRisk stay for now, and a new rule removes them unless they are consumed in time.
	AtRisk int64 `json:"messages_at_risk"`
	// RetainedLost had ended before, and can then no longer be found or replayed.
	RetainedLost int64 `json:"retained_lost"`
	// MayBeMore is set if a node has not answered, or a backlog was not read to the end in time.
	MayBeMore       bool  `json:"may_be_more"`
	ConsumersCutOff int64 `json:"consumers_cut_off"`
}

func (l *Losses) add(other Losses) {
	l.Lost += other.Lost
	l.DeadLettered += other.DeadLettered
	l.AtRisk += other.AtRisk
	l.RetainedLost += other.RetainedLost
	l.ConsumersCutOff += other.ConsumersCutOff
	l.MayBeMore = l.MayBeMore || other.MayBeMore
}

// Values are the settings of something that differ before and after an action.
type Values struct {
	Old amqp.Table `json:"old,omitempty"`
	New amqp.Table `json:"new,omitempty"`
}

// Queue is one that an action affects. The messages that wait in a delayed exchange go by the exchange's name.
type Queue struct {
	Object
	Effect Effect `json:"effect"`
	Losses
	// Values are those that policies give it.
	Values
}

// Consumers are those that one connection has on one queue.
type Consumers struct {
	VHost string `json:"vhost"`
	Queue string `json:"queue"`
	User  string `json:"user"`
	// From is a client's address and port, or a link's name.
	From  string `json:"from"`
	Count int64  `json:"count"`
}

// Caller is who asks for a preview.
type Caller struct {
	// Name is empty for the operator of a node.
	Name string
	// MaySee tells whether the caller may know what a vhost has.
	MaySee func(vhost string) bool
	// IsExternal is set if a login back end answers for the caller, who then needs no user of the broker's own.
	IsExternal bool
}

func (c Caller) is(user string) bool { return !c.IsExternal && c.Name == user }

// Of returns the preview of an action. If agreed is the Plan of an earlier preview, isCovered tells
// whether this one is the same and costs no more. Otherwise it says what has grown.
func Of(cost *Cost, caller Caller, agreed string) (p *Preview, isCovered bool) {
	e := editsOf(cost.Plan)
	p = &Preview{Changes: e.changes(), Consumers: cost.Consumers, ConnectionsClosed: cost.ConnectionsClosed}
	p.MayBeMore = len(cost.SilentNodes) > 0
	exchanges := exchangeChanges(cost, e)
	all := slices.Concat(dependentsOf(cost.Plan, e), divertedQueues(cost), divertedExchanges(cost, exchanges))
	dependents := slices.DeleteFunc(slices.Clone(all), func(d dependent) bool { return !caller.MaySee(d.VHost) })
	affected := withRerouted(cost.Queues, dependents)
	for _, d := range dependents {
		p.Dependents = append(p.Dependents, d.Dependent)
	}
	for i := range affected {
		p.add(affected[i].Losses)
		p.Queues = append(p.Queues, affected[i].shown())
	}
	slices.SortStableFunc(p.Queues, func(a, b Queue) int {
		return cmp.Or(
			cmp.Compare(b.Lost, a.Lost), cmp.Compare(b.RetainedLost, a.RetainedLost),
			cmp.Compare(b.DeadLettered+b.AtRisk, a.DeadLettered+a.AtRisk), cmp.Compare(b.ConsumersCutOff, a.ConsumersCutOff),
		)
	})
	p.QueueCount, p.DependentCount = len(p.Queues), len(p.Dependents)
	p.LocksOut = !caller.IsExternal && hasAdministrator(cost.Before) && !hasAdministrator(cost.Plan.State)
	p.Consequences = slices.Concat(
		ofMessages(p, affected), ofClients(p), ofDependents(dependents, len(all)-len(dependents)), ofDefinitions(e),
		ofLinks(cost, e, exchanges), ofAccess(p, cost.Plan, e, caller), ofDoubts(p, cost),
	)
	isCovered = p.seal(digestOf(p, e, affected, all), agreed)
	p.trim()
	return p, isCovered
}

// Add joins the preview of a further request of the same command. The sum of several names no plan.
func (p *Preview) Add(other *Preview) {
	p.Plan = ""
	if len(p.Changes)+p.QueueCount == 0 && p.ConnectionsClosed == 0 {
		p.Plan = other.Plan
	}
	p.add(other.Losses)
	p.ConnectionsClosed += other.ConnectionsClosed
	p.LocksOut = p.LocksOut || other.LocksOut
	p.Consequences = append(p.Consequences, other.Consequences...)
	p.Changes = append(p.Changes, other.Changes...)
	p.Dependents, p.DependentCount = append(p.Dependents, other.Dependents...), p.DependentCount+other.DependentCount
	p.Queues, p.QueueCount = append(p.Queues, other.Queues...), p.QueueCount+other.QueueCount
	p.Consumers = append(p.Consumers, other.Consumers...)
	p.trim()
}

// Nothing returns the preview of an action that has no effect.
func Nothing() *Preview {
	p := new(Preview)
	p.trim()
	return p
}

// trim bounds the lists, and keeps an empty one from being encoded as null.
func (p *Preview) trim() {
	p.Dependents, p.Queues, p.Consumers = head(p.Dependents, maxListed), head(p.Queues, maxListed), head(p.Consumers, maxListed)
	p.Consequences, p.Changes = head(p.Consequences, len(p.Consequences)), head(p.Changes, len(p.Changes))
}

func head[T any](list []T, most int) []T {
	if list == nil {
		return []T{}
	}
	return list[:min(len(list), most)]
}
