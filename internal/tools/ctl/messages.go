package ctl

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/spf13/pflag"
)

var browseColumns = listing{
	defaults: "id origin=last_death.queue reason=last_death.reason routing_key payload_bytes payload",
	others: `exchange redelivered first_origin=first_death.queue first_reason=first_death.reason
		state arrived_at retry_at ended_at message_id=properties.message_id headers=properties.headers properties payload_encoding`,
}

var messageCommands = []command{
	findCommand,
	{
		name: "browse_queue", usage: "QUEUE [COLUMN...]", run: inVHost(browseQueue),
		summary: browseColumns.withColumns("List or search a queue's messages, with no effect on them"),
		flags: func(f *pflag.FlagSet) {
			f.String("search", "", "only those that have `TEXT` in a property, a header or the body")
			f.String("state", "", "only those in `STATES`, with commas between: ready, waiting, retained, all, or an outcome such as acked")
			f.String("since", "", "only those that arrived, or if retained ended, from `WHEN` on: 2026-03-01T12:00:00Z, or how long ago, such as 1h")
			f.String("until", "", "and no later than `WHEN`")
			f.Uint64("offset", 0, "skip the first `N` messages")
			f.Uint64("count", 20, "list at most `N` messages")
			f.Uint64("truncate", 200, "show at most `BYTES` of each payload")
			f.String("encoding", "auto", "`NAME` for payloads: base64, or auto for text where it is UTF-8")
		},
	},
	{name: "peek", usage: "QUEUE POSITION", summary: "Show one ready message, with no effect on it. The first has position 1", run: inVHost(peek)},
	{
		name: "remove_message", usage: "QUEUE ID", run: inVHost(removeMessage),
		summary: "Remove the ready or waiting message that browse_queue shows with an id",
		flags: func(f *pflag.FlagSet) {
			f.String("to", "", "move it to the end of `QUEUE` instead")
			f.Bool(dryRunFlag, false, "check that it can be done, and change nothing")
		},
	},
	replayCommand,
	{
		name: "redrive_queue", usage: "QUEUE", timeout: noTimeout, run: inVHost(redriveQueue),
		summary: "Move dead letters back to the queues that they died in.\n\n" +
			"There is no timeout unless one is given. It exits with 65 if any that match had to stay",
		flags: func(f *pflag.FlagSet) {
			f.String("count", "", "move at most `N` messages")
			f.String("origin", "", "only those that died in `QUEUE`")
			f.String("reason", "", "only those that died for `REASON`: rejected, expired, maxlen or delivery_limit")
			f.String("id", "", "only the message that browse_queue shows with this `ID`")
			f.String("death", "", "go by `WHICH` of a message's deaths: last (the default) or first")
		},
	},
}

func browseQueue(c *call) error {
	columns, err := browseColumns.choose(c.args[1:])
	if err != nil {
		return err
	}
	query := url.Values{"details": {"true"}}
	for _, flag := range []string{"offset", "count", "truncate", "encoding", "search", "state"} {
		query.Set(flag, c.text(flag))
	}
	for _, flag := range []string{"since", "until"} {
		when, err := c.when(flag)
		if err != nil {
			return err
		}
		if when != nil {
			query.Set(flag, *when)
		}
	}
	if len(c.args) == 1 && c.flags.Changed("state") {
		columns = slices.Insert(slices.Clone(columns), 1, columnsOf("state")...)
	}
	c.banner("Browsing queue '%s' in vhost '%s' ...", c.args[0], c.vhost)
	rows, err := get[[]row](c, path("queues", c.vhost, c.args[0], "messages")+"?"+query.Encode())
	if err != nil {
		return c.explainMessages(err)
	}
	return c.printRows(columns, rows)
}

func removeMessage(c *call) error {
	name, id, to := c.args[0], c.args[1], c.text("to")
	query, outcome := url.Values{}, "removed"
	if c.flags.Changed("to") {
		query.Set("to", to)
		outcome = "moved to queue '" + to + "'"
	}
	verb := "was"
	if c.isSet(dryRunFlag) {
		query.Set("dry_run", "true")
		verb = "would be"
	}
	c.banner("Removing message %s from queue '%s' in vhost '%s' ...", id, name, c.vhost)
	if err := c.delete(path("queues", c.vhost, name, "messages", id) + "?" + query.Encode()); err != nil {
		return explainMessageRefusal(err)
	}
	c.succeed("The message %s %s", verb, outcome)
	return nil
}

