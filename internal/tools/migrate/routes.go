package migrate

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/router"
)

// builtIn are the exchanges that every vhost has and no export lists.
var builtIn = map[string]router.Type{
	"amq.direct": router.Direct, "amq.fanout": router.Fanout, "amq.topic": router.Topic, "amq.headers": router.Headers,
	"amq.match": router.Headers, "amq.rabbitmq.trace": router.Topic, "amq.rabbitmq.log": router.Topic, "amq.rabbitmq.event": router.Topic,
}

// exchange is one exchange of a layout.
type exchange struct {
	definitions.Exchange
	// routing is the type by whose rules it matches its bindings.
	routing      router.Type
	bindings     []definitions.Binding
	alternate    string
	hasAlternate bool
	// byKey, once it is needed, finds the bindings that a key matches, by their index.
	byKey *router.Router[int, struct{}]
}

func exchangeObject(vhost, name string) definitions.Object {
	return definitions.Object{Kind: "exchange", VHost: vhost, Name: name}
}

func (l *layout) wire(w *wiring, vhosts []string) {
	all := slices.DeleteFunc(slices.Clone(w.Exchanges), func(x definitions.Exchange) bool { return !slices.Contains(vhosts, x.VHost) })
	for _, vhost := range vhosts {
		for name, kind := range builtIn {
			all = append(all, definitions.Exchange{VHost: vhost, Name: name, Type: string(kind), Durable: true})
		}
	}
	for _, defined := range all {
		x := &exchange{Exchange: defined, routing: router.Type(defined.Type).Routing(defined.Arguments)}
		// A policy that is in doubt is also refused, and named for that.
		winners, _ := l.winners(l.policies[x.VHost], policy.Exchange, x.Name)
		x.alternate, x.hasAlternate = policy.Alternate(x.Arguments, policy.Apply(winners[0], nil))
		l.exchanges[exchangeObject(x.VHost, x.Name)] = x
	}
	for _, b := range w.Bindings {
		if x := l.exchanges[exchangeObject(b.VHost, b.Source)]; x != nil {
			x.bindings = append(x.bindings, b)
		}
	}
}

// routeStart is where messages are sent. Without a key, each has its own.
type routeStart struct {
	vhost, exchange, key string
	hasKey               bool
}

// step is a binding, or the way to an alternate exchange, that a message may take.
type step struct {
	from      string
	routing   router.Type
	to        definitions.Object
	key, args string
}

func (x *exchange) step(b definitions.Binding) step {
	return step{x.Name, x.routing, definitions.Object{Kind: b.DestinationType, VHost: b.VHost, Name: b.Destination}, b.RoutingKey, b.Arguments.Key()}
}

// route is all the ways that messages may take from one start.
type route struct {
	steps map[step]bool
	// queues are those that they may reach, by name.
	queues []definitions.Object
}

// deadLetterRoute has no queues if the queue's dead letters are dropped.
func (l *layout) deadLetterRoute(t *treatment) *route {
	if !t.DeadLetter {
		return new(route)
	}
	start := routeStart{t.queue.VHost, t.DeadLetterExchange, t.DeadLetterKey, t.HasDeadLetterKey}
	if l.routes[start] == nil {
		l.routes[start] = l.follow(start)
	}
	return l.routes[start]
}

func (l *layout) follow(start routeStart) *route {
	r, reached := &route{steps: make(map[step]bool)}, make(map[definitions.Object]bool)
	first := exchangeObject(start.vhost, start.exchange)
	seen := map[definitions.Object]bool{first: true}
	for next := []definitions.Object{first}; len(next) > 0; next = next[1:] {
		for _, s := range l.stepsFrom(next[0].Name, start) {
			r.steps[s] = true
			if l.queues[s.to] != nil {
				reached[s.to] = true
			} else if l.exchanges[s.to] != nil && !seen[s.to] {
				seen[s.to], next = true, append(next, s.to)
			}
		}
	}
	r.queues = slices.SortedFunc(maps.Keys(reached), compareObjects)
	return r
}

func (l *layout) stepsFrom(name string, start routeStart) (steps []step) {
	if name == "" {
		// Without a key of their own, dead letters would mostly return to their queue.
		if to := queueObject(start.vhost, start.key); l.queues[to] != nil {
			steps = append(steps, step{to: to})
		}
		return steps
	}
	x := l.exchanges[exchangeObject(start.vhost, name)]
	if x == nil {
		return nil
	}
	bindings, isCertain := x.bindings, x.routing == router.Fanout
	if start.hasKey && (x.routing == router.Direct || x.routing == router.Topic) {
		bindings, isCertain = x.matching(start.key), true
	}
	for _, b := range bindings {
		steps = append(steps, x.step(b))
	}
	if x.hasAlternate && (len(steps) == 0 || !isCertain) {
		steps = append(steps, step{from: name, to: exchangeObject(start.vhost, x.alternate)})
	}
	return steps
}

// matching returns the bindings of a direct or topic exchange that a key matches.
func (x *exchange) matching(key string) (found []definitions.Binding) {
	if x.byKey == nil {
		// None of this fails: the names differ, and these two types take any binding.
		x.byKey = router.New[int](struct{}{})
		_ = x.byKey.AddExchange(x.Name, x.routing, nil, struct{}{})
		for i, b := range x.bindings {
			end := strconv.Itoa(i)
			_ = x.byKey.AddQueue(end, i)
			_, _ = x.byKey.Bind(router.Binding{Source: x.Name, Destination: router.Queue(end), Key: b.RoutingKey})
		}
	}
	var result router.Result[int, struct{}]
	x.byKey.Route(&router.Message{Exchange: []byte(x.Name), Key: []byte(key)}, &result)
	for _, i := range result.Queues {
		found = append(found, x.bindings[i])
	}
	return found
}

// covers tells whether messages may take every way on r that they may take on other.
func (r *route) covers(other *route) bool {
	for s := range other.steps {
		if !r.steps[s] {
			return false
		}
	}
	return true
}

func compareObjects(a, b definitions.Object) int {
	return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
}
