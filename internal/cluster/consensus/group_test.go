package consensus_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/stowmq/stowmq/internal/cluster/consensus"
	"github.com/stowmq/stowmq/internal/cluster/consensus/simnet"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errConflict = errors.New("the history has grown")

// history is a machine whose state is one catalog value. An entry is what the
// proposer believes that to be, with one more byte.
type history struct {
	store *store.Store
	*consensus.Group
}

func (h *history) value() []byte {
	value, _ := h.store.Get("history")
	return value
}

func (h *history) Apply(b *store.Batch, data []byte) error {
	if !bytes.Equal(h.value(), data[:len(data)-1]) {
		return errConflict
	}
	b.Put("history", data)
	return nil
}

func (*history) Lead(uint64) {}
func (*history) Size() int64 { return 0 }

func (h *history) Snapshot() func(io.Writer) error {
	value := h.value()
	return func(w io.Writer) error {
		_, err := w.Write(value)
		return err
	}
}

func (*history) Restore(r io.Reader) (consensus.Staged, error) {
	value, err := io.ReadAll(r)
	return stagedHistory(value), err
}

type stagedHistory []byte

func (s stagedHistory) Install(b *store.Batch) { b.Put("history", s) }
func (stagedHistory) Discard()                 {}

func (h *history) grow(b byte) error {
	return wait(func(done func(error)) { h.Propose(append(slices.Clone(h.value()), b), done) })
}

func wait(begin func(done func(error))) error {
	result := make(chan error, 1)
	begin(func(err error) { result <- err })
	return <-result
}

var three = []consensus.ReplicaID{1, 2, 3}

func open(t *testing.T, n *simnet.Node, id consensus.GroupID, voters []consensus.ReplicaID) *history {
	t.Helper()
	if n.Host == nil {
		require.NoError(t, n.Start())
	}
	h := &history{store: n.Store}
	var err error
	h.Group, err = n.Host.Open(consensus.Config{Group: id, Replica: consensus.ReplicaID(n.Number), Machine: h, Voters: voters})
	require.NoError(t, err)
	h.Start()
	return h
}

// inGroup runs a test, in fake time, on a group of three that rests, led by the first.
func inGroup(t *testing.T, test func(*testing.T, *simnet.Cluster, []*history)) {
	synctest.Test(t, func(t *testing.T) {
		c := simnet.New(1, 4)
		defer c.Close()
		var members []*history
		for _, n := range c.Nodes[:3] {
			members = append(members, open(t, n, 0, three))
		}
		time.Sleep(2 * time.Second)
		require.True(t, members[0].Status().Leading)
		require.True(t, members[0].Status().Resting)
		test(t, c, members)
	})
}

func TestIdleGroupsSendNothing(t *testing.T) {
	inGroup(t, func(t *testing.T, c *simnet.Cluster, members []*history) {
		for id := range consensus.GroupID(100) {
			for _, n := range c.Nodes[:3] {
				open(t, n, 1+id, three)
			}
		}
		requireSilence := func() {
			time.Sleep(10 * time.Second)
			sent, written := c.Messages.Load(), c.Nodes[1].Store.Stats().WrittenBytes
			time.Sleep(time.Minute)
			require.Equal(t, sent, c.Messages.Load())
			require.Equal(t, written, c.Nodes[1].Store.Stats().WrittenBytes)
		}
		requireSilence()
		require.NoError(t, members[1].grow(1))
		requireSilence()
		c.Nodes[0].CutPower(memfs.KeepNone)
		requireSilence()
		require.Contains(t, three[1:], members[1].Leader())
	})
}

func TestRestingLeaderStepsDownWithoutItsMajority(t *testing.T) {
	inGroup(t, func(t *testing.T, c *simnet.Cluster, members []*history) {
		c.Isolate(1)
		time.Sleep(5 * time.Second)
		require.Zero(t, members[0].Leader())
		require.ErrorIs(t, wait(members[0].Barrier), consensus.ErrTimeout)
		require.ErrorIs(t, members[0].grow(1), consensus.ErrTimeout)
		require.NoError(t, members[2].grow(2))
		c.Heal()
		require.NoError(t, wait(members[0].Barrier))
		require.Equal(t, []byte{2}, members[0].value())
	})
}

func TestOnlyALeaderThatStopsAloneIsReplacedAtOnce(t *testing.T) {
	for _, isDisbanded := range []bool{false, true} {
		inGroup(t, func(t *testing.T, _ *simnet.Cluster, members []*history) {
			if isDisbanded {
				members[0].Disband()
			}
			members[0].Stop()
			time.Sleep(2 * consensus.TickInterval)
			require.Equal(t, !isDisbanded, members[1].Status().Leading || members[2].Status().Leading)
		})
	}
}

