package ctl

import (
	"cmp"
	"encoding/json"
	"net/http"

	"github.com/spf13/pflag"

	"github.com/stowmq/stowmq/internal/amqp"
)

var (
	alterQueue = command{
		name: "alter_queue", usage: "QUEUE", flags: alterFlags,
		summary: "Change a queue's durability or arguments.\nIt keeps its messages, bindings and consumers",
		run:     inVHost(func(c *call) error { return alter(c, "queue", c.args[0]) }),
	}
	alterExchange = command{
		name: "alter_exchange", usage: "EXCHANGE", flags: alterFlags,
		summary: "Change an exchange's durability or arguments.\nIt keeps its bindings",
		run:     inVHost(func(c *call) error { return alter(c, "exchange", cmp.Or(c.args[0], "amq.default")) }),
	}
)

func alterFlags(f *pflag.FlagSet) {
	f.String("durable", "", "`true|false`: whether it survives a restart")
	f.String("arguments", "", "a `JSON` object of arguments to set; null removes one, and the others stay")
}

func alter(c *call, kind, name string) error {
	change := row{}
	if c.flags.Changed("durable") {
		durable := c.text("durable")
		if durable != "true" && durable != "false" {
			return usagef("--durable must be true or false")
		}
		change["durable"] = json.RawMessage(durable)
	}
	if c.flags.Changed("arguments") {
		var arguments amqp.Table
		if err := json.Unmarshal([]byte(c.text("arguments")), &arguments); err != nil {
			return usagef("--arguments is not a JSON object: %v", err)
		}
		change["arguments"] = mustJSON(arguments)
	}
	if len(change) == 0 {
		return usagef("nothing to change: give --durable, --arguments or both")
	}
	c.banner("Altering %s '%s' in vhost '%s' ...", kind, name, c.vhost)
	err := send(c, http.MethodPatch, path(kind+"s", c.vhost, name), change)
	if isMissing(err) {
		return failf(statusUsage, "No such %s was found", kind)
	}
	return err
}
