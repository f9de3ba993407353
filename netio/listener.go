package netio

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/stowmq/stowmq/internal/listenaddr"
)

// listener is an address that the server has been asked to accept on.
type listener struct {
	// addr has the port that the first bind got, so that a later one gets the same.
	addr  string
	serve func(*net.TCPConn)
	// socket is nil while the server is suspended.
	socket *net.TCPListener
}

// Listen accepts TCP connections on addr, with TLS unless tlsConfig is nil,
// and returns the address that was bound.
func (s *Server) Listen(addr string, tlsConfig *tls.Config) (net.Addr, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := &listener{addr: addr, serve: s.acceptor(tlsConfig)}
	if err := s.bind(l); err != nil {
		return nil, err
	}
	s.listeners = append(s.listeners, l)
	bound := l.socket.Addr()
	host, _, _ := net.SplitHostPort(addr) // both have been listened on
	_, port, _ := net.SplitHostPort(bound.String())
	l.addr = net.JoinHostPort(host, port)
	if s.suspended {
		l.close()
	} else {
		s.accept(l)
	}
	return bound, nil
}

// Suspend closes the ports, those of later calls of Listen too, so that a load
// balancer's probe fails as well. Connections that have been accepted stay.
func (s *Server) Suspend() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.suspended = true
	s.closeListeners()
}

// Resume undoes Suspend. It opens the ports that it can, and may be called again
// for one that another program has taken meanwhile.
func (s *Server) Resume() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.suspended = false
	for _, l := range s.listeners {
		if l.socket != nil {
			continue
		}
		if bindErr := s.bind(l); bindErr != nil {
			err = errors.Join(err, bindErr)
		} else {
			s.accept(l)
		}
	}
	return err
}

// StopAccepting closes the listeners and abandons unfinished handshakes.
// Once it returns, Options.Accept is not called again.
func (s *Server) StopAccepting() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopAccepting()
	s.closeListeners()
	s.acceptors.Wait()
}

func (s *Server) bind(l *listener) error {
	if s.accepting.Err() != nil {
		return fmt.Errorf("listen on %s: %w", l.addr, net.ErrClosed)
	}
	// The defaults turn on TCP_NODELAY and keep-alive probes, both of which
	// stay with the socket when gnet takes it over.
	var config net.ListenConfig
	socket, err := config.Listen(s.accepting, listenaddr.Network(l.addr), l.addr)
	if err != nil {
		return err
	}
	l.socket = socket.(*net.TCPListener)
	return nil
}

func (s *Server) accept(l *listener) {
	socket := l.socket
	s.acceptors.Go(func() { s.acceptLoop(socket, l.serve) })
}

func (s *Server) closeListeners() {
	for _, l := range s.listeners {
		l.close()
	}
}

func (l *listener) close() {
	if l.socket != nil {
		_ = l.socket.Close() // nothing more can be done about it
		l.socket = nil
	}
}

// acceptLoop outlasts every error: most, like a lack of descriptors, pass.
func (s *Server) acceptLoop(listener *net.TCPListener, serve func(*net.TCPConn)) {
	var backoff time.Duration
	for s.accepting.Err() == nil {
		socket, err := listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			s.warn("Cannot accept connections", "listener", listener.Addr(), "error", err)
			backoff = min(max(2*backoff, minAcceptBackoff), maxAcceptBackoff)
			select {
			case <-time.After(backoff):
			case <-s.accepting.Done():
			}
			continue
		}
		backoff = 0
		if open := s.open.Add(1); s.opts.MaxConns > 0 && open > int64(s.opts.MaxConns) {
			s.refuse(socket, fmt.Errorf("the limit of %d open connections is reached", s.opts.MaxConns))
			continue
		}
		serve(socket)
	}
}
