package cluster_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/scenario"
)

// expectFirstCopies takes messages in order. It allows repeats, which a move
// between nodes may leave when one of them fails.
func expectFirstCopies(t *testing.T, client *amqptest.Client, queue string, bodies ...string) {
	t.Helper()
	var arrived []string
	for len(arrived) < len(bodies) {
		d := client.Take(queue)
		require.NoError(t, d.Ack(false))
		if !slices.Contains(arrived, string(d.Body)) {
			arrived = append(arrived, string(d.Body))
		}
	}
	require.Equal(t, bodies, arrived)
}

func TestAtLeastOnceQueueHoldsDeadLetters(t *testing.T) { play(t, scenario.HeldDeadLetters) }

func TestDeadLettersAreShownAsHeldWhileTheirTargetIsDown(t *testing.T) {
	forEachQueueType(t, func(t *testing.T, queueType string) {
		c, n0, n1, n2 := three(t, quiet)
		dial(t, n2).DurableQueue("dead", nil)
		s := siteOf(t, queueType, n0, n1)
		s.Declare("q", scenario.ToDead, scenario.AtLeastOnce)
		n2.Stop()
		scenario.Reject(s.Dial(1), "q", "1", "2", "3")
		s.ExpectHeld(3)
		c.Start(n2)
		s.ExpectReleased("1", "2", "3")
	})
}

func TestHeldDeadLettersOutlastTheirLeaderAndAPowerCut(t *testing.T) {
	disks := clustertest.Disks{}
	c, _, _, _ := three(t, quiet, disks.Use)
	s := siteOf(t, "quorum", c.Nodes...)
	c.AwaitMembers(s.Declare("q", scenario.ToDLX, scenario.AtLeastOnce), c.Nodes...)
	scenario.Reject(s.Dial(1), "q", "1", "2")
	s.ExpectHeld(2)

	old := c.Leader("q")
	disks.Crash(old)
	c.Leader("q")
	s = siteOf(t, "quorum", c.Others()...)
	s.ExpectHeld(2)
	scenario.Reject(s.Dial(1), "q", "3")
	s.ExpectHeld(3)

	disks.Crash(c.Others()...)
	c.Start(c.Nodes...)
	c.AwaitMembers("q", c.Nodes...)
	s = siteOf(t, "quorum", c.Nodes...)
	s.ExpectHeld(3)
	s.OpenRoute()
	s.ExpectReleased("1", "2", "3")
}

func TestHeldDeadLettersOutlastAConversion(t *testing.T) {
	c, n0, n1, n2 := three(t, quiet)
	s := siteOf(t, "classic", c.Nodes...)
	scenario.Reject(s.Dial(1), s.Declare("q", scenario.ToDLX, scenario.AtLeastOnce), "1", "2", "3")
	s.ExpectHeld(3)
	setPolicy(t, n1, "^q$", haTwo)
	c.AwaitMembers("q", c.Nodes...)
	n0.Stop()
	c.Leader("q")
	s = siteOf(t, "classic", n1, n2)
	s.ExpectHeld(3)
	s.OpenRoute()
	s.ExpectReleased("1", "2", "3")
}
