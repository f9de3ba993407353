// Package clustertest runs a cluster's nodes inside a test. Each reaches the
// others through proxies of its own, so a test can cut any of them off.
//
// A Cluster belongs to the test's goroutine.
package clustertest

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stowmq/stowmq/internal/cluster"
	"github.com/stowmq/stowmq/internal/cluster/peer"
	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/server/servertest"
)

const patience = time.Minute

// sharedKey is derived once, since that is slow on purpose.
var sharedKey = sync.OnceValues(func() (*peer.Key, error) { return peer.DeriveKey([]byte("the secret of a test cluster")) })

// Cluster is some nodes, running or not.
type Cluster struct {
	// Nodes are called n0, n1 and so on.
	Nodes []*Node

	t       testing.TB
	options []func(*server.Server)
	proxies map[[2]*Node]*proxy // by dialler and target
}

// Node is one node. The embedded Broker is that of its latest start.
type Node struct {
	*servertest.Broker
	Name string
	// Dir is its data directory, and may be changed while it is stopped.
	Dir string
	// ClusterAddr reaches its cluster port, for nodes that did not start with it as a peer.
	ClusterAddr string

	owner    *Cluster
	server   *server.Server
	await    func() error
	running  bool
	port     atomic.Pointer[string] // where it listens now
	isolated atomic.Bool
}

// New returns a cluster whose nodes have yet to be started. Each option may
// change a node's server before each of its starts.
func New(t testing.TB, size int, options ...func(*server.Server)) *Cluster {
	t.Helper()
	c := &Cluster{t: t, options: options, proxies: make(map[[2]*Node]*proxy)}
	for range size {
		c.NewNode()
	}
	return c
}

// Start runs a cluster until the test ends, at the highest feature level that its nodes know.
func Start(t testing.TB, size int, options ...func(*server.Server)) *Cluster {
	t.Helper()
	c := New(t, size, options...)
	c.Start(c.Nodes...)
	c.AwaitFeatureLevel(cmp.Or(c.Nodes[0].server.ClusterKnownLevel, topology.LevelLatest))
	return c
}

// KnownLevel is an option that runs a node as a release of an older feature level.
func KnownLevel(level topology.FeatureLevel) func(*server.Server) {
	return func(s *server.Server) { s.ClusterKnownLevel = level }
}

// AwaitFeatureLevel waits until all of Others have a level.
func (c *Cluster) AwaitFeatureLevel(level topology.FeatureLevel) {
	c.t.Helper()
	for _, n := range c.Others() {
		c.Await(fmt.Sprint(n.Name, " has feature level ", level), func() bool { return n.Cluster().FeatureLevel() == level })
	}
}

// NewNode adds a node to the list of peers that nodes are started with from now on.
func (c *Cluster) NewNode() *Node {
	n := &Node{Name: fmt.Sprint("n", len(c.Nodes)), Dir: c.t.TempDir(), owner: c}
	c.Nodes = append(c.Nodes, n)
	n.ClusterAddr = c.route(n, n)
	return n
}

func (c *Cluster) route(from, to *Node) string {
	key := [2]*Node{from, to}
	if c.proxies[key] == nil {
		c.proxies[key] = newProxy(c.t, func() string {
			if port := to.port.Load(); port != nil {
				return *port
			}
			return ""
		}, func() bool { return from.isolated.Load() || to.isolated.Load() })
	}
	return c.proxies[key].listener.Addr().String()
}

// Start launches nodes together and waits until they serve.
func (c *Cluster) Start(nodes ...*Node) {
	c.t.Helper()
	for _, n := range nodes {
		n.Launch()
	}
	for _, n := range nodes {
		if err := n.Await(); err != nil {
			c.t.Fatalf("%s did not start: %v", n.Name, err)
		}
	}
}

// Launch starts the node without waiting for it. The options hold for this start only.
func (n *Node) Launch(options ...func(*server.Server)) {
	c := n.owner
	c.t.Helper()
	key, err := sharedKey()
	if err != nil {
		c.t.Fatal(err)
	}
	n.Heal()
	n.Broker, n.await = servertest.Launch(c.t, slices.Concat([]func(*server.Server){func(s *server.Server) {
		n.server = s
		s.Logger = s.Logger.With("self", n.Name)
		s.Config.NodeName, s.Config.DataDir, s.Config.Cluster.Addr = n.Name, n.Dir, "127.0.0.1:0"
		for _, other := range c.Nodes {
			s.Config.Cluster.Peers = append(s.Config.Cluster.Peers, config.Peer{Name: other.Name, Addr: c.route(n, other)})
		}
		s.ClusterKey, s.ClusterListen = key, n.listen
	}}, c.options, options)...)
}

