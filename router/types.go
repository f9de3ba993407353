package router

import (
	"slices"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/federation"
)

// Type is an exchange type, as clients name it.
type Type string

// The exchange types.
const (
	Direct         Type = "direct"
	Fanout         Type = "fanout"
	Topic          Type = "topic"
	Headers        Type = "headers"
	ConsistentHash Type = "x-consistent-hash"
	Random         Type = "x-random"
	LocalRandom    Type = "x-local-random"
	RecentHistory  Type = "x-recent-history"
	// Delayed holds back messages that ask for it, and routes as its x-delayed-type.
	Delayed Type = "x-delayed-message"
	// FederationUpstream is what a federation link declares at its upstream.
	// It is a fanout of the messages that have a hop left and have not been at the link's broker before.
	FederationUpstream Type = "x-federation-upstream"
)

// Types returns every exchange type that is meant for applications.
func Types() []Type {
	return []Type{Direct, Fanout, Topic, Headers, ConsistentHash, Random, LocalRandom, RecentHistory, Delayed}
}

// matcher indexes the bindings of one exchange. The exchange's lock guards it,
// and it is given only bindings that its Type has validated.
type matcher[Q, X comparable] interface {
	add(b *binding[Q, X])
	remove(b *binding[Q, X])
	// match takes the walk to the targets of the bindings that match, and clears
	// w.repeatable if anything but the message's key decided which.
	match(m Message, w *walk[Q, X])
}

func newMatcher[Q, X comparable](kind Type, args amqp.Table) (matcher[Q, X], error) {
	switch kind {
	case Direct:
		return &directMatcher[Q, X]{}, nil
	case Fanout:
		return &fanoutMatcher[Q, X]{}, nil
	case Topic:
		return &topicMatcher[Q, X]{}, nil
	case Headers:
		return &headersMatcher[Q, X]{}, nil
	case ConsistentHash:
		input, err := parseHashInput(args)
		return &hashMatcher[Q, X]{input: input}, err
	case Random, LocalRandom:
		return &randomMatcher[Q, X]{}, nil
	case RecentHistory:
		_, err := HistoryLength(args)
		return &fanoutMatcher[Q, X]{}, err
	case FederationUpstream:
		downstream, err := federation.ParseDownstream(args)
		return &federationMatcher[Q, X]{downstream: downstream}, err
	case Delayed:
		if routing := kind.Routing(args); routing != Delayed && slices.Contains(Types(), routing) {
			return newMatcher[Q, X](routing, args)
		}
		return nil, invalid("Invalid argument, '%s' must be an existing exchange type other than '%s'", delayedTypeArgument, Delayed)
	}
	return nil, invalid("unknown exchange type '%s'", kind)
}

// ValidateExchange checks a type and the arguments that belong to that type.
// Its error is an *amqp.Error.
func ValidateExchange(kind Type, args amqp.Table) error {
	_, err := newMatcher[struct{}, struct{}](kind, args)
	return err
}

// ValidateBinding checks that an exchange of this type can be the binding's
// source, without looking for either end. Its error is an *amqp.Error.
func (t Type) ValidateBinding(b Binding) (err error) {
	switch t {
	case Headers:
		_, err = parseHeadersRule(b.Args)
	case ConsistentHash:
		_, err = parseWeight(b.Key)
	case LocalRandom:
		if b.Key != "" {
			err = invalid("Non empty binding '%s' key not permitted", b.Key)
		} else if b.Destination.IsExchange {
			err = invalid("Destination not found")
		}
	}
	return err
}

// HistoryLength returns how many messages a recent-history exchange with these
// arguments keeps. Its error is an *amqp.Error.
func HistoryLength(args amqp.Table) (int64, error) {
	const name, defaultLength = "x-recent-history-length", 20
	value, ok := args.Get(name)
	if !ok {
		return defaultLength, nil
	}
	if length, ok := value.Int(); ok && length > 0 {
		return length, nil
	}
	return 0, invalid("Invalid argument %s, '%s' must be a positive integer", quoted(value), name)
}

func invalid(format string, args ...any) error {
	return amqp.Errorf(amqp.PreconditionFailed, format, args...)
}

// quoted shows a value in an error text, so that 5 can be told from '5'.
func quoted(v amqp.Value) string {
	if text, isText := v.Text(); isText {
		return "'" + text + "'"
	}
	return v.String()
}

// parseProperties fills p, which malformed properties leave empty.
func (m *Message) parseProperties(p *amqp.Properties) {
	if len(m.Properties) > 0 {
		_ = p.Parse(m.Properties) // rejecting a bad publish is the caller's job
	}
}
