package cluster_test

import (
	"encoding/base64"
	"fmt"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/cluster/consensus"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/vfs"
)

// entryWith returns an entry of the definitions' log that has one step, with more fields in either if they are given.
func entryWith(record, inStep, inEntry string) func(base uint64) string {
	return func(base uint64) string {
		return fmt.Sprintf(`{"Base":%d,"Steps":[{"record":%q%s}]%s}`, base, base64.StdEncoding.EncodeToString([]byte(record)), inStep, inEntry)
	}
}

// awaitHalt returns why a node has ended by itself.
func awaitHalt(c *clustertest.Cluster, n *clustertest.Node) error {
	c.Await(n.Name+" halts", func() bool {
		select {
		case <-n.Ended:
			return true
		default:
			return false
		}
	})
	return n.Broker.Stop()
}

// requireKept checks that a stopped node still has its place, and the replicas that it began with.
func requireKept(t *testing.T, n *clustertest.Node) {
	t.Helper()
	st, err := store.Open(store.Options{FS: vfs.OS, Dir: n.Dir, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	defer st.Close()
	identity, _ := st.Get(broker.NodeKey)
	require.Contains(t, string(identity), `"generation":1,"founders"`)
	groups, err := consensus.Stored(st)
	require.NoError(t, err)
	require.Len(t, groups, 2, "the definitions and the queue")
	for _, g := range groups {
		require.EqualValues(t, 1, g.Replica.Generation())
	}
}

func TestNodesHaltAtAnEntryThatTheyCannotApply(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		definitions func(base uint64) string
		queue       []byte
		reason      string
	}{
		"kind of record":    {definitions: entryWith(`Z{}`, "", ""), reason: `unknown kind "Z"`},
		"field of a record": {definitions: entryWith(`C{"name":"v","colour":1}`, "", ""), reason: `"colour"`},
		"field of a step":   {definitions: entryWith(`C{"name":"v"}`, `,"rename":true`, ""), reason: `"rename"`},
		"field of an entry": {definitions: entryWith(`C{"name":"v"}`, "", `,"Unless":1`), reason: `"Unless"`},
		"encoding":          {definitions: func(uint64) string { return "\x02binary" }, reason: "the definitions"},
		"queue operation":   {queue: []byte{200, 0}, reason: "queue 'q' in vhost '/'"},
	} {
		t.Run(name, func(t *testing.T) {
			c, n0, _, _ := three(t, quiet)
			dial(t, n0).Send("", dial(t, n0).DurableQueue("q", quorum), "m")
			c.AwaitMembers("q", c.Nodes...)
			leader := c.MetadataLeader()
			if test.queue == nil {
				leader.Cluster().ProposeUnchecked(test.definitions)
			} else {
				leader = c.Leader("q")
				leader.Cluster().ProposeUncheckedTo(state(n0).Queue("/", "q").ID, test.queue)
			}
			err := awaitHalt(c, leader)
			require.ErrorContains(t, err, "keeps its data")
			require.ErrorContains(t, err, test.reason)
			for _, n := range c.Nodes {
				_ = n.Broker.Stop() // a follower halts only if it has heard that the entry is committed
				requireKept(t, n)
			}
		})
	}
}
