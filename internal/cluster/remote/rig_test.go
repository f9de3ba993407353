package remote

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/stowmq/stowmq/internal/cluster/peer"
	"github.com/stowmq/stowmq/internal/cluster/peer/peertest"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/dedup"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
	"github.com/stowmq/stowmq/lazyqueue"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = time.Minute

var (
	quiet   = slog.New(slog.DiscardHandler)
	testKey = sync.OnceValues(func() (*peer.Key, error) { return peer.DeriveKey([]byte("a secret for the tests")) })
)

func eventually(t testing.TB, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, patience, time.Millisecond)
}

// rig is three nodes, of which the first has the client. They share one store,
// so that a queue can move between them with its messages.
type rig struct {
	t      testing.TB
	store  *store.Store
	nodes  map[uint32]*peer.Node
	relays map[uint32]*peertest.Relay // from the first node to the others
	client *Client

	mu     sync.Mutex
	queues map[uint64]*testQueue
	sent   []string // what Receive took
}

func openStore(t testing.TB) *store.Store {
	st, err := store.Open(store.Options{FS: memfs.New(1), Dir: "/data", Logger: quiet, SegmentSize: 4 << 20})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, st.Close()) })
	return st
}

func newRig(t testing.TB) *rig {
	key, err := testKey()
	require.NoError(t, err)
	r := &rig{
		t: t, store: openStore(t), queues: map[uint64]*testQueue{},
		nodes: map[uint32]*peer.Node{}, relays: map[uint32]*peertest.Relay{},
	}
	var members []peer.Member
	servers := map[uint32]*Server{}
	for number := uint32(1); number <= 3; number++ {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		name := fmt.Sprint("n", number)
		node := peer.New(peer.Config{
			Key: key, Cluster: "test", Name: name, Number: number,
			PingInterval: 10 * time.Millisecond, DownAfter: patience, Logger: quiet,
		})
		servers[number] = Serve(node, testHost{r, number}, quiet)
		node.Serve(listener)
		t.Cleanup(node.Close)
		r.nodes[number], r.relays[number] = node, peertest.NewRelay(t, listener.Addr().String())
		members = append(members, peer.Member{Number: number, Name: name, Addr: r.relays[number].Addr()})
	}
	for _, node := range r.nodes {
		node.SetMembers(members)
	}
	eventually(t, func() bool { return r.nodes[1].Up(2) && r.nodes[1].Up(3) })
	r.client = NewClient(r.nodes[1], ClientOptions{Patience: patience, Logger: quiet})
	r.client.Beside(servers[1])
	t.Cleanup(func() {
		r.client.Close()
		eventually(t, func() bool { return r.client.outstanding.Load() == 0 })
		eventually(t, func() bool { return r.client.blocks.LargeBytes() == 0 })
	})
	return r
}

type testHost struct {
	rig  *rig
	node uint32
}

func (h testHost) Resolve(id uint64) (Served, error) {
	h.rig.mu.Lock()
	defer h.rig.mu.Unlock()
	switch q := h.rig.queues[id]; {
	case q == nil:
		return nil, lazyqueue.ErrDeleted
	case q.node != h.node:
		return nil, &NotHereError{Try: q.node}
	default:
		return q.term, nil
	}
}

func (h testHost) Receive(to Address, messages []codec.Message, done Completion) {
	h.rig.mu.Lock()
	for _, m := range messages {
		h.rig.sent = append(h.rig.sent, fmt.Sprint(h.node, to, numberOf(m.Body)))
	}
	h.rig.mu.Unlock()
	done(nil, nil)
}

type testQueue struct {
	*Proxy
	rig        *rig
	streams    []*store.Stream
	settings   lazyqueue.Settings
	replicated bool
	gate       sync.RWMutex // locked to hold publishes up
	arrived    atomic.Int64 // batches that have reached the gate
	lost       atomic.Int64 // consumers whose connection broke

	// As a replica would, it knows the next number of its one forwarder.
	stampMu sync.Mutex
	next    uint64

	// Guarded by the rig's lock.
	node uint32 // 0 during an election
	term *term
}

// term is a queue while one node serves it.
type term struct {
	queue *testQueue
	core  *lazyqueue.Queue
	// deposed has the next Flush find out that the third node has taken over.
	deposed atomic.Bool

	// cutOff has the core's changes go nowhere, and each Flush wait for the next term.
	cutOff atomic.Bool

	mu      sync.Mutex
	ended   bool
	flushes []func(error) // that wait
}

// replicatedLog is the store as a replicated core sees it.
type replicatedLog struct{ *term }

func (l replicatedLog) Commit(b *store.Batch) store.Ticket {
	if l.cutOff.Load() {
		*b = store.Batch{}
	}
	return l.queue.rig.store.Commit(b)
}