func TestProposerHearsTheMachine(t *testing.T) {
	inGroup(t, func(t *testing.T, _ *simnet.Cluster, members []*history) {
		require.ErrorIs(t, wait(func(done func(error)) { members[1].Propose([]byte{7, 7}, done) }), errConflict)
		term := members[0].Status().Term
		require.ErrorIs(t, wait(func(done func(error)) { members[0].ProposeIn(term-1, nil, done) }), consensus.ErrNotLeader)
		require.ErrorIs(t, wait(func(done func(error)) { members[1].ProposeIn(term, nil, done) }), consensus.ErrNotLeader)
		members[0].Stop()
		require.ErrorIs(t, members[0].grow(1), consensus.ErrStopped)
		require.ErrorIs(t, wait(members[0].Barrier), consensus.ErrStopped)
		time.Sleep(time.Second)
		require.Contains(t, three[1:], members[1].Leader(), "a leader that stops says so")
	})
}

func TestLeaderThatIsReplacedLearnsOfItsRemoval(t *testing.T) {
	inGroup(t, func(t *testing.T, c *simnet.Cluster, members []*history) {
		require.NoError(t, members[0].grow(1))
		members = append(members, open(t, c.Nodes[3], 0, nil))
		for _, m := range members {
			m.SetMembers([]consensus.ReplicaID{2, 3, 4})
		}
		time.Sleep(5 * time.Second)
		require.True(t, members[0].Status().Removed)
		require.Equal(t, []byte{1}, members[3].value())
		require.Equal(t, []consensus.Member{{Replica: 2, Voter: true}, {Replica: 3, Voter: true}, {Replica: 4, Voter: true}},
			members[3].Status().Members)
	})
}

func TestLogWithLostEntriesDoesNotOpen(t *testing.T) {
	inGroup(t, func(t *testing.T, c *simnet.Cluster, members []*history) {
		c.Isolate(1)
		members[0].Propose([]byte{1}, func(error) {})
		time.Sleep(time.Second)
		members[0].Stop()
		n := c.Nodes[0]
		stored, err := consensus.Stored(n.Store)
		require.NoError(t, err)
		var b store.Batch
		b.Settle(n.Store.Stream(stored[0].Stream), 0, 100, 0)
		n.Store.Commit(&b)
		_, err = n.Host.Open(consensus.Config{Replica: 1, Machine: members[0]})
		require.ErrorIs(t, err, consensus.ErrDamaged)
	})
}

// The metadata group's pattern, from all nodes at once: after a barrier, a node
// must know of every change that any other was told had succeeded.
func TestSimulationOfBarriersAndForwarding(t *testing.T) {
	var successes atomic.Int64
	seeds := simnet.Seeds(t, 6)
	for seed := range seeds {
		synctest.Test(t, func(t *testing.T) {
			c, random := simnet.New(seed, 3), rand.New(rand.NewPCG(seed, 1))
			var clients sync.WaitGroup
			defer clients.Wait()
			defer c.Close()
			var mu sync.Mutex
			var known []byte
			client := func(h *history, mark byte) {
				for ; h.Status().Err == nil; time.Sleep(100 * time.Millisecond) {
					mu.Lock()
					before := known
					mu.Unlock()
					if wait(h.Barrier) != nil {
						continue
					}
					grown := append(slices.Clone(h.value()), mark)
					assert.True(t, bytes.HasPrefix(grown[:len(grown)-1], before), "seed %d: a stale or forked read", seed)
					if wait(func(done func(error)) { h.Propose(slices.Clone(grown), done) }) == nil {
						successes.Add(1)
						mu.Lock()
						if len(grown) > len(known) {
							known = grown
						}
						mu.Unlock()
					}
				}
				assert.ErrorIs(t, h.Status().Err, consensus.ErrStopped, "seed %d", seed)
			}
			for range 40 {
				for _, n := range c.Nodes {
					if n.Host == nil {
						h := open(t, n, 0, three)
						clients.Go(func() { client(h, byte(n.Number)) })
					}
				}
				time.Sleep(time.Duration(random.Int64N(int64(2 * time.Second))))
				c.Disturb(random)
				if random.IntN(6) == 0 {
					c.CutPower(memfs.KeepRandom, c.Nodes[random.IntN(3):]...)
				}
			}
		})
	}
	t.Logf("%d seeds, %d changes", seeds, successes.Load())
	require.Greater(t, successes.Load(), int64(seeds))
}
