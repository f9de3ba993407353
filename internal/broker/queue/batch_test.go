package queue_test

import (
	"context"
	"encoding/json"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/confirm"
	"github.com/stowmq/stowmq/internal/broker/queue"
	qt "github.com/stowmq/stowmq/internal/broker/queue/queuetest"
	"github.com/stowmq/stowmq/internal/cluster/remote"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/model/retention"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/dedup"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
	"github.com/stowmq/stowmq/lazyqueue"
)

// answers returns the confirms that are due for a batch, with a letter for each publish: A or N.
func answers(n *qt.Node, receipt queue.Receipt, count int) (letters string) {
	var tracker confirm.Tracker
	receipt.Track(&tracker, 0, count)
	for {
		c, ok := tracker.Next(uint64(n.Store.Durable()))
		if !ok {
			return letters
		}
		letters += strings.Repeat(map[bool]string{true: "A", false: "N"}[c.Ack], c.Count)
	}
}

func limited(name string, length int, more ...any) *topology.Queue {
	return qt.Define(name, append([]any{"x-max-length", length, "x-overflow", "reject-publish"}, more...)...)
}

func TestNothingIsConfirmedBeforeItsSync(t *testing.T) {
	n := qt.NewNode(t)
	q := n.Declare(limited("q", 1, "x-message-deduplication", true))
	release, b := n.HoldSyncs(), n.NewBatch()
	var results []queue.Result
	for _, body := range []string{"first", "too many", "first"} {
		results = append(results, qt.Publish(b, qt.Message("", "q", body), q))
	}
	results = append(results, qt.Publish(b, qt.Message("", "nowhere", "lost")))
	require.Equal(t, []queue.Result{queue.Stored, queue.Refused, queue.Stored, queue.Unroutable}, results)
	receipt := b.Commit()
	require.Empty(t, answers(n, receipt, 4))
	waited := qt.Go(queue.Receipt{}.And(receipt).Wait)
	qt.Stays(t, waited)

	release()
	require.NoError(t, <-waited)
	require.Equal(t, "ANAA", answers(n, receipt, 4))
	require.Equal(t, 2, receipt.CountUnstored(0, 4))
	require.Equal(t, dedup.Stats{IDs: 1, Duplicates: 1, Memory: q.Deduplication().Memory}, q.Deduplication())
	n.Expect(q, "first")
}

func TestAFailedSyncFailsTheReceipt(t *testing.T) {
	n := qt.NewNode(t)
	q, b := n.Declare(qt.Define("q")), n.NewBatch()
	n.Disk.SetHook(func(memfs.Op) error { return syscall.EIO })
	qt.Publish(b, qt.Message("", "q", "m"), q)
	receipt := b.Commit()
	require.ErrorContains(t, receipt.Wait(), "cannot write to the data directory")
	require.Empty(t, answers(n, receipt, 1))
	require.Error(t, q.Backend().Flush(t.Context()))
}

func TestRepeatTakesOnlyAMessageThatGoesTheSameWay(t *testing.T) {
	n := qt.NewNode(t)
	plain, gated := n.Declare(qt.Define("plain")), n.Declare(limited("gated", 5))
	b, sender, traffic := n.NewBatch(), &queue.Sender{Unconfirmed: true}, new(queue.Traffic)
	publish := func(body string, to *queue.Queue) {
		b.Begin(sender, traffic)
		b.Enqueue(qt.Message("", "", body), []*queue.Queue{to}, queue.Refuse)
		b.End(false)
	}
	publish("1", plain)
	require.True(t, b.Repeat(sender, qt.Message("", "", "2")))
	require.False(t, b.Repeat(new(queue.Sender), qt.Message("", "", "another channel's")))
	expiring := qt.Message("", "", "with a TTL")
	expiring.TTL = 5
	require.False(t, b.Repeat(sender, expiring))
	publish("3", gated)
	require.False(t, b.Repeat(sender, qt.Message("", "", "needs room")))
	require.Equal(t, 3, b.Publishes())
	b.Commit()
	require.EqualValues(t, 3, traffic.Out.Load())
	require.Len(t, plain.UnsafeUses().Since(time.Time{}), 1)
	n.Expect(plain, "1 2")
}

type collector struct {
	outlet *lazyqueue.Outlet
	refs   []lazyqueue.Ref
}

func (c *collector) Receive(d *lazyqueue.Delivery) { c.refs = append(c.refs, d.Ref) }
func (*collector) Cancelled()                      {}

func consume(t *testing.T, q *queue.Queue) (*collector, queue.Subscription) {
	c := &collector{outlet: lazyqueue.NewOutlet(store.NewSignal())}
	s, err := q.Backend().Consume(t.Context(), lazyqueue.ConsumerOptions{Receiver: c, Outlet: c.outlet})
	require.NoError(t, err)
	s.Start()
	return c, s
}

