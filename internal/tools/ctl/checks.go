package ctl

import (
	"cmp"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/stowmq/stowmq/internal/mgmtapi"
)

var checkCommands = []command{
	check("ping", "Check that the broker answers", "Ping succeeded", "cluster-name"),
	check("check_running", "Check that the broker runs", "The broker is fully booted and running", "healthchecks/node"),
	check("is_running", "The same as check_running", "The broker is fully booted and running", "healthchecks/node"),
	check("node_health_check", "Check that the broker can write", "Health check passed", "healthchecks/node"),
	check("check_virtual_hosts", "Check that all virtual hosts run", "All virtual hosts are running", "health/checks/virtual-hosts"),
	check("check_alarms", "Check that no alarm is raised", "No alarms are in effect", "health/checks/alarms"),
	check("check_local_alarms", "Check that this node has no alarm", "No local alarms are in effect", "health/checks/local-alarms"),
	durabilityCommand,
	{name: "check_if_node_is_quorum_critical", summary: "Check that nothing loses its quorum if this node stops", run: checkQuorumCritical},
	{name: "check_port_listener", usage: "PORT", summary: "Check that there is a listener on a port", run: func(c *call) error {
		return c.check(path("health", "checks", "port-listener", c.args[0]), "A listener for port "+c.args[0]+" is running")
	}},
	{name: "check_protocol_listener", usage: "PROTOCOL", summary: "Check that there is a listener for a protocol", run: func(c *call) error {
		return c.check(path("health", "checks", "protocol-listener", c.args[0]), "A listener for protocol "+c.args[0]+" is running")
	}},
	{
		name: "check_port_connectivity", summary: "Connect to each of the broker's listeners", run: checkPorts,
		flags: func(f *pflag.FlagSet) { f.String("address", "", "connect to this `IP` address") },
	},
	{
		name: "check_certificate_expiration", summary: "Check that no listener's certificate expires soon",
		flags: func(f *pflag.FlagSet) {
			f.Uint("within", 4, "`N` units from now")
			f.String("unit", "weeks", "`UNIT`: days, weeks, months or years")
		},
		run: func(c *call) error {
			within, unit := c.text("within"), c.text("unit")
			return c.check(path("health", "checks", "certificate-expiration", within, unit), "No certificates expire within "+within+" "+unit)
		},
	},
}

func check(name, summary, success, resource string) command {
	return command{name: name, summary: summary, run: func(c *call) error { return c.check(path(strings.Split(resource, "/")...), success) }}
}

func (c *call) check(target, success string) error {
	_, err := get[row](c, target)
	if err == nil {
		c.succeed("%s", success)
	}
	return err
}

func describeListener(l mgmtapi.Listener) string {
	return "Interface: " + l.Address + ", port: " + strconv.Itoa(l.Port) + ", protocol: " + l.Protocol
}

func checkPorts(c *call) error {
	o, err := c.status()
	if err != nil {
		return err
	}
	c.banner("Testing TCP connections to all active listeners on node %s ...", o.Node)
	var ports []string
	for _, l := range o.Listeners {
		// Go takes an unspecified address for this host.
		port := strconv.Itoa(l.Port)
		conn, err := new(net.Dialer).DialContext(c.ctx, "tcp", net.JoinHostPort(cmp.Or(c.text("address"), l.Address), port))
		if err != nil {
			return failf(statusUnavailable, "Connection to the %s listener failed: %v", l.Protocol, err)
		}
		_ = conn.Close() // it was only opened to show that it can be
		ports = append(ports, port)
	}
	c.succeed("Successfully connected to ports %s on node %s.", strings.Join(slices.Compact(ports), ", "), o.Node)
	return nil
}
