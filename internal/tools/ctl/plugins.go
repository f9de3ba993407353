package ctl

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/version"
)

// The broker always does the work of the built-in plugins, so these commands need
// none. One that runs notes which plugins are no longer asked for, and those are
// listed as RabbitMQ lists a plugin that another depends on. Tools that disable
// whatever they were not told to enable then find their work done.
var pluginCommands = []command{
	{
		name: "list", usage: "[PATTERN]", summary: "List the plugins that are built in", offline: true, run: listPlugins,
		flags: func(f *pflag.FlagSet) {
			f.BoolP("minimal", "m", false, "print only names")
			f.BoolP("verbose", "v", false, "has no effect")
			f.BoolP("enabled", "E", false, "leave out those that have been disabled")
			f.BoolP("implicitly-enabled", "e", false, "has no effect, since all are at work")
		},
	},
	{name: "enable", usage: "[PLUGIN...]", summary: "Succeed if the plugins are built in", offline: true, flags: changeFlags, run: enablePlugins},
	{name: "disable", usage: "[PLUGIN...]", summary: "List built-in plugins as implicitly enabled. They go on working", offline: true, flags: changeFlags, run: disablePlugins},
	{name: "set", usage: "[PLUGIN...]", summary: "Like enable: the other built-in plugins stay enabled", offline: true, flags: modeFlags, run: func(c *call) error {
		return c.enablePlugins(c.args, statusData)
	}},
	{name: "is_enabled", usage: "PLUGIN...", summary: "Succeed if the plugins are built in", offline: true, flags: modeFlags, run: func(c *call) error {
		if err := needBuiltIn(c.args, statusUnavailable); err != nil {
			return err
		}
		c.succeed("Built in and enabled: %s", strings.Join(c.args, ", "))
		return nil
	}},
}

func modeFlags(f *pflag.FlagSet) {
	offlineFlag(f)
	f.Bool("online", false, "has no effect, since no broker is needed")
}

func changeFlags(f *pflag.FlagSet) {
	modeFlags(f)
	f.Bool("all", false, "all that are built in")
}

func isBuiltIn(plugin string) bool { return slices.Contains(mgmtapi.BuiltInPlugins, plugin) }

var pluginChoicePath = path("stowmq", "plugins")

// disabledPlugins returns none, and false, if there is no broker to ask.
func (c *call) disabledPlugins() (names []string, hasBroker bool, err error) {
	var choice mgmtapi.PluginChoice
	err = c.reachNode()
	if err == nil {
		err = c.read(pluginChoicePath, &choice)
	}
	if errors.Is(err, errNotRunning) || errors.Is(err, errDenied) || isMissing(err) {
		return nil, false, nil
	}
	return choice.Disabled, err == nil, err
}

// notePlugins tells a broker that runs whether these plugins are now disabled.
func (c *call) notePlugins(names []string, areDisabled bool) error {
	before, hasBroker, err := c.disabledPlugins()
	if !hasBroker {
		return err
	}
	after := slices.DeleteFunc(slices.Clone(mgmtapi.BuiltInPlugins), func(name string) bool {
		if slices.Contains(names, name) {
			return !areDisabled
		}
		return !slices.Contains(before, name)
	})
	if slices.Equal(before, after) {
		return nil
	}
	return put(c, pluginChoicePath, mgmtapi.PluginChoice{Disabled: after})
}

func listPlugins(c *call) error {
	expr := ".*"
	if len(c.args) > 0 {
		expr = c.args[0]
	}
	pattern, err := regexp.Compile(expr)
	if err != nil {
		return usagef("%v", err)
	}
	disabled, _, err := c.disabledPlugins()
	if err != nil {
		return err
	}
	names := slices.DeleteFunc(slices.Clone(mgmtapi.BuiltInPlugins), func(name string) bool {
		return !pattern.MatchString(name) || c.isSet("enabled") && slices.Contains(disabled, name)
	})
	state := func(name string) (mark, word string) {
		if slices.Contains(disabled, name) {
			return "e", "implicit"
		}
		return "E", "enabled"
	}
	if c.formatter == formatJSON {
		plugins := []row{}
		for _, name := range names {
			_, word := state(name)
			plugins = append(plugins, row{
				"name": mustJSON(name), "version": mustJSON(version.RabbitMQ), "running_version": mustJSON(version.RabbitMQ),
				"enabled": mustJSON(word), "running": mustJSON(true),
			})
		}
		c.printJSON(mustJSON(row{"plugins": mustJSON(plugins), "status": mustJSON("running"), "format": mustJSON("normal")}))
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
			mark, _ := state(name)
			c.say("[%s*] %-33s %s", mark, name, version.RabbitMQ)
		}
	}
	return nil
}

// namedPlugins returns those of the arguments and of --all.
func (c *call) namedPlugins() ([]string, error) {
	if c.isSet("all") {
		return append(c.args, mgmtapi.BuiltInPlugins...), nil
	}
	if len(c.args) == 0 {
		return nil, usagef("not enough arguments: name a plugin, or give --all")
	}
	return c.args, nil
}

func needBuiltIn(names []string, status int) error {
	if lacking := slices.DeleteFunc(slices.Clone(names), isBuiltIn); len(lacking) > 0 {
		return failf(status, "%s has no plugins, and these are not built in: %s", version.Product, strings.Join(lacking, ", "))
	}
	return nil
}

func enablePlugins(c *call) error {
	names, err := c.namedPlugins()
	if err != nil {
		return err
	}
	return c.enablePlugins(names, statusSoftware)
}

func (c *call) enablePlugins(names []string, statusIfLacking int) error {
	if err := needBuiltIn(names, statusIfLacking); err != nil {
		return err
	}
	if err := c.notePlugins(names, false); err != nil {
		return err
	}
	c.succeed("Built in and enabled: %s", strings.Join(names, ", "))
	return nil
}

func disablePlugins(c *call) error {
	names, err := c.namedPlugins()
	if err != nil {
		return err
	}
	if slices.Contains(names, "rabbitmq_management") && !c.servesNoHTTP() {
		// Whoever asks for this wants a port closed, and must not be told that it is.
		return failf(statusSoftware, "rabbitmq_management is built in and cannot be disabled. To serve no HTTP, start the broker with --http-addr none.")
	}
	if err := c.notePlugins(names, true); err != nil {
		return err
	}
	if builtIn := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !isBuiltIn(name) || name == mgmtapi.EventPlugin }); len(builtIn) > 0 {
		c.warn("these are built in, and go on working: " + strings.Join(builtIn, ", "))
	}
	c.succeed("Not enabled: %s", strings.Join(names, ", "))
	return nil
}

// servesNoHTTP is false if that cannot be known.
func (c *call) servesNoHTTP() bool {
	if c.reachNode() != nil {
		return false
	}
	s, err := c.status()
	return err == nil && !slices.ContainsFunc(s.Listeners, func(l mgmtapi.Listener) bool { return l.Protocol == "http" || l.Protocol == "https" })
}
