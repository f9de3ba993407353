package ctl

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/model/event"
)

var eventListing = listing{
	defaults: "time event by via from vhost name messages details", others: "node why may_be_more",
	flags: func(f *pflag.FlagSet) {
		f.String("event", "", "only events of this `KIND`, or of its leading words, such as queue or queue.deleted")
		f.String("by", "", "only what this `USER` did")
		f.String("text", "", "only events that hold this `TEXT`")
		f.String("since", "", "only from this `TIME` on: 2026-03-01T12:00:00Z, or how long ago, such as 90m")
		f.String("before", "", "only before this `TIME`")
		f.Int("limit", 100, "show the latest `N`")
	},
}

var eventCommands = []command{
	listEventsCommand(),
	{name: "trace_on", summary: "Copy a virtual host's publishes and deliveries to amq.rabbitmq.trace, until trace_off or a restart", run: inVHost(func(c *call) error {
		c.banner(`Starting tracing for vhost "%s" ...`, c.vhost)
		return c.setTracing(true, "Trace enabled for vhost ")
	})},
	{name: "trace_off", summary: "Stop that", run: inVHost(func(c *call) error {
		c.banner(`Stopping tracing for vhost "%s" ...`, c.vhost)
		return c.setTracing(false, "Trace disabled for vhost ")
	})},
}

func (c *call) setTracing(on bool, success string) error {
	if err := c.putVHost(c.vhost, row{"tracing": mustJSON(on)}); err != nil {
		return err
	}
	c.succeedAsValue(success + c.vhost)
	return nil
}

func listEventsCommand() command {
	cmd := eventListing.command("list_events", "List who did what on all nodes, the oldest first. It covers all virtual hosts, or the one of -p")
	cmd.run = listEvents
	return cmd
}

func listEvents(c *call) error {
	columns, err := eventListing.choose(c.args)
	if err != nil {
		return err
	}
	query, err := c.eventQuery()
	if err != nil {
		return err
	}
	limit, _ := c.flags.GetInt("limit") // it is declared
	if limit < 1 {
		return usagef("--limit must be 1 or more")
	}
	c.banner("Listing events ...")
	all, err := c.fetchEvents(query, limit)
	if err != nil {
		return err
	}
	rows := make([]row, 0, len(all.Events))
	for _, e := range slices.Backward(all.Events) {
		rows = append(rows, c.eventRow(&e, columns))
	}
	if err := c.printRows(columns, rows); err != nil {
		return err
	}
	if all.More && !c.isQuiet() {
		c.warn("there are older events. Raise --limit to see them")
	}
	missing := all.Faults
	for _, node := range all.Unreachable {
		missing = append(missing, node+" does not answer")
	}
	if len(missing) > 0 {
		return failf(statusUnavailable, "The list is incomplete: %s", strings.Join(missing, "; "))
	}
	return nil
}

func (c *call) eventQuery() (url.Values, error) {
	query := url.Values{"event": {c.text("event")}, "by": {c.text("by")}, "text": {c.text("text")}}
	if c.flags.Changed("vhost") { // which may have been deleted
		query.Set("vhost", c.vhost)
	}
	for _, flag := range []string{"since", "before"} {
		when, err := c.when(flag)
		if err != nil {
			return nil, err
		}
		if when != nil {
			query.Set(flag, *when)
		}
	}
	return query, nil
}

// fetchEvents asks page by page.
func (c *call) fetchEvents(query url.Values, limit int) (all mgmtapi.Events, err error) {
	for {
		query.Set("limit", strconv.Itoa(min(limit-len(all.Events), mgmtapi.MaxEvents)))
		page, err := get[mgmtapi.Events](c, mgmtapi.EventsPath+"?"+query.Encode())
		if err != nil {
			return all, err
		}
		all.Events, all.More = append(all.Events, page.Events...), page.More
		all.Unreachable, all.Faults = union(all.Unreachable, page.Unreachable), union(all.Faults, page.Faults)
		if !page.More || len(all.Events) >= limit {
			return all, nil
		}
		query.Set("before", all.Events[len(all.Events)-1].Time.Format(time.RFC3339Nano))
	}
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// eventRow folds into a table's other cells what has no column of its own.
func (c *call) eventRow(e *event.Event, columns []column) row {
	r := extend(e, row{"may_be_more": mustJSON(e.MayBeMore), "details": mustJSON(e.Details)})
	if c.formatter == formatJSON {
		return r
	}
	r["time"] = mustJSON(e.Time.Format("2006-01-02T15:04:05.000000Z07:00"))
	if e.MayBeMore && !hasAny(columns, "may_be_more") {
		r["messages"] = mustJSON(r.text("messages") + "+")
	}
	details := e.Details
	if e.Why != "" && !hasAny(columns, "why") {
		details = slices.Concat(amqp.Table{event.Text("why", e.Why)}, details)
	}
	var words []string
	for _, f := range details {
		if value := string(mustJSON(f.Value)); value != "{}" && value != "[]" {
			words = append(words, f.Name+"="+value)
		}
	}
	r["details"] = mustJSON(strings.Join(words, " "))
	return r
}
