package linking

import (
	"context"
	"fmt"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker/mover"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// Shovels is the Kind of shovels.
func Shovels(state *topology.State) (definitions []Definition) {
	for p := range state.Parameters() {
		if p.Component != links.ComponentShovel {
			continue
		}
		d := Definition{ID: links.ID{Kind: links.KindShovel, VHost: p.VHost, Name: p.Name}, Parameter: p}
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
	return links.EndStatus{URI: e.URIs[0].String(), Protocol: e.Protocol, Queue: e.Queue, Exchange: e.Exchange, Key: e.Key}
}

type shovel struct {
	*links.Shovel
	id links.ID
}

func (s shovel) run(ctx context.Context, l *Link) error {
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
func (s shovel) move(ctx context.Context, l *Link) (err error) {
	name := "Shovel " + s.id.Name
	r := Route{Consumer: Consumer{Arguments: s.ConsumerArguments}, RelayOptions: mover.RelayOptions{AckMode: s.AckMode, Prefetch: s.Prefetch, Aim: s.aim()}}
	r.To, err = l.Connect(ctx, DestinationSide, s.Destination.URIs, name)
	if err != nil {
		return err
	}
	if s.Destination.Queue != "" {
		if _, err := declareQueue(ctx, r.To, &s.Destination); err != nil {
			return atSide(DestinationSide, err)
		}
	}
	r.From, err = l.Connect(ctx, SourceSide, s.Source.URIs, name)
	if err != nil {
		return err
	}
	source, err := s.declareSource(ctx, r.From)
	if err != nil {
		return atSide(SourceSide, err)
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

func (s shovel) aim() mover.Aim {
	switch {
	case s.Destination.Queue == "":
		return mover.AsPublished
	case s.DeleteAfter == links.Never:
		return mover.AtQueue
	}
	return mover.AsMove
}

func declareQueue(ctx context.Context, end End, e *links.ShovelEnd) (amqp.QueueDeclareOk, error) {
	if e.IsPredeclared {
		return end.Do(ctx, &amqp.QueueDeclare{Queue: e.Queue, Passive: true})
	}
	return ensureQueue(ctx, end, &amqp.QueueDeclare{Queue: e.Queue, Durable: true, Arguments: e.QueueArguments})
}

// declareSource gives an exchange a queue that lasts as long as the connection.
func (s shovel) declareSource(ctx context.Context, end End) (amqp.QueueDeclareOk, error) {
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
