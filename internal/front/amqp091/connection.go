package amqp091

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
	"github.com/stowmq/stowmq/netio"
)

type state uint8

const (
	awaitingHeader state = iota
	awaitingStartOk
	awaitingTuneOk
	awaitingOpen
	opening // connection.open is with the broker
	running
	leaving // the client's connection.close is with the broker
	closing // our connection.close awaits its answer
	closed
)

// connection is one client's AMQP connection. It implements netio.Handler.
type connection struct {
	server *Server
	socket *netio.Conn
	store  *store.Store
	// turn is shared with the other connections of the loop, and is empty
	// between callbacks.
	turn  *turn
	state state

	login      login
	client     *broker.Client
	frameMax   int
	channelMax int
	pulse      pulse

	channels map[uint16]*channel
	recent   *channel // spares most frames the lookup
	// busy counts the channels that wait for an operation.
	busy   int
	outlet *lazyqueue.Outlet

	// confirming lists the channels with unanswered publishes.
	confirming []*channel
	// ticket covers all that the connection has written, and notified is the
	// last ticket that the store was asked to wake it for.
	ticket, notified store.Ticket

	flow flow
	// eviction is why the connection closes once its publishes are answered.
	eviction *amqp.Error
	// replyBytes is the size of the direct replies in the mailbox, and unsent
	// that of the output after the last turn.
	replyBytes, unsent atomic.Int64

	mailbox struct {
		sync.Mutex
		letters []func()
		closed  bool
	}
}

func newConnection(s *Server, socket *netio.Conn) *connection {
	c := &connection{
		server:   s,
		socket:   socket,
		store:    s.broker.Store(),
		turn:     &s.turns[socket.LoopIndex()],
		frameMax: s.options.FrameMax,
	}
	c.login.connectedAt = time.Now()
	c.outlet = lazyqueue.NewOutlet(c)
	c.flow.written.socket = socket
	c.pulse.timer = time.AfterFunc(s.options.HandshakeTimeout, func() { c.post(c.onTimer) })
	return c
}

// Wake implements store.Waiter.
func (c *connection) Wake() { c.socket.Wake() }

// post has f run on the connection's loop, and returns false if it is too late for that.
func (c *connection) post(f func()) bool {
	box := &c.mailbox
	box.Lock()
	open := !box.closed
	if open {
		box.letters = append(box.letters, f)
	}
	box.Unlock()
	c.socket.Wake()
	return open
}

func (c *connection) readMail(last bool) {
	box := &c.mailbox
	box.Lock()
	letters := box.letters
	box.letters, box.closed = nil, box.closed || last
	box.Unlock()
	for _, f := range letters {
		f()
	}
}

// OnData implements netio.Handler.
func (c *connection) OnData(p []byte) int {
	used := 0
	if c.state == awaitingHeader {
		used = c.readProtocolHeader(p)
	}
	if c.socket.Unsent() > maxUnsent {
		c.stall(untilOutputDrains, nil)
	}
	for c.state != awaitingHeader && c.state != closed && c.flow.stalled == notStalled {
		n := c.readFrames(p[used:])
		if n == 0 {
			break
		}
		used += n
	}
	c.endTurn()
	if c.state == closed {
		return len(p)
	}
	return used
}

// OnWake implements netio.Handler.
func (c *connection) OnWake() {
	c.readMail(false)
	c.endTurn()
	if c.eviction != nil && len(c.confirming) == 0 && c.busy == 0 {
		c.fail(c.eviction)
		c.endTurn()
	}
	c.resumeIfAble()
}

// OnClose implements netio.Handler.
func (c *connection) OnClose(err error) {
	if c.state == running {
		c.logAt(slog.LevelInfo, "Client went away without closing its connection", "error", err)
	}
	c.shut()
	c.endTurn()
	c.server.forget(c)
}

// readFrames handles the frame at the start of p, or a whole publish, and
// returns the bytes used. Zero means that it has to wait.
func (c *connection) readFrames(p []byte) int {
	frame, size, err := amqp.ParseFrame(p, c.frameMax)
	if err != nil {
		// There is no telling where the next frame starts.
		c.fail(asProtocolError(err))
		c.hangUp()
		return 0
	}
	if size == 0 {
		return 0
	}
	var ch *channel
	switch {
	case c.state != running || frame.Channel == 0 || frame.Type == amqp.FrameHeartbeat:
		err = c.handleFrame(frame)
	case c.eviction != nil:
		// Nothing new is begun, so that what is outstanding can be answered.
	default:
		if ch = c.channel(frame.Channel); ch == nil {
			err = c.openChannel(frame)
		} else {
			size, err = ch.handleFrame(frame, p, size)
		}
	}
	if err != nil {
		c.raise(ch, asProtocolError(err))
	}
	if c.flow.stalled != notStalled {
		return 0
	}
	return size
}

func (c *connection) channel(id uint16) *channel {
	if c.recent == nil || c.recent.id != id {
		c.recent = c.channels[id]
	}
	return c.recent
}

// raise closes the channel, if there is one and that is enough, or else the connection.
func (c *connection) raise(ch *channel, err *amqp.Error) {
	if ch == nil || err.ClosesConnection() {
		c.fail(err)
	} else {
		ch.fail(err)
	}
}

func (c *connection) send(channel uint16, m amqp.Method) {
	out := c.socket.Out()
	*out = amqp.AppendMethod(*out, channel, m)
}

func (c *connection) logAt(level slog.Level, message string, args ...any) {
	c.server.log.With("connection", c.name(), "user", c.login.user, "vhost", c.login.vhost).Log(context.Background(), level, message, args...)
}

func (c *connection) name() string {
	return c.socket.RemoteAddr().String() + " -> " + c.socket.LocalAddr().String()
}

func asProtocolError(err error) *amqp.Error {
	if e, ok := errors.AsType[*amqp.Error](err); ok {
		return e
	}
	return amqp.Errorf(amqp.InternalError, "%v", err)
}

// blame names the method that caused err, if there is an err.
func blame(id amqp.MethodID, err error) error {
	if err == nil {
		return nil
	}
	return asProtocolError(err).In(id)
}
