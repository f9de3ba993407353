package remote

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/internal/cluster/link"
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
	node     *link.Node
	patience time.Duration
	log      *slog.Logger
	ctx      context.Context // ends at Close
	cancel   context.CancelFunc
	workers  sync.WaitGroup
	blocks   wal.Pool

	lastID      atomic.Uint64
	outstanding atomic.Int64 // bytes, of all forwarders

	mu      sync.Mutex
	lines   map[lineKey]*line
	senders map[uint32]*forwarder // of Send, by node
}

type lineKey struct {
	node    uint32
	service string
}

// NewClient returns a client that connects to nodes as it needs them.
func NewClient(node *link.Node, o ClientOptions) *Client {
	c := &Client{
		node: node, patience: cmp.Or(o.Patience, 10*time.Second), log: cmp.Or(o.Logger, slog.Default()),
		lines: make(map[lineKey]*line), senders: make(map[uint32]*forwarder),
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
func (c *Client) Send(node uint32, to Address, messages []store.Message, done Completion) {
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

// line is the client's end of a connection. It takes frames while it is still
// being dialled, and is replaced once it has ended.
type line struct {
	*wire
	node uint32

	// Guarded by the wire's lock.
	calls     map[uint64]call
	consumers map[uint64]*Consumer // by attachment
	answers   uint64               // how many have asked to hear that they are durable
}

// A call hears exactly once of its end: with a nil error and the rest of the
// reply in f, or with an error. It must not block.
type call interface {
	ended(f *frame, err error)
}

func (c *Client) line(node uint32, service string) *line {
	key := lineKey{node, service}
	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.lines[key]; l != nil {
		return l
	}
	l := &line{
		wire: newWire(&c.blocks), node: node,
		calls: make(map[uint64]call), consumers: make(map[uint64]*Consumer),
	}
	if c.ctx.Err() != nil {
		l.close()
		return l
	}
	c.lines[key] = l
	c.workers.Go(func() {
		reason := errUnsent
		if conn, err := c.node.Dial(c.ctx, node, service); err == nil {
			reason = ErrLost
			logIfMalformed(c.log, node, l.run(c.ctx, conn, l.handle, nil))
		}
		c.mu.Lock()
		delete(c.lines, key)
		c.mu.Unlock()
		l.end(reason)
	})
	return l
}

// call registers k and sends what add appends, or returns false if the line has ended.
func (l *line) call(id uint64, k call, add func(*output)) bool {
	return l.compose(func(o *output) {
		l.calls[id] = k
		add(o)
	})
}

// takeCall returns a call that has not ended. The caller must end it.
func (l *line) takeCall(id uint64) call {
	l.mu.Lock()
	defer l.mu.Unlock()
	k := l.calls[id]
	delete(l.calls, id)
	return k
}

// route has an attachment's frames go to c, or nowhere if that is nil.
func (l *line) route(id uint64, c *Consumer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c == nil {
		delete(l.consumers, id)
	} else if !l.closed {
		l.consumers[id] = c
	}
}

func (l *line) handle(f *frame) error {
	if f.kind == kindReply {
		if k := l.takeCall(f.id); k != nil {
			k.ended(f, f.status())
		}
		return nil
	}
	l.mu.Lock()
	c := l.consumers[f.id]
	l.mu.Unlock()
	switch {
	case f.kind != kindDeliveries && f.kind != kindDetached:
		return errMalformed
	case c == nil: // cancelled, and the server takes back what it sent since
	case f.kind == kindDeliveries:
		c.receive(f)
	default:
		c.detach(callRef{l, f.id})
	}
	return nil
}

func (l *line) end(reason error) {
	l.close()
	l.mu.Lock()
	calls, consumers := l.calls, l.consumers
	l.calls, l.consumers = nil, nil
	l.mu.Unlock()
	for id, c := range consumers {
		c.detach(callRef{l, id})
	}
	for _, k := range calls {
		k.ended(nil, reason)
	}
}
