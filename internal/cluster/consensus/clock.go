package consensus

import "time"

// Ticks and heartbeats cost time for each group that is awake. Were ten thousand to get
// theirs at the usual pace, answers would come late for that reason alone, the groups would hold
// elections, and none would get back to rest. So their clock slows as more of them wake. That hardly
// delays a failover, which the transport's liveness sets off.
const (
	// groupsPerTick is how many may be awake for each TickInterval between their ticks.
	groupsPerTick = 500
	// slowestPace leaves heartbeats often enough for a follower whose own clock has not slowed.
	slowestPace = electionTicks / heartbeatTicks * 3 / 4
)

// paceOf returns how many times slower the clock runs with so many groups awake.
func paceOf(awake int) int { return min(1+awake/groupsPerTick, slowestPace) }

// pace returns how many times TickInterval lies between the group's ticks at present.
func (g *Group) pace() int {
	h := g.host
	if g.pool == h.urgent {
		return 1
	}
	h.mu.RLock()
	defer h.mu.RUnlock()
	return paceOf(len(h.awake))
}

func (h *Host) keepTime(ticks <-chan time.Time) {
	if ticks == nil {
		ticker := time.NewTicker(TickInterval)
		defer ticker.Stop()
		ticks = ticker.C
	}
	var due []*Group
	for round := uint64(0); ; round++ {
		select {
		case <-h.ctx.Done():
			return
		case <-ticks:
		}
		due = h.dueForTick(due[:0], round)
		for _, g := range due {
			g.post(func() { g.mail.tick = true })
		}
		clear(due)
	}
}

// dueForTick appends the groups whose turn it is. Urgent ones keep the usual pace.
func (h *Host) dueForTick(due []*Group, round uint64) []*Group {
	h.mu.RLock()
	defer h.mu.RUnlock()
	pace := uint64(paceOf(len(h.awake)))
	for g := range h.awake {
		if g.pool == h.urgent || uint64(g.id)%pace == round%pace {
			due = append(due, g)
		}
	}
	return due
}
