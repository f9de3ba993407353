package remote

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/internal/cluster/peer"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/wal"
)

// errUnsent ends the calls on a connection that never came about.
var errUnsent = errors.New("the node cannot be reached")

// ClientOptions set up a Client. The zero value is ready to use.
type ClientOptions struct {
	// Patience is how long an operation waits for a server; 10 s if zero.
	Patience time.Duration
	Logger   *slog.Logger
}

// Client is this node's use of the cluster's queues.
type Client struct {
	node     *peer.Node
	patience time.Duration
	log      *slog.Logger
	ctx      context.Context // ends at Close
	cancel   context.CancelFunc
	workers  sync.WaitGroup
	blocks   wal.Pool
	own      atomic.Pointer[Server] // see Beside

	lastID      atomic.Uint64
	outstanding atomic.Int64 // bytes, of all forwarders
	crowd       crowd

	mu      sync.Mutex
	conns   map[connKey]*clientConn
	senders map[uint32]*forwarder // of Send, by node
}

type connKey struct {
	node    uint32
	service string
}

// NewClient returns a client that connects to nodes as it needs them.
func NewClient(node *peer.Node, o ClientOptions) *Client {
	c := &Client{
		node: node, patience: cmp.Or(o.Patience, 10*time.Second), log: cmp.Or(o.Logger, slog.Default()),
		conns: make(map[connKey]*clientConn), senders: make(map[uint32]*forwarder),
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

// Close ends all connections. Whatever is outstanding fails, and consumers get
// nothing more.
func (c *Client) Close() {
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	c.workers.Wait()
}

// spawn runs work on a goroutine that Close waits for, unless it is too late.
func (c *Client) spawn(work func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() == nil {
		c.workers.Go(work)
	}
}

// Send forwards messages to an address on a node, as Proxy.Forward does to a
// queue that is not replicated. All that is sent to one node stays in order.
func (c *Client) Send(node uint32, to Address, messages []codec.Message, done Completion) {
	var head [64]byte
	c.sender(node).forward(kindSend, appendAddress(head[:0], to), messages, done)
}

// Congested is Proxy.Congested for what Send has sent to a node.
func (c *Client) Congested(node uint32, w store.Waiter) bool { return c.sender(node).congested(w) }

func (c *Client) sender(node uint32) *forwarder {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.senders[node]
	if f == nil {
		home := Location{Nodes: []uint32{node}}
		f = &c.Proxy(0, func() Location { return home }).forwarder
		c.senders[node] = f
	}
	return f
}

// clientConn is the client's end of a connection. It takes frames while it is still
// being dialled, and is replaced once it has ended.
type clientConn struct {
	*frameConn
	node uint32

	// Guarded by the frameConn's lock.
	calls     map[uint64]call
	consumers map[uint64]*Consumer // by attachment
	answers   uint64               // how many have asked to hear that they are durable
}

// A call hears exactly once of its end: with a nil error and the rest of the
// reply in f, or with an error. It must not block.
type call interface {
	ended(f *frame, err error)
}

// connTo returns the connection to a node's service, and starts to dial it if there is none.
func (c *Client) connTo(node uint32, service string) *clientConn {
	key := connKey{node, service}
	c.mu.Lock()
	defer c.mu.Unlock()
	if conn := c.conns[key]; conn != nil {
		return conn
	}
	conn := &clientConn{
		frameConn: newFrameConn(&c.blocks), node: node,
		calls: make(map[uint64]call), consumers: make(map[uint64]*Consumer),
	}
	if c.ctx.Err() != nil {
		conn.close()
		return conn
	}
	c.conns[key] = conn
	c.workers.Go(func() {
		reason := c.carry(conn, service)
		c.mu.Lock()
		delete(c.conns, key)
		c.mu.Unlock()
		conn.end(reason)
	})
	return conn
}

// carry connects, and carries frames until the connection ends. It returns the error for the calls that are left.
func (c *Client) carry(conn *clientConn, service string) error {
	if s := c.own.Load(); s != nil && conn.node == c.node.Self().Number {
		logIfMalformed(c.log, conn.node, s.serveLocally(c.ctx, service, conn))
		return ErrLost
	}
	socket, err := c.node.Dial(c.ctx, conn.node, service)
	if err != nil {
		return errUnsent
	}
	logIfMalformed(c.log, conn.node, conn.run(c.ctx, socket, conn.handle, nil))
	return ErrLost
}

// call registers k and sends what add appends, or returns false if the connection has ended.
func (conn *clientConn) call(id uint64, k call, add func(*output)) bool {
	return conn.compose(func(o *output) {
		conn.calls[id] = k
		add(o)
	})
}

// takeCall returns a call that has not ended. The caller must end it.
func (conn *clientConn) takeCall(id uint64) call {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	k := conn.calls[id]
	delete(conn.calls, id)
	return k
}

// route has an attachment's frames go to c, or nowhere if that is nil.
func (conn *clientConn) route(id uint64, c *Consumer) {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	if c == nil {
		delete(conn.consumers, id)
	} else if !conn.closed {
		conn.consumers[id] = c
	}
}

func (conn *clientConn) handle(f *frame) error {
	if f.kind == kindReply {
		k := conn.takeCall(f.id)
		if k != nil {
			k.ended(f, f.status())
		}
		return nil
	}
	conn.mu.Lock()
	c := conn.consumers[f.id]
	conn.mu.Unlock()
	switch {
	case f.kind != kindDeliveries && f.kind != kindDetached && f.kind != kindActive && f.kind != kindStandby:
		return errMalformed
	case c == nil: // cancelled, and the server takes back what it sent since
	case f.kind == kindDeliveries:
		c.receive(f)
	case f.kind != kindDetached:
		c.noteActivity(f)
	default:
		c.detach(callRef{conn, f.id})
	}
	return nil
}

func (conn *clientConn) end(reason error) {
	conn.close()
	conn.mu.Lock()
	calls, consumers := conn.calls, conn.consumers
	conn.calls, conn.consumers = nil, nil
	conn.mu.Unlock()
	for id, c := range consumers {
		c.detach(callRef{conn, id})
	}
	for _, k := range calls {
		k.ended(nil, reason)
	}
}
