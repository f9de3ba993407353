package consensus_test

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/cluster/consensus"
	"github.com/stowmq/stowmq/internal/cluster/consensus/simnet"
)

// openAlone returns groups that each have their only member on one node, and rest.
func openAlone(t *testing.T, n *simnet.Node, count int) (groups []*history) {
	for id := range count {
		groups = append(groups, open(t, n, consensus.GroupID(id), three[:1]))
	}
	time.Sleep(5 * time.Second)
	return groups
}

func TestBusyGroupsShareFewWorkersUntilThoseAreHeldUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := simnet.New(1, 1)
		defer c.Close()
		workers := runtime.GOMAXPROCS(0)
		groups := openAlone(t, c.Nodes[0], 3*workers)
		urgent, err := c.Nodes[0].Host.Open(consensus.Config{Group: 1 << 20, Replica: 1, Machine: new(history), Voters: three[:1], Urgent: true})
		require.NoError(t, err)
		urgent.Start()

		var held atomic.Int64
		disk := make(chan struct{})
		defer close(disk)
		for _, g := range groups {
			g.Do(func() {
				held.Add(1)
				<-disk
			})
		}
		var urgentRan atomic.Bool
		urgent.Do(func() { urgentRan.Store(true) })
		synctest.Wait()
		require.EqualValues(t, workers, held.Load())
		require.True(t, urgentRan.Load(), "the urgent group waits for no other")

		time.Sleep(time.Second)
		require.EqualValues(t, len(groups), held.Load())
	})
}

func TestAGroupThatIsAlwaysDueLetsOthersTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := simnet.New(1, 1)
		defer c.Close()
		groups := openAlone(t, c.Nodes[0], runtime.GOMAXPROCS(0)+1)
		var lastRan atomic.Bool
		var spinning sync.WaitGroup
		for _, g := range groups[1:] {
			spinning.Add(1)
			var again func()
			again = func() {
				if lastRan.Load() {
					spinning.Done()
				} else {
					g.Do(again)
				}
			}
			g.Do(again)
		}
		groups[0].Do(func() { lastRan.Store(true) })
		spinning.Wait() // fake time stands still meanwhile, so no worker is replaced
		require.True(t, lastRan.Load())
	})
}

func TestShortWaitsForTheDiskOverlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
		c := simnet.New(1, 1)
		defer c.Close()
		groups := openAlone(t, c.Nodes[0], 200)
		var reading sync.WaitGroup
		reading.Add(len(groups))
		began := time.Now() // fake time: two workers alone would take 900 ms
		for _, g := range groups {
			g.Do(func() {
				time.Sleep(9 * time.Millisecond)
				reading.Done()
			})
		}
		reading.Wait()
		require.Less(t, time.Since(began), 200*time.Millisecond)
	})
}
