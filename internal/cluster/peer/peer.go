// Package peer connects the nodes of a cluster. It owns the cluster listener,
// the address book, and the opinion of which peers are up.
//
// Every use gets a TCP connection of its own, and so its own backpressure. Each
// is TLS 1.3 on which both ends prove that they know the cluster secret, and
// opens with a hello that names the protocol versions, the cluster, both nodes
// and a service. When a peer goes down or restarts, all connections with it are
// closed, so no reader or writer hangs on a partition.
//
// Any goroutine may call any method. Up, Peer and Self never block.
package peer

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// Reasons why there is no connection. Both ends see the same one.
var (
	ErrWrongSecret  = errors.New("the nodes have different cluster secrets")
	ErrWrongVersion = errors.New("the nodes speak different cluster protocol versions")
	ErrWrongCluster = errors.New("the nodes belong to different clusters")
	ErrWrongNode    = errors.New("unexpected node")
	ErrNotMember    = errors.New("not a member of the cluster")
	ErrNoService    = errors.New("no such service")
	ErrClosed       = errors.New("the connections to other nodes are closed")
)

// Config describes this node. One that has yet to join leaves Cluster and
// Number zero, and can use only DialAddr and CallAddr.
type Config struct {
	Key     *Key
	Cluster string // the cluster's id
	Name    string
	Number  uint32

	// Replaces are the ids of the clusters that this one was forced out of. OnReplaced
	// hears the name of each node whose cluster says that of this one.
	Replaces   []string
	OnReplaced func(by string)

	// OldestVersion and NewestVersion are the protocol versions that it speaks; each is 1 if zero.
	OldestVersion, NewestVersion int

	PingInterval time.Duration // 250 ms if zero
	DownAfter    time.Duration // how long a ping may go unanswered; 1.5 s if zero
	Logger       *slog.Logger  // slog.Default() if nil
}

// A Member is an entry of the address book.
type Member struct {
	Number uint32
	Name   string
	Addr   string // as this node dials it
}

// An Identity names the node at the other end of a connection.
type Identity struct {
	Number uint32 // zero for a guest, which is not a member
	Name   string
	Boot   uint64 // differs each time that the node starts
}

// A Handler serves one connection on its own goroutine. The connection is
// closed when it returns, and it must return once the connection fails.
type Handler func(net.Conn, Identity)

type service struct {
	handler Handler
	guests  bool
}

// A Node is this process's end of all connections between nodes.
type Node struct {
	cfg      Config
	self     Identity
	ctx      context.Context // ends at Close
	cancel   context.CancelFunc
	workers  sync.WaitGroup
	refusals rate.Sometimes // limits the logging of refused connections
	oldest   atomic.Int64   // the oldest protocol version that it still speaks

	// announcing keeps the calls of watchers in the order of the changes.
	announcing sync.Mutex

	mu       sync.RWMutex
	services map[string]service
	members  map[uint32]*member
	conns    map[*conn]struct{}
	idle     map[callTarget][]*conn
	watchers []func(node uint32, up bool)
}

// New returns a Node that knows no members and accepts nothing yet.
func New(cfg Config) *Node {
	cfg.PingInterval = cmp.Or(cfg.PingInterval, 250*time.Millisecond)
	cfg.DownAfter = cmp.Or(cfg.DownAfter, 1500*time.Millisecond)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	cfg.NewestVersion = cmp.Or(cfg.NewestVersion, 1)
	n := &Node{
		cfg:      cfg,
		self:     Identity{Number: cfg.Number, Name: cfg.Name, Boot: rand.Uint64()},
		refusals: rate.Sometimes{First: 3, Interval: complaintInterval},
		services: map[string]service{},
		members:  map[uint32]*member{},
		conns:    map[*conn]struct{}{},
		idle:     map[callTarget][]*conn{},
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.RequireVersion(cmp.Or(cfg.OldestVersion, 1))
	n.Handle(pingService, answerPings)
	return n
}

// Self returns this node as its peers see it.
func (n *Node) Self() Identity { return n.self }

// Handle offers a service to members.
func (n *Node) Handle(name string, h Handler) { n.offer(name, service{handler: h}) }

// HandleGuests offers a service to members and to guests: nodes that know the
// secret but are not in the address book.
func (n *Node) HandleGuests(name string, h Handler) { n.offer(name, service{handler: h, guests: true}) }

func (n *Node) offer(name string, s service) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.services[name] = s
}

// Close closes the listener and every connection, and waits for all handlers.
func (n *Node) Close() {
	n.mu.Lock()
	n.cancel()
	n.mu.Unlock()
	n.disconnect(func(*conn) bool { return true })
	n.workers.Wait()
}

// Go runs work on a goroutine that Close waits for, unless it is too late.
func (n *Node) Go(work func()) bool {
	n.mu.RLock()
	defer n.mu.RUnlock()
	if n.ctx.Err() != nil {
		return false
	}
	n.workers.Go(work)
	return true
}

// A conn is an established connection, known to its Node until it is closed.
type conn struct {
	net.Conn
	transport net.Conn // beneath TLS
	node      *Node
	peer      Identity
	opened    time.Time
}

// Write sends the TLS records of a large p together.
func (c *conn) Write(p []byte) (int, error) {
	s, isSocket := c.transport.(*socket)
	if !isSocket || len(p) <= maxRecord {
		return c.Conn.Write(p)
	}
	s.gather()
	n, err := c.Conn.Write(p)
	if err := cmp.Or(err, s.flush()); err != nil {
		// TLS does not know of a failed flush, and would go on behind the gap.
		_ = s.Close()
		return 0, err
	}
	return n, nil
}

// Close skips the TLS farewell, which could block. Frames show a cut anyway.
func (c *conn) Close() error {
	c.node.mu.Lock()
	delete(c.node.conns, c)
	c.node.mu.Unlock()
	return c.transport.Close()
}

func (n *Node) track(stream, transport net.Conn, peer Identity) (*conn, error) {
	c := &conn{Conn: stream, transport: transport, node: n, peer: peer, opened: time.Now()}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() != nil {
		return nil, ErrClosed
	}
	if peer.Number != 0 && peer != n.self && n.members[peer.Number] == nil {
		return nil, ErrNotMember // forgotten during the handshake
	}
	n.conns[c] = struct{}{}
	return c, nil
}

func (n *Node) disconnect(matches func(*conn) bool) {
	var doomed []*conn
	n.mu.RLock()
	for c := range n.conns {
		if matches(c) {
			doomed = append(doomed, c)
		}
	}
	n.mu.RUnlock()
	for _, c := range doomed {
		_ = c.Close()
	}
}
