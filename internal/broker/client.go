package broker

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/durability"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// Client is a user at work in a vhost. Its operations enforce the user's
// permissions as they are at that moment. Any goroutine may call it.
type Client struct {
	broker *Broker
	vhost  *vhost
	user   string
	// by is the actor of its events.
	by event.Actor
	// id owns the client's exclusive queues.
	id     uint64
	rights atomic.Pointer[rights]
	// isOperator lets it act on the exclusive queues of others.
	isOperator bool
	// identity names it in the durability check, and is nil for an operator.
	identity *durability.Client
	// pinned is the queue that takes all its publishes, or nil. See Pin.
	pinned []byte
	// review is nil unless SubmitTo has set it.
	review *Review

	// consumers holds each *Subscription from Consume until its Cancel.
	consumers sync.Map
	// declaring is read-locked while an exclusive queue is being declared.
	declaring sync.RWMutex
	// renewing keeps two sessions of AMQP 1.0 from leaving one's token with the other's expiry.
	renewing sync.Mutex

	// These are set for connected clients only.
	evict       func(*amqp.Error)
	channels    *atomic.Int64 // of all the user's connections
	expiryTimer atomic.Pointer[time.Timer]
	// owned has the ids of its exclusive queues, and is guarded by the client table's lock.
	owned map[uint64]bool
	// permission is what its consumers were last held to. Only a review replaces it.
	permission *topology.Permission
}

// As returns a client for a few operations. It needs no Close, counts against
// no limit, and cannot declare exclusive queues.
func (b *Broker) As(user *auth.Principal, vhost string) (*Client, error) {
	c, err := b.AsOperator(ActorAt(user.Name, user.Origin), vhost)
	if err != nil {
		return nil, err
	}
	r, err := b.rightsOf(user, vhost)
	if err != nil {
		return nil, err
	}
	c.user, c.isOperator, c.identity = user.Name, false, &durability.Client{User: user.Name}
	c.rights.Store(r)
	return c, nil
}

// AsOperator is As for someone who needs no permission.
func (b *Broker) AsOperator(by event.Actor, vhost string) (*Client, error) {
	v := b.liveVHost(vhost)
	if v == nil {
		return nil, amqp.Errorf(amqp.NotAllowed, "vhost %s not found", vhost)
	}
	c := &Client{broker: b, vhost: v, by: by, id: topology.NewID(), isOperator: true}
	c.rights.Store(&rights{grants: new(auth.Grants)})
	return c, nil
}

// Connect returns the client of a connection, which must be closed. If the user
// loses their place in the vhost, evict is called; it must not block. Connect does
// not wait for changes of topology.
func (b *Broker) Connect(user *auth.Principal, vhost string, evict func(*amqp.Error)) (*Client, error) {
	c, err := b.connect(func() (*Client, error) { return b.As(user, vhost) }, evict)
	if err != nil {
		b.recordRefusedVHost(user, vhost, err)
	}
	return c, err
}

// ConnectLink is Connect for a link of this broker, which has a user's rights or with nil the operator's.
func (b *Broker) ConnectLink(name string, user *auth.Principal, vhost string, evict func(*amqp.Error)) (*Client, error) {
	return b.connect(func() (*Client, error) {
		by := event.Actor{Way: event.Link, From: name}
		if user != nil {
			by.User = user.Name
		}
		return b.AsCaller(Caller{Principal: user, By: by}, vhost)
	}, evict)
}

func (b *Broker) connect(newClient func() (*Client, error), evict func(*amqp.Error)) (*Client, error) {
	for {
		reviews := b.clients.reviews.Load()
		state := b.State()
		c, err := newClient()
		if err != nil {
			return nil, err
		}
		c.evict, c.permission = evict, state.Permission(c.vhost.name, c.user)
		switch err := b.clients.add(c, state, reviews); {
		case err == nil:
			c.watchExpiry()
			return c, nil
		case !errors.Is(err, errMissedReview):
			return nil, err
		}
	}
}

// Close deletes a connected client's exclusive queues and forgets it. If it has
// none, it does not wait for changes of topology.
func (c *Client) Close() {
	b := c.broker
	// A declaration that has found the client connected may not have made its queue
	// yet. If the client left now, nobody would ever delete that queue.
	c.declaring.Lock()
	ids := b.clients.remove(c)
	c.declaring.Unlock()
	c.setExpiryTimer(nil)
	var owned []*queue.Queue
	for id := range ids {
		if q := b.QueueByID(id); q != nil {
			owned = append(owned, q)
		}
	}
	// After a failure the queues go with the broker, or with DeleteAbandoned.
	by := c.by
	by.Why = "its connection has closed"
	_ = b.deleteAll(by, owned)
}

// ID is the Owner of the client's exclusive queues.
func (c *Client) ID() uint64 { return c.id }

// OpenChannel counts a channel against the user's limit. It does not wait.
func (c *Client) OpenChannel() error {
	open := c.channels.Add(1)
	if limit, ok := c.broker.State().UserLimit(c.user, topology.MaxChannels); ok && open > limit {
		c.channels.Add(-1)
		return amqp.Errorf(amqp.NotAllowed, "number of channels opened for user '%s' has reached the maximum allowed user limit of (%d)", c.user, limit)
	}
	return nil
}

// CloseChannel undoes OpenChannel.
func (c *Client) CloseChannel() { c.channels.Add(-1) }

func (c *Client) queueRef(name string) *topology.Queue {
	return &topology.Queue{VHost: c.vhost.name, Name: name}
}

func (c *Client) exchangeRef(name string) *topology.Exchange {
	return &topology.Exchange{VHost: c.vhost.name, Name: name}
}

// mayTouch refuses another client's exclusive queue.
func (c *Client) mayTouch(q *topology.Queue) error {
	if q != nil && q.Owner != 0 && q.Owner != c.id && !c.isOperator {
		return topology.Locked(q)
	}
	return nil
}
