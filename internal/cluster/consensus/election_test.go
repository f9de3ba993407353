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

func TestRestartedGroupsElectOnceAndSpreadTheirLeaders(t *testing.T) {
	for _, returning := range []int{2, 3} {
		synctest.Test(t, func(t *testing.T) {
			const groups = 30
			c := simnet.New(1, 3)
			defer c.Close()
			openAll := func(nodes []*simnet.Node) (replicas []*history) {
				for _, n := range nodes {
					for id := range consensus.GroupID(groups) {
						replicas = append(replicas, open(t, n, id, three))
					}
				}
				time.Sleep(2 * time.Second)
				return replicas
			}
			term := openAll(c.Nodes)[0].Status().Term
			c.CutPower(memfs.KeepNone, c.Nodes...)
			led := make([]int, returning)
			for _, r := range openAll(c.Nodes[:returning]) {
				status := r.Status()
				require.Equal(t, term+1, status.Term, "no vote was split")
				require.NotZero(t, status.Leader)
				if status.Leading {
					led[status.Leader.Node()-1]++
				}
			}
			// Of three, the first two that meet need not wait for the last, so how the
			// others share what the busiest leaves them depends on the scheduler.
			require.Greater(t, groups-slices.Max(led), groups/5, led)
		})
	}
}
