package linking

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/await"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/router"
)

const (
	// boundFromArgument lists the exchanges that a binding has been passed up from, the last first.
	boundFromArgument = "x-bound-from"
	// checkInterval is how often a link makes sure that nobody has deleted its exchanges upstream.
	checkInterval = 30 * time.Second

	// The suffixes of the two exchanges that an outpost has by turns.
	suffixA, suffixB = " A", " B"
)

// outpost is what an exchange link keeps at its upstream, under the names that RabbitMQ uses:
//
//	the upstream's exchange --(the federated exchange's bindings)--> an internal exchange --> a queue
//
// AMQP cannot list bindings. So at each start the link builds a second internal exchange, and
// only then deletes the first, with whatever stale bindings that has. No message is missed meanwhile.
type outpost struct {
	exchangeLink
	link       *Link
	end        End
	downstream router.Downstream
	queue      string

	// suffix is that of the internal exchange in use, and bound has the bindings to it.
	suffix string
	bound  bindingSet
}

// bindingSet has bindings by what identifies them.
type bindingSet map[[2]string]*amqp.ExchangeBind

func (f exchangeLink) newOutpost(l *Link, end End) (*outpost, error) {
	o := &outpost{exchangeLink: f, link: l, end: end, downstream: router.Downstream{Cluster: l.ClusterName(), VHost: f.vhost(), MaxHops: f.MaxHops}}
	o.queue = "federation: " + f.source + " -> " + o.downstream.Cluster
	switch {
	case end.URI().VHost != f.vhost():
		o.queue += ":" + f.vhost() + ":" + f.name
	case f.source != f.name:
		o.queue += ":" + f.name
	}
	if len(o.queue+suffixA) > amqp.MaxShortString {
		return nil, fmt.Errorf("the name of its exchange at the upstream, '%s', is longer than %d bytes", o.queue+suffixA, amqp.MaxShortString)
	}
	return o, nil
}

func (o *outpost) do(ctx context.Context, m amqp.Method) error {
	_, err := o.end.Do(ctx, m)
	return err
}

func withPurpose(args amqp.Table) amqp.Table {
	return append(slices.Clip(args), amqp.Field{Name: purposeArgument, Value: amqp.String("federation")})
}

// build declares what is missing, and brings the bindings up to date. It may replace o.end.
func (o *outpost) build(ctx context.Context) error {
	if err := o.declareQueue(ctx); err != nil {
		return err
	}
	if err := o.ensureSource(ctx); err != nil {
		return err
	}
	hasA, errA := hasExchange(ctx, o.end, o.queue+suffixA)
	hasB, errB := hasExchange(ctx, o.end, o.queue+suffixB)
	switch {
	case errA != nil || errB != nil:
		return errors.Join(errA, errB)
	case hasA && hasB:
		// A start was cut short, and either may be the whole one. So neither can go before one has been filled.
		if err := o.switchTo(ctx, suffixA, suffixB); err != nil {
			return err
		}
	case hasB:
		return o.replace(ctx, suffixB, suffixA)
	}
	return o.replace(ctx, suffixA, suffixB)
}

func (o *outpost) declareQueue(ctx context.Context) error {
	status, err := o.end.Do(ctx, &amqp.QueueDeclare{Queue: o.queue, Durable: true, Arguments: withPurpose(o.QueueArguments)})
	if refusal := err; isRefusal(refusal, amqp.PreconditionFailed) {
		// To replace it would lose its backlog, and what is published meanwhile.
		status, err = o.end.Do(ctx, &amqp.QueueDeclare{Queue: o.queue, Passive: true})
		if err != nil {
			return refusal
		}
		o.link.Log.Warn("Link's queue at the upstream keeps its old arguments until it is deleted", "queue", o.queue, "reason", refusal)
	}
	// Such a consumer holds earlier messages than any that this one would get.
	if err == nil && status.ConsumerCount > 0 {
		return fmt.Errorf("queue '%s' has a consumer: a connection of this link that the upstream has yet to give up, or a broker with the same cluster_name", o.queue)
	}
	return err
}

// ensureSource declares the upstream's exchange like the federated one, if it is missing.
func (o *outpost) ensureSource(ctx context.Context) error {
	x := o.link.Broker().State().Exchange(o.vhost(), o.name)
	switch exists, err := hasExchange(ctx, o.end, o.source); {
	case exists || err != nil:
		return err
	case x == nil:
		return ErrRemoved
	}
	return o.do(ctx, &amqp.ExchangeDeclare{Exchange: o.source, Type: x.Type, Durable: x.Durable, AutoDelete: x.AutoDelete, Arguments: x.Arguments.Table()})
}

// replace puts a new internal exchange in the place of the old, if there is one.
func (o *outpost) replace(ctx context.Context, old, suffix string) error {
	if err := o.declareExchange(ctx, o.queue+suffix); err != nil {
		return err
	}
	return o.switchTo(ctx, suffix, old)
}

