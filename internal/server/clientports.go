package server

import (
	"sync"
	"sync/atomic"

	"github.com/stowmq/stowmq/internal/amqp"
)

var errDrained = amqp.Errorf(amqp.ConnectionForced, "Node was put into maintenance mode")

// clientPorts is why an instance's AMQP ports are open or closed. They are closed
// while it is drained, since a load balancer's plain check takes an open port for a
// node that serves, and while an operator has suspended them.
type clientPorts struct {
	mu            sync.Mutex // orders the changes
	drained, open atomic.Bool
}

// setDrained also closes the clients that are connected.
func (in *instance) setDrained(drained bool) error {
	in.ports.mu.Lock()
	defer in.ports.mu.Unlock()
	in.ports.drained.Store(drained)
	if !drained {
		in.sessions.Refuse(nil)
		return in.adjustPorts()
	}
	// The ports come first, so that those who reconnect at once are sent elsewhere.
	defer in.sessions.Refuse(errDrained)
	return in.adjustPorts()
}

func (in *instance) suspendListeners(suspend bool) error {
	in.ports.mu.Lock()
	defer in.ports.mu.Unlock()
	if in.process.suspended.Swap(suspend) != suspend {
		in.log.Warn("An operator has changed the AMQP listeners", "suspended", suspend)
	}
	return in.adjustPorts()
}

// adjustPorts needs ports.mu. If another program has taken a port, the next call tries it again.
func (in *instance) adjustPorts() error {
	if in.ports.drained.Load() || in.process.suspended.Load() {
		in.ports.open.Store(false)
		in.sockets.Suspend()
		return nil
	}
	err := in.sockets.Resume()
	in.ports.open.Store(err == nil)
	return err
}
