package router

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/stowmq/stowmq/internal/amqp"
)

// Destination names a queue or an exchange.
type Destination struct {
	Name       string
	IsExchange bool
}

// Queue returns the queue with this name as a destination.
func Queue(name string) Destination { return Destination{Name: name} }

// Exchange returns the exchange with this name as a destination.
func Exchange(name string) Destination { return Destination{Name: name, IsExchange: true} }

func (d Destination) String() string {
	if d.IsExchange {
		return fmt.Sprintf("exchange %q", d.Name)
	}
	return fmt.Sprintf("queue %q", d.Name)
}

// Binding leads from a source exchange to a destination. The router keeps Args,
// so nobody may change it.
type Binding struct {
	Source      string
	Destination Destination
	Key         string
	Args        amqp.Table
}

// ID returns a string, not always printable, that two bindings share exactly if
// they have the same ends and key, and arguments that are equal in any order.
func (b Binding) ID() string {
	id := append(make([]byte, 0, 128), 'q')
	if b.Destination.IsExchange {
		id[0] = 'e'
	}
	for _, part := range [...]string{b.Source, b.Destination.Name, b.Key} {
		id = append(strconv.AppendInt(id, int64(len(part)), 10), ':')
		id = append(id, part...)
	}
	return string(append(id, b.Args.Key()...))
}

// binding is a Binding in the table. There may be millions, so it is kept to 48 bytes.
type binding[Q, X comparable] struct {
	source, target *node[Q, X]
	key            string
	args           *arguments       // nil if there are none
	index          [listRoles]int32 // its place in each list that holds it
}

type arguments struct {
	table amqp.Table
	key   string // table.Key()
}

func newBinding[Q, X comparable](source, target *node[Q, X], b Binding) *binding[Q, X] {
	// The caller's key may lie among its garbage, and would keep that memory from the system.
	linked := &binding[Q, X]{source: source, target: target, key: strings.Clone(b.Key)}
	if len(b.Args) > 0 {
		linked.args = &arguments{b.Args, b.Args.Key()}
	}
	return linked
}

func (a *arguments) orNone() arguments {
	if a == nil {
		return arguments{}
	}
	return *a
}

// described returns the binding as callers know it.
func (b *binding[Q, X]) described() Binding {
	return Binding{Source: b.source.name, Destination: b.target.destination(), Key: b.key, Args: b.args.orNone().table}
}

// isBefore orders the bindings of one source. Neither is before the other if they have the same ID.
func (b *binding[Q, X]) isBefore(other *binding[Q, X]) bool {
	switch {
	case b.target != other.target:
		return b.target.id < other.target.id
	case b.key != other.key:
		return b.key < other.key
	}
	return b.args.orNone().key < other.args.orNone().key
}

// listRole tells apart the lists that hold a binding at the same time.
type listRole int

const (
	ofTarget listRole = iota
	ofMatcher
	listRoles
)

// bindingList is an unordered list that adds and removes in constant time.
type bindingList[Q, X comparable] []*binding[Q, X]

func (l *bindingList[Q, X]) add(b *binding[Q, X], role listRole) {
	b.index[role] = int32(len(*l))
	*l = append(*l, b)
}

func (l *bindingList[Q, X]) remove(b *binding[Q, X], role listRole) {
	(*l)[len(*l)-1].index[role] = b.index[role]
	*l = swapRemove(*l, int(b.index[role]))
}

func (r *Router[Q, X]) resolve(b Binding) (*binding[Q, X], error) {
	if b.Source == "" || b.Destination == Exchange("") {
		return nil, amqp.Errorf(amqp.AccessRefused, "operation not permitted on the default exchange")
	}
	source, err := r.require(Exchange(b.Source))
	if err != nil {
		return nil, err
	}
	target, err := r.require(b.Destination)
	if err != nil {
		return nil, err
	}
	return newBinding(source, target, b), source.exchange.kind.ValidateBinding(b)
}

// Bind adds a binding and reports whether it is new. It fails
// if an end is missing, and with an *amqp.Error if an end is the default
// exchange or the source's type refuses the binding.
func (r *Router[Q, X]) Bind(b Binding) (added bool, err error) {
	r.mu.Lock()
	defer r.finishChange()
	linked, err := r.resolve(b)
	if err != nil {
		return false, err
	}
	x := linked.source.exchange
	if _, exists := x.outgoing.Get(linked); exists {
		return false, nil
	}
	x.outgoing.Set(linked)
	linked.target.incoming.add(linked, ofTarget)
	x.mu.Lock()
	defer x.mu.Unlock()
	x.matcher.add(linked)
	return true, nil
}

// Unbind removes a binding and reports whether it was there.
func (r *Router[Q, X]) Unbind(b Binding) (removed bool) {
	r.mu.Lock()
	defer r.finishChange()
	source, target := r.find(Exchange(b.Source)), r.find(b.Destination)
	if source == nil || target == nil {
		return false
	}
	linked, exists := source.exchange.outgoing.Get(newBinding(source, target, b))
	if exists {
		linked.unlink()
	}
	return exists
}

// unlink needs Router.mu.
func (b *binding[Q, X]) unlink() {
	x := b.source.exchange
	x.outgoing.Delete(b)
	b.target.incoming.remove(b, ofTarget)
	x.mu.Lock()
	defer x.mu.Unlock()
	x.matcher.remove(b)
}
