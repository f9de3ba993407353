package broker

import (
	"slices"

	"github.com/stowmq/stowmq/internal/model/message"
)

// HeldRoute is where a publish that waits for its commit was routed. Bindings
// and permissions that change in the meantime do not affect it.
type HeldRoute struct {
	publisher Publisher
	// A binding made since has had its replay, and would miss the message.
	passesHistory bool
}

// Hold keeps the route that Route has just accepted, and tells the bytes that
// its queues take. previous is nil, or what Hold returned for the route before.
func (p *Publisher) Hold(previous *HeldRoute) (h *HeldRoute, size int) {
	r := &p.route
	if previous != nil && r.Same {
		return previous, 0
	}
	kept := route{Exchange: r.Exchange, Found: true, Queues: slices.Clone(r.Queues), MissingAlternate: r.MissingAlternate}
	return &HeldRoute{Publisher{client: p.client, route: kept}, len(r.Histories) > 0}, 8 * len(r.Queues)
}

// Publish is Publisher.Publish for a message whose route was held.
func (h *HeldRoute) Publish(s *Stage, m *message.Message, mandatory bool) Outcome {
	if h.passesHistory {
		h.publisher.findRoute(m)
	}
	if queues := h.publisher.route.Queues; len(queues) > 0 && !slices.ContainsFunc(queues, isLive) {
		s.broker.Counters.lost[lostUnroutable].Add(1)
	}
	return h.publisher.Publish(s, m, mandatory)
}

func isLive(q *Queue) bool { return !q.deleted.Load() }
