package broker

import (
	"bytes"
	"errors"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/model/message"
)

const (
	// maxVerdicts bounds the permission checks that a publisher remembers.
	maxVerdicts = 1024
	// MaxCheckedAhead is how many upcoming routes one check takes.
	MaxCheckedAhead = maxVerdicts / 2
	// maxTimeAhead is how long a publish waits for the checks of those behind it, when a back end is slow.
	maxTimeAhead = 100 * time.Millisecond
)

// ErrUnchecked is how a publisher on an event loop says that it would have to match
// a pattern or ask a back end, which may take long. It has not taken the message.
var ErrUnchecked = errors.New("the permission to publish has not been checked")

// publishPermissions is what a publisher has found out about its user's rights.
type publishPermissions struct {
	rights *rights
	// verdicts are by exchange, which is a route without its key, and by whole
	// route where a topic permission applies. Each is nil, or the reason for a refusal.
	verdicts map[string]error
	// lastAllowed is the route of the last message that was, so a repeat costs no lookup.
	lastAllowed []byte
}

// forbiddenKey is a routing key that a topic permission forbids, unless why is nil.
type forbiddenKey struct {
	key []byte
	why error
}

func exchangeOf(route amqp.Route) []byte { return route[:1+int(route[0])] }

// mayPublish refuses a message for its exchange. It returns the first key that a
// topic permission forbids: whether that counts depends on the exchange's type.
func (p *Publisher) mayPublish(m *message.Message) (forbiddenKey, error) {
	for {
		current := p.client.rights.Load()
		if current.publishesFreely() {
			return forbiddenKey{}, nil
		}
		if current != p.permissions.rights {
			p.permissions = publishPermissions{rights: current}
		}
		forbidden, err := p.recallVerdicts(m)
		if p.OnLoop || !errors.Is(err, ErrUnchecked) {
			return forbidden, err
		}
		p.NewCheck(m, nil)()
	}
}

func (p *Publisher) recallVerdicts(m *message.Message) (none forbiddenKey, err error) {
	known := &p.permissions
	if len(m.ExtraKeys) == 0 && bytes.Equal(m.Route, known.lastAllowed) {
		return none, nil
	}
	switch why, ok := known.verdicts[string(exchangeOf(m.Route))]; {
	case !ok:
		return none, ErrUnchecked
	case why != nil:
		return none, p.client.refused(p.client.onExchange(auth.Write, string(m.Exchange)), why)
	}
	if p.checksKeys(m.Exchange) {
		// CC and BCC count too, or they would be a way round the permission.
		var room [2 + 2*amqp.MaxShortString]byte
		for i := range 1 + len(m.ExtraKeys) {
			key := keyOf(m, i)
			switch why, ok := known.verdicts[string(appendTopic(room[:0], m.Route, key))]; {
			case !ok:
				return none, ErrUnchecked
			case why != nil:
				return forbiddenKey{key, why}, nil //nolint:nilerr // It counts only on a topic exchange.
			}
		}
	}
	known.lastAllowed = append(known.lastAllowed[:0], message.PublicRoute(m.Route)...)
	return none, nil
}

// checksKeys tells whether the routing keys of an exchange need verdicts.
func (p *Publisher) checksKeys(exchange []byte) bool {
	r := p.permissions.rights
	if r.backend == nil {
		return r.grants.RestrictsTopic(exchange)
	}
	return r.backend.restrictsKeys && p.topics[string(exchange)]
}

// noteTopic follows the routing of a message to a topic exchange, and tells whether its keys
// have yet to be checked. A back end is asked about those of topic exchanges only, and
// the routing is the first to know the type.
func (p *Publisher) noteTopic(exchange []byte) bool {
	r := p.permissions.rights
	if r == nil || r.backend == nil || !r.backend.restrictsKeys || p.topics[string(exchange)] {
		return false
	}
	if p.topics == nil || len(p.topics) >= maxVerdicts {
		p.topics = make(map[string]bool)
	}
	p.topics[string(exchange)], p.permissions.lastAllowed = true, nil
	return true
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

// NewCheck returns the checking that Route needs before it takes m, for which it
// has returned ErrUnchecked, and messages with the upcoming routes. Any goroutine
// may run it, while nothing else uses the publisher. The arguments are copied.
func (p *Publisher) NewCheck(m *message.Message, upcoming []amqp.Route) func() {
	known := &p.permissions
	var subjects []string
	add := func(route amqp.Route, keys ...[]byte) {
		subjects = append(subjects, string(exchangeOf(route)))
		exchange, key := amqp.SplitRoute(route)
		if p.checksKeys(exchange) {
			for _, key := range append([][]byte{key}, keys...) {
				subjects = append(subjects, string(appendTopic(nil, route, key)))
			}
		}
	}
	add(m.Route, m.ExtraKeys...)
	needed := len(subjects)
	for _, route := range upcoming {
		add(route)
	}
	return func() {
		if known.verdicts == nil || len(known.verdicts) >= maxVerdicts {
			known.verdicts = make(map[string]error)
		}
		began := time.Now()
		for i, subject := range subjects {
			why, ok := known.verdicts[subject]
			if !ok {
				if i >= needed && time.Since(began) > maxTimeAhead {
					return
				}
				why = known.rights.check(p.client.broker, p.requestFor(subject))
				known.verdicts[subject] = why
			}
			if why != nil {
				return // the channel closes at that publish
			}
		}
	}
}

func (p *Publisher) requestFor(subject string) auth.Request {
	end := 1 + int(subject[0])
	if end == len(subject) {
		return p.client.onExchange(auth.Write, subject[1:])
	}
	return p.client.onTopic(auth.Write, subject[1:end], subject[end+1:])
}
