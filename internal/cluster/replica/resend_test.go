package replica

import (
	"maps"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/cluster/remote"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/dedup"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
	"github.com/stowmq/stowmq/lazyqueue"
)

type outcome struct {
	refused []int
	err     error
}

var turnedAway = outcome{err: errGap}

// stampOf returns a stamp of the usual forwarder.
func stampOf(first, oldest uint64) remote.Stamp {
	return remote.Stamp{Node: 9, Forwarder: 7, First: first, Oldest: oldest}
}

// send publishes messages with some ids, and returns where the outcome will be.
func send(l *Leader, stamp remote.Stamp, ids ...uint64) <-chan outcome {
	var messages []codec.Message
	for _, id := range ids {
		messages = append(messages, newMessage(id, 10, 0))
	}
	result := make(chan outcome, 1)
	if !l.Publish(stamp, messages, func(refused []int, err error) { result <- outcome{refused, err} }) {
		result <- turnedAway
	}
	return result
}

func (q *testQueue) requireHas(t *testing.T, want ...uint64) {
	t.Helper()
	var got []uint64
	for _, m := range q.requireSame(t).messages {
		got = append(got, m.id)
	}
	require.Equal(t, want, got)
}

func (q *testQueue) handOver(t *testing.T, node uint32) {
	t.Helper()
	old := q.leader()
	old.replica.HandOver(q.desiredOn(node))
	require.True(t, q.cluster.until(func() bool { return q.leader() != old && q.replicas[node].Serving() != nil }))
}

func TestBatchThatComesAgainHasItsFirstOutcome(t *testing.T) {
	for name, change := range map[string]func(*testing.T, *cluster, *testQueue){
		"to the same leader":      func(*testing.T, *cluster, *testQueue) {},
		"later in the same term":  func(t *testing.T, _ *cluster, q *testQueue) { q.handOver(t, 1) },
		"after a handover":        func(t *testing.T, _ *cluster, q *testQueue) { q.handOver(t, 2) },
		"after the leader's loss": func(_ *testing.T, c *cluster, _ *testQueue) { c.cutPower(memfs.KeepNone, c.Nodes[0]) },
		"after a power cut": func(_ *testing.T, c *cluster, _ *testQueue) {
			c.cutPower(memfs.KeepNone, c.Nodes...)
			c.startAll()
		},
		"to a member that had a snapshot and restarted": func(t *testing.T, c *cluster, q *testQueue) {
			q.desired = append(q.desired, c.newReplicaID(4))
			q.requireSame(t)
			c.cutPower(memfs.KeepAll, c.Nodes[3])
			c.startAll()
			q.requireSame(t)
			q.handOver(t, 4)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 4, func(t *testing.T, c *cluster) {
				q := c.declare(0, 1, 2, 3)
				q.settings.Overflow, q.settings.MaxLength = lazyqueue.RejectPublish, 3
				q.deduplication = dedup.Settings{TTL: time.Hour, Size: 100}
				sendAll := func(l *Leader) []outcome {
					a, b, c := send(l, stampOf(0, 0), 0, 1), send(l, stampOf(2, 0), 2, 3, 1, 4), send(l, stampOf(6, 0), 5)
					return []outcome{<-a, <-b, <-c}
				}
				want := []outcome{{}, {refused: []int{1, 3}}, {refused: []int{0}}}
				require.Equal(t, want, sendAll(q.awaitLeader(t)))
				q.leader().Core().Purge() // so that a second verdict would differ
				require.NoError(t, flush(q.leader()))

				change(t, c, q)
				require.Equal(t, want, sendAll(q.awaitLeader(t)))
				require.EqualValues(t, 1, c.duplicates.Load())
				require.Equal(t, outcome{}, <-send(q.leader(), stampOf(7, 7), 6))
				c.startAll()
				q.requireHas(t, 6)
			})
		})
	}
}

