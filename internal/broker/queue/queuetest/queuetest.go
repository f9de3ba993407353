// Package queuetest sets up live queues without a broker, for tests that choose
// how a publish, a sync, a deletion and another node's answer interleave.
package queuetest

import (
	"context"
	"encoding/json"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/cluster/peer"
	"github.com/stowmq/stowmq/internal/cluster/remote"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/idindex"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
	"github.com/stowmq/stowmq/lazyqueue"
)

const patience = time.Minute

// Quiet logs nothing.
var Quiet = slog.New(slog.DiscardHandler)

// Eventually waits for a condition, and fails the test if that takes too long.
func Eventually(t testing.TB, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, patience, time.Millisecond)
}

// Stays fails the test if a channel yields within a moment. It shows that something waits.
func Stays[T any](t testing.TB, c <-chan T) {
	t.Helper()
	select {
	case <-c:
		t.Fatal("it did not wait")
	case <-time.After(30 * time.Millisecond):
	}
}

// Go runs f on a goroutine, and returns where its result arrives.
func Go[T any](f func() T) <-chan T {
	result := make(chan T, 1)
	go func() { result <- f() }()
	return result
}

// Node is a host with one vhost, on a fake disk. It implements queue.VHost.
type Node struct {
	*queue.Host
	Disk *memfs.FS
	// Movers, DeadLetter and Requests stand in for the broker. Each may be nil.
	Movers     func(*queue.Server) queue.Mover
	DeadLetter func(*queue.Batch, *queue.Queue, *message.Message)
	Requests   func(json.RawMessage) json.RawMessage

	t      testing.TB
	mu     sync.Mutex
	queues map[string]*queue.Queue
}

// NewNode returns a lone broker's.
func NewNode(t testing.TB) *Node { return Open(t, memfs.New(1)) }

// Open is NewNode on a disk that may have been used.
func Open(t testing.TB, disk *memfs.FS) *Node {
	t.Helper()
	// The cache is small and only one large block may be held, so that reads can be made to wait.
	options := store.Options{FS: disk, Dir: "/data", Logger: Quiet, SegmentSize: 4 << 20, CacheSize: 256 << 10, MaxPinned: 1}
	st, err := store.Open(options)
	require.NoError(t, err)
	host := &queue.Host{Store: st, Counters: new(queue.Counters), IDs: idindex.Open(st, options)}
	n := &Node{Host: host, Disk: disk, t: t, queues: map[string]*queue.Queue{}}
	t.Cleanup(func() { _ = st.Close() }) // a test may have made it fail
	t.Cleanup(host.IDs.Close)
	return n
}

// HoldSyncs keeps syncs from returning until release is called.
func (n *Node) HoldSyncs() (release func()) {
	released := make(chan struct{})
	n.Disk.SetHook(func(op memfs.Op) error {
		if op.Kind == memfs.OpSync {
			<-released
		}
		return nil
	})
	release = sync.OnceFunc(func() { close(released) })
	n.t.Cleanup(release)
	return release
}

// Define returns a durable classic queue. Arguments are pairs of a name and a string, int or bool.
func Define(name string, args ...any) *topology.Queue {
	def := &topology.Queue{VHost: "/", Name: name, ID: topology.NewID(), Type: policy.Classic, Durable: true}
	for i := 0; i < len(args); i += 2 {
		field := amqp.Field{Name: args[i].(string)}
		switch value := args[i+1].(type) {
		case string:
			field.Value = amqp.String(value)
		case int:
			field.Value = amqp.Int64(int64(value))
		case bool:
			field.Value = amqp.Bool(value)
		}
		def.Arguments = append(def.Arguments, field)
	}
	return def
}

// Declare makes a queue that the node serves, unreplicated.
func (n *Node) Declare(def *topology.Queue) *queue.Queue {
	var b store.Batch
	stream := n.Store.NewStream(def.Durable)
	b.Create(stream)
	require.NoError(n.t, n.Store.Wait(n.Store.Commit(&b)))
	return n.Restore(def, stream)
}

// Restore is Declare for a queue that has its persistent stream already.
func (n *Node) Restore(def *topology.Queue, persistent *store.Stream) *queue.Queue {
	q := n.add(def, []*store.Stream{persistent, n.Store.NewStream(false)})
	q.Server().Start()
	return q
}

// Learn makes a queue that is served elsewhere.
func (n *Node) Learn(def *topology.Queue) *queue.Queue { return n.add(def, nil) }

