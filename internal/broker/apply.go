package broker

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/broker/history"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/broker/routing"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/router"
)

// applier makes one plan live, in two steps with the commit between them.
// prepare adds the records to the batch and builds the new objects; install shows
// them to publishers.
type applier struct {
	*Broker
	plan  *topology.Plan
	batch *queue.Batch
	// recovered is set if the plan restores what the store holds already.
	recovered *recoveredStreams

	newVHosts    map[string]*vhost
	newQueues    map[string]*queue.Queue // by key
	newExchanges map[string]*routing.Exchange
	// releases free what has been dropped, once nothing can find it.
	releases []func()
	// rulesChanged lists the vhosts whose policies change.
	rulesChanged  map[string]bool
	accessChanged bool
}

// apply is called with b.changing held, and commits the batch.
func (b *Broker) apply(plan *topology.Plan, batch *queue.Batch, recovered *recoveredStreams) {
	a := applier{
		Broker: b, plan: plan, batch: batch, recovered: recovered,
		newVHosts:    make(map[string]*vhost),
		newQueues:    make(map[string]*queue.Queue),
		newExchanges: make(map[string]*routing.Exchange),
		rulesChanged: make(map[string]bool),
	}
	// This comes before the batch locks any history, for which a publisher that has
	// passed a queue's gate may be waiting.
	for _, change := range plan.Changes {
		if def, ok := change.Old.(*topology.Queue); ok && change.New == nil && b.queuesByID[def.ID] != nil {
			b.queuesByID[def.ID].BeginDrop()
		}
	}
	for _, change := range plan.Changes {
		if recovered == nil {
			a.record(change)
		}
		a.prepare(change)
	}
	// The batch keeps its histories locked meanwhile, so live messages follow a backfill directly.
	receipt := batch.CommitThen(func() {
		a.install()
		b.state.Store(plan.State)
	})
	b.lastChange = max(b.lastChange, receipt.Ticket())
	if !receipt.Done(nil) {
		b.backfills = append(slices.DeleteFunc(b.backfills, func(r queue.Receipt) bool { return r.Done(nil) }), receipt)
	}
	for _, release := range a.releases {
		release()
	}
	// Only now, so that what is due already finds its bindings.
	for _, q := range a.newQueues {
		if server := q.Server(); server != nil {
			server.Start()
		}
	}
	b.movers.TopologyChanged()
	b.changes.Announce()
	b.followEventExchange(plan.State)
	if a.accessChanged {
		b.clients.review(plan.State)
	}
}

// record stores a change.
func (a *applier) record(c topology.Change) {
	switch {
	case c.New != nil && a.stores(c.New):
		StoreDefinition(a.batch.Changes(), c.New)
	case c.Old != nil && a.stores(c.Old):
		a.batch.Changes().Delete(recordPrefix + c.Old.Key())
	}
}

// stores is true of transient records too on a node, since they outlive its
// restart on the other nodes.
func (a *applier) stores(r topology.Record) bool { return a.cluster != nil || topology.IsDurable(r) }

func (a *applier) vhost(name string) *vhost {
	if v := a.newVHosts[name]; v != nil {
		return v
	}
	return a.vhosts[name]
}

func (a *applier) queue(vhost, name string) *queue.Queue {
	if q := a.newQueues[(&topology.Queue{VHost: vhost, Name: name}).Key()]; q != nil {
		return q
	}
	return a.vhost(vhost).queues[name]
}

// queueOf finds holding queues too.
func (a *applier) queueOf(def *topology.Queue) *queue.Queue {
	return cmp.Or(a.newQueues[def.Key()], a.queuesByID[def.ID])
}

func (a *applier) exchange(def *topology.Exchange) *routing.Exchange {
	return cmp.Or(a.newExchanges[def.Key()], a.vhost(def.VHost).exchanges[def.Name])
}

func (a *applier) prepare(c topology.Change) {
	added, removed := c.Old == nil, c.New == nil
	switch r := c.Subject().(type) {
	case *topology.VHost:
		if added {
			a.newVHosts[r.Name] = newVHost(a.Broker, r.Name)
		}
		a.accessChanged = a.accessChanged || removed
	case *topology.User, *topology.Permission, *topology.TopicPermission:
		a.accessChanged = true
	case *topology.Policy:
		a.rulesChanged[r.VHost] = true
		if keys := a.plan.NotInEffect(r.Definition.Table()); len(keys) > 0 && !removed {
			a.log.Warn("Policy keys are stored but not in effect", "vhost", r.VHost, "policy", r.Name, "keys", keys)
		}
		if surprises := r.Surprises(); len(surprises) > 0 && !removed && a.recovered == nil {
			a.log.Warn("Policy may not apply as expected", "vhost", r.VHost, "policy", r.Name, "it", strings.Join(surprises, "; and "))
		}
	case *topology.Queue:
		switch {
		case added:
			a.newQueues[r.Key()] = a.host.New(a.vhost(r.VHost), r, a.queueStreams(r))
		case removed:
			a.dropQueue(r)
		default:
			a.alterQueue(c.Old.(*topology.Queue), r)
		}
	case *topology.Exchange:
		switch {
		case added:
			a.newExchanges[r.Key()] = a.vhost(r.VHost).table.NewExchange(r, a.historyStream(r))
		case a.exchange(r).History == nil:
		case removed:
			a.dropHistory(r, a.exchange(r).History)
		default:
			a.alterHistory(c.Old.(*topology.Exchange), r, a.exchange(r).History)
		}
	case *topology.Binding:
		v := a.vhost(r.VHost)
		if source := v.exchanges[r.Source]; added && source != nil && source.History != nil {
			var destination *queue.Queue
			if !r.ToExchange {
				destination = a.queue(r.VHost, r.Destination)
			}
			v.table.Backfill(a.batch, source, r, destination)
		}
	}
}

