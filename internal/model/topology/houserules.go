package topology

import (
	"slices"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/policy"
)

// HouseRules are what a node's configuration adds to the rules of declaring.
// They hold for the plans that are built on that node. The zero value adds nothing.
type HouseRules struct {
	// The limits count over all vhosts. 0 is none.
	MaxVHosts, MaxExchanges, MaxQueues int
	// QuorumCopies, if not 0, is the size of a new quorum queue that asks for none.
	QuorumCopies int
	// QuorumPassesForClassic lets a client that declares a classic queue use a
	// quorum queue of that name, so that it need not change when the queue does.
	QuorumPassesForClassic bool
	// BalanceQueues has a new queue that names no locator begin on the least used node.
	BalanceQueues bool
	NewVHosts     VHostDefaults
	// EventVHost is the one that may have the event exchange. See EventsIn.
	EventVHost string
}

// InitialGroup returns the copies that a new quorum queue gets.
func (h *HouseRules) InitialGroup(q *Queue) policy.Copies {
	args := q.Arguments.Table()
	if !policy.AsksForGroupSize(args) && h.QuorumCopies > 0 {
		return policy.Copies{Count: int64(h.QuorumCopies)}
	}
	return policy.InitialGroup(args)
}

// InitialCopies is InitialGroup for a quorum or a stream queue, to which applied is what policies say.
func (h *HouseRules) InitialCopies(q *Queue, applied policy.Applied) policy.Copies {
	if copies, asks := policy.StreamCopies(q.Arguments.Table(), applied); asks && q.IsStream() {
		return copies
	}
	return h.InitialGroup(q)
}

// Balances tells whether a new queue begins on the least used node, and not on the one that was asked.
func (h *HouseRules) Balances(q *Queue) bool {
	for _, name := range []string{"x-queue-leader-locator", "x-queue-master-locator"} {
		if locator, given := q.Arguments.Table().Get(name); given {
			return IsBalancing(locator.String())
		}
	}
	return h.BalanceQueues
}

// IsBalancing tells whether a locator is balanced, or one of RabbitMQ's older names for that.
func IsBalancing(locator string) bool {
	return slices.Contains([]string{"balanced", "random", "least-leaders", "min-masters"}, locator)
}

func (p *Plan) checkRoomForVHost(v *VHost) error {
	if limit := p.House.MaxVHosts; limit > 0 && Count(p.VHosts()) >= limit {
		return amqp.Errorf(amqp.PreconditionFailed, "cannot create vhost '%s': vhost limit of %d is reached", v.Name, limit)
	}
	return nil
}

func (p *Plan) checkRoomForExchange(x *Exchange) error {
	if limit := p.House.MaxExchanges; limit > 0 && Count(p.Exchanges()) >= limit {
		return amqp.Errorf(amqp.PreconditionFailed, "cannot declare %s: exchange limit of %d is reached", x, limit)
	}
	return nil
}

func (p *Plan) checkRoomForQueue(q *Queue) error {
	// An import sets a vhost's own limits last. Until then a new one has the default, which it may have outgrown.
	isProvisional := p.Importing && slices.Contains(p.newVHosts, q.VHost)
	if limit, ok := p.VHostLimit(q.VHost, MaxQueues); ok && !isProvisional && int64(Count(p.Queues(q.VHost))) >= limit {
		return amqp.Errorf(amqp.PreconditionFailed, "cannot declare queue '%s': queue limit in vhost '%s' (%d) is reached", q.Name, q.VHost, limit)
	}
	if limit := p.House.MaxQueues; limit > 0 && Count(p.Queues()) >= limit {
		return amqp.Errorf(amqp.PreconditionFailed, "cannot declare queue '%s': queue limit in cluster (%d) is reached", q.Name, limit)
	}
	return nil
}

// passesFor tells whether a declaration of q is held only to compareAcrossTypes.
func (p *Plan) passesFor(old, q *Queue) bool {
	return p.House.QuorumPassesForClassic && old.Type == policy.Quorum && q.Type == policy.Classic
}

// compareAcrossTypes compares the arguments that mean the same to both types of queue.
func compareAcrossTypes(q, old *Queue) error {
	shared := func(q *Queue) (args amqp.Table) {
		for _, name := range []string{
			"x-dead-letter-exchange", "x-dead-letter-routing-key", "x-expires", "x-max-length", "x-max-length-bytes",
			"x-message-ttl", "x-single-active-consumer",
		} {
			if value, ok := q.Arguments.Table().Get(name); ok {
				args.Set(name, value)
			}
		}
		return args
	}
	return policy.CompareQueueArguments(q.String(), shared(q), shared(old))
}