// explainMessageRefusal keeps the broker's words, which say whether a queue or a message is missing.
func explainMessageRefusal(err error) error {
	switch {
	case hasStatus(err, http.StatusBadRequest):
		return usagef("%s", err.Error())
	case isMissing(err), hasStatus(err, http.StatusConflict):
		return failf(statusData, "%s", err.Error())
	}
	return err
}

func peek(c *call) error {
	position, err := strconv.ParseUint(c.args[1], 10, 63)
	if err != nil || position == 0 {
		return usagef("position value must be a positive integer")
	}
	c.banner("Peeking at queue %s at position %d ...", c.args[0], position)
	query := url.Values{"offset": {strconv.FormatUint(position-1, 10)}, "count": {"1"}, "truncate": {"64"}}
	found, err := get[[]struct {
		Exchange, Payload json.RawMessage
		RoutingKey        string `json:"routing_key"`
		Encoding          string `json:"payload_encoding"`
		Properties        row
	}](c, path("queues", c.vhost, c.args[0], "messages")+"?"+query.Encode())
	if err != nil {
		return c.explainQueueAs(statusUnavailable, err)
	}
	if len(found) == 0 {
		return failf(statusUnavailable, "Target queue does not have a message at that position")
	}
	m := found[0]
	fields := row{"payload (max 64 bytes)": m.Payload, "exchange": m.Exchange, "routing_keys": mustJSON([]string{m.RoutingKey})}
	if m.Encoding == "base64" {
		fields["payload_encoding"] = mustJSON(m.Encoding)
	}
	var headers row
	_ = json.Unmarshal(m.Properties["headers"], &headers) // a message need have none
	delete(m.Properties, "headers")
	maps.Copy(fields, m.Properties)
	for name, value := range headers {
		fields["header."+name] = value
	}
	if c.formatter == formatJSON {
		c.printResult(row{"message": mustJSON(fields)})
		return nil
	}
	var rows []row
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		rows = append(rows, row{"keys": mustJSON(key), "values": fields[key]})
	}
	return c.printRows(columnsOf("keys values"), rows)
}

// reasonsToStay are the reasons why a redrive leaves a message. An obstacle is one that
// the caller has not asked for.
var reasonsToStay = []struct {
	field, text string
	isObstacle  bool
}{
	{"not_matching", "not matching", false},
	{"no_death", "not dead letters", false},
	{"queue_gone", "their queue does not exist", true},
	{"queue_full", "their queue is full", true},
	{"queue_unreachable", "their queue did not confirm", true},
	{"not_permitted", "not permitted", true},
	{"damaged", "unreadable", true},
}

func redriveQueue(c *call) error {
	filter := make(map[string]string)
	for _, flag := range []string{"count", "origin", "reason", "id", "death"} {
		if c.flags.Changed(flag) {
			filter[flag] = c.text(flag)
		}
	}
	if count, given := filter["count"]; given {
		if _, err := strconv.ParseUint(count, 10, 63); err != nil {
			return usagef("the count must be a number of messages")
		}
	}
	c.banner("Redriving queue '%s' in vhost '%s' ...", c.args[0], c.vhost)
	r, err := c.do(http.MethodPost, path("queues", c.vhost, c.args[0], "redrive"), nil, mustJSON(filter))
	if err != nil {
		return c.explainMessages(err)
	}
	var counts map[string]int64
	if err := json.Unmarshal(r.body, &counts); err != nil {
		return err
	}
	asText := c.formatter != formatJSON
	if asText {
		c.say("Moved: %d", counts["moved"])
	} else {
		c.printJSON(r.body)
	}
	var stuck int64
	for _, stay := range reasonsToStay {
		if n := counts[stay.field]; n > 0 && asText {
			c.say("Left, %s: %d", stay.text, n)
		}
		if stay.isObstacle {
			stuck += counts[stay.field]
		}
	}
	switch {
	case stuck > 0:
		return failf(statusData, "%d of the messages could not be moved, and are where they were", stuck)
	case filter["id"] != "" && counts["moved"] == 0:
		return failf(statusData, "No ready dead letter matches that id")
	}
	return nil
}

func (c *call) explainMessages(err error) error {
	if hasStatus(err, http.StatusBadRequest) {
		return usagef("%s", err.Error())
	}
	return c.explainQueue(err)
}