func TestEntryOfAFrozenLeaderCountsOnce(t *testing.T) {
	for name, hasLeft := range map[string]bool{"that the next one commits": true, "that has not left": false} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 3, func(t *testing.T, c *cluster) {
				q := c.declare(0, 1, 2, 3)
				old := q.awaitLeader(t)
				c.Cut(2, 1)
				c.Cut(3, 1)
				if !hasLeft {
					c.Isolate(1)
				}
				first, again := send(old, stampOf(0, 0), 0), send(old, stampOf(0, 0), 0)
				time.Sleep(100 * time.Millisecond)
				require.Empty(t, again, "it was confirmed before its original")
				c.Nodes[0].Pause(time.Hour)
				require.True(t, c.until(func() bool { return q.leader() != old }))
				require.Equal(t, hasLeft, q.leader().replica.Backlog().Count == 1)
				require.Equal(t, outcome{}, <-send(q.leader(), stampOf(0, 0), 0))
				require.Equal(t, outcome{}, <-send(q.leader(), stampOf(1, 1), 1))

				late := send(old, stampOf(1, 0), 1) // it has lain in a socket
				c.Nodes[0].Pause(0)
				c.Heal()
				for _, o := range []<-chan outcome{first, again, late} {
					require.ErrorIs(t, (<-o).err, remote.ErrUndecided)
				}
				q.requireHas(t, 0, 1)
			})
		})
	}
}

func TestBatchWaitsForEarlierOnesUnlessTheyAreGivenUp(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		q := c.declare(0, 1, 2, 3)
		l := q.awaitLeader(t)
		require.Equal(t, turnedAway, <-send(l, stampOf(1, 0), 1))
		require.Equal(t, outcome{}, <-send(l, stampOf(0, 0), 0))
		require.Equal(t, turnedAway, <-send(l, stampOf(2, 1), 2))
		require.Equal(t, outcome{}, <-send(l, stampOf(2, 2), 2))
		require.ErrorIs(t, (<-send(l, stampOf(1, 0), 1)).err, errForgotten)
		q.requireHas(t, 0, 2)
	})
}

func TestTwoConnectionsBringTheSameBatchesAtOnce(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		const count = 500
		q := c.declare(0, 1, 2, 3)
		l := q.awaitLeader(t)
		var handlers sync.WaitGroup
		for range 2 {
			handlers.Go(func() {
				for id := range uint64(count) {
					send(l, stampOf(id, 0), id)
				}
			})
		}
		handlers.Wait()
		require.Len(t, q.requireSame(t).messages, count)
	})
}

func TestClosedQueueStillKnowsWhatItHasHad(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		l := c.declare(0, 1, 2, 3).awaitLeader(t)
		require.Equal(t, outcome{}, <-send(l, stampOf(0, 0), 0))
		_, err := l.Core().Retire(false, false)
		require.NoError(t, err)
		require.Equal(t, outcome{}, <-send(l, stampOf(0, 0), 0))
		require.Equal(t, turnedAway, <-send(l, stampOf(1, 0), 1))
	})
}

func TestForwardersOfANodeThatKeepsRestarting(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		q := c.declare(0, 1, 2, 3)
		l := q.awaitLeader(t)
		sendFrom := func(node uint32, forwarder, first, id uint64) {
			require.Equal(t, outcome{}, <-send(l, remote.Stamp{Node: node, Forwarder: forwarder, First: first}, id))
		}
		sendFrom(8, 1, 0, 0)
		for start := range uint64(4) {
			sendFrom(9, 10+start, 0, 1+start)
		}
		sendFrom(9, 12, 1, 5) // from before the last restart, and late
		sendFrom(9, 13, 0, 4)
		sendFrom(8, 1, 0, 0)
		q.requireHas(t, 0, 1, 2, 3, 4, 5)

		st := c.Nodes[0].Store
		known, err := loadForwarders(st, q.id)
		require.NoError(t, err)
		require.Len(t, known.forwarders[9], forwardersOfNode)
		q.replicas[1].Destroy(new(store.Batch))
		require.Empty(t, maps.Collect(st.Catalog(forwardersPrefix)))
	})
}

func TestOnlyTheLatestRefusalsAreRemembered(t *testing.T) {
	f := forwarders{}
	for i := range uint64(maxRefusals + 1) {
		f.add(9, progressOf(stampOf(2*i, 0), 2, []int{1}))
	}
	require.Len(t, f[9][0].refused, maxRefusals)
	_, _, err := f.recall(stampOf(0, 0), 2)
	require.ErrorIs(t, err, errForgotten, "a refused message would be confirmed")
	hasHad, refused, err := f.recall(stampOf(2, 0), 2)
	require.Equal(t, []any{true, []int{1}, nil}, []any{hasHad, refused, err})

	const next = 2 * (maxRefusals + 1)
	f.add(9, progressOf(stampOf(next, next), 1, nil))
	require.Empty(t, f[9][0].refused, "the forwarder has heard of them")
}
