package linking

import (
	"context"
	"fmt"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/amqp10"
	"github.com/stowmq/stowmq/internal/amqp10/amqp10client"
	"github.com/stowmq/stowmq/internal/broker/mover"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/model/topology"
)

func listShovels(state *topology.State) (definitions []linkDefinition) {
	for p := range state.Parameters() {
		if p.Component != links.ComponentShovel {
			continue
		}
		d := linkDefinition{ID: links.ID{Kind: links.KindShovel, VHost: p.VHost, Name: p.Name}, Parameter: p}
		s, err := links.ParseShovel(p.Name, p.Value)
		if err != nil {
			d.Fault = err
		} else {
			d.Home, d.ReconnectDelay = homeOf(state, &s.Source), s.ReconnectDelay
			d.Source, d.Destination = describe(&s.Source), describe(&s.Destination)
			d.Run = shovel{s, d.ID}.run
		}
		definitions = append(definitions, d)
	}
	return definitions
}

// homeOf returns the node of a local, unreplicated source. Only there can a shovel be atomic.
func homeOf(state *topology.State, source *links.ShovelEnd) uint32 {
	if q := state.Queue(source.URIs[0].VHost, source.Queue); source.URIs[0].IsLocal() && q != nil && !q.Replicated() {
		return q.Home
	}
	return 0
}

func describe(e *links.ShovelEnd) links.EndStatus {
	return links.EndStatus{URI: e.URIs[0].String(), Protocol: e.Protocol, Address: e.Address, Queue: e.Queue, Exchange: e.Exchange, Key: e.Key}
}

type shovel struct {
	*links.Shovel
	id links.ID
}

func (s shovel) run(ctx context.Context, l *runningLink) error {
	// What is left to move outlasts a run, so that a failure does not start the count anew.
	if l.Status().Remaining != 0 {
		if err := s.move(ctx, l); err != nil {
			return err
		}
		_ = l.closeEnds() // the copies are safe. To go on would move others in place of any that come back
	}
	why := fmt.Sprintf("it is done, and has moved %d messages since it was started", l.Status().Forwarded)
	by := event.Actor{Way: event.Link, From: l.definition.Parameter.Name, Why: why}
	return l.Broker().Change(by, func(plan *topology.Plan) error {
		p := l.definition.Parameter
		if permit, _ := plan.PermitOf(p); permit.Serial == l.definition.permit.Serial { // or it has been set again
			plan.Delete(p)
		}
		return nil
	})
}

// move returns nil once it has moved as many messages as it was to.
func (s shovel) move(ctx context.Context, l *runningLink) (err error) {
	r := relayRoute{Consumer: consumerOptions{Arguments: s.ConsumerArguments}, RelayOptions: mover.RelayOptions{AckMode: s.AckMode, Prefetch: s.Prefetch, Aim: s.aim()}}
	r.To, err = s.connectDestination(ctx, l)
	if err != nil {
		return err
	}
	var source amqp.QueueDeclareOk
	r.From, source, err = s.connectSource(ctx, l)
	if err != nil {
		return err
	}
	if s.DeleteAfter != links.Never {
		l.update(func(status *links.Status) {
			switch {
			case status.Remaining != links.Unlimited:
			case s.DeleteAfter == links.QueueLength:
				status.Remaining = int64(source.MessageCount)
			default:
				status.Remaining = s.DeleteAfter
			}
			r.Limit = status.Remaining
		})
		if r.Limit == 0 {
			return nil
		}
		r.Prefetch = int(min(int64(r.Prefetch), r.Limit))
	}
	r.Queue, r.Rewrite = source.Queue, s.newRewriter(l.ClusterName(), r.From.URI(), r.To.URI()).rewrite
	return l.NewRelay(r).Run(ctx)
}

func (s shovel) connectionName() string { return "Shovel " + s.id.Name }

func (s shovel) connectDestination(ctx context.Context, l *runningLink) (linkEnd, error) {
	if s.Destination.Protocol == links.ProtocolAMQP10 {
		return s.connectAddress(ctx, l, destinationSide, &s.Destination)
	}
	end, err := l.Connect(ctx, destinationSide, s.Destination.URIs, s.connectionName())
	if err == nil && s.Destination.Queue != "" {
		_, err = declareQueue(ctx, end, &s.Destination)
		err = atSide(destinationSide, err)
	}
	return end, err
}

// connectSource also returns the queue to consume, unless the source is an address.
func (s shovel) connectSource(ctx context.Context, l *runningLink) (linkEnd, amqp.QueueDeclareOk, error) {
	if s.Source.Protocol == links.ProtocolAMQP10 {
		end, err := s.connectAddress(ctx, l, sourceSide, &s.Source)
		return end, amqp.QueueDeclareOk{}, err
	}
	end, err := l.Connect(ctx, sourceSide, s.Source.URIs, s.connectionName())
	if err != nil {
		return nil, amqp.QueueDeclareOk{}, err
	}
	queue, err := s.declareSource(ctx, end)
	return end, queue, atSide(sourceSide, err)
}

func (s shovel) connectAddress(ctx context.Context, l *runningLink, side linkSide, e *links.ShovelEnd) (linkEnd, error) {
	cfg := amqp10client.Config{Name: s.connectionName(), Address: e.Address, Role: amqp10.Receiver}
	if side == destinationSide {
		cfg.Role, cfg.IsSettled = amqp10.Sender, s.AckMode != links.OnConfirm
	}
	return connectFirst(l, side, e.URIs, func(uri links.URI) (linkEnd, error) { return l.connectAddress(ctx, uri, cfg) })
}

func (s shovel) aim() mover.Aim {
	switch {
	case s.Destination.Queue == "":
		return mover.AsPublished
	case s.DeleteAfter == links.Never:
		return mover.AtQueue
	}
	return mover.AsMove
}

func declareQueue(ctx context.Context, end vhostEnd, e *links.ShovelEnd) (amqp.QueueDeclareOk, error) {
	if e.IsPredeclared {
		return end.Do(ctx, &amqp.QueueDeclare{Queue: e.Queue, Passive: true})
	}
	return ensureQueue(ctx, end, &amqp.QueueDeclare{Queue: e.Queue, Durable: true, Arguments: e.QueueArguments})
}

// declareSource gives an exchange a queue that lasts as long as the connection.
func (s shovel) declareSource(ctx context.Context, end vhostEnd) (amqp.QueueDeclareOk, error) {
	if s.Source.Exchange == nil {
		return declareQueue(ctx, end, &s.Source)
	}
	q, err := end.Do(ctx, &amqp.QueueDeclare{Exclusive: true})
	if err == nil {
		_, err = end.Do(ctx, &amqp.QueueBind{Queue: q.Queue, Exchange: *s.Source.Exchange, RoutingKey: orEmpty(s.Source.Key)})
	}
	return q, err
}

func orEmpty(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}
