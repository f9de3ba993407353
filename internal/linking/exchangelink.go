package linking

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker/mover"
	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/router"
)

// exchangeLink republishes to the federated exchange what its bindings match at an upstream's.
// The messages wait there in an outpost.
type exchangeLink struct {
	federationLink
	// source is the name of the upstream's exchange.
	source string
}

func defineExchangeLink(f federationLink) Definition {
	link := exchangeLink{f, cmp.Or(f.Exchange, f.name)}
	d := f.define(links.KindExchangeFederation, link.source)
	d.Source.Exchange, d.Destination.Exchange, d.Run = &link.source, &link.name, link.run
	return d
}

func (f exchangeLink) run(ctx context.Context, l *Link) error {
	r, err := f.connect(ctx, l)
	if err != nil {
		return err
	}
	o, err := f.newOutpost(l, r.From)
	if err != nil {
		return err
	}
	calls, endCalls := withGrace(ctx)
	defer endCalls()
	defer f.leave(ctx, l, o)
	if err := o.build(calls); err != nil {
		return atSide(SourceSide, err)
	}
	// A message that no binding wants any more must not hold up those behind it.
	r.From, r.Queue, r.DropsUnroutable, r.Rewrite = o.end, o.queue, true, f.newRewriter(o)
	return l.NewRelay(r).runBeside(ctx, func(ctx context.Context) error { return atSide(SourceSide, o.maintain(ctx, calls)) })
}

func (f exchangeLink) newRewriter(o *outpost) func(*mover.Delivery) bool {
	visit := func(redelivered bool) amqp.Table {
		t := amqp.Table{
			{Name: "uri", Value: amqp.String(o.end.URI().String())}, {Name: "exchange", Value: amqp.String(f.source)},
			{Name: "redelivered", Value: amqp.Bool(redelivered)},
		}
		if name := o.end.ClusterName(); name != "" {
			t.Set("cluster-name", amqp.String(name))
		}
		t.Set("vhost", amqp.String(o.end.URI().VHost))
		return t
	}
	visits := map[bool]amqp.Table{false: visit(false), true: visit(true)}
	routes := rerouter{exchange: &f.name}
	return func(d *mover.Delivery) bool {
		d.Route = routes.route(d.Route)
		return f.editProperties(d, func(p *amqp.Properties) bool {
			if !o.downstream.Takes(p.Headers()) { // the outpost's exchange may be a plain fanout
				return false
			}
			prependHeader(p, router.ReceivedFromHeader, visits[d.Redelivered])
			return true
		})
	}
}

// leave deletes the outpost only if the link is gone for good. RabbitMQ does so at every
// restart and shutdown too, and loses what waits there and what is published meanwhile.
func (f exchangeLink) leave(ctx context.Context, l *Link, o *outpost) {
	next := l.manager.definitions()[l.definition.ID]
	switch {
	case f.KeepsResources:
	case next == nil && !f.hasDisabledPolicy(l.Broker().State()):
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace)
		defer cancel()
		if err := o.demolish(ctx); err != nil {
			o.warnLeft(fmt.Errorf("it could not be deleted: %w", err))
		}
	case next != nil && !listsURI(next.Parameter, o.end.URI()):
		// The new URIs may be other names of the same broker, where the link will find its backlog.
		o.warnLeft(fmt.Errorf("the upstream no longer lists %s", o.end.URI()))
	}
}

// hasDisabledPolicy tells whether the link may be missing only because a pattern has proved too slow.
func (f exchangeLink) hasDisabledPolicy(state *topology.State) (found bool) {
	state.PolicySet(f.vhost(), func(string, error) { found = true }).Applied(policy.Exchange, f.name)
	return found
}

func listsURI(p *topology.Parameter, uri links.URI) bool {
	return slices.ContainsFunc(readUpstream(p, links.Member{}).URIs, func(u links.URI) bool { return u.Addr == uri.Addr && u.VHost == uri.VHost })
}
