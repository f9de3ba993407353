package ctl

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/stowmq/stowmq/internal/mgmtapi"
)

var foundColumns = listing{
	defaults: "queue state arrived_at ended_at deliveries deaths id",
	others:   "vhost node offset matched reason waiting_for due_at delayed_exchange exchange routing_key message_id correlation_id payload_bytes",
}

var findCommand = command{
	name: "find_message", usage: "ID [COLUMN...]", run: findMessage,
	summary: foundColumns.withColumns("List the copies of a message in all queues, the oldest first.\n\n" +
		"ID is a message_id, a correlation_id, or the value of the header that a queue names with x-id-header. " +
		"It exits with 69 if it could not look everywhere"),
	flags: func(f *pflag.FlagSet) { f.Bool("all-vhosts", false, "look in all virtual hosts") },
}

func findMessage(c *call) error {
	id, chosen := c.args[0], c.args[1:]
	if id == "" {
		return usagef("the id cannot be empty")
	}
	isEverywhere := c.isSet("all-vhosts")
	if isEverywhere && len(chosen) == 0 {
		chosen = append([]string{"vhost"}, strings.Fields(foundColumns.defaults)...)
	}
	columns, err := foundColumns.choose(chosen)
	if err != nil {
		return err
	}
	target, where := path("messages"), "all vhosts"
	if !isEverywhere {
		if err := c.needVHost(c.vhost); err != nil {
			return err
		}
		target, where = path("messages", c.vhost), "vhost '"+c.vhost+"'"
	}
	c.banner("Finding '%s' in %s ...", id, where)
	r, err := c.do(http.MethodGet, target+"?"+url.Values{"id": {id}}.Encode(), nil, nil)
	if err != nil {
		return err
	}
	var copies []mgmtapi.FoundMessage
	if err := json.Unmarshal(r.body, &copies); err != nil {
		return err
	}
	if c.formatter == formatJSON && len(c.args) == 1 {
		c.printJSON(r.body)
	} else if err := c.printRows(columns, c.foundRows(copies, columns)); err != nil {
		return err
	}
	if why := r.header.Get(mgmtapi.IncompleteHeader); why != "" {
		return failf(statusUnavailable, "The list is incomplete. %s", why)
	}
	if len(copies) == 0 {
		c.banner("No queue has a message with that id. A queue remembers finished messages only if it has retention.")
	}
	return nil
}

// foundRows folds into a table's cells what has no column of its own.
func (c *call) foundRows(copies []mgmtapi.FoundMessage, columns []column) []row {
	rows := make([]row, len(copies))
	for i, m := range copies {
		r := extend(m, nil)
		rows[i] = r
		if c.formatter == formatJSON {
			continue
		}
		if m.DelayedExchange != "" && !hasAny(columns, "delayed_exchange") {
			r["queue"] = mustJSON("(exchange " + m.DelayedExchange + ")")
		}
		for field, t := range map[string]time.Time{"arrived_at": m.ArrivedAt, "due_at": m.DueAt, "ended_at": m.EndedAt} {
			if !t.IsZero() {
				r[field] = mustJSON(t.Format("2006-01-02T15:04:05.000Z07:00"))
			}
		}
		r["deaths"] = mustJSON(strings.Join(linesOf(m.Deaths, describeDeath), ", "))
	}
	return rows
}

func describeDeath(d mgmtapi.Death) string {
	if d.Count > 1 {
		return fmt.Sprintf("%s in %s (%d times)", d.Reason, d.Queue, d.Count)
	}
	return d.Reason + " in " + d.Queue
}
