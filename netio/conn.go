package netio

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/panjf2000/gnet/v2"
	"golang.org/x/sys/unix"
)

// Reasons given to [Handler.OnClose], besides the socket's own errors.
var (
	ErrCarryLimit   = errors.New("too much unconsumed input")
	ErrCloseTimeout = errors.New("peer did not close the connection in time")
)

// event is a set of reasons for a connection to get a turn.
type event = uint32

const (
	eventWake     event = 1 << iota // the handler is owed an OnWake
	eventWritable                   // a full socket has room again
	eventTimer                      // Conn.timer fired
	eventTurn                       // there is only the work that ends every turn
)

// phase is how far a connection is from closed. It never goes back.
type phase uint8

const (
	phaseOpen      phase = iota
	phaseFlushing        // sending the last output, discarding input
	phaseLingering       // all is sent; discarding input until the peer closes
	phaseClosing         // to be closed when the turn ends
	phaseClosed
)

// Conn is one accepted connection. Unless a method says otherwise, it may be
// called only on the connection's loop, from any callback that runs there.
// Every method is harmless once the connection has closed.
type Conn struct {
	loop          *loop
	local, remote net.Addr
	bridge        *bridge // nil without TLS
	isProxied     bool
	early         []byte // read behind a PROXY header, and not yet offered

	events            atomic.Uint32 // non-zero while on the loop's run list
	bytesIn, bytesOut atomic.Uint64

	// Only the loop touches the rest.
	socket  gnet.Conn
	fd      int
	handler Handler
	phase   phase
	reason  error       // why phaseClosing was entered
	timer   *time.Timer // probes a paused peer, or ends a slow close
	due     time.Time   // when timer fires; zero if it is not set
	input
	output
}

func newConn(socket net.Conn) *Conn {
	return &Conn{local: socket.LocalAddr(), remote: socket.RemoteAddr()}
}

// RemoteAddr returns the peer's address. Any goroutine may call it.
func (c *Conn) RemoteAddr() net.Addr { return c.remote }

// LocalAddr returns the address that the peer reached. Any goroutine may call it.
func (c *Conn) LocalAddr() net.Addr { return c.local }

// IsProxied tells whether the connection began with a PROXY header. Its addresses are then those at
// the proxy, so a loopback address does not mean this machine. Any goroutine may call it.
func (c *Conn) IsProxied() bool { return c.isProxied }

// TLS returns the outcome of the handshake, or nil for a plain connection. Any
// goroutine may call it.
func (c *Conn) TLS() *tls.ConnectionState {
	if c.bridge == nil {
		return nil
	}
	return &c.bridge.state
}

// BytesIn counts the plaintext bytes read. Any goroutine may call it.
func (c *Conn) BytesIn() uint64 { return c.bytesIn.Load() }

// BytesOut counts the plaintext bytes written. Any goroutine may call it.
func (c *Conn) BytesOut() uint64 { return c.bytesOut.Load() }

// LoopIndex identifies the connection's loop, from 0 to [Options.Loops] - 1.
func (c *Conn) LoopIndex() int { return c.loop.index }

// Wake has [Handler.OnWake] called soon. Calls made before that one begins are
// merged. Any goroutine may call it; it neither blocks nor allocates.
func (c *Conn) Wake() { c.post(eventWake) }

// Close closes the connection when the current callback returns. Output that
// the socket does not take at once is dropped.
func (c *Conn) Close() { c.abort(nil) }

// CloseAfterFlush sends all output, then end-of-file, and closes once the peer
// has closed too or timeout has passed. Until then input is read and dropped,
// because closing over unread input resets the connection, which can destroy
// the last output. The handler's only further call is OnClose.
func (c *Conn) CloseAfterFlush(timeout time.Duration) {
	if c.phase != phaseOpen {
		return
	}
	c.phase = phaseFlushing
	c.setTimer(timeout)
	c.needTurn()
}

func (c *Conn) abort(reason error) {
	if c.phase < phaseClosing {
		c.phase, c.reason = phaseClosing, reason
		c.needTurn()
	}
}

// post may be called from any goroutine.
func (c *Conn) post(e event) {
	if c.events.Load()&e == 0 && c.events.Or(e) == 0 {
		c.loop.schedule(c)
	}
}

// needTurn makes sure that endTurn runs, even if the caller is the handler of
// another connection.
func (c *Conn) needTurn() {
	if c.loop.current != c && c.phase != phaseClosed {
		c.post(eventTurn)
	}
}

func (c *Conn) setTimer(d time.Duration) {
	c.due = time.Now().Add(d)
	if c.timer == nil {
		c.timer = time.AfterFunc(d, func() { c.post(eventTimer) })
		return
	}
	c.timer.Reset(d)
}

// handleEvents is a turn without new input.
func (c *Conn) handleEvents() {
	events := c.events.Swap(0)
	if c.phase == phaseClosed {
		return
	}
	c.loop.current = c
	if events&eventTimer != 0 {
		c.handleTimer()
	}
	if events&eventWritable != 0 {
		c.full = false
	}
	if c.resumed {
		c.receive(nil)
	}
	if events&eventWake != 0 && c.phase == phaseOpen {
		c.handler.OnWake()
	}
	c.endTurn()
}

func (c *Conn) handleTimer() {
	if c.due.IsZero() || time.Now().Before(c.due) {
		return // it fired just before it was set again
	}
	c.due = time.Time{}
	if c.phase != phaseOpen {
		c.abort(ErrCloseTimeout)
	} else if c.muted {
		c.probePeer()
	}
}

// endTurn carries out what the callbacks asked for.
func (c *Conn) endTurn() {
	c.Flush()
	c.loop.outputs.put(&c.out)
	if c.phase == phaseFlushing && len(c.backlog) == 0 {
		c.phase = phaseLingering
		if err := unix.Shutdown(c.fd, unix.SHUT_WR); err != nil {
			c.abort(err)
		}
	}
	c.updateReading()
	c.loop.current = nil
	if c.phase == phaseClosing {
		if err := c.socket.EventLoop().Close(c.socket); err != nil {
			c.loop.server.warn("Cannot close a connection", "peer", c.remote, "error", err)
		}
	}
}

// release runs just before gnet closes the descriptor, with gnet's reason.
func (c *Conn) release(err error) {
	if errors.Is(err, io.EOF) {
		err = io.EOF
	}
	if c.phase == phaseClosing || (c.phase == phaseLingering && errors.Is(err, io.EOF)) {
		err = c.reason
	}
	c.phase = phaseClosed
	if c.timer != nil {
		c.timer.Stop()
	}
	c.loop.carries.put(&c.carry)
	c.dropOutput()
	if c.bridge != nil {
		c.bridge.finishWithin(bridgeLinger) // it holds the place under MaxConns
	} else {
		c.loop.server.open.Add(-1)
	}
	c.handler.OnClose(err)
	c.handler = nil
	c.loop.outputs.put(&c.out)
}
