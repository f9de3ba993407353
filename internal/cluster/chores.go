package cluster

import (
	"maps"
	"slices"
	"time"

	"github.com/stowmq/stowmq/internal/alarm"
	"github.com/stowmq/stowmq/internal/await"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/topology"
)

const (
	choreInterval = 500 * time.Millisecond
	// absenceLimit is how long a node may be down before its transient queues go.
	absenceLimit = 3 * time.Second
)

var upkeep = event.Itself("a policy, a damaged replica or an absent node calls for it")

// runChores makes the changes that no client asks for. One that fails is still
// due in the next round.
func (c *Cluster) runChores() {
	lastSeen := make(map[uint32]time.Time)
	leaders := leaderWatch{isNew: c.meta.version.Load() == 0}
	for await.Sleep(c.ctx, choreInterval) {
		c.noteLeader(&leaders, c.meta.group.Leader().Node(), event.Event{Kind: event.DefinitionsLeaderChanged})
		if !c.booted.Load() || !c.hasQuorum.Load() {
			clear(lastSeen)
			continue
		}
		var absent []uint32
		for _, n := range c.nodes() {
			if seen, ok := lastSeen[n.Number]; !ok || c.network.Up(n.Number) {
				lastSeen[n.Number] = time.Now()
			} else if time.Since(seen) > absenceLimit && c.meta.group.Status().Leading {
				absent = append(absent, n.Number)
			}
		}
		outdated := slices.DeleteFunc(c.replicas.all(), func(m *member) bool { return !m.needsRecordUpdate() })
		mirroring := c.mirrorsDue.Swap(false)
		chores := func(plan *topology.Plan) error {
			for _, node := range absent {
				if !c.network.Up(node) {
					deleteTransientQueues(plan, node)
				}
			}
			for _, m := range outdated {
				m.updateRecord(plan, c.network.Up)
			}
			if mirroring {
				c.placer(plan).mirrorOwn()
			}
			return nil
		}
		// Most rounds find nothing, and should not wake the metadata group to learn that.
		if changes, _ := c.broker.Preview(chores); len(changes) > 0 && c.change(upkeep, chores) != nil && mirroring {
			c.mirrorsDue.Store(true)
		}
		_ = c.broker.DeleteAbandoned(peerPatience)
		if adopted, _ := c.broker.AdoptOrphans(); adopted {
			c.mirrorsDue.Store(true)
		}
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
	for await.Sleep(c.ctx, choreInterval) {
		reason, reports := "", c.selfStatuses(c.ctx)
		for _, name := range slices.Sorted(maps.Keys(reports)) {
			if theirs := reports[name].Alarm; theirs != "" && name != c.id.Name {
				reason = theirs + " on node " + name
			}
		}
		monitor.SetElsewhere(reason)
	}
}