func (n *Node) add(def *topology.Queue, streams []*store.Stream) *queue.Queue {
	q := n.New(n, def, streams)
	n.mu.Lock()
	n.queues[def.Name] = q
	n.mu.Unlock()
	q.Configure(policy.Applied{})
	return q
}

// ShutDown stops the node's queues as a broker does.
func (n *Node) ShutDown() {
	n.mu.Lock()
	queues := n.queues
	n.queues = map[string]*queue.Queue{}
	n.mu.Unlock()
	var b store.Batch
	for _, q := range queues {
		q.ShutDown(&b)()
	}
	n.Store.Commit(&b)
}

// HasExchange implements queue.VHost. Only the default one exists.
func (*Node) HasExchange(name string) bool { return name == "" }

// Queue implements queue.VHost.
func (n *Node) Queue(name string) *queue.Queue {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.queues[name]
}

// QueueByID returns a live queue, or nil.
func (n *Node) QueueByID(id uint64) *queue.Queue {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, q := range n.queues {
		if q.Definition().ID == id {
			return q
		}
	}
	return nil
}

// NewMover implements queue.VHost.
func (n *Node) NewMover(s *queue.Server) queue.Mover {
	if n.Movers == nil {
		return idle{}
	}
	return n.Movers(s)
}

type idle struct{}

func (idle) Wake()   {}
func (idle) Await()  {}
func (idle) Finish() {}

// DeadLetterRefused implements queue.VHost.
func (n *Node) DeadLetterRefused(b *queue.Batch, q *queue.Queue, m *message.Message) {
	n.DeadLetter(b, q, m)
}

// Delete implements queue.VHost, as the deletion of the definition reaches this node.
func (n *Node) Delete(q *queue.Queue) {
	var b store.Batch
	q.BeginDrop()
	release := q.Drop(&b)
	n.Store.Commit(&b)
	n.mu.Lock()
	if n.queues[q.Definition().Name] == q {
		delete(n.queues, q.Definition().Name)
	}
	n.mu.Unlock()
	release()
}

// Serve implements queue.VHost.
func (n *Node) Serve(_ context.Context, _ *queue.Server, request json.RawMessage) (json.RawMessage, error) {
	return n.Requests(request), nil
}

// Dropped returns the counters that are not zero, by reason.
func (n *Node) Dropped() map[string]uint64 {
	dropped := map[string]uint64{}
	for reason, count := range n.Counters.Dropped() {
		if count > 0 {
			dropped[reason] = count
		}
	}
	return dropped
}

// Message returns a persistent message. Its body is also its id.
func Message(exchange, key, body string, headers ...amqp.Field) *message.Message {
	var p amqp.Properties
	p.SetDeliveryMode(amqp.Persistent)
	p.SetText(amqp.PropMessageID, []byte(body[:min(len(body), amqp.MaxShortString)]))
	if len(headers) > 0 {
		p.EditHeaders(headers)
	}
	m := new(message.Message)
	m.Load(&codec.Message{Route: amqp.AppendRoute(nil, exchange, key), Props: p.Append(nil), Body: []byte(body), TTL: codec.NoTTL})
	return m
}

// Publish adds a client's mandatory publish to a batch.
func Publish(b *queue.Batch, m *message.Message, to ...*queue.Queue) queue.Result {
	b.Begin(new(queue.Sender), new(queue.Traffic))
	b.Enqueue(m, to, queue.Refuse)
	return b.End(true)
}

// Send stores bodies in a queue. Each has its first letter as its routing key.
func (n *Node) Send(q *queue.Queue, bodies ...string) {
	n.t.Helper()
	b := n.NewBatch()
	for _, body := range bodies {
		Publish(b, Message("", body[:1], body), q)
	}
	receipt := b.Commit()
	require.NoError(n.t, receipt.Wait())
	require.Empty(n.t, receipt.Having(queue.Unroutable, queue.Refused, queue.Unknown))
}

// Take gives an answer to all of a queue's ready messages, and returns their bodies.
func (n *Node) Take(q *queue.Queue, answer lazyqueue.Answer) (bodies []string) {
	n.t.Helper()
	for {
		got, err := q.Backend().Get(n.t.Context())
		if err != nil {
			require.ErrorIs(n.t, err, lazyqueue.ErrEmpty)
			return bodies
		}
		bodies = append(bodies, string(got.Body))
		got.Block.Release()
		b := n.NewBatch()
		b.Atomic = true
		got.Subscription.Answer(b, answer, []lazyqueue.Ref{got.Ref})
		b.Commit().AwaitResults(n.t.Context())
	}
}

