package clustertest

import (
	"io"
	"net"
	"sync"
	"testing"
)

// proxy passes connections on to wherever target says, and drops them if that is "".
type proxy struct {
	listener net.Listener
	target   func() string
	// isCut stops all traffic at one instant. Closing a node's connections one by one can take long
	// enough for it to notice the loss of one peer, and commit what follows from that with the other.
	isCut func() bool

	mu    sync.Mutex
	conns map[net.Conn]bool
}

func newProxy(t testing.TB, target func() string, isCut func() bool) *proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &proxy{listener: listener, target: target, isCut: isCut, conns: make(map[net.Conn]bool)}
	t.Cleanup(func() {
		listener.Close()
		p.cut()
	})
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go p.relay(near)
		}
	}()
	return p
}

func (p *proxy) relay(near net.Conn) {
	defer near.Close()
	p.mu.Lock()
	p.conns[near] = true
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.conns, near)
	}()
	addr := p.target()
	if addr == "" || p.isCut() {
		return
	}
	far, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	defer far.Close()
	go func() {
		_, _ = io.Copy(untilCut{far, p}, near) // any end is the end of both
		far.Close()
	}()
	_, _ = io.Copy(untilCut{near, p}, far)
}

type untilCut struct {
	to    io.Writer
	proxy *proxy
}

func (w untilCut) Write(b []byte) (int, error) {
	if w.proxy.isCut() {
		return 0, net.ErrClosed
	}
	return w.to.Write(b)
}

func (p *proxy) cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for conn := range p.conns {
		conn.Close()
	}
}
