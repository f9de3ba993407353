// Package amqp091 speaks AMQP 0-9-1: it owns the state of connections and
// channels, and turns their frames into broker operations.
//
// A connection's state is touched only on its event loop. Other goroutines
// reach it by posting a function to its mailbox. Publishes, acks and deliveries
// are handled on the loop, a whole read at a time; an operation that waits for
// the disk runs on a goroutine while its channel takes no further frames.
//
// Nothing that depends on a sync is sent before the store reports that sync.
package amqp091

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/internal/alarm"
	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/netio"
)

// Options configure a server. They mean what their namesakes in config.Config do.
type Options struct {
	Broker *broker.Broker
	Alarms *alarm.Monitor
	Logger *slog.Logger
	// ClusterName is asked at each handshake.
	ClusterName func() string
	// Loops is the number of event loops.
	Loops int

	AuthMechanisms []string
	CertLoginFrom  string

	Heartbeat, HandshakeTimeout, ConsumerTimeout           time.Duration
	FrameMax, ChannelMax, MaxConnections                   int
	MaxMessageSize, MaxTransactionSize, MaxUnfinishedBytes int64
}

// Churn counts connections and channels since the server was made.
type Churn struct {
	ConnectionsOpened, ConnectionsClosed atomic.Uint64
	ChannelsOpened, ChannelsClosed       atomic.Uint64
}

// Server holds the AMQP connections of one broker.
type Server struct {
	Churn Churn

	options Options
	broker  *broker.Broker
	log     *slog.Logger
	turns   []turn // by event loop
	started time.Time

	// unfinished is the bytes held in incomplete messages and open transactions.
	unfinished atomic.Int64
	// running counts connections and the goroutines that work for them.
	running sync.WaitGroup
	// refusal, if not nil, is why no client is served for now.
	refusal atomic.Pointer[amqp.Error]

	mu          sync.Mutex
	connections map[*connection]struct{}
}

// NewServer returns a server without connections.
func NewServer(options Options) *Server {
	s := &Server{
		options:     options,
		broker:      options.Broker,
		log:         options.Logger,
		turns:       make([]turn, options.Loops),
		started:     time.Now(),
		connections: make(map[*connection]struct{}),
	}
	options.Alarms.OnChange(func() {
		for _, c := range s.all() {
			c.Wake()
		}
	})
	return s
}

// Accept is a netio.Options.Accept.
func (s *Server) Accept(socket *netio.Conn) netio.Handler {
	c := newConnection(s, socket)
	s.running.Add(1)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.connections[c] = struct{}{}
	return c
}

func (s *Server) forget(c *connection) {
	s.mu.Lock()
	delete(s.connections, c)
	s.mu.Unlock()
	s.running.Done()
}

func (s *Server) all() []*connection {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.connections))
}

func (s *Server) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.connections)
}

// Shutdown answers each connection's outstanding publishes and closes it with
// reason. When all have gone, or ctx ends, it calls closeSockets, and then waits
// for what they leave to be tidied. The caller has stopped accepting.
func (s *Server) Shutdown(ctx context.Context, reason *amqp.Error, closeSockets func()) {
	for _, c := range s.all() {
		c.evict(reason)
	}
	gone := make(chan struct{})
	go func() {
		s.running.Wait()
		close(gone)
	}()
	select {
	case <-gone:
	case <-ctx.Done():
	}
	closeSockets()
	<-gone
}

// Refuse closes all connections with reason and turns new ones away, until it
// is called with nil.
func (s *Server) Refuse(reason *amqp.Error) {
	if s.refusal.Store(reason); reason == nil {
		return
	}
	for _, c := range s.all() {
		c.evict(reason)
	}
}

// reserve takes bytes from the budget for unfinished messages.
func (s *Server) reserve(bytes int64) error {
	if s.unfinished.Add(bytes) > s.options.MaxUnfinishedBytes {
		s.unfinished.Add(-bytes)
		return amqp.Errorf(amqp.ResourceError, "unfinished messages and transactions of all clients have reached the limit of %d bytes",
			s.options.MaxUnfinishedBytes)
	}
	return nil
}
