// Package router holds the exchanges and bindings of one virtual host and finds
// the queues that a message goes to. It does no I/O, and knows queues and
// exchanges only by name and by the caller's handles, Q and X. Flags,
// durability, history and the keeping of delayed messages are the caller's.
//
// Both ends of a binding always exist: removing one removes the binding.
// A route that starts after a change has returned sees that change.
//
// Any goroutine may call any method. Changes share one lock that
// routing never takes. Routing read-locks one shard of the name table or one
// exchange at a time, and no lock at all when it repeats the last route.
// A caller that validates, logs and then makes a change must itself keep other
// changes from coming between; the change then cannot fail.
package router

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/tidwall/btree"

	"github.com/stowmq/stowmq/internal/amqp"
)

var (
	errExists   = errors.New("already exists")
	errNotFound = errors.New("not found")
)

// Router is the routing table of one virtual host.
type Router[Q, X comparable] struct {
	queues, exchanges names[*node[Q, X]]
	holders           names[*node[Q, X]] // by their exchanges' names
	// generation rises after each change, which makes remembered routes stale.
	generation atomic.Uint64

	mu     sync.Mutex
	lastID uint64
}

// node is a queue or an exchange. Only its list of bindings changes.
type node[Q, X comparable] struct {
	id       uint64
	name     string
	queue    Q
	exchange *exchange[Q, X] // nil for a queue

	incoming bindingList[Q, X] // guarded by Router.mu
}

func (n *node[Q, X]) destination() Destination {
	return Destination{Name: n.name, IsExchange: n.exchange != nil}
}

type exchange[Q, X comparable] struct {
	handle X
	delays bool
	// outgoing is guarded by Router.mu.
	outgoing *btree.BTreeG[*binding[Q, X]]

	mu        sync.RWMutex
	kind      Type          // by which it routes; changes under Router.mu too
	matcher   matcher[Q, X] // nil for the default exchange
	alternate *string
}

func newExchange[Q, X comparable](handle X, kind Type, args amqp.Table, m matcher[Q, X]) *exchange[Q, X] {
	return &exchange[Q, X]{
		handle: handle, delays: kind == Delayed, kind: kind.Routing(args), matcher: m,
		outgoing: btree.NewBTreeGOptions((*binding[Q, X]).isBefore, btree.Options{NoLocks: true}),
	}
}

// New returns a router that has only the default exchange, which is named ""
// and routes to the queue that the key names.
func New[Q, X comparable](defaultExchange X) *Router[Q, X] {
	r := &Router[Q, X]{}
	r.exchanges.put("", &node[Q, X]{id: r.newID(), exchange: newExchange[Q](defaultExchange, Direct, nil, nil)})
	return r
}

// newID never returns 0, nor the same id twice.
func (r *Router[Q, X]) newID() uint64 {
	r.lastID++
	return r.lastID
}

// finishChange ends what r.mu.Lock began.
func (r *Router[Q, X]) finishChange() {
	r.generation.Add(1)
	r.mu.Unlock()
}

// AddQueue adds a queue, or fails if the name is taken.
func (r *Router[Q, X]) AddQueue(name string, handle Q) error {
	return r.add(Queue(name), &node[Q, X]{queue: handle})
}

// AddExchange adds an exchange. It fails if the name is taken, or as ValidateExchange does.
// It does not read the alternate-exchange argument: see SetAlternate.
func (r *Router[Q, X]) AddExchange(name string, kind Type, args amqp.Table, handle X) error {
	m, err := newMatcher[Q, X](kind, args)
	if err != nil {
		return err
	}
	return r.add(Exchange(name), &node[Q, X]{exchange: newExchange(handle, kind, args, m)})
}

func (r *Router[Q, X]) add(d Destination, n *node[Q, X]) error {
	r.mu.Lock()
	defer r.finishChange()
	if r.find(d) != nil {
		return fmt.Errorf("%v: %w", d, errExists)
	}
	n.id, n.name = r.newID(), d.Name
	r.namesOf(d).put(d.Name, n)
	return nil
}

// RemoveQueue removes a queue, if it exists, and its bindings.
func (r *Router[Q, X]) RemoveQueue(name string) { r.remove(Queue(name)) }

// RemoveExchange removes an exchange, if it exists, and the bindings from and
// to it. The default exchange stays.
func (r *Router[Q, X]) RemoveExchange(name string) {
	if name != "" {
		r.remove(Exchange(name))
	}
}

func (r *Router[Q, X]) remove(d Destination) {
	r.mu.Lock()
	defer r.finishChange()
	n := r.find(d)
	if n == nil {
		return
	}
	r.namesOf(d).delete(d.Name)
	for len(n.incoming) > 0 {
		n.incoming[len(n.incoming)-1].unlink()
	}
	if n.exchange != nil {
		for _, b := range n.exchange.outgoing.Items() {
			b.unlink()
		}
	}
}

// SetAlternate names the exchange that gets the messages for which an exchange
// has no matching binding. The alternate need not exist, and "" is the default
// exchange. It fails if the first exchange is missing.
func (r *Router[Q, X]) SetAlternate(exchange, alternate string) error {
	return r.setAlternate(exchange, &alternate)
}

// ClearAlternate undoes SetAlternate.
func (r *Router[Q, X]) ClearAlternate(exchange string) error { return r.setAlternate(exchange, nil) }

func (r *Router[Q, X]) setAlternate(name string, alternate *string) error {
	r.mu.Lock()
	defer r.finishChange()
	n, err := r.require(Exchange(name))
	if err != nil {
		return err
	}
	n.exchange.mu.Lock()
	defer n.exchange.mu.Unlock()
	n.exchange.alternate = alternate
	return nil
}

func (r *Router[Q, X]) namesOf(d Destination) *names[*node[Q, X]] {
	if d.IsExchange {
		return &r.exchanges
	}
	return &r.queues
}

func (r *Router[Q, X]) find(d Destination) *node[Q, X] { return r.namesOf(d).get(d.Name) }

func (r *Router[Q, X]) require(d Destination) (*node[Q, X], error) {
	if n := r.find(d); n != nil {
		return n, nil
	}
	return nil, fmt.Errorf("%v: %w", d, errNotFound)
}
