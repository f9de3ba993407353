package ctl

import (
	"cmp"
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/stowmq/stowmq/internal/mgmtapi"
)

const isRunning = "The broker is fully booted and running"

var checkCommands = []command{
	{name: "ping", summary: "Check that the broker answers, or that its process does after stop_app", run: ping},
	{name: "check_running", summary: "Check that the broker runs", run: func(c *call) error {
		err := c.check(path("healthchecks", "node"), isRunning)
		if errors.Is(err, errNotRunning) {
			return failf(statusUnavailable, "%v", c.explainAbsence(err)) // a failed check, whatever the cause
		}
		return err
	}},
	check("node_health_check", "Check that the broker can write", "Health check passed", "healthchecks/node"),
	check("check_virtual_hosts", "Check that all virtual hosts run", "All virtual hosts are running", "health/checks/virtual-hosts"),
	check("check_alarms", "Check that no alarm is raised", "No alarms are in effect", "health/checks/alarms"),
	check("check_local_alarms", "Check that this node has no alarm", "No local alarms are in effect", "health/checks/local-alarms"),
	check("check_if_metadata_store_is_initialized", "Check that the definitions can be read",
		"The metadata store has completed its initialization", "health/checks/metadata-store/initialized"),
	check("check_if_metadata_store_is_initialized_with_data", "Check that there is a virtual host as well",
		"The metadata store has completed its initialization, and has data", "health/checks/metadata-store/initialized/with-data"),
	check("has_reached_target_cluster_size", "Check that enough of the cluster's nodes run",
		"Target cluster size has been reached", "health/checks/reached-target-cluster-size"),
	durabilityCommand,
	{name: "check_if_node_is_quorum_critical", summary: "Check that nothing loses its quorum if this node stops", run: checkQuorumCritical},
	{name: "check_if_node_is_mirror_sync_critical", summary: "The same, since a mirrored queue has a quorum here", run: checkQuorumCritical},
	{
		name: "check_if_new_quorum_queue_replicas_have_finished_initial_sync", summary: "Check that no replica on this node is still catching up",
		run: checkCaughtUp,
	},
	{
		name: "check_for_quorum_queues_without_an_elected_leader", usage: "PATTERN", summary: "Check that the queues that match have leaders",
		flags: func(f *pflag.FlagSet) { f.Bool("across-all-vhosts", false, "in all virtual hosts") }, run: checkLeaders,
	},
	{name: "check_if_cluster_has_classic_queue_mirroring_policy", summary: "Check that no policy has ha-mode or its like", run: checkNoMirroring},
	{name: "check_if_any_deprecated_features_are_used", summary: "Check that no deprecated feature is in use", run: checkDeprecated},
	{name: "check_port_listener", usage: "PORT", summary: "Check that there is a listener on a port", run: func(c *call) error {
		return c.checkWith(path("health", "checks", "port-listener", c.args[0]), "A listener for port "+c.args[0]+" is running", row{"port": mustJSON(c.args[0])})
	}},
	{name: "check_protocol_listener", usage: "PROTOCOL", summary: "Check that there is a listener for a protocol", run: func(c *call) error {
		return c.checkWith(path("health", "checks", "protocol-listener", c.args[0]), "A listener for protocol "+c.args[0]+" is running",
			row{"protocol": mustJSON(c.args[0])})
	}},
	{
		name: "check_port_connectivity", summary: "Connect to each of the broker's listeners for clients", run: checkPorts,
		flags: func(f *pflag.FlagSet) { f.StringP("address", "a", "", "connect to this `IP` address") },
	},
	{
		name: "check_certificate_expiration", summary: "Check that no listener's certificate expires soon",
		flags: func(f *pflag.FlagSet) {
			f.Uint("within", 4, "`N` units from now")
			f.String("unit", "weeks", "`UNIT`: days, weeks, months or years")
		},
		run: func(c *call) error {
			within, unit := c.text("within"), c.text("unit")
			err := c.check(path("health", "checks", "certificate-expiration", within, unit), "No certificates expire within "+within+" "+unit)
			return badRequestAs(statusUsage, err)
		},
	},
}

func check(name, summary, success, resource string) command {
	return command{name: name, summary: summary, run: func(c *call) error { return c.check(path(strings.Split(resource, "/")...), success) }}
}

