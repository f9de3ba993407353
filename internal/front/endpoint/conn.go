package endpoint

import (
	"sync"
	"sync/atomic"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/lazyqueue"
)

// Conn is one client's connection.
type Conn struct {
	// ClientProperties are what the client has said of itself. The protocol sets them.
	ClientProperties amqp.Table

	server   *Server
	socket   Socket
	protocol Protocol
	loop     *loopState

	// client is nil before the login, and once the connection is closed.
	client   *broker.Client
	closed   bool
	channels []*Channel
	outlet   *lazyqueue.Outlet
	// busy counts the operations that are under way off the loop.
	busy    int
	flow    flow
	writes  writes
	counted traffic // what Usage includes so far

	// eviction is why the connection closes once its publishes are answered.
	eviction *amqp.Error
	// acksInDoubt is set once a queue on another node has failed to say that the
	// connection's acks are durable.
	acksInDoubt atomic.Bool
	// replyBytes is the size of the direct replies among the tasks, and unsent
	// that of the output after the last callback.
	replyBytes, unsent atomic.Int64

	tasks struct {
		sync.Mutex
		waiting []func()
		closed  bool
	}
}

// NewConn returns the connection of a socket that has just been accepted. The
// protocol passes on the socket's OnWake and OnClose, and brackets each OnData
// with BeginRead and EndRead.
func (s *Server) NewConn(socket Socket, protocol Protocol) *Conn {
	c := &Conn{server: s, socket: socket, protocol: protocol, loop: &s.loops[socket.LoopIndex()]}
	c.outlet = lazyqueue.NewOutlet(c)
	c.flow.caughtUp.socket = socket
	s.add(c)
	return c
}

// Client returns the user's place in the broker, between login and close.
func (c *Conn) Client() *broker.Client { return c.client }

// Wake has OnWake called soon. Any goroutine may call it.
func (c *Conn) Wake() { c.socket.Wake() }

// Post has a task run on the connection's loop, and returns false if it is too
// late for that. Any goroutine may call it.
func (c *Conn) Post(task func()) bool {
	c.tasks.Lock()
	open := !c.tasks.closed
	if open {
		c.tasks.waiting = append(c.tasks.waiting, task)
	}
	c.tasks.Unlock()
	c.socket.Wake()
	return open
}

func (c *Conn) runTasks(last bool) {
	c.tasks.Lock()
	waiting := c.tasks.waiting
	c.tasks.waiting, c.tasks.closed = nil, c.tasks.closed || last
	c.tasks.Unlock()
	for _, task := range waiting {
		task()
	}
}

// BeginRead comes before the frames of a read. It may stall.
func (c *Conn) BeginRead() {
	if c.socket.Unsent() > maxUnsent {
		c.stall(UntilOutputDrains, nil)
	}
}

// EndRead commits what the read has published and answered, and sends the confirms
// and deliveries that are due. The bytes of the read are not needed after it.
func (c *Conn) EndRead() {
	c.commit()
	if c.client != nil {
		c.sendConfirms()
		c.outlet.Drain()
		c.socket.Flush()
		c.unsent.Store(int64(c.socket.Unsent()))
		congested := c.socket.Congested()
		if congested {
			c.outlet.Shut()
		}
		c.commit() // the auto-acks of those deliveries, which make room for more
		if !congested {
			c.outlet.Refill()
		}
		if c.loop.published {
			c.stallIfLogIsBehind()
		}
	}
	c.loop.reset(c.server)
}

// OnWake does all that the connection has been woken for.
func (c *Conn) OnWake() {
	c.runTasks(false)
	c.EndRead()
	if c.eviction != nil && !c.closed && c.isIdle() {
		c.protocol.Evict(c.eviction)
		c.EndRead()
	}
	c.resumeIfAble()
}

// OnClose is the last call, when the socket has closed.
func (c *Conn) OnClose() {
	c.HangUp()
	c.EndRead()
	c.countBytes()
	c.server.remove(c)
}

// isIdle tells whether every operation and every publish has been answered.
func (c *Conn) isIdle() bool { return c.busy == 0 && len(c.writes.confirming) == 0 }
