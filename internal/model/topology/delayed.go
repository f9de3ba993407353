package topology

import (
	"iter"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/router"
)

// A delayed exchange keeps its waiting messages in a holding queue, which is
// made and deleted with it. That is a quorum queue to the store and the cluster,
// but it has keys of its own kind, so Queue and Queues do not find it.
//
// It is durable even if its exchange is not: it has to be replicated either way,
// and the exchange's durability can then change without touching it.

const holdingPrefix = reservedPrefix + "delayed."

// IsDelayed tells whether the exchange has a holding queue.
func (x *Exchange) IsDelayed() bool { return router.Type(x.Type) == router.Delayed }

// Routing returns the type by whose rules the exchange matches its bindings.
func (x *Exchange) Routing() router.Type { return router.Type(x.Type).Routing(x.Arguments.Table()) }

// IsHolding tells whether the queue is a delayed exchange's.
func (q *Queue) IsHolding() bool { return q.HoldsFor != "" }

// HoldingQueue looks up the holding queue of an exchange.
func (s *State) HoldingQueue(vhost, exchange string) *Queue {
	return get[*Queue](s, kindHoldingQueue, vhost, exchange)
}

// HoldingQueues lists by vhost and exchange.
func (s *State) HoldingQueues(names ...string) iter.Seq[*Queue] {
	return list[*Queue](s, kindHoldingQueue, names...)
}

// AnyQueue is Queue for those who manage members, and finds holding queues too.
func (s *State) AnyQueue(vhost, name string) *Queue {
	if exchange, ok := strings.CutPrefix(name, holdingPrefix); ok {
		if q := s.HoldingQueue(vhost, exchange); q != nil {
			return q
		}
	}
	return s.Queue(vhost, name)
}

// AllQueues returns everything that holds messages: the queues, and then the holding queues.
func (s *State) AllQueues() []*Queue {
	return slices.AppendSeq(slices.Collect(s.Queues()), s.HoldingQueues())
}

// Current returns the state's record of a queue, or nil if that very queue is gone.
func (s *State) Current(q *Queue) *Queue {
	if found, _ := s.Find(q).(*Queue); found != nil && found.ID == q.ID {
		return found
	}
	return nil
}

func (p *Plan) ensureHoldingQueue(x *Exchange) {
	if x.IsDelayed() && p.HoldingQueue(x.VHost, x.Name) == nil {
		p.Restore(&Queue{VHost: x.VHost, Name: holdingPrefix + x.Name, ID: NewID(), Type: policy.Quorum, Durable: true, HoldsFor: x.Name})
	}
}

// PairHoldingQueues deletes the holding queues whose exchanges did not survive a
// restart, and replaces any that a repair has lost.
func (p *Plan) PairHoldingQueues() {
	for _, q := range slices.Collect(p.HoldingQueues()) {
		if x := p.Exchange(q.VHost, q.HoldsFor); x == nil || !x.IsDelayed() {
			p.Delete(q)
		}
	}
	for _, x := range slices.Collect(p.Exchanges()) {
		p.ensureHoldingQueue(x)
	}
}
