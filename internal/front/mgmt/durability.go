package mgmt

import (
	"slices"
	"time"

	"github.com/stowmq/stowmq/internal/model/durability"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// trafficService takes a window and not a time, since nodes' clocks may differ.
var trafficService = service[time.Duration, durability.Traffic]{"mgmt.traffic", (*API).traffic}

func (a *API) traffic(window time.Duration) durability.Traffic {
	start := time.Now().Add(-window)
	a.Sessions.NoteAutoAckConsumers()
	return a.Broker.Traffic(start)
}

func checkDurability(c *call) error {
	window := durability.DefaultWindow
	if c.query.Has("within") {
		var err error
		window, err = durability.ParseWindow(c.query.Get("within"))
		if err != nil {
			return badRequest("%v", err)
		}
	}
	var known durability.Acceptance
	for _, entries := range c.query["accept"] {
		if err := known.Add(entries); err != nil {
			return badRequest("%v", err)
		}
	}
	traffic, unreachable := c.gatherTraffic(window)
	var findings []durability.Finding
	members := durability.Members{House: c.Config.HouseRules, MeansCluster: c.Config.Cluster.Lacking != "", Voters: c.gatherVoters()}
	for _, vhost := range c.vhosts(c.mayEnter) {
		findings = append(findings, durability.Check(c.state, vhost, traffic, members)...)
	}
	report := durability.NewReport(findings, unreachable, window)
	report.Accept(&known)
	return c.show(report)
}

func (c *call) gatherVoters() map[uint64][]string {
	if c.Cluster == nil {
		return nil
	}
	queues := slices.DeleteFunc(c.state.AllQueues(), func(q *topology.Queue) bool { return !q.Replicated() })
	voters := make(map[uint64][]string, len(queues))
	for i, status := range c.Cluster.QueueStatuses(c.r.Context(), queues) {
		for _, m := range status.Members {
			if m.Online && m.Voter && !m.Leaving {
				voters[queues[i].ID] = append(voters[queues[i].ID], m.Node)
			}
		}
	}
	return voters
}

// gatherTraffic leaves out the clients whose connections the caller may not see.
func (c *call) gatherTraffic(window time.Duration) (all durability.Traffic, unreachable []string) {
	answers, silent := trafficService.poll(c, window)
	all = make(durability.Traffic)
	for _, traffic := range answers {
		for queue, sightings := range traffic {
			for _, s := range sightings {
				if s.Client != nil && s.Client.User != c.user.Name && !c.is(monitoring) {
					s.Client = nil
				}
				all[queue] = append(all[queue], s)
			}
		}
	}
	// A node that has yet to join has had no clients.
	return all, slices.DeleteFunc(silent, func(node string) bool { return c.state.Node(node).Generation == 0 })
}
