package clustered

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

func TestTheRunbookForALostMajority(t *testing.T) {
	t.Parallel()
	run := func(status int, args ...string) string {
		t.Helper()
		output, got := proc.Run(t, args...)
		require.Equal(t, status, got, output)
		return output
	}
	c, files := startCluster(t), t.TempDir()
	survivor, theirs := c.nodes[0], filepath.Join(files, "n1.zst")
	near, far := c.dial(0), c.dial(1)
	near.Send("", near.DurableQueue("orders", quorum), amqptest.Numbers(1, 100)...)
	far.Send("", far.DurableQueue("audit", nil), "only on n1")
	require.Contains(t, run(1, "backup", "--data-dir", survivor.DataDir, theirs), "stop the broker first")
	for _, n := range c.nodes {
		n.Kill()
	}

	for _, output := range []string{
		run(0, "backup", "--data-dir", survivor.DataDir, filepath.Join(files, "n0.zst")),
		run(1, "force-alone", "--data-dir", survivor.DataDir, "--ignore-open-ports"),
		run(0, "force-alone", "--data-dir", survivor.DataDir, "--ignore-open-ports", "--yes"),
	} {
		require.Contains(t, output, "Missing: all messages of queue 'audit' in vhost '/', which were on n1")
		require.Contains(t, output, "May be behind: 100 message(s) in this node's replica of queue 'orders' in vhost '/', which was also on n1, n2")
	}
	require.Contains(t, run(0, "force-alone", "--data-dir", survivor.DataDir, "--yes"), "forced already")
	c.start(0)
	require.Contains(t, run(1, "ctl", "--data-dir", survivor.DataDir, "check_durability"), "queue 'orders' has 1 of its 3 members")
	require.Contains(t, run(1, "force-alone", "--data-dir", c.nodes[1].DataDir, "--yes"), "other nodes seem to be running")

	for _, old := range c.nodes[1:] {
		old.Launch()
	}
	for _, old := range c.nodes[1:] {
		require.Equal(t, 1, old.Wait())
		require.Contains(t, old.Log(), "forced to go on without this one")
	}
	run(0, "backup", "--data-dir", c.nodes[1].DataDir, theirs)
	run(0, "ctl", "--data-dir", survivor.DataDir, "restore_queue", theirs, "audit", "--append")

	c.nodes[1].DataDir, c.nodes[2].DataDir = t.TempDir(), t.TempDir()
	c.start(1, 2)
	require.True(t, amqptest.Eventually(func() bool {
		_, status := proc.Run(t, "ctl", "--data-dir", survivor.DataDir, "check_durability")
		return status == 0
	}))
	events := run(0, "ctl", "--data-dir", survivor.DataDir, "list_events")
	for _, kind := range []string{"backup.taken", "node.forced", "queue.messages.lost", "queue.restored"} {
		require.Contains(t, events, kind)
	}
	c.dial(2).Expect("audit", "only on n1")
	survivor.Kill()
	c.dial(2).Expect("orders", amqptest.Numbers(1, 100)...)
}
