package config

import (
	"cmp"
	"errors"
	"math"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
)

// This file reads the keys with which RabbitMQ's nodes find each other.

const (
	classicNodesKey = "cluster_formation.classic_config.nodes"
	clusterPort     = 25672
)

// readFormation forms the cluster that RabbitMQ's keys ask for, or notes what it lacks.
// It returns false if they ask for none. named and secret are the settings of the node's
// name and of the secret's file.
func (l *loader) readFormation(named, secret Setting) bool {
	var backend string
	discovery := set(l, &backend, anyText, "cluster_formation.peer_discovery_backend")
	if discovery.given() && !strings.HasSuffix(backend, "classic_config") && backend != "classic" && backend != "config" {
		var size int
		set(l, &size, integer(0, math.MaxInt32), "cluster_formation.target_cluster_size_hint")
		if size == 1 {
			return false
		}
		l.lack(discovery, secret, "nodes are not discovered, so list them in cluster_peers and give each the same cluster_secret_file")
		return true
	}
	items, list := l.list(classicNodesKey)
	if len(items) == 0 {
		return false
	}
	list.Key = classicNodesKey
	nodes, err := listedNodes(items)
	var self listedNode
	if err == nil {
		self, err = l.findSelf(nodes, named)
	}
	switch {
	case err != nil:
		l.lack(list, secret, err.Error())
	case secret.given():
		l.formCluster(nodes, self)
	case len(nodes) == 1:
		return false
	default:
		l.lack(list, secret, "set cluster_secret_file to a file with the same secret, of at least 16 bytes, on every node")
	}
	return true
}

// lack stops the start only if a secret shows that the operator wants a cluster of this
// broker. Without one the file may be that of a lone broker which already has data.
func (l *loader) lack(s, secret Setting, remedy string) {
	problem := "cannot form this cluster: " + remedy
	if secret.given() {
		l.fail(s, problem)
		return
	}
	problem += ". For a lone broker, set cluster_peers = none"
	l.cfg.Cluster.Lacking = s.describe(problem)
	l.warn(s, problem+". Until then, a new data directory is refused, and one that has data runs alone. Only one node of a new cluster may bring data")
}

// listedNode is a node by RabbitMQ's name for it, NAME@HOST.
type listedNode struct{ name, host string }

func listedNodes(items []Setting) (nodes []listedNode, err error) {
	for _, item := range items {
		_, after, _ := strings.Cut(item.Value, "@")
		_, nameErr := name(item.Value)
		hostname, _ := host(after)
		node := listedNode{item.Value, hostname}
		switch {
		case nameErr != nil || hostname == "":
			return nil, errors.New("each node must be given as NAME@HOST")
		case slices.Contains(nodes, node):
		case slices.ContainsFunc(nodes, func(n listedNode) bool { return strings.EqualFold(n.host, hostname) }):
			return nil, errors.New("two nodes are on one host, so give their ports in cluster_peers")
		default:
			nodes = append(nodes, node)
		}
	}
	return nodes, nil
}

// findSelf goes by the node's name if it was given one, and else by the machine's. As in
// RabbitMQ, a name without a host means this machine.
func (l *loader) findSelf(nodes []listedNode, named Setting) (listedNode, error) {
	machine, _ := os.Hostname() // if it is unknown, no node is found by it
	found := slices.DeleteFunc(slices.Clone(nodes), func(n listedNode) bool {
		if named.given() && n.name == named.Value {
			return false
		}
		return !isSameHost(n.host, machine) || named.given() && n.name != named.Value+"@"+n.host
	})
	if len(found) != 1 {
		return listedNode{}, errors.New("list all the nodes, and name this one among them with node_name or RABBITMQ_NODENAME")
	}
	return found[0], nil
}

// isSameHost allows either name to be the other with a domain.
func isSameHost(a, b string) bool {
	a, b = strings.ToLower(a)+".", strings.ToLower(b)+"."
	return strings.HasPrefix(a, b) || strings.HasPrefix(b, a)
}

func (l *loader) formCluster(nodes []listedNode, self listedNode) {
	c, number := &l.cfg.Cluster, clusterPort
	set(l, &number, integer(1, math.MaxUint16), "distribution.listener.port_range.min")
	for _, n := range nodes {
		c.Peers = append(c.Peers, Peer{Name: n.name, Addr: net.JoinHostPort(n.host, strconv.Itoa(number))})
	}
	// A machine's own name often resolves to loopback, where no other would reach it.
	var ip string
	if _, err := netip.ParseAddr(self.host); err == nil {
		ip = self.host
	}
	set(l, &ip, host, "distribution.listener.interface")
	l.cfg.NodeName, c.Addr = self.name, cmp.Or(c.Addr, net.JoinHostPort(ip, strconv.Itoa(number)))
}