func (o *outpost) declareExchange(ctx context.Context, name string) error {
	x := &amqp.ExchangeDeclare{
		Exchange: name, Type: string(router.FederationUpstream), Durable: true, AutoDelete: true, Internal: true,
		Arguments: withPurpose(o.downstream.Arguments()),
	}
	// A broker without federation has no such type. RabbitMQ 3 closes the connection to say so.
	switch err := o.do(ctx, x); {
	case isRefusal(err, amqp.CommandInvalid):
		end, err := o.connectUpstream(ctx, o.link)
		if err != nil {
			return err
		}
		o.end = end
	case !isRefusal(err, amqp.PreconditionFailed):
		return err
	}
	x.Type, x.Arguments = string(router.Fanout), withPurpose(nil)
	return o.do(ctx, x)
}

// switchTo gives one internal exchange all its bindings, and then deletes the other.
func (o *outpost) switchTo(ctx context.Context, suffix, old string) error {
	o.suffix, o.bound = suffix, nil
	if err := o.do(ctx, &amqp.QueueBind{Queue: o.queue, Exchange: o.queue + suffix}); err != nil {
		return err
	}
	if err := o.rebind(ctx, o.wanted(o.link.Broker().State())); err != nil {
		return err
	}
	return o.do(ctx, &amqp.ExchangeDelete{Exchange: o.queue + old})
}

// rebind binds before it unbinds, so that a message which both the old and the new match is not missed.
func (o *outpost) rebind(ctx context.Context, wanted bindingSet) error {
	for id, b := range wanted {
		if o.bound[id] == nil {
			if err := o.do(ctx, b); err != nil {
				return err
			}
		}
	}
	for id, b := range o.bound {
		if wanted[id] == nil {
			if err := o.do(ctx, (*amqp.ExchangeUnbind)(b)); err != nil {
				return err
			}
		}
	}
	o.bound = wanted
	return nil
}

// wanted returns the upstream's bindings that stand for those of the federated exchange.
func (o *outpost) wanted(state *topology.State) bindingSet {
	wanted := make(bindingSet)
	for b := range state.Bindings(o.vhost(), o.name) {
		if args, goesUp := o.passUp(b.Arguments.Table()); goesUp {
			key := string(b.RoutingKey)
			wanted[[2]string{key, args.Key()}] = &amqp.ExchangeBind{Source: o.source, Destination: o.queue + o.suffix, RoutingKey: key, Arguments: args}
		}
	}
	return wanted
}

// passUp returns the arguments that a binding has upstream. One that another link has made
// goes no further if it has no hop left, or has come from that upstream.
func (o *outpost) passUp(args amqp.Table) (_ amqp.Table, goesUp bool) {
	hops := min(o.MaxHops, math.MaxInt16)
	boundFrom, _ := args.Get(boundFromArgument)
	earlier, _ := boundFrom.Array()
	for i, item := range earlier {
		step, _ := item.Table()
		if textOf(step, "cluster-name") == o.end.ClusterName() && textOf(step, "vhost") == o.end.URI().VHost {
			return nil, false
		}
		if i == 0 {
			value, _ := step.Get("hops")
			left, _ := value.Int()
			hops = min(hops, max(left, 1)-1)
		}
	}
	args = args.Clone()
	args.Set(boundFromArgument, prepend(amqp.Table{
		{Name: "cluster-name", Value: amqp.String(o.downstream.Cluster)}, {Name: "vhost", Value: amqp.String(o.vhost())},
		{Name: "exchange", Value: amqp.String(o.vhost() + ":" + o.name + o.suffix)}, {Name: "hops", Value: amqp.Int16(int16(hops))},
	}, earlier))
	return args, hops > 0
}

// maintain keeps the bindings up to date until ctx ends. calls is the context of what it asks the upstream.
func (o *outpost) maintain(ctx, calls context.Context) error {
	check := time.NewTicker(checkInterval)
	defer check.Stop()
	for ctx.Err() == nil {
		began := time.Now()
		state, changed := o.link.Broker().Watch()
		wanted := o.wanted(state)
		pause := pauseAfterListing(began)
		if err := o.rebind(calls, wanted); err != nil {
			return err
		}
		await.Sleep(ctx, pause)
		select {
		case <-changed:
		case <-ctx.Done():
		case <-check.C:
			for _, name := range []string{o.source, o.queue + o.suffix} {
				if err := o.do(calls, &amqp.ExchangeDeclare{Exchange: name, Passive: true}); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// demolish deletes the queue with its backlog. The internal exchanges are deleted with their last binding.
func (o *outpost) demolish(ctx context.Context) error {
	return o.do(ctx, &amqp.QueueDelete{Queue: o.queue})
}

func (o *outpost) warnLeft(why error) {
	o.link.Log.Warn("Link has left its queue at the upstream, where it goes on filling", "queue", o.queue, "reason", why)
}