func TestABatchDoesNotFillAQueueThatHasAConsumer(t *testing.T) {
	n := qt.NewNode(t)
	q := n.Declare(limited("q", 1))
	c, s := consume(t, q)
	n.Send(q, "1", "2", "3")
	c.outlet.Drain()
	require.Len(t, c.refs, 3)
	require.False(t, s.Forwarded())
	_, err := q.Backend().Close(t.Context(), queue.Conditions{IfUnused: true})
	require.ErrorContains(t, q.Explain(err), "in use")
	require.True(t, s.Cancel())
}

func TestLimits(t *testing.T) {
	n := qt.NewNode(t)
	q, b := n.Declare(limited("q", 0)), n.NewBatch()
	to := []*queue.Queue{q}
	require.Equal(t, to, b.Enqueue(qt.Message("", "", "postponed"), to, queue.Postpone))
	require.True(t, b.Unrouted())
	require.Empty(t, b.Enqueue(qt.Message("", "", "forced"), to, queue.IgnoreLimit))
	b.End(false)
	b.Commit()
	require.Zero(t, n.Counters.Refused.Load())
	room, err := q.Room(t.Context())
	require.NoError(t, err)
	require.False(t, room.Take(0))

	page, err := q.Server().Browse(queue.Window{Count: 5, Bytes: 100, Truncate: 3})
	require.NoError(t, err)
	require.Equal(t, "for", string(page.Browsed[0].Body))
	var id queue.MessageID
	require.NoError(t, id.UnmarshalText([]byte(page.Browsed[0].ID.String())))
	require.Equal(t, page.Browsed[0].ID, id)

	count, err := q.Backend().Purge(t.Context())
	require.NoError(t, err)
	require.EqualValues(t, 1, count)
	require.Equal(t, map[string]uint64{"purged": 1}, n.Dropped())
}

func TestRefusalsThatLeadToEachOtherEnd(t *testing.T) {
	n := qt.NewNode(t)
	q := n.Declare(qt.Define("q", "x-max-length", 0, "x-overflow", "reject-publish-dlx", "x-dead-letter-exchange", ""))
	n.DeadLetter = func(b *queue.Batch, q *queue.Queue, m *message.Message) {
		b.Enqueue(m, []*queue.Queue{q}, queue.Refuse)
	}
	b := n.NewBatch()
	require.Equal(t, queue.Refused, qt.Publish(b, qt.Message("", "q", "m"), q))
	b.Commit()
	require.Equal(t, map[string]uint64{"dead_letter_refused": 1}, n.Dropped())
}

func TestForwardedPublishWaitsForTheOtherNodesSync(t *testing.T) {
	p := qt.NewPair(t, time.Minute)
	here, there := p.DeclareThere(limited("q", 1))
	local := p.Here.Declare(qt.Define("local"))
	release, b := p.There.HoldSyncs(), p.Here.NewBatch()
	require.True(t, here.Backend().Forwards(b))
	require.False(t, local.Backend().Forwards(b))
	require.Equal(t, queue.Pending, qt.Publish(b, qt.Message("", "", "fits"), here, local))
	require.Equal(t, queue.Stored, qt.Publish(b, qt.Message("", "", "stays"), local))
	require.Equal(t, queue.Pending, qt.Publish(b, qt.Message("", "", "refused"), here))
	receipt, woken := b.Commit(), store.NewSignal()
	qt.Eventually(t, func() bool { return there.Stats().Ready.Count == 1 })
	require.False(t, receipt.Done(woken))
	require.False(t, receipt.Congested(woken))
	qt.Stays(t, woken)

	release()
	<-woken
	require.NoError(t, receipt.Wait())
	require.Equal(t, "AAN", answers(p.Here, receipt, 3))
	p.Here.Expect(here, "fits")
}

// What the broker moves has no other copy, so a refusal is final only if its dead letter arrived.
func TestRefusalOfAMovedMessageIsUnknownUntilItsDeadLetterIsSafe(t *testing.T) {
	p := qt.NewPair(t, 50*time.Millisecond)
	q := p.Here.Declare(qt.Define("q", "x-max-length", 0, "x-overflow", "reject-publish-dlx", "x-dead-letter-exchange", ""))
	dead, _ := p.DeclareThere(qt.Define("dead"))
	p.SetReachable(dead, false)
	p.Here.DeadLetter = func(b *queue.Batch, _ *queue.Queue, m *message.Message) {
		b.Enqueue(m, []*queue.Queue{dead}, queue.Refuse)
	}
	moved, b := qt.Message("", "q", "moved"), p.Here.NewBatch()
	moved.MarkMoved()
	qt.Publish(b, qt.Message("", "q", "published"), q)
	qt.Publish(b, moved, q)
	receipt := b.Commit()
	require.NoError(t, receipt.Wait())
	require.Equal(t, []queue.Result{queue.Refused, queue.Unknown}, []queue.Result{receipt.Result(0), receipt.Result(1)})
}

