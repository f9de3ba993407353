package broker

import (
	"slices"

	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/broker/routing"
	"github.com/stowmq/stowmq/internal/model/message"
)

// DeferredRoute is where a publish that waits for its commit was routed. Bindings and
// permissions that change in the meantime do not affect it, but a queue's deletion does.
type DeferredRoute struct {
	publisher Publisher
	// A binding made since has had its backfill, and would miss the message.
	passesHistory bool
}

// Defer keeps the route that Route has just accepted, and tells the bytes that
// its queues take. previous is nil, or what Defer returned for the route before.
func (p *Publisher) Defer(previous *DeferredRoute) (d *DeferredRoute, size int) {
	r := &p.route
	if previous != nil && r.Same {
		return previous, 0
	}
	kept := routing.Route{Exchange: r.Exchange, Found: true, Queues: slices.Clone(r.Queues), MissingAlternate: r.MissingAlternate}
	publisher := Publisher{Sender: queue.Sender{Client: p.Client}, Channel: p.Channel, client: p.client, route: kept}
	return &DeferredRoute{publisher, len(r.Histories) > 0}, 8 * len(r.Queues)
}

// Publish is Publisher.Publish for a message whose route was deferred.
func (d *DeferredRoute) Publish(b *queue.Batch, m *message.Message, mandatory bool) queue.Result {
	p := &d.publisher
	if !d.passesHistory && !slices.ContainsFunc(p.route.Queues, (*queue.Queue).Deleted) {
		return p.Publish(b, m, mandatory)
	}
	// A queue of the same name may have taken the deleted one's place, or an alternate
	// exchange may be due to have the message.
	again := &Publisher{Sender: p.Sender, Channel: p.Channel, client: p.client}
	again.findRoute(m)
	again.route.Exchange = p.route.Exchange // which may be gone too
	if !d.passesHistory {
		for _, q := range p.route.Queues {
			if !q.Deleted() && !slices.Contains(again.route.Queues, q) {
				again.route.Queues = append(again.route.Queues, q)
			}
		}
	}
	return again.Publish(b, m, mandatory)
}
