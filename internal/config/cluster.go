package config

import (
	"errors"
	"net"
	"slices"
	"strings"
)

// Cluster makes a broker one node of several. Its zero value is a lone broker.
type Cluster struct {
	// Addr is where this node listens for the others.
	Addr string
	// Peers are the nodes to look for when this one has yet to join. It is one of them.
	Peers []Peer
	// SecretFile holds the secret that all nodes share.
	SecretFile string
	// AllFound lets a new cluster begin only when all peers are there, instead of a majority.
	AllFound bool
	// Lacking, if not empty, says what keeps the broker from forming the cluster that RabbitMQ's
	// keys ask for. It then runs alone, but only in a data directory that it already has.
	Lacking string
}

// Peer is a node, and the address at which the others reach it.
type Peer struct {
	Name, Addr string
}

// Enabled tells whether the broker is a node of a cluster.
func (c *Cluster) Enabled() bool { return len(c.Peers) > 0 }

// readCluster settles the node's name too, which RabbitMQ's list of nodes may supply.
func (l *loader) readCluster() {
	c := &l.cfg.Cluster
	named := set(l, &l.cfg.NodeName, name, "node_name")
	addr := set(l, &c.Addr, address, "cluster_addr")
	secret := set(l, &c.SecretFile, text, "cluster_secret_file")
	founders := set(l, &c.AllFound, choice(map[string]bool{"majority": false, "all": true}), "cluster_founders")
	items, peers := l.list("cluster_peers")
	c.Peers = parseEach(l, items, ParsePeer)
	if !peers.given() && l.readFormation(named, secret) {
		return
	}
	if len(items) == 0 {
		for _, s := range []Setting{addr, secret, founders} {
			if s.given() {
				l.fail(s, "a node of a cluster needs cluster_peers (--peers)")
			}
		}
		return
	}
	if !secret.given() {
		l.fail(peers, "a node of a cluster needs cluster_secret_file (--cluster-secret-file)")
	}
	for i, p := range c.Peers {
		if slices.ContainsFunc(c.Peers[:i], func(q Peer) bool { return q.Name == p.Name || q.Addr == p.Addr }) {
			l.fail(peers, "two peers have the same name or address")
			return
		}
	}
	self := slices.IndexFunc(c.Peers, func(p Peer) bool { return p.Name == l.cfg.NodeName })
	switch {
	case self < 0:
		l.fail(peers, "this node's name (--node-name) must be among the peers")
	case !addr.given():
		c.Addr = c.Peers[self].Addr
	}
}

// ParsePeer reads NAME=HOST:PORT.
func ParsePeer(value string) (Peer, error) {
	before, after, _ := strings.Cut(value, "=")
	peerName, nameErr := name(before)
	addr, _ := address(after)
	if ip, number, _ := net.SplitHostPort(addr); nameErr != nil || ip == "" || number == "0" {
		return Peer{}, errors.New("expected NAME=HOST:PORT, such as n0=10.0.0.1:25672")
	}
	return Peer{Name: peerName, Addr: addr}, nil
}
