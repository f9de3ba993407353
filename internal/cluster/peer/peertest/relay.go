// Package peertest has a TCP relay that tests put between two nodes, to break
// or silence the way from one to the other. Any goroutine may call it.
package peertest

import (
	"net"
	"sync"
	"testing"
)

// Relay passes connections on to one address.
type Relay struct {
	listener net.Listener
	target   string
	workers  sync.WaitGroup

	mu     sync.Mutex
	silent bool
	conns  map[net.Conn]struct{} // nil once the test has ended
}

// NewRelay returns a relay on loopback, which lasts until the end of the test.
func NewRelay(t testing.TB, target string) *Relay {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	r := &Relay{listener: listener, target: target, conns: make(map[net.Conn]struct{})}
	r.workers.Go(r.accept)
	t.Cleanup(func() {
		listener.Close()
		r.mu.Lock()
		r.cut()
		r.conns = nil
		r.mu.Unlock()
		r.workers.Wait()
	})
	return r
}

// Addr returns the address to dial instead of the target.
func (r *Relay) Addr() string { return r.listener.Addr().String() }

// Cut closes the present connections. New ones work.
func (r *Relay) Cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut()
}

func (r *Relay) cut() {
	for c := range r.conns {
		c.Close()
	}
	clear(r.conns)
}

// Silence swallows all traffic, as a partition does, until Heal.
func (r *Relay) Silence() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.silent = true
}

// Heal ends a silence, and the connections that lost bytes in it.
func (r *Relay) Heal() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.silent = false
	r.cut()
}

func (r *Relay) isSilent() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.silent
}

func (r *Relay) accept() {
	for {
		near, err := r.listener.Accept()
		if err != nil {
			return
		}
		far, err := net.Dial("tcp", r.target)
		if err != nil {
			near.Close()
			continue
		}
		r.mu.Lock()
		if r.conns == nil {
			near.Close()
			far.Close()
		} else {
			r.conns[near], r.conns[far] = struct{}{}, struct{}{}
			r.workers.Go(func() { r.pass(near, far) })
			r.workers.Go(func() { r.pass(far, near) })
		}
		r.mu.Unlock()
	}
}

func (r *Relay) pass(from, to net.Conn) {
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		if r.isSilent() {
			if err != nil {
				return
			}
			continue
		}
		if err == nil {
			_, err = to.Write(buf[:n])
		}
		if err != nil {
			to.Close()
			return
		}
	}
}
