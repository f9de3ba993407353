package history_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker/history"
	"github.com/stowmq/stowmq/internal/broker/queue"
	qt "github.com/stowmq/stowmq/internal/broker/queue/queuetest"
	"github.com/stowmq/stowmq/internal/cluster/remote"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
	"github.com/stowmq/stowmq/router"
)

func exchange(length int32) *topology.Exchange {
	return &topology.Exchange{Name: "news", Type: string(router.RecentHistory), Durable: true, Arguments: topology.Arguments{
		{Name: "x-recent-history-length", Value: amqp.Int32(length)}, {Name: "x-recent-history-durable", Value: amqp.Bool(true)},
	}}
}

func remember(n *qt.Node, h *history.History, bodies string, headers ...amqp.Field) queue.Receipt {
	b := n.NewBatch()
	for body := range strings.FieldsSeq(bodies) {
		h.Remember(b, qt.Message("news", "", body, headers...))
	}
	return b.Commit()
}

func contents(n *qt.Node, h *history.History) string {
	b := n.NewBatch()
	defer b.Commit()
	var bodies []string
	for _, m := range h.Messages(b) {
		bodies = append(bodies, string(m.Body))
	}
	return strings.Join(bodies, " ")
}

func TestHistoryThatIsMadeDurableAndShorterSurvivesACrash(t *testing.T) {
	n := qt.NewNode(t)
	require.True(t, history.IsDurable(exchange(3)))
	h := history.Open(exchange(3), new(sync.Mutex), nil)
	remember(n, h, "1 2 3 4")
	remember(n, h, "secret", amqp.Field{Name: "x-recent-history-no-store", Value: amqp.Bool(true)})
	require.Equal(t, "2 3 4", contents(n, h))

	b, stream := n.NewBatch(), n.Store.NewStream(true)
	b.Changes().Create(stream)
	h.Alter(b, exchange(2))
	require.Nil(t, h.SetStream(b, stream))
	during := qt.Go(func() queue.Receipt { return remember(n, h, "5") })
	qt.Stays(t, during)
	b.Commit()
	require.NoError(t, (<-during).Wait())
	require.Equal(t, stream, h.Stream(n.Host))

	n = qt.Open(t, n.Disk.CrashCopy(memfs.KeepNone))
	require.Equal(t, "4 5", contents(n, history.Open(exchange(2), new(sync.Mutex), n.Store.Streams()[0])))
}

func TestHistoryIsKeptAtItsHomeOnly(t *testing.T) {
	p, def := qt.NewPair(t, time.Minute), exchange(3)
	def.Home = qt.There
	here, there := history.Open(def, new(sync.Mutex), nil), history.Open(def, new(sync.Mutex), nil)
	var addresses []string
	p.Received = func(n *qt.Node, to remote.Address, messages []codec.Message, done remote.Completion) {
		addresses = append(addresses, to.Name)
		n.Receive(messages, done, there.Remember)
	}
	require.NoError(t, remember(p.Here, here, "passed").Wait())
	b := p.Here.NewBatch()
	require.True(t, here.Relay(b, qt.Message("news", "", "relayed")))
	require.Equal(t, queue.Pending, b.End(false))
	require.NoError(t, b.Commit().Wait())

	require.Equal(t, "passed relayed", contents(p.There, there))
	require.Equal(t, []string{"news", ""}, addresses)
	require.Empty(t, contents(p.Here, here))
	require.False(t, here.IsHere(p.Here.Host))
	require.Nil(t, here.Stream(p.Here.Host))
}
