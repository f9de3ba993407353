package amqp10

import (
	"errors"
	"sync"

	"github.com/stowmq/stowmq/internal/amqp"
	wire "github.com/stowmq/stowmq/internal/amqp10"
	"github.com/stowmq/stowmq/internal/broker"
)

// readBuffers hold what the publishes of one read need until its end.
type readBuffers struct {
	splitter amqp.Splitter
	routes   []byte
	// lastPublisher has published the last message that was split, and only transfers have come since.
	lastPublisher *incomingLink
	lastSettled   bool
}

var spareBuffers = sync.Pool{New: func() any { return new(readBuffers) }}

func (c *connection) buffers() *readBuffers {
	if c.read == nil {
		c.read = spareBuffers.Get().(*readBuffers)
	}
	return c.read
}

func (c *connection) releaseBuffers() {
	if r := c.read; r != nil {
		r.splitter.Reset()
		r.routes, r.lastPublisher, c.read = r.routes[:0], nil, nil
		spareBuffers.Put(r)
	}
}

// publish may stall.
func (l *incomingLink) publish(a arrival, payload []byte, input int) error {
	r := l.session.conn.buffers()
	follows := r.lastPublisher == l && r.lastSettled == a.settled
	r.lastPublisher = nil
	props, body, err := r.splitter.Split(payload)
	if err != nil {
		return err
	}
	if !follows || !r.splitter.Repeated() || !l.PublishAgain(body) {
		l.SetConfirms(!a.settled)
		if !l.MayPublish(input) {
			return nil
		}
		route, err := l.routeOf(r)
		if err != nil {
			return err
		}
		err = l.Publish(route, props, body, !a.settled)
		if errors.Is(err, broker.ErrUnchecked) {
			l.CheckPermissions(nil)
			return nil
		}
		if err != nil {
			return err
		}
	}
	r.lastPublisher, r.lastSettled = l, a.settled
	if !a.settled {
		l.unconfirmed.add(a.id)
	}
	return nil
}

// routeOf returns the route of the message that has just been split.
func (l *incomingLink) routeOf(r *readBuffers) (amqp.Route, error) {
	switch {
	case l.route != nil:
		return l.route, nil
	case l.target.keyIsSubject:
		subject, start := r.splitter.Subject(), len(r.routes)
		if len(subject) > amqp.MaxShortString {
			return nil, wire.Errorf(wire.PreconditionFailed, "a subject that is the routing key may have %d bytes at most", amqp.MaxShortString)
		}
		r.routes = amqp.AppendRoute(r.routes, l.target.exchange, subject)
		return r.routes[start:], nil
	}
	if to := r.splitter.To(); l.lastToRoute == nil || string(to) != l.lastTo {
		text := string(to)
		target, ok := parseAddress(text)
		if !ok || target.isVersion1 {
			return nil, wire.Errorf(wire.PreconditionFailed, "on a link without a target address, a message's 'to' must be "+
				"/queues/QUEUE, /exchanges/EXCHANGE or /exchanges/EXCHANGE/KEY, and is '%s'", text)
		}
		l.lastTo, l.lastToRoute = text, target.appendRoute(nil)
	}
	return l.lastToRoute, nil
}
