package replica

import (
	"cmp"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/cluster/consensus"
	"github.com/stowmq/stowmq/internal/cluster/consensus/simnet"
	"github.com/stowmq/stowmq/internal/cluster/remote"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/dedup"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
	"github.com/stowmq/stowmq/lazyqueue"
)

func (q *testQueue) requireSame(t *testing.T) contents {
	t.Helper()
	require.True(t, q.cluster.until(q.settled), "%v", q)
	want, err := contentsOf(q.leader().replica)
	require.NoError(t, err)
	for _, r := range q.replicas {
		got, err := contentsOf(r)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	return want
}

func ids(deliveries []delivery) (list []uint64) {
	for _, d := range deliveries {
		list = append(list, d.id)
	}
	return list
}

func TestFailoverRedeliversWhatWasNotAcked(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		q := c.declare(0, 1, 2, 3)
		old := q.awaitLeader(t)
		publish(t, old, 0, 3, 10)
		answer(old, lazyqueue.Ack, mustGet(t, old, 2)[0])
		q.requireSame(t)

		c.cutPower(memfs.KeepNone, c.Nodes[0])
		lostAt := time.Now()
		l := q.awaitLeader(t)
		require.Less(t, time.Since(lostAt), 2500*time.Millisecond)
		taken := mustGet(t, l, 2)
		require.Equal(t, []uint64{1, 2}, ids(taken))
		require.True(t, taken[0].redelivered)
		publish(t, l, 3, 1, 10)
		require.False(t, mustGet(t, l, 1)[0].redelivered)
		require.True(t, old.isRetired())
	})
}

func TestMinorityConfirmsAndDeliversNothing(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		q := c.declare(0, 1, 2, 3)
		l := q.awaitLeader(t)
		c.Isolate(1)
		_, err := tryPublish(l, newMessage(0, 10, 0))
		require.ErrorIs(t, err, consensus.ErrNotLeader)
		require.Zero(t, l.Core().Stats().Published)
		q.awaitLeader(t)
		c.Heal()
		require.Empty(t, q.requireSame(t).messages)

		publish(t, q.awaitLeader(t), 1, 1, 10)
		require.Len(t, q.requireSame(t).messages, 1, "the seq that the old leader has used is free again")
	})
}

func TestEachNodeWritesABodyOnce(t *testing.T) {
	const count, size = 256, 4 << 10
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		q := c.declare(0, 1, 2, 3)
		l := q.awaitLeader(t)
		publish(t, l, 0, count, size)
		require.Len(t, q.requireSame(t).messages, count)
		time.Sleep(30 * time.Second) // in which a compaction would copy them
		for _, n := range c.Nodes {
			require.InDelta(t, 1.1, float64(n.Store.Stats().WrittenBytes)/(count*size), 0.1)
		}
	})
}

func TestAMemberCatchesUpOnMessagesThatWereSettledMeanwhile(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		q := c.declare(1, 1, 2, 3)
		l := q.awaitLeader(t)
		publish(t, l, 0, 200, 1000) // which makes the log cheaper to keep than a snapshot
		q.requireSame(t)
		c.cutPower(memfs.KeepAll, c.Nodes[2])
		_, err := tryPublish(l, newMessage(200, 10, 1), newMessage(201, 20, 0), newMessage(202, 30, 1))
		require.NoError(t, err)
		answer(l, lazyqueue.Ack, mustGet(t, l, 1)...)
		require.NoError(t, flush(l))

		c.cutPower(memfs.KeepNone, c.Nodes[0], c.Nodes[1]) // so that the entries are read from the disk
		c.startAll()
		require.Len(t, q.requireSame(t).messages, 202)
	})
}

func TestHandOverFailsNothingAndMarksOnlyWhatWasDelivered(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		q := c.declare(0, 1, 2, 3)
		l := q.awaitLeader(t)
		publish(t, l, 0, 2, 10)
		mustGet(t, l, 1)
		inProgress := make(chan error, 1)
		l.Publish(remote.Stamp{}, []codec.Message{newMessage(2, 10, 0)}, func(_ []int, err error) { inProgress <- err })
		l.replica.HandOver(q.desired[2])
		require.NoError(t, <-inProgress)

		require.True(t, c.until(func() bool { return q.replicas[3].Serving() != nil }))
		taken := mustGet(t, q.leader(), 3)
		require.Equal(t, []bool{true, false, false}, []bool{taken[0].redelivered, taken[1].redelivered, taken[2].redelivered})

		c.Isolate(1)
		q.replicas[3].HandOver(q.desired[0])
		time.Sleep(2 * time.Second)
		require.NotNil(t, q.replicas[3].Serving(), "it serves again when nobody takes over")
	})
}

