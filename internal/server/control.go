package server

import (
	"net"
	"sync"

	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/front/mgmt"
)

func (in *instance) control() mgmt.Control {
	p := in.process
	return mgmt.Control{
		Shutdown: p.shutDown,
		Stop:     func() { signal(in.stopAsked) },
		Settings: func() config.Config { return p.tuned(*in.config) },
		Tune:     func(t mgmt.Tuning) error { return p.tune(t, in.alarms) },

		SuspendListeners:   in.suspendListeners,
		ListenersSuspended: p.suspended.Load,
		Drain:              in.setDrained,
		Drained:            in.ports.drained.Load,
		Listening:          in.ports.open.Load,
	}
}

// signal leaves one request in a channel that has room for one.
func signal(asked chan<- struct{}) {
	select {
	case asked <- struct{}{}:
	default:
	}
}

// servePeerOperators takes the commands that other nodes relay. Whoever knows
// the cluster's secret can change any definition already.
func (in *instance) servePeerOperators() {
	if in.cluster == nil {
		return
	}
	l := &streamListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	in.operators.serve(l, in.api.OperatorHandler())
	in.cluster.HandleStream(mgmt.OperatorService, l.serve)
}

// streamListener hands the connections of a stream service to an HTTP server.
type streamListener struct {
	conns     chan net.Conn
	closed    chan struct{}
	closeOnce sync.Once
}

// serve returns when the HTTP server has finished with conn, since package peer then closes it.
func (l *streamListener) serve(conn net.Conn) {
	finished := make(chan struct{})
	select {
	case l.conns <- &lentConn{conn, sync.OnceFunc(func() { close(finished) })}:
		<-finished
	case <-l.closed:
	}
}

func (l *streamListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *streamListener) Close() error {
	l.closeOnce.Do(func() { close(l.closed) })
	return nil
}

func (*streamListener) Addr() net.Addr { return &net.UnixAddr{Net: "link", Name: mgmt.OperatorService} }

// lentConn is given back to its owner instead of being closed.
type lentConn struct {
	net.Conn
	giveBack func()
}

func (c *lentConn) Close() error {
	c.giveBack()
	return nil
}
