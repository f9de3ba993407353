// Package clientsock is a link's socket to another broker, in whichever protocol: dialling, TLS,
// buffers and heartbeats.
//
// A socket has one goroutine that reads and one that writes, so nothing but Dial, Fill and
// AwaitClose waits. What has been read is never overwritten, so a message can stay where it lies.
package clientsock

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// ErrClosed is the error of a connection that the client has closed, and the server has agreed.
var ErrClosed = errors.New("the connection has been closed")

// Config says where to connect.
type Config struct {
	Addr string
	TLS  *tls.Config // nil for a plain socket
	// AvoidsLoopback has Dial fail, before it sends anything, if the server would see a loopback address.
	AvoidsLoopback bool
	// Timeout bounds Dial, with its handshake.
	Timeout time.Duration
}

// Socket is a connection. Any goroutine may call it, except where a method says otherwise.
type Socket struct {
	raw, conn net.Conn // they differ under TLS
	protocol  Protocol
	in        input // belongs to the reading goroutine

	running   sync.WaitGroup
	hasOutput chan struct{}
	ended     chan struct{}
	// written counts the bytes that the socket has taken.
	written atomic.Uint64

	mu     sync.Mutex
	err    error
	out    []byte
	queued uint64 // all the bytes that have been in out
}

// Protocol is what a socket needs to know once the handshake is over.
type Protocol struct {
	// Read is the reading goroutine. It calls Fill until that or a frame fails, and then Fail.
	Read func()
	// Written is called after each write. It must not wait.
	Written func()
	// Heartbeat is sent so that the socket is never silent for SendEvery, unless that is 0.
	Heartbeat []byte
	SendEvery time.Duration
	// Patience is how long the server may be silent, or 0 for no limit.
	Patience time.Duration
}

// New wraps a connection. It does nothing until Start.
func New(conn net.Conn) *Socket {
	return &Socket{raw: conn, conn: conn, hasOutput: make(chan struct{}, 1), ended: make(chan struct{})}
}

// Dial connects, and has a function do the handshake, by Direct and perhaps Fill. Start follows it.
func Dial(ctx context.Context, cfg Config, handshake func(*Socket) error) error {
	ctx, cancel := context.WithTimeout(ctx, cfg.Timeout)
	defer cancel()
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", cfg.Addr)
	if err != nil {
		return err
	}
	if local, ok := raw.LocalAddr().(*net.TCPAddr); ok && cfg.AvoidsLoopback && local.IP.IsLoopback() {
		raw.Close()
		return errors.New("only a link that an administrator has set may log in as this user over loopback")
	}
	s := New(raw)
	if cfg.TLS != nil {
		s.conn = tls.Client(raw, cfg.TLS)
	}
	keep := context.AfterFunc(ctx, func() { raw.Close() })
	err = handshake(s)
	if !keep() {
		err = fmt.Errorf("the server did not complete the handshake: %w", ctx.Err())
	}
	if err != nil {
		raw.Close()
	}
	return err
}

// Direct returns the connection without the buffers, for a handshake or a last word.
func (s *Socket) Direct() net.Conn { return s.conn }

// Start starts the two goroutines.
func (s *Socket) Start(p Protocol) {
	s.protocol = p
	s.running.Go(p.Read)
	s.running.Go(s.write)
}

// Err returns why the connection has ended, or nil.
func (s *Socket) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// Ended is closed once Err is not nil.
func (s *Socket) Ended() <-chan struct{} { return s.ended }

// Fail ends the connection, unless it has ended.
func (s *Socket) Fail(err error) {
	s.mu.Lock()
	isFirst := s.err == nil
	if isFirst {
		s.err = err
	}
	s.mu.Unlock()
	if isFirst {
		s.raw.Close()
		close(s.ended)
	}
}

// AwaitClose follows the protocol's goodbye, and waits for the answer until ctx ends. It returns nil
// only if the connection has ended with ErrClosed. Both goroutines have then returned.
func (s *Socket) AwaitClose(ctx context.Context) error {
	select {
	case <-s.ended:
	case <-ctx.Done():
		s.Fail(errors.New("the server did not answer the close"))
	}
	s.running.Wait()
	if err := s.Err(); !errors.Is(err, ErrClosed) {
		return err
	}
	return nil
}
