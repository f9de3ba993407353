package consensus_test

import (
	"slices"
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

func TestGroupSurvivesItsLeaderAsSoonAsANewVoterIsAnnounced(t *testing.T) {
	for seed := range uint64(40) {
		synctest.Test(t, func(t *testing.T) {
			c := simnet.New(seed, 3)
			defer c.Close()
			members := []*history{open(t, c.Nodes[0], 0, three[:2]), open(t, c.Nodes[1], 0, three[:2]), open(t, c.Nodes[2], 0, nil)}
			time.Sleep(2 * time.Second)
			c.SetWeather(simnet.Weather{Loss: 0.3}) // of the news that the change is committed, too
			for _, m := range members {
				m.SetMembers(three)
			}
			leader := -1
			for ; leader < 0; leader = slices.IndexFunc(members, showsThirdVoter) {
				time.Sleep(time.Millisecond)
			}
			c.Nodes[leader].CutPower(memfs.KeepNone)
			c.SetWeather(simnet.Weather{})
			time.Sleep(10 * time.Second)
			require.True(t, slices.ContainsFunc(slices.Delete(members, leader, leader+1), func(m *history) bool { return m.Status().Leading }), "seed %d", seed)
		})
	}
}

func showsThirdVoter(m *history) bool {
	status := m.Status()
	return status.Leading && len(status.Members) == 3 && status.Members[2].Voter && !status.Members[2].Unannounced
}
