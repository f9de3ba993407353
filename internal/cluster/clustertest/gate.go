package clustertest

import (
	"net"
	"sync"
	"sync/atomic"

	"github.com/stowmq/stowmq/internal/server"
)

// Gate delays the new connections that peers make to one node, and leaves the
// established ones alone. A node dials a service when it first needs it, so a test
// can stop an operation at that step. A peer gives up after a few seconds.
type Gate struct {
	// Waiting yields, for each delayed connection, the function that lets it in.
	Waiting chan func()

	node   string
	closed atomic.Pointer[chan struct{}]
}

// NewGate returns an open gate for the node with a name.
func NewGate(node string) *Gate { return &Gate{Waiting: make(chan func()), node: node} }

// Use is the option that installs the gate.
func (g *Gate) Use(s *server.Server) {
	if s.Config.NodeName != g.node {
		return
	}
	listen := s.ClusterListen
	s.ClusterListen = func(network, addr string) (net.Listener, error) {
		listener, err := listen(network, addr)
		if err != nil {
			return nil, err
		}
		return gatedListener{listener, g}, nil
	}
}

// Close delays connections until open, which lets them all in and may be called again.
func (g *Gate) Close() (open func()) {
	opened := make(chan struct{})
	g.closed.Store(&opened)
	return sync.OnceFunc(func() {
		g.closed.Store(nil)
		close(opened)
	})
}

func (g *Gate) pass() {
	opened := g.closed.Load()
	if opened == nil {
		return
	}
	admitted := make(chan struct{})
	select {
	case g.Waiting <- func() { close(admitted) }:
	case <-*opened:
	}
	select {
	case <-admitted:
	case <-*opened:
	}
}

type gatedListener struct {
	net.Listener
	gate *Gate
}

func (l gatedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		l.gate.pass()
	}
	return conn, err
}
