package broker

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/preview"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// This file works out which clients and consumers an action cuts off, and which queues go with them.

// ClientFilter picks the clients that have any of its vhosts, users or ids, or that consume from one of its queues.
type ClientFilter struct {
	VHosts, Users map[string]bool
	IDs, Queues   map[uint64]bool
}

// ClientInfo is a connected client, as its node describes it to a review.
type ClientInfo struct {
	Standing
	ID   uint64
	From string
	// Consumers counts them by the id of their queue.
	Consumers map[uint64]int64
}

// Clients describes some of those that are connected to this node.
func (b *Broker) Clients(filter ClientFilter) (found []ClientInfo) {
	b.clients.mu.Lock()
	clients := slices.Collect(maps.Values(b.clients.byID))
	b.clients.mu.Unlock()
	for _, c := range clients {
		info := ClientInfo{Standing: c.standing(), ID: c.id, From: c.by.From, Consumers: make(map[uint64]int64)}
		isWanted := filter.VHosts[info.VHost] || filter.Users[info.User] || filter.IDs[c.id]
		for key := range c.consumers.Range {
			if s := key.(*Subscription); !s.Revoked() {
				id := s.queue.Definition().ID
				info.Consumers[id]++
				isWanted = isWanted || filter.Queues[id]
			}
		}
		if isWanted {
			found = append(found, info)
		}
	}
	return found
}

// clientsAtStake returns false if an action can cut off nobody.
func clientsAtStake(cost *preview.Cost, closed []uint64) (ClientFilter, bool) {
	f := ClientFilter{make(map[string]bool), make(map[string]bool), make(map[uint64]bool), make(map[uint64]bool)}
	for _, id := range closed {
		f.IDs[id] = true
	}
	for i := range cost.Queues {
		if q := &cost.Queues[i]; q.ConsumersCutOff > 0 {
			f.Queues[q.Queue.ID] = true
		}
	}
	for _, c := range cost.Plan.Changes {
		switch old := c.Old.(type) {
		case *topology.VHost:
			if c.New == nil {
				f.VHosts[old.Name] = true
			}
		case *topology.User:
			if c.New == nil {
				f.Users[old.Name] = true
			}
		case *topology.Permission:
			f.Users[old.User] = true
		}
	}
	return f, len(f.VHosts)+len(f.Users)+len(f.IDs)+len(f.Queues) > 0
}

// countClients adds to a cost, which has the queues that the action itself affects.
func (c *counter) countClients(ctx context.Context, r *Review, cost *preview.Cost, closed []uint64) {
	filter, anyone := clientsAtStake(cost, closed)
	if !anyone {
		return
	}
	var clients []ClientInfo
	clients, cost.SilentNodes = r.Clients(filter)
	slices.SortFunc(clients, func(a, b ClientInfo) int { return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.From, b.From)) })
	gone, cut := make(map[uint64]bool), make(map[uint64]int64)
	grants := make(map[Standing]*auth.Grants)
	mayRead := func(s Standing, queue string) bool {
		if _, known := grants[s]; !known {
			grants[s], _ = cost.Plan.Grants(s.VHost, s.User) // the plan has checked them
		}
		return !s.HasOwnRights || cmp.Or(grants[s], auth.Nothing).Allows(auth.Read, queue)
	}
	for _, client := range clients {
		if filter.IDs[client.ID] || client.eviction(cost.Plan.State) != nil {
			gone[client.ID] = true
		}
		for _, id := range slices.Sorted(maps.Keys(client.Consumers)) {
			q := c.QueueByID(id)
			if q == nil {
				continue
			}
			if def := q.Definition(); gone[client.ID] || filter.Queues[id] || !mayRead(client.Standing, def.Name) {
				cut[id] += client.Consumers[id]
				cost.Consumers = append(cost.Consumers,
					preview.Consumers{VHost: def.VHost, Queue: def.Name, User: client.User, From: client.From, Count: client.Consumers[id]})
			}
		}
	}
	cost.ConnectionsClosed = int64(len(gone))
	c.countDeserted(ctx, cost, gone, cut)
}

// countDeserted takes the clients that go, and how many consumers each queue loses. An exclusive queue
// goes with its client, and an auto-delete queue with its last consumer.
func (c *counter) countDeserted(ctx context.Context, cost *preview.Cost, gone map[uint64]bool, cut map[uint64]int64) {
	if len(gone)+len(cut) == 0 {
		return
	}
	var deserted []*queue.Queue
	for def := range cost.Plan.Queues() {
		if q := c.QueueByID(def.ID); q != nil && (gone[def.Owner] || cut[def.ID] > 0) {
			deserted = append(deserted, q)
		}
	}
	c.RefreshStats(ctx, deserted)
	listed := make(map[uint64]int, len(cost.Queues))
	for i := range cost.Queues {
		listed[cost.Queues[i].Queue.ID] = i
	}
	for _, q := range deserted {
		def := q.Definition()
		i, isListed := listed[def.ID]
		if !isListed {
			i, cost.Queues = len(cost.Queues), append(cost.Queues, preview.QueueCost{Queue: def, Effect: preview.Disconnected})
		}
		if gone[def.Owner] || def.AutoDelete && cut[def.ID] >= int64(q.Stats().Consumers) {
			cost.Queues[i] = c.count(ctx, affectedQueue{queue: q, effect: preview.Deleted})
		}
		cost.Queues[i].ConsumersCutOff = cut[def.ID]
	}
}
