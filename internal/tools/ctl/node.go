package ctl

import (
	"net/http"
	"slices"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/stowmq/stowmq/internal/mgmtapi"
)

var nodeCommands = []command{
	{name: "status", summary: "Show the broker's version, alarms, resources, totals and listeners", flags: unitFlag(""), run: printStatus},
	{name: "listeners", summary: "List the listeners", run: withStatus(func(c *call, s *mgmtapi.NodeStatus) {
		listeners := viewListeners(s.Listeners)
		c.printResultLines(linesOf(listeners, listenerView.String), row{"listeners": mustJSON(listeners)})
	})},
	{name: "alarms", summary: "List the alarms of all nodes", run: withStatus(printAlarms)},
	{name: "server_version", summary: "Print the RabbitMQ version that the broker follows", run: withStatus(func(c *call, s *mgmtapi.NodeStatus) {
		c.printValue(s.RabbitMQVersion, row{"value": mustJSON(s.RabbitMQVersion)})
	})},
	{name: "set_cluster_name", usage: "NAME", summary: "Name the cluster", run: func(c *call) error {
		c.banner("Setting cluster name to %s ...", c.args[0])
		return put(c, path("cluster-name"), map[string]string{"name": c.args[0]})
	}},
	listing{
		defaults: "name state", others: "stability provided_by desc doc_url",
		source: brokerSource("feature-flags", "Listing feature flags ..."),
	}.command("list_feature_flags", "List feature flags"),
	{
		name: "enable_feature_flag", usage: "FLAG", summary: "Succeed for all, and for a flag that is listed: they are always enabled", run: enableFeatureFlag,
		flags: func(f *pflag.FlagSet) {
			f.BoolP("opt-in", "o", false, "has no effect")
			f.BoolP("experimental", "e", false, "has no effect")
		},
	},
	listing{
		defaults: "name deprecation_phase state", others: "provided_by desc doc_url",
		flags: func(f *pflag.FlagSet) { f.Bool("used", false, "only those that are in use") },
		source: func(c *call) (string, error) {
			c.banner("Listing deprecated features ...")
			if c.isSet("used") {
				return path("deprecated-features", "used"), nil
			}
			return path("deprecated-features"), nil
		},
	}.command("list_deprecated_features", "List deprecated features"),
}

func (c *call) status() (mgmtapi.NodeStatus, error) {
	return get[mgmtapi.NodeStatus](c, path("stowmq", "status"))
}

func withStatus(show func(*call, *mgmtapi.NodeStatus)) func(*call) error {
	return func(c *call) error {
		s, err := c.status()
		if err == nil {
			show(c, &s)
		}
		return err
	}
}

// listenerView has the members that rabbitmqctl prints beside those of the API.
type listenerView struct {
	mgmtapi.Listener
	Interface string `json:"interface"`
	Purpose   string `json:"purpose"`
}

var purposes = map[string]string{
	"amqp": "AMQP 0-9-1 and AMQP 1.0", "amqp/ssl": "AMQP 0-9-1 and AMQP 1.0 over TLS", "http": "HTTP API", "https": "HTTP API over TLS (HTTPS)",
	"http/prometheus": "Prometheus exporter API over HTTP", "https/prometheus": "Prometheus exporter API over TLS (HTTPS)",
	"clustering": "inter-node communication",
}

func viewListeners(listeners []mgmtapi.Listener) []listenerView {
	views := make([]listenerView, len(listeners))
	for i, l := range listeners {
		views[i] = listenerView{l, l.Address, purposes[l.Protocol]}
	}
	return views
}

func (l listenerView) String() string { return "Interface: " + l.details() }

func (l listenerView) details() string {
	return l.Interface + ", port: " + strconv.Itoa(l.Port) + ", protocol: " + l.Protocol + ", purpose: " + l.Purpose
}

// alarmView has the member that rabbitmqctl prints beside those of the API.
type alarmView struct {
	mgmtapi.Alarm
	Type string `json:"type"`
}

func viewAlarms(alarms []mgmtapi.Alarm) []alarmView {
	views := make([]alarmView, len(alarms))
	for i, a := range alarms {
		views[i] = alarmView{a, "resource_limit"}
	}
	return views
}

func (a alarmView) String() string {
	if a.Resource == "disk" {
		return "Free disk space alarm on node " + a.Node
	}
	return "Memory alarm on node " + a.Node
}

func printAlarms(c *call, s *mgmtapi.NodeStatus) {
	own := viewAlarms(s.Alarms)
	others := viewAlarms(slices.DeleteFunc(s.ClusterAlarms, func(a mgmtapi.Alarm) bool { return a.Node == s.Node }))
	local, global := linesOf(own, alarmView.String), linesOf(others, alarmView.String)
	lines, members := slices.Concat(local, global), row{"alarms": mustJSON(append(own, others...))}
	if len(lines) == 0 {
		lines = []string{"Node " + s.Node + " reported no alarms, local or clusterwide"}
	} else {
		members["local"], members["global"], members["message"] = mustJSON(local), mustJSON(global), mustJSON("Node "+s.Node+" reported alarms")
	}
	c.printResultLines(lines, members)
}

func enableFeatureFlag(c *call) error {
	c.banner(`Enabling feature flag "%s" ...`, c.args[0])
	if c.args[0] == "all" {
		_, err := c.status()
		return err
	}
	err := put(c, path("feature-flags", c.args[0], "enable"), row{})
	if isMissing(err) || hasStatus(err, http.StatusBadRequest) {
		return failf(statusUsage, "This feature flag is not supported. list_feature_flags shows those that are.")
	}
	return err
}
