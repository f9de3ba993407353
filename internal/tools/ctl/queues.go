package ctl

import (
	"fmt"
	"net/http"

	"github.com/spf13/pflag"
)

var queueCommands = []command{
	listing{
		defaults: "name messages",
		others: `durable auto_delete exclusive arguments type state policy operator_policy effective_policy_definition
			messages_ready messages_unacknowledged messages_delayed messages_dlx busy_keys messages_persistent message_bytes message_bytes_ready
			message_bytes_unacknowledged message_bytes_persistent consumers exclusive_consumer_tag
			single_active_consumer_tag oldest_message_age_ms leader members online node lag
			memory consumer_capacity consumer_utilisation deduplication_ids duplicates_dropped`,
		source: func(c *call) (string, error) {
			if c.timeout > 0 {
				c.banner("Timeout: %.1f seconds ...", c.timeout.Seconds())
			}
			return vhostSource("queues", "Listing queues for vhost %s ...")(c)
		},
	}.command("list_queues", "List queues"),
	listing{
		defaults: "name type", others: "durable auto_delete internal arguments policy messages_delayed",
		source: vhostSource("exchanges", "Listing exchanges for vhost %s ..."),
	}.command("list_exchanges", "List exchanges"),
	listing{
		defaults: "source_name=source source_kind destination_name=destination destination_kind=destination_type routing_key arguments",
		source:   vhostSource("bindings", "Listing bindings for vhost %s..."),
		complete: func(r row) { r["source_kind"] = mustJSON("exchange") },
	}.command("list_bindings", "List bindings"),
	alterQueue, alterExchange,
	{name: "purge_queue", usage: "QUEUE", summary: "Remove a queue's ready messages", run: inVHost(purgeQueue)},
	{
		name: "delete_queue", usage: "QUEUE", summary: "Delete a queue", run: inVHost(deleteQueue),
		flags: func(f *pflag.FlagSet) {
			f.BoolP("if-empty", "e", false, "only if it has no messages")
			f.BoolP("if-unused", "u", false, "only if it has no consumers")
		},
	},
}

// explainQueue tells a missing queue, which is the first argument, from one whose
// node is down. The API answers 404 for both.
func (c *call) explainQueue(err error) error {
	if !isMissing(err) {
		return err
	}
	if _, lookup := get[row](c, path("queues", c.vhost, c.args[0])+"?columns=name"); isMissing(lookup) {
		return failf(statusUsage, "No such queue was found")
	}
	return err
}

func purgeQueue(c *call) error {
	c.banner("Purging queue '%s' in vhost '%s' ...", c.args[0], c.vhost)
	return c.explainQueue(c.delete(path("queues", c.vhost, c.args[0], "contents")))
}

func deleteQueue(c *call) error {
	c.banner("Deleting queue '%s' on vhost '%s' ...", c.args[0], c.vhost)
	query := fmt.Sprintf("?if-empty=%t&if-unused=%t", c.isSet("if-empty"), c.isSet("if-unused"))
	r, err := c.do(http.MethodDelete, path("queues", c.vhost, c.args[0])+query, nil, nil)
	if err != nil {
		return c.explainQueue(err)
	}
	c.succeed("Queue was successfully deleted with %s ready messages", r.header.Get("X-Message-Count"))
	return nil
}
