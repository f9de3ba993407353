package broker

import (
	"bytes"
	"errors"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/message"
)

const (
	// maxVerdicts bounds the permission checks that a publisher remembers.
	maxVerdicts = 1024
	// MaxCheckedAhead is how many upcoming routes one check takes.
	MaxCheckedAhead = maxVerdicts / 2
)

// ErrUnchecked is how a publisher on an event loop says that it would have to match
// a pattern, which may take long. It has not looked at the message any further.
var ErrUnchecked = errors.New("the permission to publish has not been checked")

// publishPermissions is what a publisher has found out about its user's grants.
type publishPermissions struct {
	grants *auth.Grants
	// verdicts are by exchange, which is a route without its key, and by whole
	// route where a topic permission applies.
	verdicts map[string]bool
	// lastAllowed is the route of the last message that was, so a repeat costs no lookup.
	lastAllowed []byte
}

func exchangeOf(route amqp.Route) []byte { return route[:1+int(route[0])] }

// mayPublish refuses a message for its exchange. It returns the first key that a
// topic permission forbids, or nil: whether that counts depends on the exchange's type.
func (p *Publisher) mayPublish(m *message.Message) (forbiddenKey []byte, err error) {
	for {
		grants := p.client.grants.Load()
		if grants.PublishesFreely() {
			return nil, nil
		}
		if grants != p.permissions.grants {
			p.permissions = publishPermissions{grants: grants}
		}
		forbiddenKey, err = p.recallVerdicts(m)
		if p.OnLoop || !errors.Is(err, ErrUnchecked) {
			return forbiddenKey, err
		}
		p.NewCheck(m, nil)()
	}
}

func (p *Publisher) recallVerdicts(m *message.Message) (forbiddenKey []byte, err error) {
	known := &p.permissions
	if len(m.ExtraKeys) == 0 && bytes.Equal(m.Route, known.lastAllowed) {
		return nil, nil
	}
	switch allowed, ok := known.verdicts[string(exchangeOf(m.Route))]; {
	case !ok:
		return nil, ErrUnchecked
	case !allowed:
		return nil, p.client.refusedExchange(auth.Write, string(m.Exchange))
	}
	if known.grants.RestrictsTopic(m.Exchange) {
		// CC and BCC count too, or they would be a way round the permission.
		var room [2 + 2*amqp.MaxShortString]byte
		for i := range 1 + len(m.ExtraKeys) {
			key := keyOf(m, i)
			switch allowed, ok := known.verdicts[string(appendTopic(room[:0], m.Route, key))]; {
			case !ok:
				return nil, ErrUnchecked
			case !allowed:
				return append([]byte{}, key...), nil // not nil, even if it is empty
			}
		}
	}
	known.lastAllowed = append(known.lastAllowed[:0], message.PublicRoute(m.Route)...)
	return nil, nil
}

// keyOf returns a message's routing key for 0, and then its extra keys.
func keyOf(m *message.Message, i int) []byte {
	if i == 0 {
		return m.Key
	}
	return m.ExtraKeys[i-1]
}

// appendTopic appends the name of the verdict on a key in a route's exchange. It
// is no route, since a key from a header may be longer than a route's.
func appendTopic(dst []byte, route amqp.Route, key []byte) []byte {
	return append(append(append(dst, exchangeOf(route)...), ':'), key...)
}

// NewCheck returns the matching that Route needs before it takes m, for which it
// has returned ErrUnchecked, and messages with the upcoming routes. Any goroutine
// may run it, while nothing else uses the publisher. The arguments are copied.
func (p *Publisher) NewCheck(m *message.Message, upcoming []amqp.Route) func() {
	known := &p.permissions
	var subjects []string
	add := func(route amqp.Route, keys ...[]byte) {
		subjects = append(subjects, string(exchangeOf(route)))
		exchange, key := amqp.SplitRoute(route)
		if known.grants.RestrictsTopic(exchange) {
			for _, key := range append([][]byte{key}, keys...) {
				subjects = append(subjects, string(appendTopic(nil, route, key)))
			}
		}
	}
	add(m.Route, m.ExtraKeys...)
	for _, route := range upcoming {
		add(route)
	}
	return func() {
		if known.verdicts == nil || len(known.verdicts) >= maxVerdicts {
			known.verdicts = make(map[string]bool)
		}
		for _, subject := range subjects {
			allowed, ok := known.verdicts[subject]
			if !ok {
				allowed = known.match(subject)
				known.verdicts[subject] = allowed
			}
			if !allowed {
				return // the channel closes at that publish
			}
		}
	}
}

func (k *publishPermissions) match(subject string) bool {
	end := 1 + int(subject[0])
	if end == len(subject) {
		return k.grants.Allows(auth.Write, permissionName(subject[1:]))
	}
	return k.grants.AllowsTopic(auth.Write, subject[1:end], subject[end+1:])
}

// watchConsumer has a new consumer cancelled when its user may no longer read its queue.
func (c *Client) watchConsumer(s *Subscription) {
	s.client = c
	c.consumers.Store(s, nil)
	// A review may have come and gone since Consume checked, and missed this consumer.
	// One that stores its grants after the next line finds it in the table.
	if c.mayUseQueue(auth.Read, s.queue.Definition().Name) != nil {
		s.revoke()
	}
}

// reviewConsumers follows a change of the client's grants.
func (c *Client) reviewConsumers() {
	readable := make(map[*queue.Queue]bool)
	for key := range c.consumers.Range {
		s := key.(*Subscription)
		allowed, ok := readable[s.queue]
		if !ok {
			allowed = c.mayUseQueue(auth.Read, s.queue.Definition().Name) == nil
			readable[s.queue] = allowed
		}
		if !allowed {
			s.revoke()
		}
	}
}

func (s *Subscription) revoke() {
	s.revoked.Store(true)
	s.receiver.Cancelled()
}

// Revoked tells whether the consumer's user has lost the permission to read its
// queue. Its Receiver is told that it is cancelled, and must pass on nothing more.
func (s *Subscription) Revoked() bool { return s.revoked.Load() }
