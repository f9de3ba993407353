package broker

import (
	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/router"
)

// Pin makes all that the client publishes go to one queue and no other. A
// message keeps the exchange, the routing key, the CC header and the user_id that
// it has, so that one from another broker can be stored as it was there. That
// gets round every permission, so only an administrator's publishes are taken.
// Pin comes before the client's first operation.
func (c *Client) Pin(queue string) { c.pinned = []byte(queue) }

func (p *Publisher) routePinned() error {
	c := p.client
	if !c.HasTag("administrator") {
		return amqp.Errorf(amqp.AccessRefused, "user '%s' must be an administrator to publish straight to a queue", c.user)
	}
	c.vhost.table.Router.Route(&router.Message{Key: c.pinned}, &p.route)
	p.hasNewRoute = p.hasNewRoute || !p.route.Same
	if len(p.route.Queues) == 0 {
		return topology.Missing(c.queueRef(string(c.pinned)))
	}
	return nil
}
