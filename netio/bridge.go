package netio

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

const (
	// bridgeLinger is how long the last output of a closed connection may take
	// to pass through TLS, and bridgeShutdownLinger the same when the server closes.
	bridgeLinger         = 5 * time.Second
	bridgeShutdownLinger = 100 * time.Millisecond
	// tlsRecordSize is the most plaintext that one TLS record holds.
	tlsRecordSize = 16 << 10
)

// bridge joins a TLS connection to a loop, which gnet cannot do by itself. Two
// goroutines copy plaintext to and from a socket pair whose other end the loop
// serves. Each blocks when its destination is full, so backpressure passes through.
type bridge struct {
	tcp    *net.TCPConn
	secure *tls.Conn
	state  tls.ConnectionState
	plain  *net.UnixConn
}

func (s *Server) serveTLS(socket *net.TCPConn, secure *tls.Conn, c *Conn) error {
	inner, outer, err := socketPair()
	if err != nil {
		return err
	}
	b := &bridge{tcp: socket, secure: secure, state: secure.ConnectionState(), plain: outer}
	c.bridge = b
	if err := s.enroll(inner, c); err != nil {
		_ = outer.Close()
		return err
	}
	s.bridges.Go(func() {
		defer s.open.Add(-1)
		defer context.AfterFunc(s.running, func() { b.finishWithin(bridgeShutdownLinger) })()
		b.run()
	})
	return nil
}

// run returns when both directions have ended.
func (b *bridge) run() {
	var sending sync.WaitGroup
	sending.Go(b.send)
	b.receive()
	sending.Wait()
	_ = b.plain.Close()
	_ = b.tcp.Close()
}

// receive passes on the peer's input and then its end, however that came. It
// only half-closes, since a loop drops unread input on a full hang-up.
func (b *bridge) receive() {
	_ = relay(b.plain, b.secure)
	_ = b.plain.CloseWrite()
	_, _ = io.Copy(io.Discard, b.tcp) // closing over unread input would reset the peer
}

// send passes on the loop's output and then its end.
func (b *bridge) send() {
	if relay(b.secure, b.plain) != nil {
		_ = b.plain.Close() // the peer cannot be reached: have the loop close
	}
	_ = b.secure.CloseWrite()
	_ = b.tcp.CloseWrite()
}

// relay copies until src ends, and returns an error only if dst fails.
func relay(dst io.Writer, src io.Reader) error {
	buf := make([]byte, tlsRecordSize)
	for {
		n, readErr := src.Read(buf)
		if n > 0 {
			if _, err := dst.Write(buf[:n]); err != nil {
				return err
			}
		}
		if readErr != nil {
			return nil //nolint:nilerr // to the other side, any end of src is end-of-file
		}
	}
}

// finishWithin limits how much longer the bridge waits for the peer.
func (b *bridge) finishWithin(d time.Duration) {
	_ = b.tcp.SetDeadline(time.Now().Add(d))
}

// checkPeer returns an error if the kernel has given up on the peer.
func (b *bridge) checkPeer() error {
	raw, err := b.tcp.SyscallConn()
	if err != nil {
		return err
	}
	var peerErr error
	err = raw.Control(func(fd uintptr) { peerErr = checkPeer(int(fd)) })
	return errors.Join(err, peerErr)
}
