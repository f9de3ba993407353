package cluster

import (
	"errors"
	"slices"
	"time"

	"github.com/stowmq/stowmq/internal/await"
	"github.com/stowmq/stowmq/internal/cluster/consensus"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
)

// This file finds damaged replicas, and has them replaced when that loses nothing.

const (
	// A follower reads nothing in its normal work, so its damage would go unnoticed
	// until it was needed. Each node therefore reads all its replicas, slowly.
	scrubBytesPerSecond = 4 << 20
	firstScrubDelay     = 10 * time.Minute
	scrubInterval       = 24 * time.Hour
)

func (c *Cluster) keepScrubbing() {
	for delay := firstScrubDelay; await.Sleep(c.ctx, delay); delay = scrubInterval {
		c.scrub()
	}
}

func (c *Cluster) scrub() {
	pace := func(bytes int) error {
		await.Sleep(c.ctx, time.Duration(bytes)*time.Second/scrubBytesPerSecond)
		return c.ctx.Err()
	}
	for _, m := range c.replicas.all() {
		if m.replica == nil {
			continue
		}
		if damage, found := errors.AsType[*store.DamageError](m.replica.Scrub(pace)); found {
			def := m.queue.Definition()
			c.log.Error("A replica is damaged, and will be rebuilt when the queue's other members can spare it",
				"vhost", def.VHost, "queue", def.Name, "error", damage)
			m.damaged.Store(true)
		}
	}
}

// needsRecordUpdate tells whether the record may be behind what has become of the replica.
func (m *member) needsRecordUpdate() bool {
	return len(m.queue.Definition().Leaving) > 0 || m.damaged.Load() || errors.Is(m.status().Err, consensus.ErrDamaged)
}

// updateRecord plans to replace the replica if it is damaged, and to drop the members
// that its group has let go.
func (m *member) updateRecord(plan *topology.Plan, up func(node uint32) bool) {
	q, status := plan.Current(m.queue.Definition()), m.status()
	if q == nil || !q.Has(m.id) {
		return
	}
	voters := votersOf(status)
	switch {
	case errors.Is(status.Err, consensus.ErrDamaged):
		if len(status.Members) == 0 {
			voters = slices.Clone(q.Members)
		}
		// Unless the rest can go on, what is left of it is better than nothing.
		rest := slices.DeleteFunc(slices.Clone(voters), func(r topology.Replica) bool { return r == m.id || !q.Has(r) })
		if len(rest) > len(voters)/2 || len(rest) == 1 && len(voters) == 2 {
			renewReplica(plan, q, m.id.Node())
		}
	// One that still votes waits until all the others do, so they are rebuilt one at a time.
	case m.damaged.Load() && status.Leader != 0 && len(q.Members) > 1 &&
		!slices.ContainsFunc(q.Members, func(r topology.Replica) bool { return !slices.Contains(voters, r) || !up(r.Node()) }):
		renewReplica(plan, q, m.id.Node())
	case status.Leading:
		placement := q.Placement
		placement.Leaving = slices.DeleteFunc(slices.Clone(q.Leaving), func(r topology.Replica) bool {
			return !slices.ContainsFunc(status.Members, func(m consensus.Member) bool { return topology.Replica(m.Replica) == r })
		})
		plan.Place(q, placement)
	}
}

func votersOf(status consensus.Status) (voters []topology.Replica) {
	for _, m := range status.Members {
		if m.Voter {
			voters = append(voters, topology.Replica(m.Replica))
		}
	}
	return voters
}