// port is a listener that proxies stop dialling before it closes, since another
// test may get its number next.
type port struct {
	net.Listener
	node *Node
	addr *string
}

func (p *port) Close() error {
	p.node.port.CompareAndSwap(p.addr, nil)
	return p.Listener.Close()
}

func (n *Node) listen(network, addr string) (net.Listener, error) {
	listener, err := net.Listen(network, addr)
	if err != nil {
		return nil, err
	}
	p := &port{listener, n, new(listener.Addr().String())}
	n.port.Store(p.addr)
	return p, nil
}

// Await waits until a launched node serves, or returns why it has given up.
func (n *Node) Await() error {
	giveUp := time.AfterFunc(patience, func() { _ = n.Broker.Stop() }) // await reports it
	defer giveUp.Stop()
	err := n.await()
	n.running = err == nil
	return err
}

// Cluster returns the running node's operations.
func (n *Node) Cluster() *cluster.Cluster { return n.server.Cluster() }

// Stop shuts the node down as a signal would.
func (n *Node) Stop() {
	n.owner.t.Helper()
	n.running = false
	if err := n.Broker.Stop(); err != nil {
		n.owner.t.Errorf("%s did not stop cleanly: %v", n.Name, err)
	}
}

// Kill stops the node without a word to its peers.
func (n *Node) Kill() {
	n.owner.t.Helper()
	n.Isolate()
	n.Stop()
}

// Isolate cuts the node off from its peers. Its clients stay.
func (n *Node) Isolate() {
	n.isolated.Store(true)
	for key, p := range n.owner.proxies {
		if key[0] == n || key[1] == n {
			p.cut()
		}
	}
}

// Heal undoes Isolate.
func (n *Node) Heal() { n.isolated.Store(false) }

// Others returns the nodes that are running and not isolated, apart from the given ones.
func (c *Cluster) Others(except ...*Node) []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool {
		return !n.running || n.isolated.Load() || slices.Contains(except, n)
	})
}

// Await waits for a condition, and fails the test if it takes too long.
func (c *Cluster) Await(what string, condition func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// Queue describes a queue of the default vhost, as one of Others sees it.
func (c *Cluster) Queue(name string) cluster.GroupStatus {
	c.t.Helper()
	node := c.Others()[0].Cluster()
	q := node.Broker().State().AnyQueue("/", name)
	if q == nil {
		c.t.Fatalf("there is no queue %s", name)
	}
	return node.QueueStatuses(c.t.Context(), []*topology.Queue{q})[0]
}

// Leader waits until one of Others serves a queue, and returns it.
func (c *Cluster) Leader(queue string) *Node {
	c.t.Helper()
	return c.awaitLeader(func() string { return c.Queue(queue).Leader })
}

// MetadataLeader is Leader for the definitions.
func (c *Cluster) MetadataLeader() *Node {
	c.t.Helper()
	return c.awaitLeader(func() string { return c.Others()[0].Cluster().Status(c.t.Context()).Metadata.Leader })
}

func (c *Cluster) awaitLeader(find func() string) (leader *Node) {
	c.t.Helper()
	c.Await("there is a leader", func() bool {
		name := find()
		for _, leader = range c.Others() {
			if leader.Name == name {
				return true
			}
		}
		return false
	})
	return leader
}

// AwaitMembers waits until exactly these nodes vote for a queue and have all of it.
func (c *Cluster) AwaitMembers(queue string, nodes ...*Node) {
	c.t.Helper()
	c.Await(queue+" has its members", func() bool {
		status := c.Queue(queue)
		return status.Leader != "" && slices.EqualFunc(status.Members, nodes, func(m cluster.MemberStatus, n *Node) bool {
			return m == cluster.MemberStatus{Node: n.Name, Online: true, Voter: true}
		})
	})
}
