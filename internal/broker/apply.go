package broker

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/router"
)

// applier makes one plan live, in two steps with the commit between them.
// prepare stages the records and builds the new objects; install shows them to
// publishers.
type applier struct {
	*Broker
	plan  *topology.Plan
	stage *Stage
	// recovered is set if the plan restores what the store holds already.
	recovered *recoveredStreams

	newVHosts    map[string]*vhost
	newQueues    map[string]*Queue // by key
	newExchanges map[string]*Exchange
	newHolders   []*Queue
	// dropped are the plain queues that are deleted, each of them entered.
	dropped []*service
	// discarded are the streams of histories that no longer have one.
	discarded []*store.Stream
	// rulesChanged lists the vhosts whose policies change.
	rulesChanged  map[string]bool
	accessChanged bool
}

// apply is called with b.changing held.
func (b *Broker) apply(plan *topology.Plan, stage *Stage, recovered *recoveredStreams) {
	a := applier{
		Broker: b, plan: plan, stage: stage, recovered: recovered,
		newVHosts:    make(map[string]*vhost),
		newQueues:    make(map[string]*Queue),
		newExchanges: make(map[string]*Exchange),
		rulesChanged: make(map[string]bool),
	}
	for _, change := range plan.Changes {
		if recovered == nil {
			a.record(change)
		}
		a.prepare(change)
	}
	a.stage.write()
	a.install()
	b.state.Store(plan.State)
	if receipt := a.stage.Receipt(); receipt != nil {
		b.replays = append(slices.DeleteFunc(b.replays, func(r *Receipt) bool { return r.Done(nil) }), receipt)
	}
	// This ends the hold on history, so live messages follow a replay directly.
	b.lastChange = max(b.lastChange, a.stage.Finish())
	if a.accessChanged {
		b.clients.review(plan.State)
	}
}

