package ctl

import (
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/stowmq/stowmq/internal/version"
)

// builtInPlugins are RabbitMQ's plugins whose work the broker always does. So
// these commands need no broker, and change nothing.
var builtInPlugins = []string{
	"rabbitmq_auth_mechanism_ssl",
	"rabbitmq_consistent_hash_exchange",
	"rabbitmq_delayed_message_exchange",
	"rabbitmq_management",
	"rabbitmq_management_agent",
	"rabbitmq_prometheus",
	"rabbitmq_random_exchange",
	"rabbitmq_recent_history_exchange",
	"rabbitmq_web_dispatch",
}

var pluginCommands = []command{
	{
		name: "list", usage: "[PATTERN]", summary: "List the plugins that are built in", offline: true, run: listPlugins,
		flags: func(f *pflag.FlagSet) {
			f.BoolP("minimal", "m", false, "print only names")
			f.BoolP("enabled", "E", false, "has no effect, since all are enabled")
			f.BoolP("implicitly-enabled", "e", false, "has no effect, since all are enabled")
		},
	},
	{
		name: "enable", usage: "[PLUGIN...]", summary: "Succeed if the plugins are built in", offline: true, run: enablePlugins,
		flags: func(f *pflag.FlagSet) {
			modeFlags(f)
			f.Bool("all", false, "all that are built in")
		},
	},
	{name: "set", usage: "[PLUGIN...]", summary: "Like enable: the other built-in plugins stay enabled", offline: true, flags: modeFlags, run: reportEnabled},
	{name: "is_enabled", usage: "PLUGIN...", summary: "Succeed if the plugins are built in", offline: true, flags: modeFlags, run: reportEnabled},
	{name: "disable", usage: "PLUGIN...", summary: "Succeed if the plugins are not built in", offline: true, flags: modeFlags, run: disablePlugins},
}

func modeFlags(f *pflag.FlagSet) {
	f.Bool("offline", false, "has no effect, since no broker is needed")
	f.Bool("online", false, "has no effect, since no broker is needed")
}

func isBuiltIn(plugin string) bool { return slices.Contains(builtInPlugins, plugin) }

func listPlugins(c *call) error {
	expr := ".*"
	if len(c.args) > 0 {
		expr = c.args[0]
	}
	pattern, err := regexp.Compile(expr)
	if err != nil {
		return usagef("%v", err)
	}
	names := slices.DeleteFunc(slices.Clone(builtInPlugins), func(name string) bool { return !pattern.MatchString(name) })
	if c.formatter == formatJSON {
		plugins := []row{}
		for _, name := range names {
			plugins = append(plugins, row{
				"name": mustJSON(name), "version": mustJSON(version.RabbitMQ), "enabled": mustJSON("enabled"), "running": mustJSON(true),
			})
		}
		c.printJSON(mustJSON(row{"plugins": mustJSON(plugins)}))
		return nil
	}
	if !c.isSet("minimal") {
		c.banner(`Listing plugins with pattern "%s" ...`, expr)
		c.banner(" Configured: E = explicitly enabled; e = implicitly enabled\n | Status: * = built into %s\n |/", version.Product)
	}
	for _, name := range names {
		if c.isSet("minimal") {
			c.say("%s", name)
		} else {
			c.say("[E*] %-33s %s", name, version.RabbitMQ)
		}
	}
	return nil
}

func enablePlugins(c *call) error {
	if c.isSet("all") {
		c.args = append(c.args, builtInPlugins...)
	}
	if len(c.args) == 0 {
		return usagef("not enough arguments: name a plugin, or give --all")
	}
	return reportEnabled(c)
}

func reportEnabled(c *call) error {
	if lacking := slices.DeleteFunc(slices.Clone(c.args), isBuiltIn); len(lacking) > 0 {
		return failf(statusSoftware, "%s has no plugins, and these are not built in: %s", version.Product, strings.Join(lacking, ", "))
	}
	c.succeed("Built in and enabled: %s", strings.Join(c.args, ", "))
	return nil
}

func disablePlugins(c *call) error {
	if i := slices.IndexFunc(c.args, isBuiltIn); i >= 0 {
		return failf(statusSoftware, "%s is built in and cannot be disabled. To serve no HTTP, start the broker with --http-addr none.", c.args[i])
	}
	c.succeed("Not enabled: %s", strings.Join(c.args, ", "))
	return nil
}
