package netio

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"

	"github.com/pires/go-proxyproto"
)

// errProbe stands for a connection that ended without a byte, as a load balancer's check does.
var errProbe = errors.New("closed before it said anything")

// acceptor returns the function that serves one listener's sockets. It
// blocks while MaxHandshakes are in progress.
func (s *Server) acceptor(config *tls.Config) func(*net.TCPConn) {
	if config == nil && !s.opts.ProxyProtocol {
		return s.servePlain
	}
	handshakes := make(chan struct{}, s.opts.MaxHandshakes)
	return func(socket *net.TCPConn) {
		handshakes <- struct{}{} // StopAccepting ends the handshakes, and so this wait
		s.acceptors.Go(func() {
			defer func() { <-handshakes }()
			if err := s.handshake(socket, config); err != nil {
				s.refuse(socket, err)
			}
		})
	}
}

// handshake does all that must wait for the peer before a loop can have the socket.
func (s *Server) handshake(socket *net.TCPConn, config *tls.Config) error {
	ctx, cancel := context.WithTimeout(s.accepting, s.opts.HandshakeTimeout)
	defer cancel()
	c := newConn(socket)
	if s.opts.ProxyProtocol {
		if err := c.readProxyHeader(ctx, socket); err != nil {
			return err
		}
	}
	if config == nil {
		return s.enroll(socket, c)
	}
	secure := tls.Server(&rewound{Conn: socket, early: bytes.NewReader(c.early)}, config)
	c.early = nil
	if err := secure.HandshakeContext(ctx); err != nil {
		return fmt.Errorf("TLS handshake with %v: %w", c.remote, err)
	}
	return s.serveTLS(socket, secure, c)
}

// readProxyHeader gives c the addresses that a proxy reports. A header without any, which
// a proxy sends on connections of its own, leaves it the socket's.
func (c *Conn) readProxyHeader(ctx context.Context, socket *net.TCPConn) error {
	keepOpen := context.AfterFunc(ctx, func() { _ = socket.Close() })
	input := bufio.NewReader(socket)
	_, silence := input.Peek(1)
	header, err := proxyproto.Read(input)
	switch {
	case !keepOpen():
		return fmt.Errorf("wait for a PROXY protocol header: %w", ctx.Err())
	case silence != nil:
		return errProbe
	case err != nil:
		return fmt.Errorf("every connection must begin with a PROXY protocol header: %w", err)
	}
	if client, server, ok := header.TCPAddrs(); ok && header.Command.IsProxy() {
		c.remote, c.local = client, server
	}
	c.isProxied = true
	c.early, _ = input.Peek(input.Buffered())
	return nil
}

// rewound is a connection of which some input has been read too soon.
type rewound struct {
	net.Conn
	early *bytes.Reader
}

func (r *rewound) Read(p []byte) (int, error) {
	if r.early.Len() > 0 {
		return r.early.Read(p)
	}
	return r.Conn.Read(p)
}
