package linking

import (
	"context"
	"sync"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/broker/methods"
	"github.com/stowmq/stowmq/internal/broker/mover"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/store"
)

// localEnd is a vhostEnd on this broker. It has a client, and no socket.
type localEnd struct {
	manager *Manager
	uri     links.URI
	client  *broker.Client
	source  *localSource // nil unless it is one
	close   func() error
}

func (l *runningLink) connectLocal(ctx context.Context, uri links.URI) (vhostEnd, error) {
	b, fail := l.Broker(), l.fail
	principal, err := b.LinkUser(ctx, uri, l.definition.permit.Setter)
	if err != nil {
		return nil, err
	}
	e := &localEnd{manager: l.manager, uri: uri}
	evict := func(reason *amqp.Error) { fail(reason) }
	e.client, err = b.ConnectLink(l.definition.Parameter.Name, principal, uri.VHost, evict)
	if err != nil {
		return nil, err
	}
	e.close = sync.OnceValue(func() error {
		defer e.client.Close()
		if e.source != nil {
			return e.source.close()
		}
		return nil
	})
	return e, nil
}

func (e *localEnd) URI() links.URI      { return e.uri }
func (e *localEnd) ClusterName() string { return e.manager.ClusterName() }
func (e *localEnd) Close() error        { return e.close() }

func (e *localEnd) Do(_ context.Context, m amqp.Method) (amqp.QueueDeclareOk, error) {
	return queueStatusIn(methods.Do(e.client, m))
}

func (e *localEnd) newSource(r *relayRoute) source {
	e.source = &localSource{end: e, route: r}
	return e.source
}

func (e *localEnd) newDestination() mover.Destination {
	return e.manager.Broker.Movers().NewLocalDestination(localPublisher{e.client.NewPublisher(), e})
}

// localPublisher implements mover.Publisher.
type localPublisher struct {
	*broker.Publisher
	end *localEnd
}

// Route lets a message keep another's user_id if this broker has checked that before, or
// if the link's user is an administrator, who may store messages as they were elsewhere.
func (p localPublisher) Route(m *message.Message, original *mover.Delivery) ([]*queue.Queue, error) {
	if m.Properties.Has(amqp.PropUserID) {
		p.TrustsUserID = original.HasOwnUserID || p.end.client.HasTag("administrator")
	}
	err := p.Publisher.Route(m)
	return p.Queues(), err
}

func (p localPublisher) Blocked(w store.Waiter) string { return p.end.manager.alarmFor(w) }
