package mover_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker/mover"
	"github.com/stowmq/stowmq/internal/broker/queue"
	qt "github.com/stowmq/stowmq/internal/broker/queue/queuetest"
	"github.com/stowmq/stowmq/internal/broker/routing"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/schedule"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
	"github.com/stowmq/stowmq/lazyqueue"
	"github.com/stowmq/stowmq/router"
	"github.com/stowmq/stowmq/wal"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a node with movers, and the direct exchange "x".
type rig struct {
	*qt.Node
	t     *testing.T
	pool  *mover.Pool
	table *routing.Table
}

func newRig(t *testing.T, n *qt.Node) *rig {
	r := &rig{Node: n, t: t, table: routing.NewTable(qt.Quiet)}
	r.pool = mover.NewPool(mover.Options{Host: n.Host, Logger: qt.Quiet, QueueByID: n.QueueByID, Schedule: schedule.Limits{ShortRuns: 4}})
	n.Movers = func(s *queue.Server) queue.Mover { return r.pool.New(s, r.table) }
	n.DeadLetter = func(b *queue.Batch, q *queue.Queue, m *message.Message) { r.pool.DeadLetterRefused(b, r.table, q, m) }
	require.NoError(t, r.table.Router.AddExchange("x", router.Direct, nil, new(routing.Exchange)))
	r.pool.Start()
	t.Cleanup(func() {
		n.ShutDown()
		r.pool.ShutDownLeftovers()
		r.pool.Wait()
	})
	return r
}

// bind routes the messages whose bodies begin with one of the keys to a queue.
func (r *rig) bind(q *queue.Queue, keys ...string) *queue.Queue {
	name := q.Definition().Name
	_ = r.table.Router.AddQueue(name, q) // it may be there
	for _, key := range keys {
		_, err := r.table.Router.Bind(router.Binding{Source: "x", Destination: router.Queue(name), Key: key})
		require.NoError(r.t, err)
	}
	r.pool.TopologyChanged()
	return q
}

// reject puts messages through a source.
func (r *rig) reject(source *queue.Queue, bodies string) {
	r.Send(source, strings.Fields(bodies)...)
	r.Take(source, lazyqueue.Reject)
}

func (r *rig) awaitHeld(source *queue.Queue, count int64) {
	r.t.Helper()
	qt.Eventually(r.t, func() bool {
		stats := source.Stats()
		return stats.DeadLetters.Count == count && stats.Dying == 0
	})
}

func stored(q *queue.Queue) uint64 {
	count, _ := q.Streams()[0].Backlog()
	return count
}

func source(name string) *topology.Queue { return qt.Define(name, "x-dead-letter-exchange", "x") }

func atLeastOnce() *topology.Queue {
	return qt.Define("q", "x-dead-letter-exchange", "x", "x-dead-letter-strategy", "at-least-once")
}

func limited(name string, length int) *topology.Queue {
	return qt.Define(name, "x-max-length", length, "x-overflow", "reject-publish")
}

func TestEachWayOfLosingADeadLetterIsCounted(t *testing.T) {
	r := newRig(t, qt.NewNode(t))
	dead := r.bind(r.Declare(limited("dead", 1)), "a")
	r.reject(r.Declare(source("q")), "a1 a2 b")
	r.reject(r.Declare(qt.Define("lost", "x-dead-letter-exchange", "missing")), "c")
	r.Send(r.bind(r.Declare(qt.Define("loop", "x-dead-letter-exchange", "x", "x-max-length", 0)), "d"), "d")
	want := map[string]uint64{"dead_letter_refused": 1, "dead_letter_unroutable": 1, "no_dead_letter_exchange": 1, "dead_letter_cycle": 1}
	qt.Eventually(t, func() bool { return maps.Equal(want, r.Dropped()) })
	r.Expect(dead, "a1")
	require.EqualValues(t, 1, r.Counters.DeadLettered(lazyqueue.Rejected))
}

func TestRefusedPublishIsDeadLetteredInItsOwnBatch(t *testing.T) {
	r := newRig(t, qt.NewNode(t))
	dead := r.bind(r.Declare(qt.Define("dead")), "a")
	q, b := r.Declare(qt.Define("q", "x-max-length", 0, "x-overflow", "reject-publish-dlx", "x-dead-letter-exchange", "x")), r.NewBatch()
	require.Equal(t, queue.Refused, qt.Publish(b, qt.Message("", "a", "m"), q))
	b.Commit()
	require.Equal(t, []string{"m"}, r.Take(dead, lazyqueue.Ack))
}

