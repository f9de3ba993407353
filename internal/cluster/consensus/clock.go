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
	if g.pool == g.host.urgent {
		return 1
	}
	return g.host.pace()
}

func (h *Host) pace() int {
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
	// A cycle gives each group one tick, and keeps the pace that it began with.
	var round, pace int
	for ; ; round++ {
		select {
		case <-h.ctx.Done():
			return
		case <-ticks:
		}
		if round == pace {
			round, pace = 0, h.pace()
		}
		due = h.dueForTick(due[:0], round, pace)
		for _, g := range due {
			g.post(func() { g.mail.tick = true })
		}
		clear(due)
	}
}

// dueForTick appends the groups whose turn it is. Each has the same share of
// the cycle before it at any pace. Urgent ones keep the usual pace.
func (h *Host) dueForTick(due []*Group, round, pace int) []*Group {
	h.mu.RLock()
	defer h.mu.RUnlock()
	for g := range h.awake {
		if g.pool == h.urgent || int(uint8(g.id))*pace>>8 == round {
			due = append(due, g)
		}
	}
	return due
}