func (l replicatedLog) Flush() store.Ticket { return l.queue.rig.store.Flush() }

func (r *rig) declare(node uint32, replicated bool, changes ...func(*lazyqueue.Settings)) *testQueue {
	q := &testQueue{rig: r, replicated: replicated, settings: lazyqueue.DefaultSettings(), streams: []*store.Stream{r.store.NewStream(true), r.store.NewStream(false)}}
	for _, change := range changes {
		change(&q.settings)
	}
	var b store.Batch
	b.Create(q.streams[0])
	r.store.Commit(&b)
	location := Location{Nodes: []uint32{node}}
	if replicated {
		location = Location{Nodes: []uint32{3, 2, 1}, Replicated: true}
	}
	q.moveTo(node)
	r.mu.Lock()
	defer r.mu.Unlock()
	id := q.streams[0].ID()
	r.queues[id] = q
	if r.client != nil {
		q.Proxy = r.client.Proxy(id, func() Location { return location })
	}
	return q
}

func (q *testQueue) moveTo(node uint32) {
	q.rig.mu.Lock()
	old := q.term
	q.node = 0
	q.rig.mu.Unlock()
	if old != nil {
		old.mu.Lock()
		old.ended = true
		flushes := old.flushes
		old.mu.Unlock()
		for _, done := range flushes {
			defer done(ErrLost)
		}
		_, _ = old.core.Retire(false, false) // it may have been retired before
	}
	next := &term{queue: q}
	if q.replicated {
		next.core = lazyqueue.NewReplicated(replicatedLog{next}, q.streams, next)
	} else {
		next.core = lazyqueue.New(q.rig.store, q.streams, next)
	}
	next.core.Configure(q.settings)
	q.rig.mu.Lock()
	defer q.rig.mu.Unlock()
	q.node, q.term = node, next
}

func (q *testQueue) currentTerm() *term {
	q.rig.mu.Lock()
	defer q.rig.mu.Unlock()
	return q.term
}

func (q *testQueue) stats() lazyqueue.Stats {
	stats, err := q.Stats(q.rig.t.Context(), false)
	require.NoError(q.rig.t, err)
	return stats
}

func (*term) Dying()                        {}
func (*term) Dropped(lazyqueue.Reason, int) {}
func (*term) IsClosing() bool               { return false }
func (*term) Touch()                        {}
func (s *term) Core() *lazyqueue.Queue      { return s.core }
func (s *term) OpenForDelivery() error      { return s.queue.rig.store.Wait(s.core.AnnounceReader()) }

func (*term) Deduplication() dedup.Stats { return dedup.Stats{} }

func (s *term) ConsumerGone(_ int, lost bool) {
	if lost {
		s.queue.lost.Add(1)
	}
}

func (s *term) commit(b *store.Batch) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		*b = store.Batch{}
	}
	s.queue.rig.store.Commit(b)
	return !s.ended
}

func (s *term) Commit(b *store.Batch) { s.commit(b) }

type wakeFunc struct{ wake func() }

func (w *wakeFunc) Wake() { w.wake() }

func (s *term) Flush(done func(error)) {
	if s.deposed.Load() {
		s.queue.moveTo(3)
		done(&NotHereError{})
		return
	}
	if s.cutOff.Load() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.ended {
			done(ErrLost)
			return
		}
		s.flushes = append(s.flushes, done)
		return
	}
	st := s.queue.rig.store
	st.Notify(st.Flush(), &wakeFunc{func() { done(st.Err()) }})
}

func (s *term) Purge(done func(error)) int64 {
	count, _ := s.core.Purge()
	s.Flush(done)
	return count
}

func (*term) Run(_ context.Context, input json.RawMessage) (json.RawMessage, error) {
	return input, nil
}

func (s *term) Retire(ifUnused, ifEmpty bool) (int64, error) { return s.core.Retire(ifUnused, ifEmpty) }

func (s *term) Publish(stamp Stamp, messages []codec.Message, done Completion) bool {
	if stamp.IsZero() {
		return s.store(messages, done)
	}
	undecided := func(refused []int, err error) {
		if err != nil {
			err = ErrUndecided
		}
		done(refused, err)
	}
	q := s.queue
	q.stampMu.Lock()
	defer q.stampMu.Unlock()
	switch {
	case stamp.First < q.next:
		s.Flush(func(err error) { undecided(nil, err) })
	case stamp.First > max(q.next, stamp.Oldest), !s.store(messages, undecided):
		return false
	default:
		q.next = stamp.First + uint64(len(messages))
	}
	return true
}