func TestHeldDeadLettersKeepTheirOrderThroughACrashAndLetOthersPass(t *testing.T) {
	r, def := newRig(t, qt.NewNode(t)), atLeastOnce()
	q := r.Declare(def)
	other := r.bind(r.Declare(qt.Define("other")), "b")
	r.reject(q, "a1 b1 a2")
	r.Expect(other, "b1")
	r.awaitHeld(q, 2)
	_, err := q.Server().Close(queue.Conditions{IfEmpty: true})
	require.ErrorIs(t, err, lazyqueue.ErrNotEmpty)
	require.NoError(t, q.Server().AwaitFlush())

	r = newRig(t, qt.Open(t, r.Disk.CrashCopy(memfs.KeepNone)))
	q = r.Restore(def, r.Store.Streams()[0])
	require.Empty(t, r.Take(q, lazyqueue.Ack))
	r.Send(q, "a3")
	dead := r.bind(r.Declare(qt.Define("dead")), "a")
	r.Take(q, lazyqueue.Reject)
	r.Expect(dead, "a1 a2 a3")
	r.awaitHeld(q, 0)
	require.Empty(t, r.Dropped())
}

// The mover hears of a change only after the router has it.
func TestNewDeadLetterDoesNotPassHeldOnesThatHaveJustGainedARoute(t *testing.T) {
	r := newRig(t, qt.NewNode(t))
	q, dead := r.Declare(atLeastOnce()), r.bind(r.Declare(qt.Define("dead")))
	r.reject(q, "a1")
	r.awaitHeld(q, 1)
	_, err := r.table.Router.Bind(router.Binding{Source: "x", Destination: router.Queue("dead"), Key: "a"})
	require.NoError(t, err)
	r.reject(q, "a2")
	r.Expect(dead, "a1 a2")
}

func TestFullQueueDelaysOnlyItself(t *testing.T) {
	r := newRig(t, qt.NewNode(t))
	q, full, other := r.Declare(atLeastOnce()), r.bind(r.Declare(limited("full", 1)), "a"), r.bind(r.Declare(qt.Define("other")), "a", "b")
	r.reject(q, "a1 a2 b1 a3")
	r.Expect(other, "a1 a2 b1 a3")
	r.awaitHeld(q, 2)
	r.Expect(full, "a1 a2 a3")
	r.awaitHeld(q, 0)
	require.Empty(t, r.Take(other, lazyqueue.Ack), "a retry is for the full queue alone")
}

func TestDeadLettersOfADeletedTargetAreRoutedAgain(t *testing.T) {
	r := newRig(t, qt.NewNode(t))
	q, full := r.Declare(atLeastOnce()), r.bind(r.Declare(limited("full", 0)), "a")
	r.reject(q, "a1 a2")
	r.awaitHeld(q, 2)
	r.table.Router.RemoveQueue("full")
	r.Delete(full)
	r.Expect(r.bind(r.Declare(qt.Define("dead")), "a"), "a1 a2")
}

func TestReadThatIsStuckDelaysOnlyItsSource(t *testing.T) {
	r := newRig(t, qt.NewNode(t))
	dead, large := r.bind(r.Declare(qt.Define("dead")), "a", "b"), strings.Repeat("a", wal.LargeBlock+1)
	sitter, stuck := r.Declare(qt.Define("sitter")), r.Declare(source("stuck"))
	r.Send(stuck, large)
	rejected, err := stuck.Backend().Get(t.Context())
	require.NoError(t, err)
	rejected.Block.Release()
	r.Send(sitter, large)
	satOn, err := sitter.Backend().Get(t.Context())
	require.NoError(t, err)
	r.Send(sitter, large[:300<<10]) // pushes both out of the cache
	qt.Eventually(t, func() bool { return r.Store.Stats().CacheBytes < wal.LargeBlock })
	b := r.NewBatch()
	rejected.Subscription.Answer(b, lazyqueue.Reject, []lazyqueue.Ref{rejected.Ref})
	b.Commit()

	r.reject(r.Declare(source("q")), "b")
	r.Expect(dead, "b")
	require.EqualValues(t, 1, stuck.Stats().Dying)
	satOn.Block.Release()
	r.Expect(dead, large)
}

func TestOriginalOutlastsTheSyncOfItsCopyAndAPause(t *testing.T) {
	p := qt.NewPair(t, time.Minute)
	r := newRig(t, p.Here)
	here, there := p.DeclareThere(qt.Define("dead"))
	q, local := r.Declare(source("q")), r.bind(r.Declare(qt.Define("local")), "a")
	r.bind(here, "a")
	release, resume := p.There.HoldSyncs(), r.pool.Pause()
	r.reject(q, "a")
	qt.Eventually(t, func() bool { return stored(there) == 1 && stored(local) == 1 })
	require.EqualValues(t, 1, stored(q))
	release()
	p.There.Expect(there, "a")
	require.Never(t, func() bool { return stored(q) == 0 }, 50*time.Millisecond, time.Millisecond)
	resume()
	qt.Eventually(t, func() bool { return stored(q) == 0 })
}

func TestNodeThatIsCutOffDropsNothingForWantOfARoute(t *testing.T) {
	p := qt.NewPair(t, time.Minute)
	r := newRig(t, p.Here)
	q := r.Declare(source("q"))
	p.SetQuorum(false)
	r.reject(q, "a")
	r.awaitHeld(q, 1)
	p.SetQuorum(true)
	r.awaitHeld(q, 0)
	require.Equal(t, map[string]uint64{"dead_letter_unroutable": 1}, r.Dropped())
}

