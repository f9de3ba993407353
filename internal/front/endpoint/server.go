package endpoint

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/internal/alarm"
	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
)

// Options configure a server. The limits mean what their namesakes in config.Config do.
type Options struct {
	Broker *broker.Broker
	Alarms *alarm.Monitor
	// Loops is the number of event loops.
	Loops int

	ConsumerTimeout                           time.Duration
	MaxConnections, MaxChannels, MaxConsumers int
	MaxTransactionSize, MaxUnfinishedBytes    int64
}

// Churn counts connections and channels since the server was made.
type Churn struct {
	ConnectionsOpened, ConnectionsClosed atomic.Uint64
	ChannelsOpened, ChannelsClosed       atomic.Uint64
}

// Server holds the connections of one broker. Any goroutine may call it, but
// not a loop where the method waits.
type Server struct {
	Churn Churn
	Usage Usage

	options Options
	broker  *broker.Broker
	loops   []loopState
	started time.Time
	// addsSendingTime has each delivery carry its time.
	addsSendingTime bool
	// ctx ends when a shutdown has run out of time.
	ctx    context.Context
	cancel context.CancelFunc

	// unfinished is the bytes held in incomplete messages and open transactions.
	unfinished atomic.Int64
	// running counts connections and the goroutines that work for them.
	running sync.WaitGroup
	// refusal, if not nil, is why no client is served for now.
	refusal atomic.Pointer[amqp.Error]

	mu    sync.Mutex
	conns map[*Conn]struct{}
}

// NewServer returns a server without connections.
func NewServer(options Options) *Server {
	s := &Server{
		options:         options,
		broker:          options.Broker,
		loops:           make([]loopState, options.Loops),
		started:         time.Now(),
		addsSendingTime: options.Broker.Interceptors().Sending,
		conns:           make(map[*Conn]struct{}),
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	options.Alarms.OnChange(func() {
		for _, c := range s.all() {
			c.Wake()
		}
	})
	return s
}

func (s *Server) add(c *Conn) {
	s.running.Add(1)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conns[c] = struct{}{}
}

func (s *Server) remove(c *Conn) {
	s.mu.Lock()
	delete(s.conns, c)
	s.mu.Unlock()
	s.running.Done()
}

func (s *Server) all() []*Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.conns))
}

// admit tells whether a connection that has been added may log in.
func (s *Server) admit() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if limit := s.options.MaxConnections; limit > 0 && len(s.conns) > limit {
		return amqp.Errorf(amqp.NotAllowed, "connection refused: node connection limit (%d) is reached", limit)
	}
	if reason := s.refusal.Load(); reason != nil {
		return reason
	}
	return nil
}

// admitChannel tells whether one more channel may open. Loops that ask at the same
// moment may each get the last one.
func (s *Server) admitChannel() error {
	closed := s.Churn.ChannelsClosed.Load() // first, so that it cannot be ahead
	if limit := s.options.MaxChannels; limit > 0 && s.Churn.ChannelsOpened.Load()-closed >= uint64(limit) {
		return amqp.Errorf(amqp.NotAllowed, "number of channels opened on this node has reached the maximum allowed limit of (%d)", limit)
	}
	return nil
}

// Shutdown answers each connection's outstanding publishes and closes it with
// reason. When all have gone, or ctx ends, it calls closeSockets, and then waits
// until they have left the broker. The caller has stopped accepting.
func (s *Server) Shutdown(ctx context.Context, reason *amqp.Error, closeSockets func()) {
	s.evictAll(reason)
	gone := make(chan struct{})
	go func() {
		s.running.Wait()
		close(gone)
	}()
	select {
	case <-gone:
	case <-ctx.Done():
	}
	s.cancel()
	closeSockets()
	<-gone
}

// Refuse closes all connections with reason and turns new ones away, until it
// is called with nil.
func (s *Server) Refuse(reason *amqp.Error) {
	s.refusal.Store(reason)
	if reason != nil {
		s.evictAll(reason)
	}
}

func (s *Server) evictAll(reason *amqp.Error) {
	for _, c := range s.all() {
		c.Evict(reason)
	}
}
