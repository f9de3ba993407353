package router

import "github.com/stowmq/stowmq/internal/amqp"

// SetArguments has an exchange route by other arguments, over the bindings that
// it has. Each route sees all of the old or all of the new. It fails if the
// exchange is missing, or as ValidateExchange or ValidateBinding does.
func (r *Router[Q, X]) SetArguments(exchange string, args amqp.Table) error {
	r.mu.Lock()
	defer r.finishChange()
	n, err := r.require(Exchange(exchange))
	if err != nil || exchange == "" {
		return err
	}
	x := n.exchange
	kind := x.kind
	if x.delays {
		kind = Delayed
	}
	m, err := newMatcher[Q, X](kind, args)
	if err != nil {
		return err
	}
	kind = kind.Routing(args)
	outgoing := x.outgoing.Items()
	for _, b := range outgoing {
		if err := kind.ValidateBinding(b.described()); err != nil {
			return err
		}
	}
	for _, b := range outgoing {
		m.add(b)
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.kind, x.matcher = kind, m
	return nil
}