// Expect acks a queue's messages as they come, until it has had as many as want lists.
func (n *Node) Expect(q *queue.Queue, want string) {
	n.t.Helper()
	var got []string
	for deadline := time.Now().Add(patience); len(got) < len(strings.Fields(want)) && time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		got = append(got, n.Take(q, lazyqueue.Ack)...)
	}
	require.Equal(n.t, want, strings.Join(got, " "))
}

// The nodes of a Pair.
const (
	Here  = 1
	There = 2
)

// Pair is two nodes on real sockets. It implements their queue.Cluster.
type Pair struct {
	Here, There *Node
	// Received, if not nil, takes what is sent to an address.
	Received func(*Node, remote.Address, []codec.Message, remote.Completion)

	mu          sync.Mutex
	unreachable map[uint64]bool
	isCutOff    bool
}

var key = sync.OnceValues(func() (*peer.Key, error) { return peer.DeriveKey([]byte("a secret for the tests")) })

// NewPair returns two nodes whose operations wait for each other for so long.
func NewPair(t testing.TB, patience time.Duration) *Pair {
	t.Helper()
	key, err := key()
	require.NoError(t, err)
	p := &Pair{Here: NewNode(t), There: NewNode(t), unreachable: map[uint64]bool{}}
	var members []peer.Member
	var networks []*peer.Node
	for i, n := range []*Node{p.Here, p.There} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		m := &member{Pair: p, node: n, number: uint32(i + 1)}
		l := peer.New(peer.Config{Key: key, Cluster: "test", Name: m.NodeName(m.number), Number: m.number, PingInterval: 10 * time.Millisecond, DownAfter: time.Minute, Logger: Quiet})
		remote.Serve(l, m, Quiet)
		l.Serve(listener)
		t.Cleanup(l.Close)
		m.client = remote.NewClient(l, remote.ClientOptions{Patience: patience, Logger: Quiet})
		t.Cleanup(m.client.Close)
		n.Cluster, networks = m, append(networks, l)
		members = append(members, peer.Member{Number: m.number, Name: m.NodeName(m.number), Addr: listener.Addr().String()})
	}
	for _, l := range networks {
		l.SetMembers(members)
	}
	Eventually(t, func() bool { return networks[0].Up(There) && networks[1].Up(Here) })
	return p
}

// DeclareThere makes a queue on the second node, and returns it as each node has it.
func (p *Pair) DeclareThere(def *topology.Queue) (here, there *queue.Queue) {
	def.Home = There
	return p.Here.Learn(def), p.There.Declare(def)
}

// SetReachable decides whether a queue's node serves it to proxies, which keep trying if not.
func (p *Pair) SetReachable(q *queue.Queue, reachable bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unreachable[q.Definition().ID] = !reachable
}

// SetQuorum decides whether the nodes believe that they reach a majority.
func (p *Pair) SetQuorum(has bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isCutOff = !has
}

// member is one node's queue.Cluster and remote.Host.
type member struct {
	*Pair
	node   *Node
	number uint32
	client *remote.Client
}

func (m *member) Self() uint32              { return m.number }
func (*member) NodeName(node uint32) string { return [...]string{Here: "here", There: "there"}[node] }
func (*member) Up(uint32) bool              { return true }
func (m *member) Remote() *remote.Client    { return m.client }

func (*member) ReplicateNext(uint64) {}

func (*member) ReplicaStreams(uint64) []*store.Stream { return nil }

func (*member) FeatureLevel() topology.FeatureLevel { return topology.LevelLatest }

func (m *member) HasQuorum() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return !m.isCutOff
}

func (*member) Locate(def *topology.Queue) remote.Location {
	return remote.Location{Nodes: []uint32{max(def.Home, Here)}}
}

func (m *member) Resolve(id uint64) (remote.Served, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if q := m.node.QueueByID(id); q != nil && !m.unreachable[id] {
		if s := q.Server(); s != nil {
			return s, nil
		}
	}
	return nil, &remote.NotHereError{}
}

func (m *member) Receive(to remote.Address, messages []codec.Message, done remote.Completion) {
	m.Received(m.node, to, messages, done)
}
