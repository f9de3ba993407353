package broker

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// clientTable holds the connected clients. Its lock is taken after Broker.changing
// and is never held for long, so that logins do not wait for topology.
type clientTable struct {
	// reviews counts those that have begun. It is raised under the lock.
	reviews atomic.Uint64

	mu      sync.Mutex
	byID    map[uint64]*Client
	inVHost map[string]int64
	ofUser  map[string]*userUse
}

type userUse struct {
	connections int64
	channels    atomic.Int64
}

var errMissedReview = errors.New("permissions have changed during the login")

// add takes a client whose grants were read after so many reviews. If another has
// begun since, it has not seen this client, which may hold grants that were revoked.
func (t *clientTable) add(c *Client, state *topology.State, reviews uint64) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.reviews.Load() != reviews {
		return errMissedReview
	}
	if t.byID == nil {
		t.byID, t.inVHost, t.ofUser = make(map[uint64]*Client), make(map[string]int64), make(map[string]*userUse)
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

// remove returns the ids of the client's exclusive queues.
func (t *clientTable) remove(c *Client) (owned map[uint64]bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byID[c.id] == nil {
		return nil
	}
	delete(t.byID, c.id)
	t.inVHost[c.vhost.name]--
	if t.inVHost[c.vhost.name] == 0 {
		delete(t.inVHost, c.vhost.name)
	}
	use := t.ofUser[c.user]
	use.connections--
	if use.connections == 0 {
		delete(t.ofUser, c.user)
	}
	return c.owned
}

// has tells whether a client is connected.
func (t *clientTable) has(id uint64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byID[id] != nil
}

// noteOwned keeps track of which exclusive queues each client has.
func (t *clientTable) noteOwned(q *topology.Queue, exists bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch c := t.byID[q.Owner]; {
	case c == nil:
	case !exists:
		delete(c.owned, q.ID)
	case c.owned == nil:
		c.owned = map[uint64]bool{q.ID: true}
	default:
		c.owned[q.ID] = true
	}
}

// review gives each client its user's present permissions, cancels the consumers
// that these forbid, and evicts the clients that have none left. It is called with
// Broker.changing held, once state is the broker's, and so asks no other back end.
func (t *clientTable) review(state *topology.State) {
	t.mu.Lock()
	t.reviews.Add(1)
	clients := slices.Collect(maps.Values(t.byID))
	t.mu.Unlock()
	type holder struct{ vhost, user string }
	compiled := make(map[holder]*auth.Grants)
	for _, c := range clients {
		h := holder{c.vhost.name, c.user}
		standing := c.standing()
		if standing.HasOwnRights {
			grants, ok := compiled[h]
			if !ok {
				grants = c.broker.grantsOf(state, h.vhost, h.user)
				compiled[h] = grants
			}
			c.editRights(func(r *rights) { r.grants = cmp.Or(grants, auth.Nothing) })
			if permission := state.Permission(h.vhost, h.user); permission != c.permission {
				c.permission = permission
				c.reviewConsumers()
			}
		}
		if why := standing.eviction(state); why != nil {
			c.evict(why)
		}
	}
}

// Standing is what decides whether a connected client may stay.
type Standing struct {
	VHost, User string
	// HasOwnLogin and HasOwnRights are set if they come from the broker's own users, and not from a back end.
	HasOwnLogin, HasOwnRights bool
}

func (c *Client) standing() Standing {
	p := c.Principal()
	return Standing{c.vhost.name, c.user, p != nil && p.Authn == auth.Internal, p != nil && p.HasInternalRights()}
}

// eviction returns why a state has no place for the client, or nil.
func (s Standing) eviction(state *topology.State) *amqp.Error {
	switch {
	case state.VHost(s.VHost) == nil:
		return amqp.Errorf(amqp.ConnectionForced, "vhost '%s' is deleted", s.VHost)
	case (s.HasOwnRights || s.HasOwnLogin) && state.User(s.User) == nil:
		return amqp.Errorf(amqp.ConnectionForced, "user '%s' is deleted", s.User)
	case s.HasOwnRights && state.Permission(s.VHost, s.User) == nil:
		return amqp.Errorf(amqp.ConnectionForced, "user '%s' has no permission in vhost '%s' any more", s.User, s.VHost)
	}
	return nil
}
