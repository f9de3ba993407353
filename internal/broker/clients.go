package broker

import (
	"sync/atomic"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// clientTable holds the connected clients. Broker.changing guards it.
type clientTable struct {
	byID    map[uint64]*Client
	inVHost map[string]int64
	ofUser  map[string]*userUse
}

type userUse struct {
	connections int64
	channels    atomic.Int64
}

func (t *clientTable) add(c *Client, state *topology.State) error {
	if t.byID == nil {
		*t = clientTable{make(map[uint64]*Client), make(map[string]int64), make(map[string]*userUse)}
	}
	vhost, use := c.vhost.name, t.ofUser[c.user]
	if use == nil {
		use = new(userUse)
	}
	if limit, ok := state.VHostLimit(vhost, topology.MaxConnections); ok && t.inVHost[vhost] >= limit {
		return amqp.Errorf(amqp.NotAllowed, "access to vhost '%s' refused for user '%s': connection limit (%d) is reached", vhost, c.user, limit)
	}
	if limit, ok := state.UserLimit(c.user, topology.MaxConnections); ok && use.connections >= limit {
		return amqp.Errorf(amqp.NotAllowed, "connection refused for user '%s': user connection limit (%d) is reached", c.user, limit)
	}
	t.byID[c.id], t.ofUser[c.user] = c, use
	t.inVHost[vhost]++
	use.connections++
	c.channels = &use.channels
	return nil
}

func (t *clientTable) remove(c *Client) {
	if t.byID[c.id] == nil {
		return
	}
	delete(t.byID, c.id)
	if t.inVHost[c.vhost.name]--; t.inVHost[c.vhost.name] == 0 {
		delete(t.inVHost, c.vhost.name)
	}
	use := t.ofUser[c.user]
	if use.connections--; use.connections == 0 {
		delete(t.ofUser, c.user)
	}
}

// noteOwned keeps track of which exclusive queues each client has.
func (t *clientTable) noteOwned(q *topology.Queue, exists bool) {
	switch c := t.byID[q.Owner]; {
	case c == nil:
	case !exists:
		delete(c.owned, q.Name)
	case c.owned == nil:
		c.owned = map[string]bool{q.Name: true}
	default:
		c.owned[q.Name] = true
	}
}

// review gives each client its user's present permissions, and evicts those
// that have none left.
func (t *clientTable) review(state *topology.State) {
	type holder struct{ vhost, user string }
	compiled := make(map[holder]*auth.Grants)
	for _, c := range t.byID {
		h := holder{c.vhost.name, c.user}
		grants, ok := compiled[h]
		if !ok {
			grants, _ = state.Grants(h.vhost, h.user) // valid when they were set
			compiled[h] = grants
		}
		if grants != nil {
			c.grants.Store(grants)
			continue
		}
		c.grants.Store(auth.Nothing)
		switch {
		case state.VHost(h.vhost) == nil:
			c.evict(amqp.Errorf(amqp.ConnectionForced, "vhost '%s' is deleted", h.vhost))
		case state.User(h.user) == nil:
			c.evict(amqp.Errorf(amqp.ConnectionForced, "user '%s' is deleted", h.user))
		default:
			c.evict(amqp.Errorf(amqp.ConnectionForced, "user '%s' has no permission in vhost '%s' any more", h.user, h.vhost))
		}
	}
}
