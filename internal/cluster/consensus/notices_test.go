package consensus_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/cluster/consensus"
	"github.com/stowmq/stowmq/internal/cluster/consensus/simnet"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

func TestAnEntryCostsEachFollowerOneAppendAndOneAnswer(t *testing.T) {
	inGroup(t, func(t *testing.T, c *simnet.Cluster, members []*history) {
		const count = 100
		sent, began := c.Messages.Load(), time.Now()
		for i := range byte(count) {
			require.NoError(t, members[0].grow(i))
		}
		// A tick may bring each of them a notice, a heartbeat and a probe, which are answered.
		ticks := int(time.Since(began)/consensus.TickInterval) + 1
		require.LessOrEqual(t, int(c.Messages.Load()-sent), 4*count+12*ticks)

		time.Sleep(2 * consensus.TickInterval)
		for _, m := range members {
			require.Len(t, m.value(), count)
		}
	})
}

func TestGroupSurvivesItsLeaderRightAfterAVoterIsAdded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := simnet.New(1, 3)
		defer c.Close()
		members := []*history{open(t, c.Nodes[0], 0, three[:2]), open(t, c.Nodes[1], 0, three[:2]), open(t, c.Nodes[2], 0, nil)}
		time.Sleep(2 * time.Second)
		for _, m := range members {
			m.SetMembers(three)
		}
		for seen := members[0].Status().Members; len(seen) < 3 || !seen[2].Voter; seen = members[0].Status().Members {
			time.Sleep(time.Millisecond)
		}
		time.Sleep(consensus.TickInterval / 4)
		c.Nodes[0].CutPower(memfs.KeepNone)
		time.Sleep(10 * time.Second)
		require.Contains(t, three[1:], members[1].Leader())
	})
}