func TestPrioritiesAndRefusals(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		q := c.declare(2, 1, 2, 3)
		q.settings.Overflow, q.settings.MaxLength = lazyqueue.RejectPublish, 3
		l := q.awaitLeader(t)
		refused, err := tryPublish(l, newMessage(0, 1, 0), newMessage(1, 1, 9), newMessage(2, 1, 1), newMessage(3, 1, 2))
		require.NoError(t, err)
		require.Equal(t, []int{3}, refused)
		require.Equal(t, []uint64{1, 2, 0}, ids(mustGet(t, l, 3)))
		publish(t, l, 4, 3, 1)
		l.Core().Purge()
		require.NoError(t, flush(l))
		require.Len(t, q.requireSame(t).messages, 3, "those that are held")
	})
}

func TestConversionKeepsAllMessages(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		st := c.Nodes[0].Store
		local := []*store.Stream{st.NewStream(true), st.NewStream(false)}
		var b store.Batch
		for id := range uint64(4) {
			b.Append(local[id%2:][:1], new(newMessage(id, 10, 0)))
		}
		st.Commit(&b)

		q := c.declare(0, 1)
		cfg := q.config(q.desired[0])
		b.Put("converted", nil)
		cfg.Adopt, cfg.With = local, &b
		r, err := Open(c.Nodes[0].Host, cfg)
		require.NoError(t, err)
		q.replicas[1] = r
		r.Group().Start()
		q.desired = append(q.desired, c.newReplicaID(2), c.newReplicaID(3))
		q.requireSame(t)
		_, committed := st.Get("converted")
		require.True(t, committed)

		c.cutPower(memfs.KeepNone, c.Nodes[0])
		require.Equal(t, []uint64{0, 2, 1, 3}, ids(mustGet(t, q.awaitLeader(t), 4)))
	})
}

func TestDamagedLeaderStepsDownAndIsRebuilt(t *testing.T) {
	for name, discover := range map[string]func(*testing.T, *testQueue, *Leader){
		"by a delivery": func(t *testing.T, _ *testQueue, l *Leader) {
			taken, err := get(l, 1)
			require.Empty(t, taken, "it must not skip to the message after the damage")
			require.ErrorIs(t, err, lazyqueue.ErrDeleted)
		},
		"by a snapshot": func(_ *testing.T, q *testQueue, _ *Leader) { q.desired = append(q.desired, q.cluster.newReplicaID(4)) },
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 4, func(t *testing.T, c *cluster) {
				q := c.declare(0, 1, 2, 3)
				publish(t, q.awaitLeader(t), 0, 100, 1000)
				q.requireSame(t)
				c.corrupt(c.Nodes[1])
				publish(t, q.leader(), 100, 1, 1000)
				require.True(t, c.until(q.settled))
				q.leader().replica.HandOver(q.desired[1])
				require.True(t, c.until(func() bool { return q.replicas[2].Serving() != nil }))

				discover(t, q, q.leader())
				require.Len(t, q.requireSame(t).messages, 101)
				require.Equal(t, 1, c.rebuilt)
			})
		})
	}
}

func TestOldMessagePinsNeitherLogNorDisk(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		q := c.declare(0, 1, 2, 3)
		l := q.awaitLeader(t)
		publish(t, l, 0, 1, 10)
		mustGet(t, l, 1)
		for round := range uint64(64) { // 16 MiB
			publish(t, l, 1+round*16, 16, 16<<10)
			answer(l, lazyqueue.Ack, mustGet(t, l, 16)...)
			require.Less(t, l.replica.Group().Status().LogBytes, int64(3<<20))
		}
		require.Len(t, q.requireSame(t).messages, 1)
		time.Sleep(30 * time.Second)
		for _, n := range c.Nodes {
			require.Zero(t, q.replicas[n.Number].Group().Status().LogEntries)
			require.Less(t, n.FS.Used(), int64(4<<20), "an open segment, a compacted one and the spares")
		}
	})
}

