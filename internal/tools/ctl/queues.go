package ctl

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/spf13/pflag"

	"github.com/stowmq/stowmq/internal/mgmtapi"
)

// The pid of a queue is its name, and that of its owner or consumer is the connection's or the channel's.
var queueListing = listing{
	defaults: "name messages",
	others: `durable auto_delete exclusive arguments type state policy operator_policy effective_policy_definition
		messages_ready messages_unacknowledged messages_delayed messages_dlx busy_keys messages_persistent message_bytes message_bytes_ready
		message_bytes_unacknowledged message_bytes_persistent consumers exclusive_consumer_tag
		single_active_consumer_tag oldest_message_age_ms leader members online node lag
		memory consumer_capacity consumer_utilisation deduplication_ids duplicates_dropped first_offset next_offset consumer_lag segments
		messages_retained message_bytes_retained oldest_retained_age_ms retention_age_ms retention_bytes
		pid=name owner_pid exclusive_consumer_pid head_message_timestamp
		messages_ram messages_ready_ram messages_unacknowledged_ram message_bytes_ram disk_reads disk_writes`,
	flags: func(f *pflag.FlagSet) {
		f.Bool("online", false, "only the queues that a node serves")
		f.Bool("offline", false, "only those that none does")
		f.Bool("local", false, "only those that this node serves")
	},
	source: func(c *call) (string, error) {
		if c.timeout > 0 {
			c.banner("Timeout: %.1f seconds ...", c.timeout.Seconds())
		}
		return vhostSource("queues", "Listing queues for vhost %s ...")(c)
	},
	needs: func(c *call, chosen []column) string {
		needs := queueRefinementNeeds(c, chosen)
		if c.isSet("online") || c.isSet("offline") {
			needs += " state"
		}
		return needs
	},
	refine: func(c *call, chosen []column, rows []row) ([]row, error) {
		online, offline := c.isSet("online"), c.isSet("offline")
		return c.refineQueues(chosen, rows, func(isServed bool) bool {
			if c.isSet("local") {
				return isServed
			}
			return online == offline || online == isServed
		})
	},
}

var exchangeListing = listing{
	defaults: "name type", others: "durable auto_delete internal arguments policy messages_delayed",
	source: vhostSource("exchanges", "Listing exchanges for vhost %s ..."),
}

var queueCommands = []command{
	queueListing.command("list_queues", "List queues"),
	listing{
		defaults: "name", others: "durable auto_delete arguments pid=name state node",
		flags: func(f *pflag.FlagSet) {
			f.Bool("local", false, "only those of this node")
			f.Uint("queue-timeout", 0, "has no effect: a node that has not answered within 5 seconds is given up on")
		},
		source: vhostSource("queues", "Listing unresponsive queues for vhost %s ..."),
		needs:  func(c *call, chosen []column) string { return queueRefinementNeeds(c, chosen) + " messages" },
		refine: func(c *call, chosen []column, rows []row) ([]row, error) {
			rows = slices.DeleteFunc(rows, func(r row) bool { return !isAbsent(r.field("messages")) })
			return c.refineQueues(chosen, rows, func(bool) bool { return true })
		},
	}.command("list_unresponsive_queues", "List the queues whose figures no node gives"),
	exchangeListing.command("list_exchanges", "List exchanges"),
	listing{
		defaults: "source_name=source source_kind destination_name=destination destination_kind=destination_type routing_key arguments",
		source:   vhostSource("bindings", "Listing bindings for vhost %s..."),
		refine: func(_ *call, _ []column, rows []row) ([]row, error) {
			for _, r := range rows {
				r["source_kind"] = mustJSON("exchange")
			}
			return rows, nil
		},
	}.command("list_bindings", "List bindings"),
	alterQueue, alterExchange,
	{name: "purge_queue", usage: "QUEUE", summary: "Remove a queue's messages, but for those that consumers hold", run: inVHostOr(statusData, purgeQueue)},
	{
		name: "delete_queue", usage: "QUEUE", summary: "Delete a queue", run: inVHostOr(statusUsage, deleteQueue),
		flags: func(f *pflag.FlagSet) {
			f.BoolP("if-empty", "e", false, "only if it has no messages")
			f.BoolP("if-unused", "u", false, "only if it has no consumers")
			f.Bool("force", false, "has no effect, since no queue is protected")
		},
	},
}

