package queue_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/broker/queue"
	qt "github.com/stowmq/stowmq/internal/broker/queue/queuetest"
	"github.com/stowmq/stowmq/internal/model/retention"
	"github.com/stowmq/stowmq/lazyqueue"
)

func TestOneStepPassesOverManyEndingsOfAnotherState(t *testing.T) {
	t.Parallel()
	n := qt.NewNode(t)
	q := n.Declare(qt.Define("q", "x-retention-age", "1h"))
	n.Send(q, slices.Repeat([]string{"purged"}, 20_000)...)
	_, err := q.Backend().Purge(t.Context())
	require.NoError(t, err)
	n.Send(q, "acked")
	n.Take(q, lazyqueue.Ack)

	acked := queue.Filter{Outcomes: []retention.Outcome{retention.Acked}}
	page, err := q.Server().Browse(queue.Window{Filter: acked, Count: 9, Bytes: 1 << 20, Truncate: 9})
	require.NoError(t, err)
	require.Len(t, page.Browsed, 1)
	require.Equal(t, "acked", string(page.Browsed[0].Body))
	require.True(t, page.Rest.From.Done)
}
