package preview

import (
	"maps"
	"slices"

	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/router"
)

// Dependent is something that goes with what is changed, or that stays and relies on it.
type Dependent struct {
	Object
	// Effect can follow the object's name in a sentence.
	Effect string `json:"effect"`
}

// The effects on a dependent.
const (
	goesToo           = "is deleted with it"
	becomesTransient  = "no longer survives a restart"
	losesDeadLetters  = "loses its dead-letter exchange"
	losesDeadRoute    = "loses a route of its dead letters"
	losesDelayedRoute = "loses a route of its delayed messages"
	losesAlternate    = "loses its alternate exchange"
	namesIt           = "names it"
	losesEnd          = "loses its source or its destination"
	stops             = "stops, since it has this user's rights"
)

type dependent struct {
	Dependent
	// queue is the one that is rerouted by this, if any.
	queue *topology.Queue
	// isFleeting is set for what clients make and drop all the time.
	isFleeting bool
}

// removals are what a plan takes out of a vhost that stays.
type removals struct {
	queues, exchanges, upstreams map[string]bool
	// keys has the routing keys of the removed bindings, by their source.
	keys map[string][]string
}

func dependentsOf(plan *topology.Plan, e edits) (found []dependent) {
	fleeting, byVHost := make(map[Object]bool), make(map[string]*removals)
	for _, c := range slices.Concat(e.asked, e.entailed) {
		if q, ok := c.Old.(*topology.Queue); ok && isFleeting(q) {
			fleeting[Identify(q)] = true
		}
		if vhost, ok := topology.VHostOf(c.Old); ok && c.New == nil && plan.VHost(vhost) != nil {
			if byVHost[vhost] == nil {
				byVHost[vhost] = &removals{make(map[string]bool), make(map[string]bool), make(map[string]bool), make(map[string][]string)}
			}
			byVHost[vhost].note(c.Old)
		}
	}
	for _, vhost := range slices.Sorted(maps.Keys(byVHost)) {
		found = append(found, byVHost[vhost].dependentsIn(plan, vhost)...)
	}
	for _, c := range e.entailed {
		d := dependent{Dependent: Dependent{Identify(c.Old), goesToo}}
		switch r := c.Old.(type) {
		case *topology.Queue: // it is among the queues
			continue
		case *topology.Exchange:
			d.isFleeting = r.AutoDelete
		case *topology.Binding:
			switch {
			case c.New != nil && !r.Durable:
				continue
			case c.New != nil:
				d.Effect = becomesTransient
			case !r.ToExchange:
				d.queue = plan.Queue(r.VHost, r.Destination)
			}
			d.isFleeting = !r.Durable || !r.ToExchange && fleeting[Object{KindQueue, r.VHost, r.Destination}]
		case *topology.Parameter:
			if r.IsPermit() {
				link := plan.Permitted(r)
				if link == nil || slices.ContainsFunc(e.asked, func(c topology.Change) bool { return c.New == topology.Record(link) }) {
					continue
				}
				d.Dependent = Dependent{Identify(link), stops}
			}
		}
		found = append(found, d)
	}
	return found
}

func isFleeting(q *topology.Queue) bool { return !q.Durable || q.AutoDelete }

func (r *removals) note(gone topology.Record) {
	switch gone := gone.(type) {
	case *topology.Queue:
		r.queues[gone.Name] = true
		r.keys[""] = append(r.keys[""], gone.Name) // its binding from the default exchange
	case *topology.Exchange:
		r.exchanges[gone.Name] = true
	case *topology.Binding:
		r.keys[gone.Source] = append(r.keys[gone.Source], string(gone.RoutingKey))
	case *topology.Parameter:
		if gone.Component == links.ComponentUpstream || gone.Component == links.ComponentUpstreamSet {
			r.upstreams[gone.Name] = true
		}
	}
}

// dependentsIn returns what stays in a vhost, and refers to something that goes.
func (r *removals) dependentsIn(plan *topology.Plan, vhost string) (found []dependent) {
	if len(r.keys)+len(r.exchanges)+len(r.upstreams) == 0 {
		return nil
	}
	add := func(record topology.Record, effect string) {
		q, _ := record.(*topology.Queue)
		found = append(found, dependent{Dependent{Identify(record), effect}, q, q != nil && isFleeting(q)})
	}
	policies := policiesIn(plan.State, vhost)
	for q := range plan.Queues(vhost) {
		switch options := policy.ForQueue(q.Type, q.Arguments.Table(), policies.Applied(q.Type, q.Name)); {
		case !options.DeadLetter:
		case r.exchanges[options.DeadLetterExchange]:
			add(q, losesDeadLetters)
		case r.cutsDeadLetters(plan.Exchange(vhost, options.DeadLetterExchange), options):
			add(q, losesDeadRoute)
		}
	}
	for x := range plan.Exchanges(vhost) {
		if name, ok := policy.Alternate(x.Arguments.Table(), policies.Applied(policy.Exchange, x.Name)); ok && x.Name != "" && r.exchanges[name] {
			add(x, losesAlternate)
		}
		if x.IsDelayed() && len(r.keys[x.Name]) > 0 { // they are routed when they are due
			add(x, losesDelayedRoute)
		}
	}
	for p := range plan.Policies(false, vhost) {
		if r.isNamedBy(p) {
			add(p, namesIt)
		}
	}
	for p := range plan.Parameters() { // a shovel's ends may be in any vhost
		if p.Component != links.ComponentShovel {
			continue
		}
		if s, err := links.ParseShovel(p.Name, p.Value); err == nil && (r.hasEnd(s.Source, vhost) || r.hasEnd(s.Destination, vhost)) {
			add(p, losesEnd)
		}
	}
	return found
}

// cutsDeadLetters tells whether a binding goes that a queue's dead letters may take from x, which may be nil.
func (r *removals) cutsDeadLetters(x *topology.Exchange, options *policy.QueueOptions) bool {
	switch {
	case x == nil:
		return false
	case options.HasDeadLetterKey && x.Routing() == router.Direct:
		return slices.Contains(r.keys[x.Name], options.DeadLetterKey)
	}
	return x.Name != "" && len(r.keys[x.Name]) > 0
}

func (r *removals) isNamedBy(p *topology.Policy) bool {
	for _, f := range p.Definition {
		name, _ := f.Value.Text()
		switch f.Name {
		case "dead-letter-exchange", "alternate-exchange":
			if r.exchanges[name] {
				return true
			}
		case policy.OneUpstream, policy.UpstreamSet:
			if r.upstreams[name] || name == links.AllUpstreams && len(r.upstreams) > 0 {
				return true
			}
		}
	}
	return false
}

// hasEnd tells whether an end of a shovel is among the removals, which are those of vhost.
func (r *removals) hasEnd(end links.ShovelEnd, vhost string) bool {
	isHere := slices.ContainsFunc(end.URIs, func(uri links.URI) bool { return uri.IsLocal() && uri.VHost == vhost })
	return isHere && (r.queues[end.Queue] || end.Exchange != nil && r.exchanges[*end.Exchange])
}

// withRerouted adds the queues that are affected only as dependents.
func withRerouted(queues []QueueCost, dependents []dependent) []QueueCost {
	queues = slices.Clip(queues)
	listed := make(map[uint64]bool, len(queues))
	for i := range queues {
		listed[queues[i].Queue.ID] = true
	}
	for _, d := range dependents {
		if d.queue != nil && !listed[d.queue.ID] {
			listed[d.queue.ID] = true
			queues = append(queues, QueueCost{Queue: d.queue, Effect: Rerouted})
		}
	}
	return queues
}