// queueRefinementNeeds asks for no more than refineQueues reads, since a list's time goes with its fields.
func queueRefinementNeeds(c *call, chosen []column) string {
	needs := "name"
	if c.isSet("local") {
		needs += " state node"
	}
	if hasAny(chosen, "owner_pid") {
		needs += " exclusive"
	}
	return needs
}

// refineQueues keeps the queues that are wanted, by whether a node serves them and by --local.
func (c *call) refineQueues(chosen []column, rows []row, isWanted func(isServed bool) bool) ([]row, error) {
	rows = slices.DeleteFunc(rows, func(r row) bool { return !isWanted(r.text("state") != "down" && r.text("state") != "minority") })
	if c.isSet("local") {
		node, err := c.nodeName()
		if err != nil {
			return nil, err
		}
		rows = slices.DeleteFunc(rows, func(r row) bool { return r.text("node") != node })
	}
	if hasAny(chosen, "exclusive_consumer_tag", "exclusive_consumer_pid", "single_active_consumer_tag") {
		if err := c.addConsumers(rows); err != nil {
			return nil, err
		}
	}
	for _, r := range rows {
		if hasAny(chosen, "owner_pid") && r.text("exclusive") == "true" {
			detail, err := get[row](c, path("queues", c.vhost, r.text("name")))
			if ignoreMissing(err) != nil {
				return nil, err
			}
			r["owner_pid"] = detail.field("owner_pid_details.name")
		}
	}
	return rows, nil
}

// addConsumers asks once for all queues, since each question costs a walk over the connections.
func (c *call) addConsumers(queues []row) error {
	consumers, err := get[[]row](c, path("consumers", c.vhost))
	byName := make(map[string]row, len(queues))
	for _, q := range queues {
		byName[q.text("name")] = q
	}
	for _, k := range consumers {
		switch q := byName[k.text("queue.name")]; {
		case q == nil:
		case k.text("exclusive") == "true":
			q["exclusive_consumer_tag"], q["exclusive_consumer_pid"] = k.field("consumer_tag"), k.field("channel_details.name")
		case k.text("activity_status") == "single_active":
			q["single_active_consumer_tag"] = k.field("consumer_tag")
		}
	}
	return err
}

// explainQueue tells a missing queue, which is the first argument, from one whose
// node is down. The API answers 404 for both.
func (c *call) explainQueue(err error) error { return c.explainQueueAs(statusUsage, err) }

// explainQueueAs is explainQueue with the exit status, which in rabbitmqctl varies by command.
func (c *call) explainQueueAs(status int, err error) error {
	if !isMissing(err) {
		return err
	}
	if _, lookup := get[row](c, path("queues", c.vhost, c.args[0])+"?columns=name"); isMissing(lookup) {
		return failf(status, "No such queue was found")
	}
	return err
}

func purgeQueue(c *call) error {
	c.banner("Purging queue '%s' in vhost '%s' ...", c.args[0], c.vhost)
	return c.explainQueueAs(statusData, c.delete(path("queues", c.vhost, c.args[0], "contents")))
}

func deleteQueue(c *call) error {
	c.banner("Deleting queue '%s' on vhost '%s' ...", c.args[0], c.vhost)
	query := fmt.Sprintf("?if-empty=%t&if-unused=%t", c.isSet("if-empty"), c.isSet("if-unused"))
	r, err := c.do(http.MethodDelete, path("queues", c.vhost, c.args[0])+query, nil, nil)
	if err != nil {
		return c.explainQueue(err)
	}
	c.succeed("Queue was successfully deleted with %s ready messages", r.header.Get(mgmtapi.MessageCountHeader))
	return nil
}
