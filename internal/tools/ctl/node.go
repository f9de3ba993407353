package ctl

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/version"
)

var nodeCommands = []command{
	{name: "status", summary: "Show the broker's version, alarms, resources, totals and listeners", run: printStatus},
	{name: "listeners", summary: "List the listeners", run: withStatus(func(c *call, s *mgmtapi.Status) {
		printEach(c, "listeners", s.Listeners, describeListener)
	})},
	{name: "alarms", summary: "List the alarms", run: withStatus(func(c *call, s *mgmtapi.Status) {
		printEach(c, "alarms", s.Alarms, describeAlarm)
	})},
	{name: "version", summary: "Print the RabbitMQ version that this tool follows", offline: true, run: func(c *call) error {
		c.say("%s", version.RabbitMQ)
		return nil
	}},
	{name: "server_version", summary: "Print the RabbitMQ version that the broker follows", run: withStatus(func(c *call, s *mgmtapi.Status) {
		c.say("%s", s.RabbitMQVersion)
	})},
	{name: "set_cluster_name", usage: "NAME", summary: "Name the cluster", run: func(c *call) error {
		c.banner("Setting cluster name to %s ...", c.args[0])
		return put(c, path("cluster-name"), map[string]string{"name": c.args[0]})
	}},
	listing{
		defaults: "name state", others: "stability provided_by desc",
		source: brokerSource("feature-flags", "Listing feature flags ..."),
	}.command("list_feature_flags", "List feature flags"),
	{name: "enable_feature_flag", usage: "FLAG", summary: "Succeed for all, and for a flag that is listed: they are always enabled", run: enableFeatureFlag},
	{name: "await_startup", summary: "Wait until the broker serves", timeout: 5 * time.Minute, offline: true, run: awaitStartup},
	{
		name: "wait", usage: "[PID_FILE]", summary: "Wait until the broker serves.\n\nThe broker writes no pid file, so none is read",
		timeout: 10 * time.Second, offline: true, run: waitForProcess,
		flags: func(f *pflag.FlagSet) { f.Uint32P("pid", "P", 0, "fail as soon as process `N` is gone") },
	},
	{name: "shutdown", summary: "Stop the broker, and wait until it has exited", timeout: 5 * time.Minute, flags: shutdownFlags, run: shutDown},
	{name: "stop", usage: "[PID_FILE]", summary: "The same as shutdown", timeout: 5 * time.Minute, flags: shutdownFlags, run: shutDown},
}

func describeAlarm(a mgmtapi.Alarm) string { return a.Resource + " alarm on node " + a.Node }

func (c *call) status() (mgmtapi.Status, error) {
	return get[mgmtapi.Status](c, path("stowmq", "status"))
}

func withStatus(show func(*call, *mgmtapi.Status)) func(*call) error {
	return func(c *call) error {
		s, err := c.status()
		if err == nil {
			show(c, &s)
		}
		return err
	}
}

// checkNode keeps a command that is meant for another machine from acting here.
func (c *call) checkNode() error {
	s, err := c.status()
	if err != nil {
		return err
	}
	if c.node != s.Node && slices.Contains(s.Nodes, c.node) {
		return failf(statusUnavailable, "This tool has reached node %s. To reach %s, give its --data-dir, on its host.", s.Node, c.node)
	}
	hostOf := func(node string) string {
		_, host, _ := strings.Cut(node, "@")
		return strings.ToLower(host)
	}
	ours, _ := os.Hostname() // if it is unknown, the other names are left
	for _, host := range []string{"", "localhost", "127.0.0.1", strings.ToLower(ours), hostOf(s.Node)} {
		// Either name may be the other with a domain.
		if asked := hostOf(c.node); strings.HasPrefix(asked+".", host+".") || strings.HasPrefix(host+".", asked+".") {
			return nil
		}
	}
	return failf(statusUnavailable, "Node %s is on another host. This tool reaches only the local broker, %s.", c.node, s.Node)
}

func printEach[T any](c *call, key string, items []T, describe func(T) string) {
	if c.formatter == formatJSON {
		c.printJSON(mustJSON(map[string][]T{key: items}))
		return
	}
	for _, item := range items {
		c.say("%s", describe(item))
	}
	if len(items) == 0 {
		c.banner("(none)")
	}
}

func (c *call) section(title string) { c.say("\n%s\n", title) }

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

func printStatus(c *call) error {
	if c.formatter == formatJSON {
		raw, err := get[json.RawMessage](c, path("stowmq", "status"))
		if err == nil {
			c.printJSON(raw)
		}
		return err
	}
	s, err := c.status()
	if err != nil {
		return err
	}
	c.banner("Status of node %s ...", s.Node)
	c.say("Runtime\n\nOS PID: %d\nUptime (seconds): %d", s.PID, s.Uptime/1000)
	c.say("Product name: %s\nProduct version: %s\nRabbitMQ version: %s\nNode name: %s", version.Product, s.Version, s.RabbitMQVersion, s.Node)
	c.section("Plugins")
	for _, name := range builtInPlugins {
		c.say(" * %s", name)
	}
	c.section("Data directory")
	c.say("Node data directory: %s", s.DataDir)
	c.section("Alarms")
	printEach(c, "alarms", s.Alarms, describeAlarm)
	c.section("Memory")
	c.say("Total memory used: %s\nMemory high watermark: %s", size(s.MemoryUsed), size(s.MemoryLimit))
	c.section("File Descriptors")
	c.say("Total: %d, limit: %d", s.Descriptors, s.DescriptorLimit)
	c.section("Free Disk Space")
	c.say("Low free disk space watermark: %s\nFree disk space: %s", size(s.DiskFreeLimit), size(s.DiskFree))
	c.section("Totals")
	c.say("Connection count: %d\nQueue count: %d\nVirtual host count: %d\nMessage count: %d",
		s.Totals.Connections, s.Totals.Queues, s.Totals.VHosts, s.Totals.Messages)
	c.section("Listeners")
	printEach(c, "listeners", s.Listeners, describeListener)
	return nil
}

func enableFeatureFlag(c *call) error {
	c.banner(`Enabling feature flag "%s" ...`, c.args[0])
	if c.args[0] == "all" {
		_, err := c.status()
		return err
	}
	return put(c, path("feature-flags", c.args[0], "enable"), row{})
}
