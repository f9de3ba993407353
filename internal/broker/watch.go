package broker

import (
	"github.com/stowmq/stowmq/internal/broker/mover"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// Watch is State, with a channel that is closed once that may be out of date.
func (b *Broker) Watch() (*topology.State, <-chan struct{}) {
	changed := b.changes.Next()
	return b.State(), changed
}

// Movers returns the pool that a link's relay belongs to.
func (b *Broker) Movers() *mover.Pool { return b.movers }