func TestFarBehindFollowerCatchesUpWhilePublishingGoesOn(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		q := c.declare(0, 1, 2, 3)
		l := q.awaitLeader(t)
		q.requireSame(t)
		c.cutPower(memfs.KeepNone, c.Nodes[2])
		time.Sleep(2 * time.Second)
		next := uint64(0)
		turnOver := func(published, acked int) {
			publish(t, l, next, published, 16<<10)
			next += uint64(published)
			answer(l, lazyqueue.Ack, mustGet(t, l, acked)...)
		}
		for range 16 {
			turnOver(32, 8)
		}
		require.NoError(t, flush(l))

		c.SetWeather(simnet.Weather{Chunk: 100 * time.Millisecond})
		c.start(c.Nodes[2])
		follower, backlog, during := q.replicas[3], l.replica.Backlog().Count, 0
		for ; follower.Backlog().Count == 0; during++ {
			require.Less(t, during, 1000)
			turnOver(4, 4)
			time.Sleep(100 * time.Millisecond)
		}
		require.Greater(t, during, 30, "publishes were confirmed while the snapshot was on its way")
		require.Len(t, q.requireSame(t).messages, int(backlog))
		require.EqualValues(t, 1, c.Snapshots.Load(), "the log was kept for it meanwhile")
		require.Equal(t, l.replica.Backlog(), follower.Backlog())
	})
}

func TestSnapshotKeepsOrderAcrossPrioritiesWithWaitsAndIDs(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		const count = 600
		q := c.declare(4, 1)
		q.settings.Backoff = lazyqueue.Backoff{Min: 1e6, Max: 1e6, Returned: true}
		q.deduplication = dedup.Settings{TTL: time.Hour, Size: count / 2}
		l := q.awaitLeader(t)
		var messages []codec.Message
		for id := range uint64(count) { // over several frames, and none of priority 2
			messages = append(messages, newMessage(id, 2000, []uint8{0, 4, 1, 1, 3, 0, 0}[id%7]))
		}
		_, err := tryPublish(l, messages...)
		require.NoError(t, err)
		taken := mustGet(t, l, 3)
		require.Equal(t, []uint64{1, 8, 15}, ids(taken))
		answer(l, lazyqueue.Requeue, taken[0])
		answer(l, lazyqueue.Ack, taken[1])
		require.NoError(t, flush(l))

		q.desired = append(q.desired, c.newReplicaID(2))
		got := q.requireSame(t)
		require.Positive(t, c.Snapshots.Load())
		require.Len(t, got.messages, count-1)
		require.True(t, slices.IsSortedFunc(got.messages, func(a, b stored) int { return cmp.Compare(a.id, b.id) }))
		require.Len(t, got.ids, count/2)

		l.replica.HandOver(q.desired[1])
		require.True(t, c.until(func() bool { return q.replicas[2].Serving() != nil }))
		l = q.leader()
		require.Equal(t, []uint64{15}, ids(mustGet(t, l, 1)), "the first still waits")
		publish(t, l, count-1, 2, 10)
		require.EqualValues(t, 1, c.duplicates.Load())
	})
}

func TestHighPriorityWaitsForAMemberOfTheFirstRelease(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		var upgraded atomic.Bool
		q := c.declare(1, 1)
		q.settings.TwoPriorities = true
		q.adjust = func(cfg *Config) {
			if cfg.Replica.Node() == 1 || upgraded.Load() {
				cfg.AllKnowHighPriority = upgraded.Load
			} else {
				cfg.MaxPriority = 0
			}
		}
		l := q.awaitLeader(t)
		_, err := tryPublish(l, newMessage(0, 10, 0), newMessage(1, 10, 9))
		require.NoError(t, err)
		require.Equal(t, []uint64{0}, ids(mustGet(t, l, 1)))

		// The old member gets a snapshot, and then the marks of a leader that hands over.
		q.desired = append(q.desired, c.newReplicaID(2))
		require.True(t, c.until(q.settled), q)
		require.Positive(t, c.Snapshots.Load())
		l.replica.HandOver(q.desired[1])
		require.True(t, c.until(func() bool { return q.replicas[2].Serving() != nil }), q)

		upgraded.Store(true)
		c.cutPower(memfs.KeepAll, c.Nodes...)
		c.startAll()
		l = q.awaitLeader(t)
		_, err = tryPublish(l, newMessage(2, 10, 9))
		require.NoError(t, err)
		require.Equal(t, []uint64{2, 1}, q.requireSame(t).ends)
		require.Equal(t, []uint64{2, 0, 1}, ids(mustGet(t, q.leader(), 3)))
		require.Zero(t, c.rebuilt)
	})
}