// record stores a change.
func (a *applier) record(c topology.Change) {
	switch {
	case c.New != nil && a.stores(c.New):
		a.stage.batch.Put(recordPrefix+c.New.Key(), topology.Encode(c.New))
	case c.Old != nil && a.stores(c.Old):
		a.stage.batch.Delete(recordPrefix + c.Old.Key())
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

func (a *applier) queue(vhost, name string) *Queue {
	if q := a.newQueues[(&topology.Queue{VHost: vhost, Name: name}).Key()]; q != nil {
		return q
	}
	return a.vhost(vhost).queues[name]
}

// queueOf finds holding queues too.
func (a *applier) queueOf(def *topology.Queue) *Queue {
	return cmp.Or(a.newQueues[def.Key()], a.queuesByID[def.ID])
}

func (a *applier) exchange(def *topology.Exchange) *Exchange {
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
	case *topology.Queue:
		switch {
		case added:
			a.newQueues[r.Key()] = newQueue(a.vhost(r.VHost), r, a.queueStreams(r))
		case removed:
			a.dropQueue(r)
		default:
			a.alterQueue(c.Old.(*topology.Queue), r)
		}
	case *topology.Exchange:
		if added {
			a.newExchanges[r.Key()] = a.newExchange(r)
		} else if h := a.exchange(r).history; h != nil && removed {
			a.dropHistory(r, h)
		} else if h != nil {
			a.alterHistory(c.Old.(*topology.Exchange), r, h)
		}
	case *topology.Binding:
		if source := a.vhost(r.VHost).exchanges[r.Source]; added && source != nil && source.history != nil {
			a.replay(source.history, r)
		}
	}
}

// dropQueue ends a plain queue. A replicated one is the cluster's to end.
func (a *applier) dropQueue(def *topology.Queue) {
	if s := a.queueOf(def).enter(); s != nil {
		_, _ = s.core.Retire(false, false) // fails only if the caller has retired it
		a.dropStreams(def, s.streams...)
		a.dropped = append(a.dropped, s)
	}
}

func (a *applier) newExchange(def *topology.Exchange) *Exchange {
	x := &Exchange{isInternal: def.Internal}
	if def.Routing() == router.RecentHistory {
		x.history = a.openHistory(def)
	}
	return x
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
	// Only now, so that what is due already finds its bindings.
	for _, q := range a.newHolders {
		q.service.Load().wakeSchedule()
	}
	for _, s := range a.dropped {
		s.core.Release()
		s.queue.eraseIDs()
		s.queue.leave()
	}
	for _, stream := range a.discarded {
		stream.Release()
	}
}

func (a *applier) replace(old, record topology.Record) error {
	switch r := record.(type) {
	case *topology.Queue:
		q := a.queuesByID[r.ID]
		if q.record.Store(r); !r.Arguments.Table().Equal(old.(*topology.Queue).Arguments.Table()) {
			q.configure()
		}
	case *topology.Exchange:
		if v := a.vhosts[r.VHost]; !r.Arguments.Table().Equal(old.(*topology.Exchange).Arguments.Table()) {
			v.configureExchange(v.exchanges[r.Name], r)
			return v.router.SetArguments(r.Name, r.Arguments.Table())
		}
	}
	return nil
}

func (a *applier) add(record topology.Record) error {
	switch r := record.(type) {
	case *topology.VHost:
		a.publish(func() { a.vhosts[r.Name] = a.newVHosts[r.Name] })
	case *topology.Exchange:
		if r.Name == "" {
			return nil // every router has it
		}
		v, x := a.vhosts[r.VHost], a.newExchanges[r.Key()]
		if err := v.router.AddExchange(r.Name, router.Type(r.Type), r.Arguments.Table(), x); err != nil {
			return err
		}
		v.configureExchange(x, r)
		a.publish(func() { v.exchanges[r.Name] = x })
	case *topology.Queue:
		v, q := a.vhosts[r.VHost], a.newQueues[r.Key()]
		if r.IsHolding() {
			a.addHolder(q)
			return nil
		}
		q.configure()
		a.publish(func() { v.queues[r.Name], a.queuesByID[r.ID] = q, q })
		a.clients.noteOwned(r, true)
		a.Counters.QueuesCreated.Add(1)
		return v.router.AddQueue(r.Name, q)
	case *topology.Binding:
		_, err := a.vhosts[r.VHost].router.Bind(r.ForRouter())
		return err
	}
	return nil
}

func (a *applier) remove(record topology.Record) {
	switch r := record.(type) {
	case *topology.VHost:
		a.publish(func() { delete(a.vhosts, r.Name) })
	case *topology.Exchange:
		v := a.vhosts[r.VHost]
		v.router.RemoveExchange(r.Name)
		a.publish(func() { delete(v.exchanges, r.Name) })
	case *topology.Queue:
		v, q := a.vhosts[r.VHost], a.queuesByID[r.ID]
		if q.deleted.Store(true); r.IsHolding() {
			a.removeHolder(q)
			return
		}
		v.router.RemoveQueue(r.Name)
		a.publish(func() {
			delete(v.queues, r.Name)
			delete(a.queuesByID, r.ID)
		})
		q.expiry.stop()
		if q.proxy != nil {
			q.proxy.Close()
		}
		a.clients.noteOwned(r, false)
		a.Counters.QueuesDeleted.Add(1)
	case *topology.Binding:
		a.vhosts[r.VHost].router.Unbind(r.ForRouter())
	}
}

// publish edits the tables that lookups read.
func (a *applier) publish(edit func()) {
	a.live.Lock()
	defer a.live.Unlock()
	edit()
}

func (a *applier) dropStreams(owner topology.Record, streams ...*store.Stream) {
	for _, stream := range streams {
		a.stage.batch.Drop(stream)
	}
	if topology.IsDurable(owner) {
		a.stage.batch.Delete(streamsPrefix + owner.Key())
	}
}