func (c *call) check(target, success string) error { return c.checkWith(target, success, nil) }

func (c *call) checkWith(target, success string, members row) error {
	_, err := get[row](c, target)
	if err == nil {
		c.succeedWith(members, "%s", success)
	}
	return err
}

// ping fails during a boot, since containers take it for a sign that clients may connect. A node
// that waits for others passes, or whoever starts nodes in turn would never start the next.
func ping(c *call) error {
	p, err := c.phase()
	switch {
	case err != nil:
		return err
	case p.Phase == mgmtapi.Booting && len(p.WaitingFor) == 0:
		return errNotRunning
	case p.Phase == mgmtapi.Booting:
		c.warn(describeWait(p) + ", and serves no clients yet.")
	}
	c.succeed("Ping succeeded")
	return nil
}

func checkLeaders(c *call) error {
	scope := []string{"vhost", c.vhost}
	if c.isSet("across-all-vhosts") {
		scope = []string{"all-vhosts"}
	} else if err := c.needVHost(c.vhost); err != nil {
		return err
	}
	target := path(slices.Concat([]string{"health", "checks", "quorum-queues-without-elected-leaders"}, scope, []string{"pattern", c.args[0]})...)
	return c.check(target, "All of these queues have a leader")
}

func checkCaughtUp(c *call) error {
	node, err := c.nodeName()
	if err != nil {
		return err
	}
	queues, err := get[[]struct {
		Name, VHost string
		Members     []struct {
			Node  string
			Voter bool
		} `json:"member_status"`
	}](c, path("queues")+"?columns=name,vhost,member_status")
	var behind []string
	for _, q := range queues {
		for _, m := range q.Members {
			if m.Node == node && !m.Voter {
				behind = append(behind, sprintf("queue '%s' in vhost '%s' hasn't finished synchronization with %s.", q.Name, q.VHost, node))
			}
		}
	}
	return c.judge(behind, cmp.Or(err, c.needMajority()), "No replica on this node is catching up")
}

func checkDeprecated(c *call) error {
	used, err := get[[]row](c, path("deprecated-features", "used"))
	return c.judge(linesOf(used, func(r row) string { return sprintf("The deprecated feature %s is in use", r.text("name")) }),
		err, "Cluster reported no deprecated features in use")
}

// judge ends a check that has looked for faults, unless the looking has failed.
func (c *call) judge(faults []string, err error, success string) error {
	if err == nil && len(faults) > 0 {
		err = &failure{statusUnavailable, strings.Join(faults, "\n")}
	}
	if err == nil {
		c.succeed("%s", success)
	}
	return err
}

func checkPorts(c *call) error {
	s, err := c.status()
	if err != nil {
		return err
	}
	c.banner("Testing TCP connections to all active listeners on node %s ...", s.Node)
	// Go takes an unspecified address for this host, which another node's is not.
	var otherHost string
	if c.relayTo != "" {
		n, err := get[mgmtapi.Node](c, path("nodes", s.Node))
		if err != nil {
			return err
		}
		otherHost, _, _ = net.SplitHostPort(n.Address) // the cluster has checked it
	}
	// Only a node can finish the cluster's handshake, and each broken one would be logged.
	s.Listeners = slices.DeleteFunc(s.Listeners, func(l mgmtapi.Listener) bool { return l.Protocol == "clustering" })
	var ports []string
	for _, l := range s.Listeners {
		host, port := l.Address, strconv.Itoa(l.Port)
		if net.ParseIP(host).IsUnspecified() {
			host = cmp.Or(otherHost, host)
		}
		conn, err := new(net.Dialer).DialContext(c.ctx, "tcp", net.JoinHostPort(cmp.Or(c.text("address"), host), port))
		if err != nil {
			return failf(statusUnavailable, "Connection to the %s listener failed: %v", l.Protocol, err)
		}
		_ = conn.Close() // it was only opened to show that it can be
		ports = append(ports, port)
	}
	c.succeedWith(row{"listeners": mustJSON(viewListeners(s.Listeners))},
		"Successfully connected to ports %s on node %s.", strings.Join(slices.Compact(ports), ", "), s.Node)
	return nil
}