func TestDeadLettersOutliveTheirQueueAndACrash(t *testing.T) {
	r, target := newRig(t, qt.NewNode(t)), limited("full", 1)
	r.bind(r.Declare(target), "a")
	q := r.Declare(atLeastOnce())
	r.reject(q, "a1 a2 no-route a3")
	_, err := q.Server().Close(queue.Conditions{})
	require.NoError(t, err)
	r.Delete(q)
	require.Equal(t, map[string]uint64{"queue_deleted": 1}, r.Dropped())
	require.NoError(t, r.Store.Wait(r.Store.Flush()))

	r = newRig(t, qt.Open(t, r.Disk.CrashCopy(memfs.KeepNone)))
	streams := r.Store.Streams()
	full := r.Restore(target, streams[0])
	unclaimed := map[uint64]*store.Stream{streams[1].ID(): streams[1]}
	r.pool.RecoverLeftovers(unclaimed)
	require.Empty(t, unclaimed)
	r.Expect(full, "a1 a2 a3")
	qt.Eventually(t, func() bool { return len(r.Store.Streams()) == 1 })
}

func (r *rig) holdingQueue() (delay func(ms int, bodies string)) {
	def := qt.Define("")
	def.HoldsFor, def.Type = "x", policy.Quorum
	q := r.Declare(def)
	return func(ms int, bodies string) {
		b := r.NewBatch()
		for body := range strings.FieldsSeq(bodies) {
			qt.Publish(b, qt.Message("x", body[:1], body, amqp.Field{Name: router.DelayHeader, Value: amqp.Int64(int64(ms))}), q)
		}
		require.NoError(r.t, b.Commit().Wait())
	}
}

func TestDelayedMessagesLeaveInOrderOfTheirTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, qt.NewNode(t))
		q, delay := r.bind(r.Declare(qt.Define("q")), "a"), r.holdingQueue()
		for i := 9; i > 0; i-- { // each is a run of its own, so they are sorted on disk
			delay(1000*i, fmt.Sprint("a", i))
		}
		delay(1, "nowhere")
		r.Expect(q, "a1 a2 a3 a4 a5 a6 a7 a8 a9")
		require.Equal(t, map[string]uint64{"delayed_unroutable": 1}, r.Dropped())
	})
}

func TestUnreachableQueueDelaysOnlyItsOwnDelayedMessages(t *testing.T) {
	p := qt.NewPair(t, 50*time.Millisecond)
	r := newRig(t, p.Here)
	here, there := p.DeclareThere(qt.Define("away"))
	local, delay := r.bind(r.Declare(qt.Define("local")), "a", "b"), r.holdingQueue()
	p.SetReachable(r.bind(here, "a"), false)
	delay(1, "a1 b1")
	r.Expect(local, "a1 b1")
	delay(1, "a2 b2")
	r.Expect(local, "a2 b2")
	p.SetReachable(here, true)
	delay(1, "a3")
	p.There.Expect(there, "a1 a2 a3")
	r.Expect(local, "a3")
}

func TestRedriveLeavesWhatItCannotMove(t *testing.T) {
	p := qt.NewPair(t, 300*time.Millisecond)
	r := newRig(t, p.Here)
	away, _ := p.DeclareThere(qt.Define("away"))
	p.SetReachable(away, false)
	dead, local := r.Declare(qt.Define("dead")), r.Declare(qt.Define("local"))
	r.Send(dead, "a1", "b1", "a2")
	targets := map[byte]*queue.Queue{'a': away, 'b': local}
	var orders []mover.Order
	for seq, body := range []string{"a1", "b1", "a2"} {
		orders = append(orders, mover.Order{Ref: lazyqueue.Place{Seq: uint64(seq)}.Ref(2), Target: targets[body[0]], Message: qt.Message("", "", body)})
	}
	var results []queue.Result
	require.NoError(t, r.pool.Move(dead.Server(), orders, func(_ *mover.Order, result queue.Result) { results = append(results, result) }))
	require.Equal(t, []queue.Result{queue.Unknown, queue.Stored, queue.Unknown}, results)
	require.EqualValues(t, 2, dead.Stats().Ready.Count)
	require.EqualValues(t, 1, stored(local))
}

func TestCloseEndsWhileHeldDeadLettersWaitToBeRoutedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, qt.NewNode(t))
		q := r.Declare(atLeastOnce())
		r.reject(q, "a")
		synctest.Wait()
		for range 2 { // the second finds the mover pausing after the first
			r.pool.TopologyChanged()
			q.Owner().Dying()
			synctest.Wait()
		}
		r.bind(r.Declare(qt.Define("dead")), "a")
		_, err := q.Server().Close(queue.Conditions{})
		require.NoError(t, err)
		require.Zero(t, stored(q))
	})
}
