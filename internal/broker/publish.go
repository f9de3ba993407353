package broker

import (
	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/router"
)

// Publisher publishes for one channel. It remembers its last route and the
// permissions that it has checked, and belongs to one goroutine.
type Publisher struct {
	// Unconfirmed says that the client will not learn whether its messages are stored.
	Unconfirmed bool
	// OnLoop has Route return ErrUnchecked where it would match a pattern.
	OnLoop bool

	client *Client
	route  route
	// moved is set when the route has changed since it was last staged.
	moved       bool
	permissions publishPermissions
	// accepted is set if the last route was found to be usable.
	accepted bool
}

// NewPublisher returns a publisher.
func (c *Client) NewPublisher() *Publisher { return &Publisher{client: c} }

// Route finds where m goes, and checks that the client may send it there.
func (p *Publisher) Route(m *message.Message) error {
	if p.client.pinned != nil {
		m.MarkMoved() // the other broker has taken it already, so it is no duplicate
		return p.routePinned()
	}
	// This comes first, so that a message that is turned away as unchecked does
	// not look like a repeat of its own route when it is offered again.
	forbiddenKey, err := p.mayPublish(m)
	if err != nil {
		return err
	}
	p.findRoute(m)
	if forbiddenKey != nil && p.route.Found && p.route.Exchange.isTopic.Load() {
		p.accepted = false
		return p.client.refusedTopic(auth.Write, string(m.Exchange), string(forbiddenKey))
	}
	if !p.route.Same || !p.accepted {
		err := p.checkRoute(m)
		p.accepted = err == nil
		if err != nil {
			return err
		}
	}
	if m.Properties.Has(amqp.PropUserID) {
		return p.client.checkUserID(m.Properties.Text(amqp.PropUserID))
	}
	return nil
}

func (p *Publisher) findRoute(m *message.Message) {
	routeMessage(p.client.vhost, m, &p.route)
	p.moved = p.moved || !p.route.Same
}

func routeMessage(v *vhost, m *message.Message, result *route) {
	v.router.Route(forRouter(m), result)
}

// forRouter is inlined, and so allocates nothing.
func forRouter(m *message.Message) *router.Message {
	return &router.Message{Exchange: m.Exchange, Key: m.Key, ExtraKeys: m.ExtraKeys, Properties: m.Props}
}

func (p *Publisher) checkRoute(m *message.Message) error {
	switch {
	case !p.route.Found:
		return topology.Missing(p.client.exchangeRef(string(m.Exchange)))
	case p.route.Exchange.isInternal:
		return amqp.Errorf(amqp.AccessRefused, "cannot publish to internal %s", p.client.exchangeRef(string(m.Exchange)))
	}
	return p.route.BadDelay
}

func (c *Client) checkUserID(claimed []byte) error {
	if string(claimed) == c.user || c.isOperator || c.hasTag("impersonator") {
		return nil
	}
	return amqp.Errorf(amqp.PreconditionFailed, "user_id property set to '%s' but authenticated user was '%s'", claimed, c.user)
}

// Publish stages the message that Route has just accepted. If it is not
// routed, the caller returns it if it is mandatory.
func (p *Publisher) Publish(s *Stage, m *message.Message, mandatory bool) Outcome {
	here := placement{p, m.TTL, m.Properties.Priority(), m.Properties.Persistent()}
	if s.last == here && !p.moved {
		s.batch.Append(s.streams, &m.Message)
	} else {
		p.place(s, m, here, mandatory)
	}
	s.published++
	s.in++
	if s.outcome.Routed {
		s.routed++
		s.out++
	}
	return s.outcome
}

// place is Publish for a message that does not go the way of the one before.
func (p *Publisher) place(s *Stage, m *message.Message, here placement, mandatory bool) {
	b, route := p.client.vhost.broker, &p.route
	if s.exchange != route.Exchange {
		s.countFor(route.Exchange)
	}
	if !s.Atomic {
		s.makeRoom(route.Queues, len(m.Body))
	}
	var outcome Outcome
	var reusable bool
	if len(route.Histories) > 0 && s.relay(m, route.Histories) {
		outcome, s.last = Outcome{Routed: len(route.Queues) > 0, Forwarded: true}, placement{}
	} else {
		if len(route.Histories) > 0 && !s.hasHistory {
			// A binding made since the route was found has had its replay.
			s.holdHistory()
			p.findRoute(m)
		}
		outcome, reusable = s.enqueue(m, route.Queues, false)
		outcome.Durable = s.remember(m, route.Histories) || outcome.Durable
	}
	p.moved = false
	s.noteArrival(route.Queues, here.persistent, p.Unconfirmed, p.client.identity)
	switch {
	case outcome.Routed:
		if reusable && len(route.Histories) == 0 {
			s.last = here
		}
	case len(m.Exchange) == 0 && isReplyQueue(m.Key):
		s.reply(p.client.vhost, m)
		outcome.Routed = true
	case b.cluster != nil && !b.cluster.InTouch():
		// The others may have bound a queue that this node has not heard of.
		outcome.Routed, outcome.Refused = true, true
	case mandatory:
		b.Counters.Returned.Add(1)
	default:
		b.Counters.lost[lostUnroutable].Add(1)
	}
	if route.MissingAlternate != "" {
		b.warnMissingAlternate(p.client.vhost, route.MissingAlternate)
	}
	s.outcome = outcome
}

func (b *Broker) warnMissingAlternate(v *vhost, name string) {
	b.warnNoAlternate.Do(func() {
		b.log.Warn("Alternate exchange does not exist", "vhost", v.name, "alternate_exchange", name)
	})
}

// Publish publishes one message and waits until it is durable.
func (c *Client) Publish(route amqp.Route, props, body []byte) (Outcome, error) {
	var m message.Message
	if err := m.Parse(route, props, body); err != nil {
		return Outcome{}, err
	}
	p := c.NewPublisher()
	if err := p.Route(&m); err != nil {
		return Outcome{}, err
	}
	stage := c.broker.NewStage()
	outcome := p.Publish(stage, &m, true)
	receipt, ticket := stage.Receipt(), stage.Finish()
	outcome.Refused = !receipt.Wait() || outcome.Refused
	return outcome, c.broker.wait(ticket)
}
