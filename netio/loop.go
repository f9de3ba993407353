package netio

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/panjf2000/gnet/v2"
)

// readSize is the most that one turn reads from one connection.
const readSize = 256 << 10

// loop is one gnet event loop and the list of its connections that have work
// other than input.
//
// Other goroutines rouse it through a doorbell, a socket that it polls like any
// other. Unlike gnet's task queue this allocates nothing, and a connection that
// keeps waking itself gets one turn per poll, like its neighbours.
type loop struct {
	gnet.BuiltinEventEngine

	server *Server
	index  int
	engine *gnet.Client
	poller int // gnet's epoll or kqueue descriptor
	bell   *net.UnixConn
	conns  atomic.Int64

	mu       sync.Mutex
	runnable []*Conn
	inTurn   bool // the loop will look at runnable before it polls again
	rung     bool // a byte is on its way through the doorbell

	// Only the loop touches the rest.
	current *Conn   // whose turn it is
	spare   []*Conn // swapped with runnable
	outputs bufferPool
	carries bufferPool
}

func startLoop(s *Server, index int) (*loop, error) {
	l := &loop{server: s, index: index, outputs: bufferPool{initial: outputBufferSize}}
	var err error
	l.engine, err = gnet.NewClient(l,
		gnet.WithNumEventLoop(1), gnet.WithReadBufferCap(readSize), gnet.WithLogger(gnetLogger{s.opts.Logger}))
	if err != nil {
		return nil, err
	}
	if err := l.engine.Start(); err != nil {
		return nil, err
	}
	if err := l.installBell(); err != nil {
		l.stop()
		return nil, err
	}
	return l, nil
}

func (l *loop) installBell() error {
	inner, outer, err := socketPair()
	if err != nil {
		return err
	}
	l.bell = outer
	enrolled, err := l.engine.Enroll(inner)
	if err != nil {
		return err
	}
	l.poller, err = pollerOf(enrolled)
	return err
}

// pollerOf digs out the descriptor that gnet polls c with. gnet has no way to
// pause reading, so netio changes the poller's interest itself.
func pollerOf(c gnet.Conn) (int, error) {
	v := reflect.ValueOf(c)
	for _, field := range []string{"loop", "poller", "fd"} {
		v = reflect.Indirect(v)
		if v.Kind() == reflect.Struct {
			v = v.FieldByName(field)
		}
	}
	if v.Kind() != reflect.Int {
		return 0, errors.New("this version of gnet does not keep its poller in conn.loop.poller.fd")
	}
	return int(v.Int()), nil
}

func (l *loop) stop() {
	if err := l.engine.Stop(); err != nil {
		l.server.opts.Logger.Error("Event loop failed", "error", err)
	}
	if l.bell != nil {
		_ = l.bell.Close()
	}
}

// OnOpen implements [gnet.EventHandler].
func (l *loop) OnOpen(socket gnet.Conn) ([]byte, gnet.Action) {
	if c, ok := socket.Context().(*Conn); ok {
		l.conns.Add(1)
		c.socket, c.fd = socket, socket.Fd()
		l.current = c
		c.handler = l.server.opts.Accept(c)
		c.bytesIn.Add(uint64(len(c.early)))
		c.receive(c.early)
		c.early = nil
		c.endTurn()
	}
	return nil, gnet.None
}

// OnTraffic implements [gnet.EventHandler].
func (l *loop) OnTraffic(socket gnet.Conn) gnet.Action {
	input, _ := socket.Next(-1) // taking everything cannot fail
	c, isConn := socket.Context().(*Conn)

	l.mu.Lock()
	l.inTurn = true
	l.rung = l.rung && isConn
	l.mu.Unlock()

	if isConn {
		l.current = c
		c.bytesIn.Add(uint64(len(input)))
		c.receive(input)
		c.endTurn()
	}
	l.runScheduled()
	return gnet.None
}

// OnClose implements [gnet.EventHandler].
func (l *loop) OnClose(socket gnet.Conn, err error) gnet.Action {
	if c, ok := socket.Context().(*Conn); ok {
		l.conns.Add(-1)
		c.release(err)
	}
	return gnet.None
}

// schedule gives c a turn soon. Any goroutine may call it.
func (l *loop) schedule(c *Conn) {
	l.mu.Lock()
	l.runnable = append(l.runnable, c)
	l.unlockAndRing()
}

// runScheduled gives one turn to each connection that is waiting for one.
// Those scheduled meanwhile wait until the sockets have been polled.
func (l *loop) runScheduled() {
	l.mu.Lock()
	if batch := l.runnable; len(batch) > 0 {
		l.runnable = l.spare
		l.mu.Unlock()
		for _, c := range batch {
			c.handleEvents()
		}
		clear(batch)
		l.spare = batch[:0]
		l.mu.Lock()
	}
	l.inTurn = false
	l.unlockAndRing()
}

var chime = []byte{0}

// unlockAndRing releases mu, and rouses the loop if it could otherwise sleep
// on scheduled work.
func (l *loop) unlockAndRing() {
	ring := len(l.runnable) > 0 && !l.inTurn && !l.rung
	l.rung = l.rung || ring
	l.mu.Unlock()
	if ring {
		// One byte at most is in flight, so this cannot block, and it fails
		// only once the loop has stopped.
		_, _ = l.bell.Write(chime)
	}
}

// gnetLogger keeps gnet off standard output. What gnet says below the level of
// an error is routine.
type gnetLogger struct{ log *slog.Logger }

func (g gnetLogger) Debugf(format string, args ...any) {
	g.log.Debug("Event loop", "detail", fmt.Sprintf(format, args...))
}

func (g gnetLogger) Errorf(format string, args ...any) {
	g.log.Error("Event loop error", "error", fmt.Sprintf(format, args...))
}

func (g gnetLogger) Infof(format string, args ...any)  { g.Debugf(format, args...) }
func (g gnetLogger) Warnf(format string, args ...any)  { g.Debugf(format, args...) }
func (g gnetLogger) Fatalf(format string, args ...any) { g.Errorf(format, args...) }
