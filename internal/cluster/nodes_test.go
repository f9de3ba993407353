package cluster_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/cluster"
	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/cluster/peer"
	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/server/servertest"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/vfs"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

func TestAnyMajorityFormsTheCluster(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t, 3)
	n0, n1, n2 := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	c.Start(n2, n1)
	client := dial(t, n2)
	client.Send("", client.DurableQueue("q", quorum), "m")
	c.Start(n0)
	c.AwaitMembers("q", c.Nodes...)
	n2.Kill()
	dial(t, n0).Expect("q", "m")
	dial(t, n0).DurableQueue("new", nil)
}

func TestStrangersAreRefused(t *testing.T) {
	c, _, _, n2 := three(t, quiet)
	n2.Stop()
	own := n2.Dir

	secret := filepath.Join(t.TempDir(), "secret")
	require.NoError(t, os.WriteFile(secret, []byte("some other cluster's secret\n"), 0o600))
	for _, n2.Dir = range []string{own, t.TempDir()} {
		n2.Launch(func(s *server.Server) { s.ClusterKey, s.Config.Cluster.SecretFile = nil, secret })
		require.ErrorIs(t, n2.Await(), peer.ErrWrongSecret)
	}

	foreign := clustertest.Start(t, 3, quiet)
	for _, n := range foreign.Nodes {
		n.Stop()
	}
	n2.Dir = foreign.Nodes[2].Dir
	n2.Launch()
	require.ErrorIs(t, n2.Await(), peer.ErrWrongCluster)
	n2.Dir = foreign.Nodes[1].Dir
	n2.Launch()
	require.ErrorContains(t, n2.Await(), `belongs to node "n1"`)

	n2.Dir = t.TempDir() // that of a cluster of one, which needs nobody's vote
	n2.Launch(func(s *server.Server) { s.Config.Cluster.Peers = s.Config.Cluster.Peers[2:] })
	require.NoError(t, n2.Await())
	n2.Stop()
	n2.Launch()
	require.ErrorIs(t, n2.Await(), peer.ErrWrongCluster)

	lone := servertest.Start(t)
	require.NoError(t, lone.Stop())
	n2.Dir = lone.Config.DataDir
	n2.Launch()
	require.ErrorContains(t, n2.Await(), "holds a lone broker's data")

	n2.Dir = own
	n2.Launch(func(s *server.Server) { s.Config.Cluster = config.Cluster{} })
	require.ErrorIs(t, n2.Await(), broker.ErrClustered)
	c.Start(n2)
}

func TestLoneBrokerBecomesTheFirstNode(t *testing.T) {
	t.Parallel()
	lone := servertest.Start(t)
	client := amqptest.Dial(t, lone.URL)
	client.DurableExchange("x", "fanout", nil)
	client.Bind(client.DurableQueue("classic", nil), "", "x")
	client.Bind(client.DurableQueue("quorum", quorum), "", "x")
	client.Send("x", "", "old")
	require.NoError(t, lone.Stop())

	c := clustertest.New(t, 3)
	n0, n1 := c.Nodes[0], c.Nodes[1]
	n1.Dir = lone.Config.DataDir
	c.Start(n1)
	c.Start(n0, c.Nodes[2])
	client = dial(t, n0)
	client.Send("x", "", "new")
	client.Expect("classic", "old", "new")
	c.AwaitMembers("quorum", c.Nodes...)
	n1.Kill()
	client.Expect("quorum", "old", "new")
}

func TestNodeCatchesUpByASnapshotOfTheDefinitions(t *testing.T) {
	c, n0, _, n2 := three(t)
	dial(t, n2).DurableQueue("kept", nil)
	dial(t, n2).DurableQueue("replaced", nil)
	client := dial(t, n0)
	client.Send("", "kept", "m")
	client.Send("", "replaced", "gone")
	n2.Kill()
	_, err := client.QueueDelete("replaced", false, false, false)
	require.NoError(t, err)
	client.Bind(client.DurableQueue("replaced", nil), "", "amq.fanout")
	for i := range 6 { // more log than is kept for a node that is away
		client.DurableExchange("x", "fanout", amqp.Table{"padding": string(amqptest.Noise(uint64(i), 32<<10))})
		client.Must(client.ExchangeDelete("x", false, false))
	}
	c.Start(n2)
	client = dial(t, n2)
	client.Send("amq.fanout", "", "new")
	client.Expect("replaced", "new")
	client.Expect("kept", "m")
}

