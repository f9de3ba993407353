package broker

import (
	"strings"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/broker/routing"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// Publisher publishes for one channel. It remembers its last route and the
// permissions that it has checked, and belongs to one goroutine.
type Publisher struct {
	queue.Sender
	// OnLoop has Route return ErrUnchecked where it would match a pattern or ask a back end.
	OnLoop bool
	// TrustsUserID has Route take a user_id that is another's.
	TrustsUserID bool
	// Channel is the number that traces show.
	Channel uint16

	client *Client
	// interceptors is nil if there are none.
	interceptors *message.Interceptors
	route        routing.Route
	// hasNewRoute is set when the route has changed since the last Publish.
	hasNewRoute bool
	permissions publishPermissions
	// topics are the exchanges that it has found to be of that type. See noteTopic.
	topics map[string]bool
	// accepted is set if the last route was found to be usable.
	accepted bool
	// isTraced is set if the last Publish was.
	isTraced bool
	// maySendSections is set once every node is known to read messages of AMQP 1.0.
	maySendSections bool
}

// NewPublisher returns a publisher.
func (c *Client) NewPublisher() *Publisher {
	p := &Publisher{Sender: queue.Sender{Client: c.identity}, client: c}
	if interceptors := c.broker.Interceptors(); interceptors.OnPublish() {
		p.interceptors = interceptors
	}
	return p
}

// Route applies the interceptors to m, finds where it goes, and checks that the client may send it there.
func (p *Publisher) Route(m *message.Message) error {
	if m.Properties.HasSections() && !p.maySendSections {
		if err := p.client.broker.checkSections(); err != nil {
			return err
		}
		p.maySendSections = true // the level never falls
	}
	if p.client.pinned != nil {
		m.MarkMoved() // the other broker has taken it already, so it is no duplicate
		return p.routePinned()
	}
	// This comes first, so that a message that is turned away as unchecked does
	// not look like a repeat of its own route when it is offered again.
	forbidden, err := p.mayPublish(m)
	if err != nil {
		return err
	}
	if p.interceptors != nil {
		p.interceptors.Apply(m, time.Now())
	}
	p.findRoute(m)
	if p.permissions.rights != nil && p.route.Found && p.route.Exchange.IsTopic() {
		if err := p.checkKeys(m, forbidden); err != nil {
			p.accepted = false
			return err
		}
	}
	if !p.route.Same || !p.accepted {
		err := p.checkRoute(m)
		p.accepted = err == nil
		if err != nil {
			return err
		}
	}
	if m.Properties.Has(amqp.PropUserID) && !p.TrustsUserID {
		return p.client.checkUserID(m.Properties.Text(amqp.PropUserID))
	}
	return nil
}

// checkSections refuses a message of AMQP 1.0 while a node of the first release may be a
// member. That node would take its properties for those of 0-9-1, and hand them to its consumers.
func (b *Broker) checkSections() error {
	if !b.hasLevel(topology.LevelSections) {
		return amqp.Errorf(amqp.PreconditionFailed, "messages of AMQP 1.0 need feature level %d, which the cluster "+
			"reaches once all its nodes are up and run this release", topology.LevelSections)
	}
	return nil
}

// checkKeys completes mayPublish for a message that goes to a topic exchange.
func (p *Publisher) checkKeys(m *message.Message, forbidden forbiddenKey) (err error) {
	if p.noteTopic(m.Exchange) {
		forbidden, err = p.mayPublish(m)
	}
	if forbidden.why != nil {
		return p.client.refused(p.client.onTopic(auth.Write, string(m.Exchange), string(forbidden.key)), forbidden.why)
	}
	return err
}

// Queues returns those of the message that Route has just accepted.
func (p *Publisher) Queues() []*queue.Queue { return p.route.Queues }

func (p *Publisher) findRoute(m *message.Message) {
	p.client.vhost.table.Peek(m, &p.route)
	p.hasNewRoute = p.hasNewRoute || !p.route.Same
}

func (p *Publisher) checkRoute(m *message.Message) error {
	switch {
	case !p.route.Found:
		return topology.Missing(p.client.exchangeRef(string(m.Exchange)))
	case p.route.Exchange.IsInternal:
		return p.client.errInternal(string(m.Exchange))
	}
	return p.route.BadDelay
}

func (c *Client) errInternal(exchange string) error {
	return amqp.Errorf(amqp.AccessRefused, "cannot publish to internal %s", c.exchangeRef(exchange))
}

const foreignUserID = "user_id property set to "

// IsForeignUserID tells whether a publish was refused for naming another user. The protocols differ in its code.
func IsForeignUserID(e *amqp.Error) bool { return strings.HasPrefix(e.Detail, foreignUserID) }

func (c *Client) checkUserID(claimed []byte) error {
	if string(claimed) == c.user || c.isOperator || c.HasTag("impersonator") {
		return nil
	}
	return amqp.Errorf(amqp.PreconditionFailed, foreignUserID+"'%s' but authenticated user was '%s'", claimed, c.user)
}

// Publish adds to a batch the message that Route has just accepted. If that is
// Unroutable and mandatory, the caller returns it.
func (p *Publisher) Publish(b *queue.Batch, m *message.Message, mandatory bool) queue.Result {
	v, route := p.client.vhost, &p.route
	p.isTraced = v.isTraced.Load()
	if p.isTraced {
		p.trace(m)
	}
	if p.repeat(b, m) {
		return queue.Stored
	}
	p.hasNewRoute = false
	b.Begin(&p.Sender, &route.Exchange.Traffic)
	if len(route.Histories) > 0 {
		if route.Histories[0].History.Relay(b, m) { // those of a vhost share their home
			return p.endRelayed(b, m, mandatory)
		}
		v.table.Find(b, m, route)
	}
	v.table.Enqueue(b, m, route)
	if len(m.Exchange) == 0 && len(route.Queues) == 0 && isReplyQueue(m.Key) {
		v.reply(b, m)
		b.Take()
	}
	return b.End(mandatory)
}

// PublishAgain is Route and Publish, Stored, for a message that differs from the last only
// in its body, and had arrived before that was routed. It does nothing and returns false
// unless m can go the very same way.
func (p *Publisher) PublishAgain(b *queue.Batch, m *message.Message) bool {
	// Same tells that the route does not depend on chance or on the time.
	return p.route.Same && p.interceptors == nil && !p.isTraced && p.repeat(b, m)
}

func (p *Publisher) repeat(b *queue.Batch, m *message.Message) bool {
	return !p.hasNewRoute && len(p.route.Histories) == 0 && b.Repeat(&p.Sender, m)
}

// endRelayed completes a publish that a history's home will route. That node counts it
// if it goes nowhere, but cannot return it, so this one does by the bindings that it knows.
func (p *Publisher) endRelayed(b *queue.Batch, m *message.Message, mandatory bool) queue.Result {
	b.NoteUnsafeUse(p.route.Queues, m)
	result := b.End(false)
	if mandatory && len(p.route.Queues) == 0 {
		b.Host().CountUnroutable(&p.route.Exchange.Traffic, true)
		return queue.Unroutable
	}
	return result
}

// Publish publishes one mandatory message, and waits until its result holds.
func (c *Client) Publish(route amqp.Route, props, body []byte) (queue.Result, error) {
	var m message.Message
	if err := m.Parse(route, props, body); err != nil {
		return queue.Unknown, err
	}
	p := c.NewPublisher()
	if err := p.Route(&m); err != nil {
		return queue.Unknown, err
	}
	batch := c.broker.NewBatch()
	result := p.Publish(batch, &m, true)
	receipt := batch.Commit()
	err := receipt.Wait()
	if result == queue.Pending {
		result = receipt.Result(0)
	}
	return result, err
}
