package broker

import (
	"context"
	"encoding/json"
	"sync/atomic"

	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/broker/routing"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// vhost is a live vhost. It implements queue.VHost.
type vhost struct {
	broker    *Broker
	name      string
	table     *routing.Table
	queues    map[string]*queue.Queue // without the holding queues
	exchanges map[string]*routing.Exchange
	// isTraced is read for each message, and all but never written.
	isTraced atomic.Bool

	policies *topology.PolicySet // guarded by Broker.changing
}

func newVHost(b *Broker, name string) *vhost {
	table := routing.NewTable(b.log.With("vhost", name))
	return &vhost{
		broker: b, name: name, table: table,
		queues:    make(map[string]*queue.Queue),
		exchanges: map[string]*routing.Exchange{"": table.Default},
		policies:  new(topology.PolicySet),
	}
}

// loadPolicies takes the vhost's policies from state and applies them to all that is in it.
func (v *vhost) loadPolicies(state *topology.State) {
	v.policies = state.PolicySet(v.name, func(name string, why error) {
		v.broker.log.Warn("Policy is not applied", "vhost", v.name, "policy", name, "reason", why)
	})
	for _, q := range v.queues {
		v.configureQueue(q)
	}
	for def := range state.Exchanges(v.name) {
		if x := v.exchanges[def.Name]; x != nil {
			v.configureExchange(x, def)
		}
	}
}

func (v *vhost) configureQueue(q *queue.Queue) {
	def := q.Definition()
	q.Configure(v.policies.Applied(def.Type, def.Name))
}

func (v *vhost) configureExchange(x *routing.Exchange, def *topology.Exchange) {
	if def.Name != "" {
		v.table.Configure(x, def, v.policies.Applied(policy.Exchange, def.Name))
	}
}

func (v *vhost) Queue(name string) *queue.Queue { return v.broker.Queue(v.name, name) }

func (v *vhost) HasExchange(name string) bool { return v.broker.Exchange(v.name, name) != nil }

func (v *vhost) NewMover(s *queue.Server) queue.Mover { return v.broker.movers.New(s, v.table) }

func (v *vhost) DeadLetterRefused(b *queue.Batch, q *queue.Queue, m *message.Message) {
	v.broker.movers.DeadLetterRefused(b, v.table, q, m)
}

// Delete leaves a queue to DeleteAbandoned if the cluster can agree on nothing now.
func (v *vhost) Delete(q *queue.Queue) {
	_, _ = v.broker.deleteDefinitions(event.Itself("the queue has expired, or lost its last consumer"), q)
}

func (v *vhost) Serve(ctx context.Context, s *queue.Server, encoded json.RawMessage) (json.RawMessage, error) {
	r := request{broker: v.broker}
	if err := json.Unmarshal(encoded, &r); err != nil {
		return nil, err
	}
	if err := r.Serve(ctx, s); err != nil {
		return nil, err
	}
	return json.Marshal(r.response)
}

// Delayed returns how many messages wait in a delayed exchange, if its holding
// queue is served here.
func (b *Broker) Delayed(vhost, exchange string) (count uint64, isServedHere bool) {
	if def := b.State().HoldingQueue(vhost, exchange); def != nil {
		if q := b.QueueByID(def.ID); q != nil {
			if s := q.Server(); s != nil {
				count, _ = s.Core().Stream(0, true).Backlog()
				return count, true
			}
		}
	}
	return 0, false
}

// liveVHost returns a vhost, or nil.
func (b *Broker) liveVHost(name string) *vhost {
	b.live.RLock()
	defer b.live.RUnlock()
	return b.vhosts[name]
}
