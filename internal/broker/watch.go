package broker

import (
	"sync"

	"github.com/stowmq/stowmq/internal/broker/mover"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// changeSignal tells of the next change of topology.
type changeSignal struct {
	mu   sync.Mutex
	next chan struct{} // nil while nobody waits
}

func (s *changeSignal) announce() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// Watch is State, with a channel that is closed once that may be out of date.
func (b *Broker) Watch() (*topology.State, <-chan struct{}) {
	s := &b.changes
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return b.State(), s.next
}

// Movers returns the pool that a link's relay belongs to.
func (b *Broker) Movers() *mover.Pool { return b.movers }