// rebuilt checks that n2 has q again, by making it the only node that can have its last message.
func rebuilt(t *testing.T, c *clustertest.Cluster, bodies ...string) {
	t.Helper()
	n0, n1, n2 := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	c.AwaitMembers("q", c.Nodes...)
	n0.Kill()
	client := dial(t, n2)
	c.Await("the rest take a message", func() bool { return c.Leader("q") != n0 })
	client.Send("", "q", "last")
	n1.Kill()
	c.Start(n0)
	require.Equal(t, n2, c.Leader("q"))
	client.Expect("q", append(bodies, "last")...)
}

func TestEmptiedNodeIsRebuilt(t *testing.T) {
	c, n0, _, n2 := three(t)
	dial(t, n2).DurableQueue("classic", nil)
	dial(t, n0).DurableQueue("q", quorum)
	dial(t, n0).Send("", "q", "a", "b")
	n2.Kill()
	n2.Dir = t.TempDir()
	c.Start(n2)
	dial(t, n0).Send("", "classic", "m")
	rebuilt(t, c, "a", "b")
}

func TestQueueWhoseOnlyReplicaIsLostStartsAgain(t *testing.T) {
	c, n0, n1, n2 := three(t)
	client := dial(t, n0)
	client.Bind(client.DurableQueue("q", quorum), "", "amq.fanout")
	client.Send("", "q", "m")
	require.NoError(t, n0.Cluster().RemoveMember(event.Actor{}, "/", "q", "n0"))
	require.NoError(t, n0.Cluster().RemoveMember(event.Actor{}, "/", "q", "n1"))
	require.ErrorContains(t, n0.Cluster().RemoveMember(event.Actor{}, "/", "q", "n2"), "the last member")
	c.AwaitMembers("q", n2)
	dial(t, n1).Expect("q", "m")
	n2.Kill()
	n2.Dir = t.TempDir()
	c.Start(n2)
	client.Send("amq.fanout", "", "new")
	client.Expect("q", "new")
}

func TestReplacedNodeKeepsItsOwnQueues(t *testing.T) {
	c, n0, _, n2 := three(t)
	dial(t, n2).DurableQueue("classic", nil)
	dial(t, n0).DurableQueue("q", quorum)
	dial(t, n0).Send("", "q", "a")
	dial(t, n0).Send("", "classic", "m")
	require.ErrorContains(t, n0.Cluster().ReplaceNode(event.Actor{}, "n2", ""), "is running")
	n2.Kill()
	c.Await("n2 is replaced", func() bool { return n0.Cluster().ReplaceNode(event.Actor{}, "n2", n2.ClusterAddr) == nil })
	c.Start(n2)
	dial(t, n0).Expect("classic", "m")
	rebuilt(t, c, "a")
}

// damage flips a bit in the middle of a directory's first segment.
func damage(t *testing.T, dir string) {
	t.Helper()
	segments, err := filepath.Glob(filepath.Join(dir, "*.log"))
	require.NoError(t, err)
	data, err := os.ReadFile(segments[0])
	require.NoError(t, err)
	marker := amqptest.Noise(1, 64)
	found := false
	for i := range len(data) - len(marker) {
		if string(data[i:i+len(marker)]) == string(marker) {
			data[i], found = data[i]^1, true
		}
	}
	require.True(t, found)
	require.NoError(t, os.WriteFile(segments[0], data, 0o600))
}

