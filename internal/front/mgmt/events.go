package mgmt

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/model/event"
)

const defaultEvents = 100

var (
	eventsService  = service[event.Query, mgmtapi.Events]{"mgmt.events", (*API).ownEvents}
	tracingService = service[tracing, bool]{"mgmt.tracing", func(a *API, t tracing) bool { return a.Broker.SetTracing(t.VHost, t.On) }}
)

func (a *API) ownEvents(q event.Query) (own mgmtapi.Events) {
	var faults []error
	own.Events, faults = a.Broker.Events().List(q)
	for _, fault := range faults {
		own.Faults = append(own.Faults, a.Config.NodeName+": "+fault.Error())
	}
	return own
}

func listEvents(c *call) error {
	limit, badLimit := c.amount("limit", defaultEvents)
	since, badSince := c.instant("since")
	before, badBefore := c.instant("before")
	if err := cmp.Or(badLimit, badSince, badBefore); err != nil {
		return err
	}
	if limit < 1 || limit > mgmtapi.MaxEvents {
		return badRequest("limit must be from 1 to %d. For older events, pass the time of the last as before", mgmtapi.MaxEvents)
	}
	answers, silent := eventsService.poll(c, event.Query{
		Kind: c.query.Get("event"), VHost: c.query.Get("vhost"), User: c.query.Get("by"), Text: c.query.Get("text"),
		Since: since, Before: before, Limit: int(limit) + 1,
	})
	all := mgmtapi.Events{Events: []event.Event{}, Unreachable: orEmpty(silent), Faults: []string{}}
	for _, own := range answers {
		all.Events, all.Faults = append(all.Events, own.Events...), append(all.Faults, own.Faults...)
	}
	all.More = len(all.Events) > int(limit)
	all.Events = event.Latest(all.Events, int(limit))
	return c.send(http.StatusOK, all)
}

type tracing struct {
	VHost string
	On    bool
}

// setTracing acts on every node that answers. One that is silent may be cut off and go on tracing.
// Tools send "tracing": false with every PUT, so that alone must not fail while a node is down.
func (c *call) setTracing(vhost string, on bool) error {
	answers, silent := tracingService.poll(c, tracing{vhost, on})
	changed := slices.Contains(answers, true)
	if changed {
		e := event.Event{Kind: event.TracingStopped, VHost: vhost, Details: amqp.Table{event.List("unreachable_nodes", silent)}}
		if on {
			e.Kind = event.TracingStarted
		}
		c.record(e)
	}
	if !on && len(silent) > 0 && (changed || c.isOperator) {
		return unavailable("Tracing is off on the nodes that answer. These do not, and may go on until they restart or are told again: " + strings.Join(silent, ", "))
	}
	return nil
}
