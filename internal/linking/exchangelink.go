package linking

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/await"
	"github.com/stowmq/stowmq/internal/broker/mover"
	"github.com/stowmq/stowmq/internal/federation"
	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// exchangeLink republishes to the federated exchange what its bindings match at an upstream's.
// The messages wait there in an outpost.
type exchangeLink struct {
	federationLink
	// source is the name of the upstream's exchange.
	source string
	// claimed is the outpost whose queue it has last found free, or nil.
	claimed *outpost
}

func defineExchangeLink(f federationLink) linkDefinition {
	link := &exchangeLink{federationLink: f, source: cmp.Or(f.Exchange, f.name)}
	d := f.define(links.KindExchangeFederation, link.source)
	d.Source.Exchange, d.Destination.Exchange, d.Run, d.Leave = &link.source, &link.name, link.run, link.leave
	return d
}

func (f *exchangeLink) run(ctx context.Context, l *runningLink) error {
	r, upstream, err := f.connect(ctx, l)
	if err != nil {
		return err
	}
	o, err := f.newOutpost(l, upstream)
	if err != nil {
		return err
	}
	calls, endCalls := withGrace(ctx)
	defer endCalls()
	if err := o.declareQueue(calls); err != nil {
		return atSide(sourceSide, err)
	}
	f.claim(o)
	if err := o.build(calls); err != nil {
		return atSide(sourceSide, err)
	}
	// A message that no binding wants any more must not hold up those behind it.
	r.From, r.Queue, r.DropsUnroutable, r.Rewrite = o.end, o.queue, true, f.newRewriter(o)
	return l.NewRelay(r).runBeside(ctx, func(ctx context.Context) error { return atSide(sourceSide, o.maintain(ctx, calls)) })
}

// claim notes an outpost as the link's, and warns of what its name could come to mean.
func (f *exchangeLink) claim(o *outpost) {
	l, name, earlier := o.link, o.downstream.Cluster, f.claimed
	f.claimed = o
	isANodes := name == l.manager.NodeName || slices.ContainsFunc(l.Broker().State().Nodes(), func(n *topology.Node) bool { return n.Name == name })
	switch {
	case earlier != nil && earlier.queue != o.queue:
		warnLeft(l, earlier.queue, earlier.end.URI(), "the link now uses the queue '"+o.queue+"'")
	case earlier != nil:
	case !o.end.URI().IsLocal() && o.end.ClusterName() == name:
		l.Log.Warn("Link's upstream has this cluster's name, by which cycles are found: give one of them another with set_cluster_name", "cluster_name", name)
	case isANodes:
		l.Log.Warn("Link's queue at the upstream is named after a node, and is left behind if that changes: use set_cluster_name", "queue", o.queue)
	}
}

func (f *exchangeLink) newRewriter(o *outpost) func(*mover.Delivery) bool {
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
			prependHeader(p, federation.ReceivedFromHeader, visits[d.Redelivered])
			return true
		})
	}
}

// leave deletes the outpost only if the link is gone for good. RabbitMQ does so at every
// restart and shutdown too, and loses what waits there and what is published meanwhile.
func (f *exchangeLink) leave(ctx context.Context, l *runningLink, next *linkDefinition) {
	switch o := f.claimed; {
	case next == nil && f.KeepsResources:
	case next == nil && o == nil:
		warnLeft(l, f.outpostName(l.ClusterName(), f.URIs[0]), f.URIs[0], "the link has not been able to reach it since it came to this node")
	case next == nil:
		if err := f.demolish(ctx, l, o); err != nil {
			warnLeft(l, o.queue, o.end.URI(), links.Reason(err))
		}
	case o == nil:
	case !listsURI(next.Parameter, o.end.URI()):
		// The new URIs may be other names of the same broker, where the link will find its backlog.
		warnLeft(l, o.queue, o.end.URI(), "the upstream no longer lists that URI")
	case l.ClusterName() != o.downstream.Cluster:
		warnLeft(l, o.queue, o.end.URI(), "this cluster's name has changed")
	}
}

func warnLeft(l *runningLink, queue string, uri links.URI, reason string) {
	l.Log.Warn("Link may have left its queue at the upstream, where it would go on filling", "queue", queue, "uri", uri.String(), "reason", reason)
}

// demolish deletes an outpost's queue with its backlog, and so its exchanges.
//
// The queue's name does not have the upstream's in it. So a link of the same exchange to
// another upstream may reach the same broker, and need that queue. One that runs does not,
// if the queue then has no consumer.
func (f *exchangeLink) demolish(ctx context.Context, l *runningLink, o *outpost) error {
	if f.hasDisabledPolicy(l.Broker().State()) {
		return errors.New("a policy that may apply is disabled")
	}
	for _, s := range l.manager.Statuses(ctx) {
		isSibling := s.Kind == links.KindExchangeFederation && s.VHost == f.vhost() && *s.Destination.Exchange == f.name && *s.Source.Exchange == f.source
		if isSibling && s.State != links.Running {
			return fmt.Errorf("the link to upstream '%s' may need it", s.Federation.Upstream)
		}
	}
	end, err := l.Connect(ctx, sourceSide, []links.URI{o.end.URI()}, f.connectionName())
	if err != nil {
		return err
	}
	// The upstream may take a moment to forget this link's own consumer.
	for deadline := time.Now().Add(stopGrace); ; await.Sleep(ctx, firstBackoff) {
		status, err := end.Do(ctx, &amqp.QueueDeclare{Queue: o.queue, Passive: true})
		switch {
		case isRefusal(err, amqp.NotFound):
			return nil
		case err != nil:
			return err
		case status.ConsumerCount == 0:
			if _, err := end.Do(ctx, &amqp.QueueDelete{Queue: o.queue}); err != nil {
				return err
			}
			l.Log.Info("Link has deleted its queue at the upstream", "queue", o.queue, "messages", status.MessageCount)
			return nil
		case time.Now().After(deadline):
			return errors.New("it has another consumer")
		}
	}
}

// hasDisabledPolicy tells whether the link may be missing only because a pattern has proved too slow.
func (f *exchangeLink) hasDisabledPolicy(state *topology.State) (found bool) {
	state.PolicySet(f.vhost(), func(string, error) { found = true }).Applied(policy.Exchange, f.name)
	return found
}

func listsURI(p *topology.Parameter, uri links.URI) bool {
	return slices.ContainsFunc(readUpstream(p, links.Member{}).URIs, func(u links.URI) bool { return u.Addr == uri.Addr && u.VHost == uri.VHost })
}