func TestReplaceLeavesWhatIsNotItsOwn(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		q := c.declare(0, 1, 2, 3)
		l := q.awaitLeader(t)
		publish(t, l, 0, 2, 10)
		var b store.Batch
		l.Core().Discard(&b, 0, 1, 18)
		b.Settle(l.replica.store.NewStream(false), 0, 1, 0)
		done := make(chan error, 1)
		l.Replace([]codec.Message{newMessage(0, 10, 0)}, &b, func(err error) { done <- err })
		require.NoError(t, <-done)
		require.False(t, b.Empty())
		require.Equal(t, []uint64{1, 0}, ids(mustGet(t, l, 2)))
		require.Len(t, q.requireSame(t).messages, 2)
	})
}

func TestScrubFindsDamagedIDs(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		q := c.declare(0, 1, 2, 3)
		q.deduplication = dedup.Settings{TTL: time.Hour, Size: 10_000}
		l := q.awaitLeader(t)
		publish(t, l, 0, 2000, 0)
		l.Core().Purge()
		require.NoError(t, flush(l))
		require.Empty(t, q.requireSame(t).messages)

		unpaced := func(int) error { return nil }
		require.NoError(t, q.replicas[2].Scrub(unpaced))
		c.corrupt(c.Nodes[1])
		var damage *store.DamageError
		require.ErrorAs(t, q.replicas[2].Scrub(unpaced), &damage)
	})
}

func TestDestroyLeavesNothing(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *cluster) {
		q := c.declare(3, 1)
		q.deduplication = dedup.Settings{TTL: time.Hour, Size: 10}
		l := q.awaitLeader(t)
		publish(t, l, 0, 10, 10)
		l.replica.Destroy(new(store.Batch))
		_, err := tryPublish(l, newMessage(10, 10, 0))
		require.ErrorIs(t, err, consensus.ErrNotLeader)
		st := c.Nodes[0].Store
		require.Empty(t, st.Streams())
		for key := range st.Catalog("") {
			t.Errorf("%s is left", key)
		}
	})
}

func FuzzOperations(f *testing.F) {
	seed := appendMessage(appendOp(nil, opSkip, 1, 7), 1, new(newMessage(1, 10, 0)), 5)
	f.Add(appendOp(appendOp(appendOp(seed, opAttempts, 1, 7, 2, 18, 0), opRead, 0), opSettle, 1, 7, 1, 18))
	f.Add(appendOp(appendID(appendID(nil, dedup.Record{Time: 1}), dedup.Record{Time: 2}), opTrimIDs, 0, 1))
	st, err := store.Open(store.Options{FS: memfs.New(0), Dir: "/data", SegmentSize: 1 << 20})
	require.NoError(f, err)
	f.Cleanup(func() { st.Close() })
	f.Fuzz(func(t *testing.T, data []byte) {
		var creation, b store.Batch
		streams := createStreams(st, &creation, 2)
		st.Commit(&creation)
		defer streams.discard(st, "")
		streams.isStaged = true
		streams.eachMessage(data, func(c *consensus.Carried) {
			d, m := codec.NewDecoder(data[c.From:c.To]), codec.Message{TTL: c.TTL}
			d.Message(&m)
			require.True(t, d.Complete())
			require.Equal(t, c.Message, m)
		})
		if streams.apply(&b, data) != nil {
			return
		}
		want := []uint64{streams.ends[0].shown, streams.ends[1].shown}
		st.Commit(&b)
		require.Equal(t, want, []uint64{streams.list[0].Tail().End, streams.list[1].Tail().End})
	})
}
