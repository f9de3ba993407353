package linking

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/await"
	"github.com/stowmq/stowmq/internal/broker/mover"
	"github.com/stowmq/stowmq/internal/federation"
	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
)

const (
	// linkPriority has an upstream serve its own consumers first. A consumer below 0 is also
	// no reason to fetch, or two queues that federate each other would trade messages for ever.
	linkPriority = -1

	// A queue is looked at after a quarter of the time for which nothing has happened, within these bounds.
	minDemandPause = 2 * time.Millisecond
	maxDemandPause = 500 * time.Millisecond
)

// queueLink moves messages from an upstream's queue while the federated one could deliver them at once.
type queueLink struct {
	federationLink
	// source is the name of the upstream's queue.
	source string
}

func defineQueueLink(f federationLink, q *topology.Queue) linkDefinition {
	link := queueLink{f, cmp.Or(f.Queue, f.name)}
	d := f.define(links.KindQueueFederation, link.source)
	d.Source.Queue, d.Destination.Queue, d.Run = link.source, q.Name, link.run
	if !q.Replicated() {
		d.Home = q.Home
	}
	return d
}

func (f queueLink) run(ctx context.Context, l *runningLink) error {
	q := l.Broker().State().Queue(f.vhost(), f.name)
	if q == nil {
		return topology.Missing(&topology.Queue{VHost: f.vhost(), Name: f.name})
	}
	r, upstream, err := f.connect(ctx, l)
	if err != nil {
		return err
	}
	_, err = ensureQueue(ctx, upstream, &amqp.QueueDeclare{Queue: f.source, Durable: q.Durable, AutoDelete: q.AutoDelete, Arguments: q.Arguments.Table()})
	if err != nil {
		return atSide(sourceSide, err)
	}
	demand := &demand{link: l, queue: q, prefetch: int64(f.Prefetch), hasArrivals: store.NewSignal()}
	route, uri := amqp.AppendRoute(nil, "", f.name), r.From.URI().String()
	// The link fetches ahead, and what it has fetched was safe where it was.
	r.Queue, r.StartsPaused, r.Aim = f.source, true, mover.AtQueueWithRoom
	r.Consumer.Arguments.Set("x-priority", amqp.Int64(linkPriority))
	r.Rewrite = func(d *mover.Delivery) bool {
		demand.countArrival()
		return f.editProperties(d, func(p *amqp.Properties) bool {
			f.noteVisit(p, d, uri)
			d.Route = route
			return true
		})
	}
	demand.relay = l.NewRelay(r)
	return demand.relay.runBeside(ctx, demand.follow)
}

// noteVisit edits the headers as RabbitMQ does. A message may come from one queue many times,
// so its visits are counted and not listed.
func (f queueLink) noteVisit(p *amqp.Properties, d *mover.Delivery, uri string) {
	var edits amqp.Table
	header, _ := p.Headers().Get(federation.ReceivedFromHeader)
	if header.Kind() != amqp.KindArray {
		exchange, key := amqp.SplitRoute(d.Route)
		edits.Set("x-original-exchange", amqp.String(string(exchange)))
		edits.Set("x-original-routing-key", amqp.String(string(key)))
	}
	var visits int64
	others := slices.DeleteFunc(itemsOf(header), func(item amqp.Value) bool {
		visit, _ := item.Table()
		if visit.Text("uri") != uri || visit.Text("queue") != f.source {
			return false
		}
		count, _ := visit.Get("visit-count")
		visits, _ = count.Int()
		return true
	})
	edits.Set(federation.ReceivedFromHeader, prepend(amqp.Table{
		{Name: "uri", Value: amqp.String(uri)}, {Name: "queue", Value: amqp.String(f.source)},
		{Name: "redelivered", Value: amqp.Bool(d.Redelivered)}, {Name: "visit-count", Value: amqp.Int64(visits + 1)},
	}, others))
	// The queue would route by CC again, if it dead-lettered the message.
	if cc, ok := p.Headers().Get("CC"); ok {
		edits.Set("x-original-cc", cc.Decode())
	}
	p.EditHeaders(edits, "CC")
}

// demand has a relay consume only while a queue is empty and has a consumer with room. It
// asks the queue, which may be on another node, so that the message path need tell nobody.
type demand struct {
	link     *runningLink
	queue    *topology.Queue
	relay    *linkRelay
	prefetch int64

	// allowance is how many more may arrive before the queue has been looked at again. It
	// bounds what a fast link takes from the upstream's own consumers while that answer is late.
	allowance   atomic.Int64
	hasArrivals store.Signal
}

func (d *demand) countArrival() {
	if d.allowance.Add(-1) == 0 {
		d.relay.SetPaused(true)
	}
	d.hasArrivals.Wake()
}

func (d *demand) follow(ctx context.Context) error {
	for lastEvent := time.Now(); await.Sleep(ctx, minDemandPause); {
		isWanted := d.isWanted(ctx)
		if isWanted {
			d.allowance.Store(2 * d.prefetch)
		}
		if isWanted == d.relay.IsPaused() {
			d.relay.SetPaused(!isWanted)
			lastEvent = time.Now()
		}
		select {
		case <-d.hasArrivals:
			lastEvent = time.Now()
		case <-time.After(min(time.Since(lastEvent)/4, maxDemandPause)):
		case <-ctx.Done():
		}
	}
	return nil
}

func (d *demand) isWanted(ctx context.Context) bool {
	q := d.link.Broker().Queue(d.queue.VHost, d.queue.Name)
	if q == nil {
		return false
	}
	stats, err := q.Backend().Stats(ctx, false)
	return err == nil && stats.Ready.Count == 0 && stats.HasRoom && stats.NextPriority > linkPriority
}