func (s *term) store(messages []codec.Message, done Completion) bool {
	s.queue.arrived.Add(1)
	s.queue.gate.RLock()
	defer s.queue.gate.RUnlock()
	var b store.Batch
	var refused []int
	var reserved lazyqueue.Amount
	for i := range messages {
		if size := len(messages[i].Body); s.core.Admit(size, false) {
			b.Append(s.queue.streams[:1], &messages[i])
			reserved.Count, reserved.Bytes = reserved.Count+1, reserved.Bytes+int64(size)
		} else {
			refused = append(refused, i)
		}
	}
	if !s.commit(&b) {
		return false
	}
	s.core.Arrived(reserved)
	s.Flush(func(err error) { done(refused, err) })
	return true
}

// numbered returns count messages of a size, whose bodies start with their numbers.
func numbered(first, count, size int) []codec.Message {
	messages := make([]codec.Message, count)
	for i := range messages {
		body := make([]byte, size)
		binary.BigEndian.PutUint32(body, uint32(first+i))
		messages[i] = codec.Message{Route: []byte("route"), Props: []byte("props"), Body: body, TTL: codec.NoTTL}
	}
	return messages
}

func numberOf(body []byte) int { return int(binary.BigEndian.Uint32(body)) }

func upTo(count int) []int {
	numbers := make([]int, count)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

type outcome struct {
	refused []int
	err     error
}

func (q *testQueue) forward(messages []codec.Message) <-chan outcome {
	return outcomeOf(q.Forward, messages)
}

func (q *testQueue) forwardStamped(messages []codec.Message) <-chan outcome {
	return outcomeOf(q.ForwardStamped, messages)
}

// outcomeOf returns where the outcome will be. A second completion panics.
func outcomeOf(forward func([]codec.Message, Completion), messages []codec.Message) <-chan outcome {
	result := make(chan outcome, 1)
	forward(messages, func(refused []int, err error) {
		result <- outcome{refused, err}
		close(result)
	})
	return result
}

func (q *testQueue) publish(first, count, size int) {
	require.Equal(q.rig.t, outcome{}, <-q.forward(numbered(first, count, size)))
}

// connection stands for a client's connection, whose event loop is the test.
type connection struct {
	t      testing.TB
	wake   store.Signal
	outlet *lazyqueue.Outlet
}

func newConnection(t testing.TB) *connection {
	wake := store.NewSignal()
	return &connection{t: t, wake: wake, outlet: lazyqueue.NewOutlet(wake)}
}

// until runs the event loop until the condition holds.
func (c *connection) until(condition func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(patience); ; {
		c.outlet.Drain()
		c.outlet.Refill()
		if condition() {
			return
		}
		require.True(c.t, time.Now().Before(deadline), "the condition never held")
		select {
		case <-c.wake:
		case <-time.After(time.Millisecond):
		}
	}
}

type subscriber struct {
	*Consumer
	conn        *connection
	numbers     []int
	redelivered int
	unacked     []lazyqueue.Ref
	inspect     func(*lazyqueue.Delivery)
	cancels     atomic.Int32
}

func (c *connection) subscribe(q *testQueue, o lazyqueue.ConsumerOptions) *subscriber {
	s := &subscriber{conn: c}
	o.Receiver, o.Outlet = s, c.outlet
	var err error
	s.Consumer, err = q.Consume(c.t.Context(), o)
	require.NoError(c.t, err)
	c.t.Cleanup(func() {
		s.Cancel()
		c.outlet.Drain()
	})
	s.Start()
	return s
}

func (s *subscriber) Cancelled() { s.cancels.Add(1) }

func (s *subscriber) Receive(d *lazyqueue.Delivery) {
	s.numbers, s.unacked = append(s.numbers, numberOf(d.Body)), append(s.unacked, d.Ref)
	if d.Redelivered {
		s.redelivered++
	}
	if s.inspect != nil {
		s.inspect(d)
	}
}

func (s *subscriber) ackAll() {
	s.Answer(lazyqueue.Ack, s.unacked, nil)
	s.unacked = s.unacked[:0]
	s.conn.outlet.Refill()
}

func (s *subscriber) ackDurably() error {
	done := make(chan error, 1)
	s.Answer(lazyqueue.Ack, s.unacked, func(err error) { done <- err })
	s.unacked = nil
	return <-done
}

// await waits until count messages have come, without answering.
func (s *subscriber) await(count int) {
	s.conn.t.Helper()
	s.conn.until(func() bool { return len(s.numbers) >= count })
}

// consume acknowledges until count messages have come.
func (s *subscriber) consume(count int) {
	s.conn.t.Helper()
	s.conn.until(func() bool {
		s.ackAll()
		return len(s.numbers) >= count
	})
}
