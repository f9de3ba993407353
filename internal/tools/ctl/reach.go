package ctl

import (
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/mgmtapi"
)

// phase asks the broker, and else a process that stands by.
func (c *call) phase() (p mgmtapi.NodePhase, err error) {
	err = c.read(mgmtapi.PhasePath, &p)
	if errors.Is(err, errNotRunning) && c.relayTo == "" {
		err = c.standby().read(mgmtapi.PhasePath, &p)
		if errors.Is(err, errNotRunning) {
			err = c.read(mgmtapi.PhasePath, &p) // its boot may have ended in between
		}
	}
	if isMissing(err) { // the first release, which a newer ctl shuts down at an upgrade
		var s mgmtapi.NodeStatus
		s, err = c.status()
		p = mgmtapi.NodePhase{Node: s.Node, Phase: mgmtapi.Running, Nodes: s.Nodes}
	}
	if err == nil {
		c.reached = p.Node
	}
	return p, err
}

// isFirstRelease tells whether the local broker lacks the routes that came after that release.
func (c *call) isFirstRelease() bool {
	local := c.client
	local.relayTo = ""
	return isMissing(local.read(mgmtapi.PhasePath, new(mgmtapi.NodePhase)))
}

func (c *call) nodeName() (string, error) {
	if c.reached != "" {
		return c.reached, nil
	}
	p, err := c.phase()
	return p.Node, err
}

// nodeBanner prints a banner that names the node.
func (c *call) nodeBanner(format string) error {
	node, err := c.nodeName()
	if err == nil {
		c.banner(format, node)
	}
	return err
}

// explainAbsence says more than that no broker runs, if a process stands by.
func (c *call) explainAbsence(err error) error {
	var p mgmtapi.NodePhase
	switch {
	case c.standby().read(mgmtapi.PhasePath, &p) != nil:
		return err
	case p.Phase == mgmtapi.Stopped:
		return failf(statusUsage, "The broker on node %s is stopped. Start it with '%s start_app'.", p.Node, c.tool)
	case len(p.WaitingFor) > 0:
		return failf(statusUnavailable, "%s, and is still booting. '%s cluster_status' says more.", describeWait(p), c.tool)
	}
	return failf(statusUnavailable, "The broker on node %s is still booting. '%s await_startup' waits for it.", p.Node, c.tool)
}

// reachNode directs all further requests to the node of -n. It keeps a command
// that is meant for another machine from acting here.
func (c *call) reachNode() error {
	if c.node == "" || c.relayTo != "" {
		return nil
	}
	p, err := c.phase()
	if err != nil {
		return err
	}
	ourHost, _ := os.Hostname() // if it is unknown, the other names are left
	switch meant := nodesMeant(c.node, p, ourHost); {
	case len(meant) == 0:
		return failf(statusUnavailable, "Node %s is neither the local broker, %s, nor a node of its cluster.", c.node, p.Node)
	case len(meant) > 1:
		return failf(statusUnavailable, "Node %s may be any of %s. Give its whole name.", c.node, strings.Join(meant, ", "))
	case meant[0] == p.Node:
	case p.Phase != mgmtapi.Running:
		return failf(statusUnavailable, "Node %s is reached through the local one, %s, which is %s.", meant[0], p.Node, string(p.Phase))
	default:
		c.relayTo, c.reached = meant[0], meant[0]
	}
	return nil
}

// nodesMeant returns the nodes that a name may stand for. Scripts that were
// written for RabbitMQ say rabbit or rabbit@HOST, whatever the nodes are called now.
func nodesMeant(name string, local mgmtapi.NodePhase, ourHost string) []string {
	if name == local.Node || slices.Contains(local.Nodes, name) {
		return []string{name}
	}
	short, host, _ := strings.Cut(name, "@")
	hosts := []string{host}
	_, nodeHost, _ := strings.Cut(local.Node, "@")
	ours := []string{"", "localhost", "127.0.0.1", nodeHost}
	// If the node's name adds a domain, the host's name alone would also fit the hosts of other domains.
	if !hasHost(ours, ourHost) {
		ours = append(ours, ourHost)
	}
	isHere := hasHost(ours, host)
	if isHere {
		hosts = ours
	}
	var onHost, namesakes []string
	for _, node := range local.Nodes {
		theirShort, theirHost, _ := strings.Cut(node, "@")
		if !hasHost(hosts, theirHost) {
			continue
		}
		if theirHost != "" {
			onHost = append(onHost, node)
		}
		if theirShort == short {
			namesakes = append(namesakes, node)
		}
	}
	switch {
	case namesakes != nil:
		return namesakes
	case !isHere:
		return onHost
	case short == "rabbit", len(local.Nodes) <= 1, host != "" && len(onHost) <= 1:
		return []string{local.Node}
	}
	return nil // it may be a slip for another node, or one that has been forgotten
}

// hasHost allows either name to be the other with a domain.
func hasHost(hosts []string, host string) bool {
	wanted := strings.ToLower(host) + "."
	return slices.ContainsFunc(hosts, func(h string) bool {
		known := strings.ToLower(h) + "."
		return strings.HasPrefix(wanted, known) || strings.HasPrefix(known, wanted)
	})
}