func TestDamagedReplicaIsRebuilt(t *testing.T) {
	for _, repair := range []bool{false, true} {
		t.Run(fmt.Sprint("repair=", repair), func(t *testing.T) {
			c, n0, n1, n2 := three(t, quiet)
			body := string(amqptest.Noise(1, 64))
			dial(t, n0).DurableQueue("q", quorum)
			dial(t, n0).Send("", "q", body)
			dial(t, n0).Send("", "q", "next")
			c.AwaitMembers("q", c.Nodes...)
			before, _ := state(n0).Queue("/", "q").ReplicaOn(3)
			n2.Stop()
			damage(t, n2.Dir)
			if repair {
				_, err := store.Repair(vfs.OS, n2.Dir)
				require.NoError(t, err)
			}
			c.Start(n2)
			if !repair { // only a leader reads
				c.AwaitMembers("q", c.Nodes...)
				require.NoError(t, n0.Cluster().Drain(t.Context(), event.Actor{}, "n1"))
				require.NoError(t, n0.Cluster().Drain(t.Context(), event.Actor{}, "n0"))
				client := dial(t, n2)
				assert.Equal(t, body, string(client.Take("q").Body))
				client.Must(client.Close())
				require.NoError(t, n0.Cluster().Revive(event.Actor{}, "n0"))
				require.NoError(t, n1.Cluster().Revive(event.Actor{}, "n1"))
			}
			c.Await("the replica is replaced", func() bool {
				after, _ := state(n0).Queue("/", "q").ReplicaOn(3)
				return after != before
			})
			rebuilt(t, c, body, "next")
		})
	}
}

func TestPowerCutOnAllNodesLosesNothingConfirmed(t *testing.T) {
	disks := map[string]*memfs.FS{"n0": memfs.New(0), "n1": memfs.New(1), "n2": memfs.New(2)}
	c, n0, n1, _ := three(t, quiet, func(s *server.Server) {
		s.Store.FS, s.Store.SegmentSize = disks[s.Config.NodeName], 1<<20
	})
	dial(t, n0).DurableQueue("q", quorum)
	l := startLoad(t, n1, "q")
	l.progress(c)
	for _, disk := range disks {
		disk.CutPower()
	}
	for _, n := range c.Nodes {
		_ = n.Broker.Stop() // it has no disk
		disks[n.Name] = disks[n.Name].Crash(memfs.KeepNone)
	}
	l.stopping.Store(true)
	l.done.Wait()
	l.err, l.sent = nil, l.sent+20 // its connection has gone
	c.Start(c.Nodes...)
	l.checkAcked(t, n0, "q")
}

func TestNodesAndMembersComeAndGo(t *testing.T) {
	c, n0, n1, n2 := three(t)
	admin, client := n1.Cluster(), dial(t, n1)
	dial(t, n0).DurableQueue("q", quorum)
	dial(t, n2).DurableQueue("classic", nil)
	client.Send("", "q", "m")

	n3 := c.NewNode()
	n3.Launch()
	require.ErrorContains(t, admin.AddNode(event.Actor{}, "n3", "nowhere"), "HOST:PORT")
	require.NoError(t, admin.AddNode(event.Actor{}, "n3", n3.ClusterAddr))
	require.NoError(t, n3.Await())
	require.NoError(t, admin.AddMember(event.Actor{}, "/", "q", "n3"))
	c.AwaitMembers("q", c.Nodes...)
	require.NoError(t, admin.RemoveMember(event.Actor{}, "/", "q", "n0"))
	c.AwaitMembers("q", n1, n2, n3)
	require.ErrorContains(t, admin.AddMember(event.Actor{}, "/", "classic", "n3"), "neither a quorum queue")
	require.ErrorContains(t, admin.AddMember(event.Actor{}, "/", "q", "n9"), "no node 'n9'")

	require.ErrorContains(t, admin.ForgetNode(event.Actor{}, "n2", true), "is running")
	n2.Kill()
	c.Await("n2 is down", func() bool { return !admin.Status(t.Context()).Nodes[2].Up })
	require.ErrorContains(t, admin.ForgetNode(event.Actor{}, "n2", false), "queue 'classic' in vhost '/' cannot do without")
	require.NoError(t, admin.ForgetNode(event.Actor{}, "n2", true))
	assert.False(t, client.HasQueue("classic"))
	c.AwaitMembers("q", n0, n1, n3)
	n2.Launch(quiet)
	require.ErrorContains(t, n2.Await(), "has been removed")

	n0.Kill()
	client.Expect("q", "m")
	client.DurableQueue("new", nil)
}

