package broker

import (
	"strings"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/eventlog"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/topology"
)

func openEvents(options *Options) *eventlog.Log {
	o := eventlog.Options{Node: options.NodeName, Logger: options.Logger}
	if options.KeepsEvents {
		o.Dir, o.FS = options.Store.Dir, options.Store.FS
	}
	return eventlog.Open(o)
}

// Events returns where events are recorded. Those of Change, of a Client and of Login have been.
func (b *Broker) Events() *eventlog.Log { return b.events }

// RecordChange records the events of a plan that has been carried out, with what Losses said before.
func (b *Broker) RecordChange(by event.Actor, plan *topology.Plan, losses []event.Loss) {
	b.events.Record(event.OfPlan(by, plan, losses, b.events.WantsNotices())...)
}

// RecordUnconfirmed is RecordChange for a plan that other nodes may yet carry out.
func (b *Broker) RecordUnconfirmed(by event.Actor, plan *topology.Plan, losses []event.Loss) {
	events := event.OfPlan(by, plan, losses, false)
	for i := range events {
		events[i].Details.Set("unconfirmed", amqp.Bool(true))
		events[i].IsTrouble = true
	}
	b.events.LogOnly(events...)
}

// ActorAt returns a user as the actor of what they do.
func ActorAt(name string, origin auth.Origin) event.Actor {
	return event.Client(name, event.Way(origin.Way), origin.From)
}

func loginEvent(kind event.Kind, class event.Class, name string, origin auth.Origin) event.Event {
	e := event.Event{
		Kind: kind, Class: class, Actor: ActorAt(name, origin), Name: name,
		Details: amqp.Table{event.Text("auth_mechanism", origin.Mechanism), event.Flag("ssl", origin.TLS)},
	}
	if origin.To.IsValid() {
		e.Details = append(e.Details, event.Text("connection_name", e.From+" -> "+origin.To.String()))
	}
	return e
}

// RecordRefusal records a login that a way in refuses for a reason of its own. It writes to the disk.
func (b *Broker) RecordRefusal(name string, origin auth.Origin, why string) {
	e := loginEvent(event.LoginRefused, event.Refusal, name, origin)
	e.Details = append(e.Details, event.Text("error", why))
	b.events.Record(e)
}

// recordRefusedVHost records that a user who has logged in may not connect all the same.
func (b *Broker) recordRefusedVHost(user *auth.Principal, vhost string, why error) {
	e := loginEvent(event.VHostAccessRefused, event.Refusal, user.Name, user.Origin)
	e.VHost, e.Details = vhost, append(e.Details, event.Text("error", why.Error()))
	b.events.Record(e)
}

// Actor returns who the client is, for the events of what it does.
func (c *Client) Actor() event.Actor { return c.by }

// change is Broker.ChangeReviewed on the client's behalf.
func (c *Client) change(build func(*topology.Plan) error) error {
	return c.broker.ChangeReviewed(c.by, c.review, build)
}

// recordOnQueue records what the client has done to a queue's messages. If that has
// failed, it may have been done to more than were counted.
func (c *Client) recordOnQueue(kind event.Kind, q *queue.Queue, messages int64, failure error, details ...amqp.Field) {
	def := q.Definition()
	e := event.Event{Kind: kind, Class: event.Churn, Actor: c.by, VHost: def.VHost, Name: def.Name, Messages: &messages, Details: details}
	if failure != nil {
		e.MayBeMore, e.IsTrouble, e.Details = true, true, append(e.Details, event.Text("error", failure.Error()))
	}
	if kind != event.MessagesTaken { // which is how some scripts consume
		e.RaiseIfCostly(def.Durable)
	}
	c.broker.events.Record(e)
}

// EventVHost returns the vhost that may have the event exchange.
func (b *Broker) EventVHost() string { return b.options.HouseRules.EventsIn() }

// offerEventExchange creates the event exchange when an administrator first declares it or binds to it. It
// tells of all vhosts, so nobody else may bring it about.
func (c *Client) offerEventExchange(plan *topology.Plan, named string) {
	if named == topology.EventExchange && (c.isOperator || c.HasTag("administrator")) {
		plan.OfferEventExchange(c.vhost.name)
	}
}

// followEventExchange has events published for as long as anything is bound to their exchange.
func (b *Broker) followEventExchange(state *topology.State) {
	x := state.Exchange(b.EventVHost(), topology.EventExchange)
	switch isWanted := x != nil && state.HasBindings(x); {
	case isWanted == b.events.WantsNotices():
	case isWanted:
		b.events.Listen(b.publishEvent)
	default:
		b.events.Listen(nil)
	}
}

func (b *Broker) publishEvent(e event.Event) {
	// An alarm stops publishers, and clients must not fill the disk by other means.
	isAboutAlarm := e.Kind == event.AlarmSet || e.Kind == event.AlarmCleared
	if e.Class != event.Action && !isAboutAlarm && !b.eventFeed.hasRoom() {
		return
	}
	var properties amqp.Properties
	properties.SetDeliveryMode(amqp.Persistent)
	properties.SetTimestamp(uint64(e.Time.Unix()))
	properties.SetHeaders(e.Headers().AppendRaw(nil))
	b.eventFeed.add(ownMessage{
		vhost: b.EventVHost(),
		route: amqp.AppendRoute(nil, topology.EventExchange, string(e.Kind)), props: properties.Append(nil),
	})
}

// StartActor is who makes the change with which a broker starts. In a new data directory
// that is what the configuration asks for.
func StartActor(isNew bool) event.Actor {
	if isNew {
		return event.Actor{Way: event.Config}
	}
	return event.Itself("it has started")
}

// Announce tells the event exchange alone of something about the client's connection. It does not wait.
func (c *Client) Announce(kind event.Kind, name string, details ...amqp.Field) {
	c.broker.events.Record(event.Event{Kind: kind, Class: event.Notice, Actor: c.by, VHost: c.vhost.name, Name: name, Details: details})
}

// ConnectionName is what Introduce was given, or else where the client is.
func (c *Client) ConnectionName() string {
	if c.identity != nil && c.identity.Connection != "" {
		return c.identity.Connection
	}
	return c.by.From
}

// shownName keeps a token out of the log that a client has sent in place of its name.
func shownName(name string) string {
	if strings.HasPrefix(name, "eyJ") && strings.Count(name, ".") >= 2 { // a JWT
		return "(a token)"
	}
	return name
}
