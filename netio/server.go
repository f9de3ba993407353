// Package netio owns the sockets: it accepts connections, spreads them over
// gnet event loops, terminates TLS, and applies backpressure in both
// directions. It knows nothing of the protocol that they carry.
//
// A connection belongs to one loop for life. Its [Handler] is called only
// there, one callback at a time and never from inside another. A callback must
// not block, and a panic in one ends the process. The methods of [Conn] are
// for that loop alone, except those that say otherwise.
//
// gnet polls and reads; netio writes to the descriptors itself. gnet's own
// output buffer has no limit, does not report when it drains, and switches
// reading back on behind a paused connection, so it is always left empty.
// Buffers belong to the loops, and an idle connection holds none.
package netio

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const (
	defaultMaxCarry         = 1 << 20
	defaultHandshakeTimeout = 10 * time.Second
	defaultMaxHandshakes    = 1024

	minAcceptBackoff = 5 * time.Millisecond
	maxAcceptBackoff = 500 * time.Millisecond
	warningInterval  = 10 * time.Second
)

// Handler is the protocol spoken on one connection.
type Handler interface {
	// OnData is offered input and returns how much of it was used. p is valid
	// only during the call. The rest is offered again when more has arrived, or
	// after [Conn.Resume]. One read may be offered in several calls.
	OnData(p []byte) (consumed int)
	// OnWake follows [Conn.Wake], and the end of congestion.
	OnWake()
	// OnClose is the last call and is made exactly once. err is nil after
	// [Conn.Close], [Server.Close] or a completed [Conn.CloseAfterFlush], and is
	// [io.EOF] when the peer hung up.
	OnClose(err error)
}

// Options configures a [Server]. Only Accept is required.
type Options struct {
	// Accept returns the handler of a new connection. It runs on the
	// connection's loop, and may use the connection as any callback may.
	Accept func(*Conn) Handler
	// Loops is the number of event loops. The default is GOMAXPROCS.
	Loops int
	// MaxCarry limits the input that a handler may leave unconsumed, and so
	// must fit the largest frame. The default is 1 MiB. What had already been
	// read when the connection was paused does not count.
	MaxCarry int
	// MaxConns limits open connections, TLS handshakes included. Further ones
	// are closed as they are accepted. Zero means no limit; see [ConnectionRoom].
	MaxConns int
	// ProxyProtocol makes every connection begin with a header of HAProxy's PROXY protocol,
	// version 1 or 2, ahead of any TLS. Reading it counts as part of the handshake.
	ProxyProtocol bool
	// HandshakeTimeout limits a TLS handshake. The default is 10 seconds.
	HandshakeTimeout time.Duration
	// MaxHandshakes limits the TLS handshakes in progress on one listener.
	// Further clients wait in the listen queue. The default is 1024.
	MaxHandshakes int
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Server runs the loops and the listeners that feed them. Its methods may be
// called from any goroutine but a loop.
type Server struct {
	opts     Options
	loops    []*loop
	watcher  *writeWatcher
	open     atomic.Int64 // connections that count against MaxConns
	warnings rate.Sometimes

	mu            sync.Mutex // orders Listen, Suspend, Resume and StopAccepting
	listeners     []*listener
	suspended     bool
	accepting     context.Context
	stopAccepting context.CancelFunc
	acceptors     sync.WaitGroup // all that may still enroll a connection

	running   context.Context
	stop      context.CancelFunc
	bridges   sync.WaitGroup
	closeOnce sync.Once
}

// New starts the event loops. The caller must call [Server.Close].
func New(opts Options) (*Server, error) {
	if opts.Accept == nil {
		return nil, errors.New("netio: Options.Accept is required")
	}
	if min(opts.Loops, opts.MaxCarry, opts.MaxConns, opts.MaxHandshakes) < 0 || opts.HandshakeTimeout < 0 {
		return nil, errors.New("netio: a limit in Options is negative")
	}
	opts.Loops = cmp.Or(opts.Loops, runtime.GOMAXPROCS(0))
	opts.MaxCarry = cmp.Or(opts.MaxCarry, defaultMaxCarry)
	opts.HandshakeTimeout = cmp.Or(opts.HandshakeTimeout, defaultHandshakeTimeout)
	opts.MaxHandshakes = cmp.Or(opts.MaxHandshakes, defaultMaxHandshakes)
	opts.Logger = cmp.Or(opts.Logger, slog.Default())

	watcher, err := startWriteWatcher(opts.Logger)
	if err != nil {
		return nil, fmt.Errorf("netio: %w", err)
	}
	s := &Server{opts: opts, watcher: watcher, warnings: rate.Sometimes{Interval: warningInterval}}
	s.running, s.stop = context.WithCancel(context.Background())
	s.accepting, s.stopAccepting = context.WithCancel(s.running)
	for i := range opts.Loops {
		l, err := startLoop(s, i)
		if err != nil {
			s.Close()
			return nil, fmt.Errorf("netio: start event loop: %w", err)
		}
		s.loops = append(s.loops, l)
	}
	return s, nil
}

// Close stops accepting and closes every connection, without waiting for
// unsent output. Once it returns, every handler has had its OnClose.
func (s *Server) Close() {
	s.closeOnce.Do(func() {
		s.StopAccepting() // first, because enrolling in a stopped loop hangs
		for _, l := range s.loops {
			l.stop()
		}
		s.watcher.stop()
		s.stop()
		s.bridges.Wait()
	})
}

func (s *Server) servePlain(socket *net.TCPConn) {
	if err := s.enroll(socket, newConn(socket)); err != nil {
		s.refuse(socket, err)
	}
}

// enroll hands socket to the loop with the fewest connections, and closes the
// caller's descriptor whether or not that succeeds.
func (s *Server) enroll(socket net.Conn, c *Conn) error {
	c.loop = slices.MinFunc(s.loops, func(a, b *loop) int { return cmp.Compare(a.conns.Load(), b.conns.Load()) })
	if _, err := c.loop.engine.EnrollContext(socket, c); err != nil {
		return err
	}
	if c.socket == nil { // gnet does not report this failure
		return errors.New("the poller did not take the socket")
	}
	return nil
}

// refuse drops a connection that was counted but never reached a handler.
func (s *Server) refuse(socket net.Conn, reason error) {
	s.open.Add(-1)
	_ = socket.Close()
	if s.accepting.Err() == nil && !errors.Is(reason, errProbe) {
		s.warn("Dropped a new connection", "peer", socket.RemoteAddr(), "error", reason)
	}
}

// warn logs what clients can cause at any rate.
func (s *Server) warn(message string, args ...any) {
	s.warnings.Do(func() { s.opts.Logger.Warn(message, args...) })
}