type echo struct{ response string }

func (*echo) Serve(context.Context, *queue.Server) error { return nil }
func (*echo) Encode() json.RawMessage                    { return json.RawMessage(`"ping"`) }
func (e *echo) Decode(response json.RawMessage) error    { return json.Unmarshal(response, &e.response) }

func TestQueueOfAnotherNode(t *testing.T) {
	p := qt.NewPair(t, time.Minute)
	def := qt.Define("q")
	def.AutoDelete = true
	here, there := p.DeclareThere(def)
	p.Here.Send(here, "1", "2")
	require.False(t, here.Available())
	p.Here.RefreshStats(t.Context(), []*queue.Queue{here})
	require.EqualValues(t, 2, here.Stats().Ready.Count)
	_, isKnown := here.OldestReady()
	require.True(t, isKnown)

	p.There.Requests = func(request json.RawMessage) json.RawMessage { return request }
	var e echo
	require.NoError(t, here.Backend().Request(t.Context(), &e))
	require.Equal(t, "ping", e.response)
	count, err := here.Backend().Purge(t.Context())
	require.NoError(t, err)
	require.EqualValues(t, 2, count)

	_, s := consume(t, here)
	require.True(t, s.Forwarded())
	s.Cancel()
	qt.Eventually(t, there.Deleted)
	p.Here.Delete(here)
	require.NoError(t, here.Backend().Flush(t.Context()))
}

func TestWhatIsSentToAnAddress(t *testing.T) {
	p := qt.NewPair(t, time.Minute)
	full := p.There.Declare(limited("full", 0))
	p.Received = func(n *qt.Node, _ remote.Address, messages []codec.Message, done remote.Completion) {
		n.Receive(messages, done, func(b *queue.Batch, m *message.Message) {
			if string(m.Key) == "full" {
				b.Enqueue(m, []*queue.Queue{full}, queue.Refuse)
			}
		})
	}
	b, address := p.Here.NewBatch(), remote.Address{Kind: remote.Exchange}
	b.Relay(qt.There, address, &qt.Message("", "full", "m").Message)
	require.Equal(t, queue.Pending, b.End(false))
	b.Send(qt.There, address, &qt.Message("", "nowhere", "m").Message)
	b.Take()
	require.Equal(t, queue.Stored, b.End(false))
	receipt := b.Commit()
	require.NoError(t, receipt.Wait())
	require.Equal(t, "NA", answers(p.Here, receipt, 2))
	require.EqualValues(t, 1, p.There.Counters.Unroutable())
}

// refusingLog is a leader that refuses every other message.
type refusingLog struct{ queue.Log }

func (refusingLog) IsClosed() bool                             { return false }
func (refusingLog) Retain(retention.Limits)                    {}
func (refusingLog) Deduplicate(dedup.Settings, *atomic.Uint64) {}

func (refusingLog) Publish(_ remote.Stamp, messages []codec.Message, done remote.Completion) bool {
	var refused []int
	for i := 1; i < len(messages); i += 2 {
		refused = append(refused, i)
	}
	done(refused, nil)
	return true
}

func TestLeaderAnswersARefusalAfterItsDeadLetter(t *testing.T) {
	p := qt.NewPair(t, time.Minute)
	n := p.Here
	q, dead := n.Learn(qt.Define("q", "x-overflow", "reject-publish-dlx", "x-dead-letter-exchange", "")), n.Declare(qt.Define("dead"))
	n.DeadLetter = func(b *queue.Batch, _ *queue.Queue, m *message.Message) {
		b.Enqueue(m, []*queue.Queue{dead}, queue.Refuse)
	}
	q.Lead(lazyqueue.New(n.Store, []*store.Stream{n.Store.NewStream(false), n.Store.NewStream(false)}, q.Owner()), refusingLog{})
	leader := q.Server()

	release, b := n.HoldSyncs(), n.NewBatch()
	for _, body := range []string{"1", "2", "3", "4"} {
		qt.Publish(b, qt.Message("", "q", body), q)
	}
	receipt := b.Commit()
	waited := qt.Go(receipt.Wait)
	qt.Stays(t, waited)
	release()
	require.NoError(t, <-waited)
	require.Equal(t, "ANAN", answers(n, receipt, 4))
	n.Expect(dead, "2 4")

	q.StopLeading()
	require.Error(t, leader.Context().Err())
}
