package linking

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/await"
	"github.com/stowmq/stowmq/internal/federation"
	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/router"
)

const (
	// boundFromArgument lists the exchanges that a binding has been passed up from, the last first.
	boundFromArgument = "x-bound-from"

	// The suffixes of the two exchanges that an outpost has by turns.
	suffixA, suffixB = " A", " B"
)

// checkInterval is how often a link makes its bindings again. An upstream's exchange that is
// deleted and declared anew has lost them, and nothing else would show that. Tests shorten it.
var checkInterval = 30 * time.Second

// outpost is what an exchange link keeps at its upstream, under the names that RabbitMQ uses:
//
//	the upstream's exchange --(the federated exchange's bindings)--> an internal exchange --> a queue
//
// AMQP cannot list bindings. So at each start the link builds a second internal exchange, and
// only then deletes the first, with whatever stale bindings that has. No message is missed meanwhile.
type outpost struct {
	*exchangeLink
	link       *runningLink
	end        vhostEnd
	downstream federation.Downstream
	queue      string

	// suffix is that of the internal exchange in use, and bound has the bindings to it.
	suffix string
	bound  bindingSet
	// refusals are for those of them that the upstream has not taken.
	refusals map[bindingID]error
}

type (
	bindingID  struct{ key, arguments string }
	bindingSet map[bindingID]*amqp.ExchangeBind
)

func (f *exchangeLink) outpostName(cluster string, upstream links.URI) string {
	name := "federation: " + f.source + " -> " + cluster
	switch {
	case upstream.VHost != f.vhost():
		return name + ":" + f.vhost() + ":" + f.name
	case f.source != f.name:
		return name + ":" + f.name
	}
	return name
}

func (f *exchangeLink) newOutpost(l *runningLink, end vhostEnd) (*outpost, error) {
	o := &outpost{exchangeLink: f, link: l, end: end, downstream: federation.Downstream{Cluster: l.ClusterName(), VHost: f.vhost(), MaxHops: f.MaxHops}}
	o.queue = f.outpostName(o.downstream.Cluster, end.URI())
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

// build follows declareQueue. It declares the exchanges and makes the bindings, and may replace o.end.
func (o *outpost) build(ctx context.Context) error {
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
		return errRemoved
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
		end, err := o.link.Connect(ctx, sourceSide, []links.URI{o.end.URI()}, o.connectionName())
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
	if err := o.bindAll(ctx); err != nil {
		return err
	}
	return o.do(ctx, &amqp.ExchangeDelete{Exchange: o.queue + old})
}

// bindAll makes every binding, whether or not the upstream should have it already.
func (o *outpost) bindAll(ctx context.Context) error {
	if err := o.do(ctx, &amqp.QueueBind{Queue: o.queue, Exchange: o.queue + o.suffix}); err != nil {
		return err
	}
	o.refusals = make(map[bindingID]error)
	return o.rebind(ctx, o.wanted(o.link.Broker().State()), nil)
}

// rebind makes the wanted bindings that are not among those made, and only then removes the
// unwanted. So a message that both an old and a new one match is not missed.
func (o *outpost) rebind(ctx context.Context, wanted, made bindingSet) error {
	// Any application may bind with a key that the upstream refuses. That must not stop the others' messages.
	isForBinding := func(err error) bool {
		return isRefusal(err, amqp.AccessRefused) || isRefusal(err, amqp.PreconditionFailed)
	}
	for id, b := range wanted {
		if made[id] != nil {
			continue
		}
		switch err := o.do(ctx, b); {
		case isForBinding(err):
			o.refusals[id] = err
		case err != nil:
			return err
		}
	}
	for id, b := range o.bound {
		if wanted[id] != nil {
			continue
		}
		delete(o.refusals, id)
		if err := o.do(ctx, (*amqp.ExchangeUnbind)(b)); err != nil && !isForBinding(err) {
			return err
		}
	}
	o.bound = wanted
	o.showRefusals()
	return nil
}

// showRefusals has the status say that the link is held up, as some of its messages are.
func (o *outpost) showRefusals() {
	var reason string
	if len(o.refusals) > 0 {
		first := slices.MinFunc(slices.Collect(maps.Keys(o.refusals)), func(a, b bindingID) int { return cmp.Compare(a.key, b.key) })
		reason = fmt.Sprintf("the upstream refuses %d of its bindings, such as that with the key %q: %v", len(o.refusals), first.key, o.refusals[first])
	}
	var isNews bool
	o.link.update(func(s *links.Status) { isNews, s.Held = s.Held != reason, reason })
	if isNews && reason != "" {
		o.link.Log.Warn("Link misses the messages of some bindings", "reason", reason)
	}
}

// wanted returns the upstream's bindings that stand for those of the federated exchange.
func (o *outpost) wanted(state *topology.State) bindingSet {
	wanted := make(bindingSet)
	for b := range state.Bindings(o.vhost(), o.name) {
		if args, goesUp := o.passUp(b.Arguments.Table()); goesUp {
			key := string(b.RoutingKey)
			wanted[bindingID{key, args.Key()}] = &amqp.ExchangeBind{Source: o.source, Destination: o.queue + o.suffix, RoutingKey: key, Arguments: args}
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
		if step.Text("cluster-name") == o.end.ClusterName() && step.Text("vhost") == o.end.URI().VHost {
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
	check := time.NewTimer(checkInterval)
	defer check.Stop()
	for ctx.Err() == nil {
		began := time.Now()
		state, changed := o.link.Broker().Watch()
		wanted := o.wanted(state)
		pause := pauseAfterListing(began)
		if err := o.rebind(calls, wanted, o.bound); err != nil {
			return err
		}
		await.Sleep(ctx, pause)
		select {
		case <-changed:
		case <-ctx.Done():
		case due := <-check.C:
			if err := o.bindAll(calls); err != nil {
				return err
			}
			check.Reset(max(checkInterval, 10*time.Since(due))) // there may be many
		}
	}
	return nil
}
