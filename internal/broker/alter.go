package broker

import (
	"cmp"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/broker/history"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

// AlterQueue changes a queue in place. It needs the permissions that declaring
// the outcome would. Once it has made a queue durable, so are the persistent
// messages in it.
func (c *Client) AlterQueue(name string, change topology.Alteration) error {
	name = lineBreaks.Replace(name)
	if err := c.mayUseQueue(auth.Configure, name); err != nil {
		return err
	}
	var home uint32
	err := c.changeIfAllowed(func(plan *topology.Plan, may permitter) error {
		q, err := plan.AlterQueue(c.vhost.name, name, change)
		if err != nil {
			return err
		}
		home = 0
		if change.Durable != nil && !q.Replicated() {
			home = q.Home
		}
		return cmp.Or(c.mayTouch(q), may(c.forDeadLetters(q)...), c.broker.needUp(home))
	})
	if err != nil {
		return err
	}
	return c.broker.awaitSynced(home)
}

// AlterExchange is AlterQueue for an exchange.
func (c *Client) AlterExchange(name string, change topology.Alteration) error {
	name = lineBreaks.Replace(name)
	if err := c.mayUseExchange(auth.Configure, name); err != nil {
		return err
	}
	var home uint32
	err := c.changeIfAllowed(func(plan *topology.Plan, may permitter) error {
		x, err := plan.AlterExchange(c.vhost.name, name, change)
		if err != nil {
			return err
		}
		home = x.Home
		return cmp.Or(may(c.forAlternate(x)...), c.broker.needUp(home))
	})
	if err != nil {
		return err
	}
	return c.broker.awaitSynced(home)
}

// needUp refuses to alter what has its messages on a node that is down.
func (b *Broker) needUp(home uint32) error {
	if b.host.IsHere(home) || b.cluster.Up(home) {
		return nil
	}
	return amqp.Errorf(amqp.PreconditionFailed, "node '%s', which holds its messages, is down", b.State().NodeName(home))
}

// awaitSynced waits until the node that holds an altered object's messages, if
// there is one, has synced the change. A majority's sync says nothing of that.
func (b *Broker) awaitSynced(home uint32) error {
	if home == 0 {
		return nil
	}
	if err := b.cluster.AwaitSynced(home); err != nil {
		return amqp.Errorf(amqp.InternalError, "the definition has changed, but node '%s' has not confirmed that it has stored the messages: %v",
			b.State().NodeName(home), err)
	}
	return nil
}

// alterHistory follows a change of a recent-history exchange's length or durability.
func (a *applier) alterHistory(old, def *topology.Exchange, h *history.History) {
	h.Alter(a.batch, def)
	switch {
	case !history.IsDurable(def):
		a.dropHistory(old, h)
	case !history.IsDurable(old):
		h.SetStream(a.batch, a.historyStream(def))
	}
}

// alterQueue changes an unreplicated queue's durability. Nothing detaches its
// streams meanwhile, since a replicated queue's durability is fixed.
func (a *applier) alterQueue(old, def *topology.Queue) {
	streams := a.queueOf(def).Streams()
	if old.Durable == def.Durable || streams == nil {
		return
	}
	var persistent []*store.Stream
	for i, stream := range streams {
		if lazyqueue.IsPersistentStream(i) {
			a.batch.Changes().SetDurable(stream, def.Durable)
			persistent = append(persistent, stream)
		}
	}
	if def.Durable {
		GiveStreams(a.batch.Changes(), def, persistent)
	} else {
		a.batch.Changes().Delete(streamsPrefix + def.Key())
	}
}
