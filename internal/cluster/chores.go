package cluster

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/stowmq/stowmq/internal/alarm"
	"github.com/stowmq/stowmq/internal/consensus"
	"github.com/stowmq/stowmq/internal/topology"
)

const (
	choreInterval = 500 * time.Millisecond
	pollInterval  = 10 * time.Millisecond
	// absenceLimit is how long a node may be down before its transient queues go.
	absenceLimit = 3 * time.Second
	// handOverLimit is how long a node that is stopping waits for others to take over.
	handOverLimit = time.Second
)

// keepHouse makes the changes that no client asks for. One that fails is still
// due in the next round.
func (c *Cluster) keepHouse() {
	lastSeen := make(map[uint32]time.Time)
	for sleep(c.ctx, choreInterval) == nil {
		if !c.booted.Load() || !c.inTouch.Load() {
			clear(lastSeen)
			continue
		}
		var absent []uint32
		for _, n := range c.nodes() {
			if seen, ok := lastSeen[n.Number]; !ok || c.link.Up(n.Number) {
				lastSeen[n.Number] = time.Now()
			} else if time.Since(seen) > absenceLimit && c.meta.group.Status().Leading {
				absent = append(absent, n.Number)
			}
		}
		amending := slices.DeleteFunc(c.replicas.all(), func(m *member) bool { return !m.needsAmending() })
		chores := func(plan *topology.Plan) error {
			for _, node := range absent {
				if !c.link.Up(node) {
					deleteTransientQueues(plan, node)
				}
			}
			for _, m := range amending {
				m.amend(plan)
			}
			return nil
		}
		// Most rounds find nothing, and should not wake the metadata group to learn that.
		if changes, _ := c.broker.Preview(chores); len(changes) > 0 {
			_ = c.change(chores)
		}
		_ = c.broker.DeleteLeftovers()
		if c.drain.isSet() {
			c.shedLeaderships()
		}
	}
}

// ShareAlarms tells the other nodes of this one's alarms, and the monitor of
// theirs. Call it once.
func (c *Cluster) ShareAlarms(monitor *alarm.Monitor) {
	c.alarms.Store(monitor)
	c.tasks.Go(func() { c.watchAlarms(monitor) })
}

func (c *Cluster) watchAlarms(monitor *alarm.Monitor) {
	for sleep(c.ctx, choreInterval) == nil {
		reason, reports := "", c.reports(c.ctx)
		for _, name := range slices.Sorted(maps.Keys(reports)) {
			if theirs := reports[name].Alarm; theirs != "" && name != c.id.Name {
				reason = theirs + " on node " + name
			}
		}
		monitor.SetElsewhere(reason)
	}
}

// heir returns a voter that could take a group over from this node. The choice
// differs from group to group.
func (c *Cluster) heir(status consensus.Status, group uint64) (consensus.ReplicaID, bool) {
	nodes := c.nodes()
	heirs := slices.DeleteFunc(status.Members, func(m consensus.Member) bool {
		node := m.Replica.Node()
		return !m.Voter || node == c.id.Number || !c.link.Up(node) ||
			slices.ContainsFunc(nodes, func(n *topology.Node) bool { return n.Number == node && n.Drained })
	})
	if len(heirs) == 0 {
		return 0, false
	}
	return heirs[group%uint64(len(heirs))].Replica, true
}

// shedLeaderships starts to hand over all that this node leads.
func (c *Cluster) shedLeaderships() {
	if status := c.meta.group.Status(); status.Leading {
		if heir, ok := c.heir(status, 0); ok {
			c.meta.group.TransferLeader(heir)
		}
	}
	for _, m := range c.replicas.all() {
		if m.status().Leading {
			c.replicas.review(m.queue.Definition().ID)
		}
	}
}

// hasLeadershipsToShed tells whether this node leads a group that another could.
func (c *Cluster) hasLeadershipsToShed() bool {
	couldShed := func(status consensus.Status) bool {
		if !status.Leading {
			return false
		}
		_, ok := c.heir(status, 0)
		return ok
	}
	return couldShed(c.meta.group.Status()) || slices.ContainsFunc(c.replicas.all(), func(m *member) bool { return couldShed(m.status()) })
}

// stepAside spares the others an election when this node stops.
func (c *Cluster) stepAside() {
	c.replicas.leaving.Store(true)
	c.shedLeaderships()
	ctx, cancel := context.WithTimeout(c.ctx, handOverLimit)
	defer cancel()
	_ = poll(ctx, func() bool { return !c.hasLeadershipsToShed() }) // what is left gets an election
}

func poll(ctx context.Context, condition func() bool) error {
	for !condition() {
		if err := sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
	return nil
}

// drainState is whether this node is drained, and who wants to know.
type drainState struct {
	mu       sync.Mutex
	drained  bool
	listener func(drained bool)
}

func (d *drainState) isSet() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.drained
}

func (d *drainState) set(drained bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.drained != drained && d.listener != nil {
		d.listener(drained)
	}
	d.drained = drained
}

// OnDrain has f called now, and whenever this node is drained or revived. It must not block.
func (c *Cluster) OnDrain(f func(drained bool)) {
	c.drain.mu.Lock()
	defer c.drain.mu.Unlock()
	c.drain.listener = f
	f(c.drain.drained)
}
