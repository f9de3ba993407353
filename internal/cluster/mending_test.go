package cluster_test

import (
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/vfs"
)

// marker is the body that damage looks for.
var marker = string(amqptest.Noise(1, 64))

func replicaOn(c *clustertest.Cluster, n *clustertest.Node) topology.Replica {
	s := state(c.Others()[0])
	id, _ := s.Queue("/", "q").ReplicaOn(s.Node(n.Name).Number)
	return id
}

func repair(t *testing.T, n *clustertest.Node) {
	t.Helper()
	report, err := store.Repair(vfs.OS, n.Dir)
	require.NoError(t, err)
	require.True(t, report.Damaged())
}

func TestScrubRebuildsFollowersThatRotUnread(t *testing.T) {
	c, n0, n1, n2 := three(t, quiet)
	dial(t, n0).Send("", dial(t, n0).DurableQueue("q", quorum), marker)
	dial(t, n0).Send("", "q", "next")
	before := make(map[*clustertest.Node]topology.Replica)
	for _, n := range []*clustertest.Node{n1, n2} {
		c.AwaitMembers("q", c.Nodes...)
		n.Stop()
		damage(t, n.Dir)
		c.Start(n)
		before[n] = replicaOn(c, n)
	}
	c.AwaitMembers("q", c.Nodes...)
	sound := replicaOn(c, n0)
	for _, n := range c.Nodes {
		n.Cluster().Scrub()
	}
	for n, id := range before {
		c.Await(n.Name+"'s replica is replaced", func() bool { return replicaOn(c, n) != id })
	}
	c.AwaitMembers("q", c.Nodes...)
	require.Equal(t, sound, replicaOn(c, n0))
	n0.Kill()
	dial(t, n1).Expect("q", marker, "next")
}

// pair declares q with two members and two messages, and returns its leader first.
func pair(t *testing.T, c *clustertest.Cluster) (members [2]*clustertest.Node) {
	t.Helper()
	client := dial(t, c.Nodes[0])
	client.Send("", client.DurableQueue("q", amqp.Table{"x-queue-type": "quorum", "x-quorum-initial-group-size": 2}), "a", "b")
	members[0] = c.Leader("q")
	for _, n := range c.Others(members[0]) {
		if replicaOn(c, n) != 0 {
			members[1] = n
		}
	}
	return members
}

func TestOneOfTwoMembersLosesItsDisk(t *testing.T) {
	for victim, role := range []string{"leader", "follower"} {
		t.Run(role, func(t *testing.T) {
			c, _, _, _ := three(t, quiet)
			members := pair(t, c)
			for round, lost := range []*clustertest.Node{members[victim], members[1-victim]} {
				lost.Kill()
				lost.Dir = t.TempDir()
				c.Start(lost)
				c.AwaitMembers("q", c.Others(c.Others(members[:]...)...)...)
				dial(t, lost).Send("", "q", fmt.Sprint(round))
			}
			dial(t, members[0]).Expect("q", "a", "b", "0", "1")
		})
	}
}

func TestOneOfTwoMembersIsForgotten(t *testing.T) {
	c, _, _, _ := three(t, quiet)
	members := pair(t, c)
	members[0].Kill()
	c.Await("the node is forgotten", func() bool { return members[1].Cluster().ForgetNode(event.Actor{}, members[0].Name, false) == nil })
	c.AwaitMembers("q", c.Others()...)
	dial(t, members[1]).Expect("q", "a", "b")
}

func TestQueueIsMirroredOnlyWhenItsHomeIsBack(t *testing.T) {
	c, n0, _, n2 := three(t, quiet)
	client := dial(t, n2)
	client.Send("", client.DurableQueue("damaged", nil), marker)
	n2.Stop()
	c.Start(n2) // so that what follows is in another segment
	client = dial(t, n2)
	client.Send("", client.DurableQueue("ha.q", nil), "m")
	client.DurableQueue("one", amqp.Table{"x-queue-type": "quorum", "x-quorum-initial-group-size": 1})
	n2.Stop()
	c.Await("n2 is down", func() bool { return !n0.Cluster().Status(t.Context()).Nodes[2].Up })
	setPolicy(t, n0, `^ha\.`, haTwo)
	require.ErrorContains(t, n0.Cluster().AddMember(event.Actor{}, "/", "one", "n0"), "is down")

	damage(t, n2.Dir)
	repair(t, n2)
	c.Start(n2)
	c.AwaitMembers("ha.q", c.Nodes...)
	n2.Kill()
	dial(t, n0).Expect("ha.q", "m")
}

// forget makes a stopped node's directory one in which a repair has lost the
// catalog entries under some prefixes.
func forget(t *testing.T, n *clustertest.Node, prefixes ...string) {
	t.Helper()
	st, err := store.Open(store.Options{FS: vfs.OS, Dir: n.Dir, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	var b store.Batch
	for _, prefix := range prefixes {
		require.NotEmpty(t, maps.Collect(st.Catalog(prefix)), prefix)
		for key := range st.Catalog(prefix) {
			b.Delete(key)
		}
	}
	b.Put(store.RepairedKey, []byte{1})
	st.Commit(&b)
	require.NoError(t, st.Close())
}

func TestRepairedNodeKeepsWhatOnlyItHad(t *testing.T) {
	for name, test := range map[string]struct {
		lost             []string
		plain, recovered []string
	}{
		"nothing":      {nil, []string{"plain"}, []string{"sole"}},
		"its identity": {[]string{broker.NodeKey}, []string{"plain"}, []string{"sole"}},
		"the owners":   {[]string{"s/", "raft/group/"}, nil, []string{"plain", "shared", "sole"}},
	} {
		t.Run(name, func(t *testing.T) {
			c, n0, _, n2 := three(t, quiet)
			client := dial(t, n2)
			client.Send("", client.DurableQueue("plain", nil), "plain")
			client.Send("", client.DurableQueue("shared", quorum), "shared")
			client.Send("", client.DurableQueue("sole", quorum), "sole")
			require.NoError(t, n0.Cluster().RemoveMember(event.Actor{}, "/", "sole", "n0"))
			require.NoError(t, n0.Cluster().RemoveMember(event.Actor{}, "/", "sole", "n1"))
			c.AwaitMembers("sole", n2)
			c.AwaitMembers("shared", c.Nodes...)
			n2.Stop()
			forget(t, n2, test.lost...)
			c.Start(n2)

			c.Await("the orphans have queues", func() bool { return topology.Count(state(n0).Queues()) == 3+len(test.recovered) })
			c.AwaitMembers("shared", c.Nodes...)
			n2.Stop()
			c.Start(n2)
			client = dial(t, n0)
			var recovered []string
			for q := range state(n0).Queues() {
				if strings.HasPrefix(q.Name, "stowmq.recovered.") {
					recovered = append(recovered, amqptest.Bodies(client.Drain(q.Name))...)
				}
			}
			require.ElementsMatch(t, test.recovered, recovered)
			client.Expect("plain", test.plain...)
			client.Expect("shared", "shared")

			for q := range state(n0).Queues() {
				_, err := client.QueueDelete(q.Name, false, false, false)
				require.NoError(t, err)
			}
			c.Await("only the metadata's log is left", func() bool { return len(n2.Cluster().Broker().Store().Streams()) == 1 })
		})
	}
}