func TestDrainAndRebalance(t *testing.T) {
	c, n0, n1, _ := three(t)
	admin, client := n1.Cluster(), dial(t, n0)
	for i := range 6 {
		client.DurableQueue(fmt.Sprint("q", i), quorum)
		c.AwaitMembers(fmt.Sprint("q", i), c.Nodes...)
	}
	leaders := func() (counts []int) {
		for _, n := range admin.Status(t.Context()).Nodes {
			counts = append(counts, n.Leaders)
		}
		return counts
	}
	l := startLoad(t, n1, "q0")
	l.progress(c)
	require.NoError(t, admin.Drain(t.Context(), event.Actor{}, "n0"))
	assert.Zero(t, leaders()[0])
	assert.Contains(t, client.CloseReason().Reason, "maintenance mode")
	_, err := amqp.Dial(n0.URL)
	require.Error(t, err)

	require.NoError(t, admin.Revive(event.Actor{}, "n0"))
	c.Await("the leaders are spread", func() bool {
		_, err := admin.Rebalance(t.Context(), slices.Collect(state(n1).Queues()))
		return err == nil && slices.Equal(leaders(), []int{2, 2, 2})
	})
	l.progress(c)
	l.check(t, n0, "q0")
	assert.Len(t, l.acked, l.sent, "a hand-over nacks nothing")
}

func TestFiguresAndCallsReachOtherNodes(t *testing.T) {
	c, n0, n1, n2 := three(t)
	dial(t, n0).DurableQueue("q", nil)
	dial(t, n0).Send("", "q", "a", "b")
	b := n1.Cluster().Broker()
	q := b.Queue("/", "q")
	b.RefreshStats(t.Context(), []*queue.Queue{q})
	assert.EqualValues(t, 2, q.Stats().Ready.Count)
	assert.Equal(t, []cluster.GroupStatus{{Leader: "n0", Members: []cluster.MemberStatus{{Node: "n0", Online: true, Voter: true}}}},
		n1.Cluster().QueueStatuses(t.Context(), []*topology.Queue{q.Definition()}))

	for _, n := range c.Nodes {
		cluster.Handle(n.Cluster(), "greet", func(_ context.Context, from string) (string, error) { return from + n.Name, nil })
	}
	greeting, err := cluster.Call[string](t.Context(), n1.Cluster(), "n2", "greet", ">")
	require.NoError(t, err)
	assert.Equal(t, ">n2", greeting)

	n0.Kill()
	assert.Equal(t, map[string]string{"n1": ">n1", "n2": ">n2"}, n2.Cluster().AskAll(t.Context(), "greet", ">"))
	b.RefreshStats(t.Context(), []*queue.Queue{q})
	assert.False(t, q.Available())
}

func TestAnAlarmBlocksPublishersOnEveryNode(t *testing.T) {
	c, n0, _, n2 := three(t, quiet)
	n2.Stop()
	n2.Launch(func(s *server.Server) { s.Config.DiskFreeLimit = config.Threshold{Bytes: 1 << 60} })
	require.NoError(t, n2.Await())
	client := dial(t, n0)
	blocked := client.Conn.NotifyBlocked(make(chan amqp.Blocking, 2))
	c.Await("the publisher is blocked", func() bool {
		client.Post("", "nowhere", "m")
		return len(blocked) > 0
	})
	assert.Equal(t, "low on disk on node n2", (<-blocked).Reason)
	n2.Stop()
	assert.False(t, amqptest.Next(t, blocked).Active)
}