// dropQueue ends an unreplicated queue's streams. A replica is the cluster's to end.
func (a *applier) dropQueue(def *topology.Queue) {
	q := a.queueOf(def)
	if q.Streams() != nil {
		a.forgetStreams(def)
	}
	a.releases = append(a.releases, q.Drop(a.batch.Changes()))
}

// historyStream returns the durable copy for an exchange's history, or nil if it is to have none.
func (a *applier) historyStream(def *topology.Exchange) *store.Stream {
	if !history.IsDurable(def) {
		return nil
	}
	return a.durableStreams(def, 1)[0]
}

// dropHistory drops a history's durable copy, if it has one.
func (a *applier) dropHistory(def *topology.Exchange, h *history.History) {
	if stream := h.SetStream(a.batch, nil); stream != nil {
		a.batch.Changes().Drop(stream)
		a.forgetStreams(def)
		a.releases = append(a.releases, stream.Release)
	}
}

// install makes the changes one by one. So it looks for a vhost among the live
// ones, where a later one of the same name is not yet.
func (a *applier) install() {
	// Policies go first, so that a new queue has its limits before its first message.
	for name := range a.rulesChanged {
		a.vhost(name).loadPolicies(a.plan.State)
	}
	for _, c := range a.plan.Changes {
		var err error
		switch {
		case c.Old == nil:
			err = a.add(c.New)
		case c.New == nil:
			a.remove(c.Old)
		default:
			err = a.replace(c.Old, c.New)
		}
		if err != nil {
			// The plan has checked all that the router checks.
			a.log.Error("Declared object could not be made live", "object", fmt.Sprintf("%+v", c.New), "error", err)
		}
	}
}

func (a *applier) replace(old, record topology.Record) error {
	switch r := record.(type) {
	case *topology.Queue:
		q := a.queuesByID[r.ID]
		q.Redefine(r)
		if !r.Arguments.Table().Equal(old.(*topology.Queue).Arguments.Table()) {
			a.vhosts[r.VHost].configureQueue(q)
		}
	case *topology.Exchange:
		v := a.vhosts[r.VHost]
		if !r.Arguments.Table().Equal(old.(*topology.Exchange).Arguments.Table()) {
			v.configureExchange(v.exchanges[r.Name], r)
			return v.table.Router.SetArguments(r.Name, r.Arguments.Table())
		}
	}
	return nil
}

func (a *applier) add(record topology.Record) error {
	switch r := record.(type) {
	case *topology.VHost:
		a.editTables(func() { a.vhosts[r.Name] = a.newVHosts[r.Name] })
	case *topology.Exchange:
		if r.Name == "" {
			return nil // every router has it
		}
		v, x := a.vhosts[r.VHost], a.newExchanges[r.Key()]
		if err := v.table.Router.AddExchange(r.Name, router.Type(r.Type), r.Arguments.Table(), x); err != nil {
			return err
		}
		v.configureExchange(x, r)
		a.editTables(func() { v.exchanges[r.Name] = x })
	case *topology.Queue:
		v, q := a.vhosts[r.VHost], a.newQueues[r.Key()]
		if r.IsHolding() {
			// No policy applies to it, and no name leads to it.
			a.editTables(func() { a.queuesByID[r.ID] = q })
			v.table.Router.SetHolder(r.HoldsFor, q)
			return nil
		}
		v.configureQueue(q)
		a.editTables(func() { v.queues[r.Name], a.queuesByID[r.ID] = q, q })
		a.clients.noteOwned(r, true)
		return v.table.Router.AddQueue(r.Name, q)
	case *topology.Binding:
		_, err := a.vhosts[r.VHost].table.Router.Bind(r.ForRouter())
		return err
	}
	return nil
}

func (a *applier) remove(record topology.Record) {
	switch r := record.(type) {
	case *topology.VHost:
		a.editTables(func() { delete(a.vhosts, r.Name) })
	case *topology.Exchange:
		v := a.vhosts[r.VHost]
		v.table.Router.RemoveExchange(r.Name)
		a.editTables(func() { delete(v.exchanges, r.Name) })
	case *topology.Queue:
		v := a.vhosts[r.VHost]
		if r.IsHolding() {
			v.table.Router.ClearHolder(r.HoldsFor)
			a.editTables(func() { delete(a.queuesByID, r.ID) })
			return
		}
		v.table.Router.RemoveQueue(r.Name)
		a.editTables(func() {
			delete(v.queues, r.Name)
			delete(a.queuesByID, r.ID)
		})
		a.clients.noteOwned(r, false)
	case *topology.Binding:
		a.vhosts[r.VHost].table.Router.Unbind(r.ForRouter())
	}
}

// editTables edits the tables that lookups read.
func (a *applier) editTables(edit func()) {
	a.live.Lock()
	defer a.live.Unlock()
	edit()
}

func (a *applier) forgetStreams(owner topology.Record) {
	if topology.IsDurable(owner) {
		a.batch.Changes().Delete(streamsPrefix + owner.Key())
	}
}
