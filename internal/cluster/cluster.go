// Package cluster makes a broker one node of several. It owns the node
// record, the node's replica of the definitions, its replicas of queues, and the
// operations that change the cluster itself.
//
// The invariants are:
//
//   - Definitions change only by entries of the metadata group. An entry names
//     the version that it was planned on and applies to no other, so every node
//     passes through the same states, and applying an entry twice is harmless.
//   - Where a queue's replicas belong is part of its record. Each node makes its
//     own replicas match, and erases one only after the record has dropped it.
//   - A node serves clients only after it has caught up with a majority.
//   - No entry is written above the feature level, which rises only when every
//     member knows the next one. A node that meets such an entry all the same
//     halts, and erases nothing.
//   - A node that has heard of a forced successor to its cluster never serves again.
//
// Any goroutine may call a Cluster. Its operations wait for other nodes, so
// they must not run on an event loop. Errors that a caller caused are *amqp.Error.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/internal/alarm"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/cluster/consensus"
	"github.com/stowmq/stowmq/internal/cluster/peer"
	"github.com/stowmq/stowmq/internal/cluster/remote"
	"github.com/stowmq/stowmq/internal/cluster/replica"
	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/listenaddr"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
)

const (
	// patience is how long an operation waits for a majority.
	patience = 10 * time.Second
	// peerPatience is how long one waits for a node that it can do without.
	peerPatience = 2 * time.Second
)

var (
	// ErrRefused means that the node cannot be part of the cluster as it is set
	// up, however long it waits.
	ErrRefused = errors.New("refused by the cluster")
	// ErrMustRejoin means that the node's replicas are of no use any more. The
	// next Open erases them and joins anew.
	ErrMustRejoin = errors.New("this node must rejoin the cluster")
	// ErrHalted means that a committed entry or a snapshot is beyond this release.
	ErrHalted = errors.New("this node has halted, and keeps its data for a release that can go on")
)

// Options configure a node.
type Options struct {
	Name   string
	Config config.Cluster
	Key    *peer.Key
	Broker broker.Options
	// Listen opens the cluster's port, and may be called again after a close. The default is net.Listen.
	Listen func(network, addr string) (net.Listener, error)
	// KnownLevel lets a test run the node as an older release. The default is topology.LevelLatest.
	KnownLevel topology.FeatureLevel
	// OnWait, if not nil, hears again and again whom Open waits for, and never after it has returned.
	OnWait func(Shortfall)
}

// Cluster is this node's part in a cluster.
type Cluster struct {
	options Options
	log     *slog.Logger
	id      nodeRecord
	// bootID tells this start of the node from the others.
	bootID uint64
	// saved is the node record as it is stored, which the next start will have for id.
	saved   nodeRecord
	savedMu sync.Mutex

	store   *store.Store
	broker  *broker.Broker
	network *peer.Node
	remote  *remote.Client
	host    *consensus.Host

	meta      metadata
	replicas  replicas
	hasQuorum atomic.Bool
	booted    atomic.Bool
	// mirrorsDue asks for a look at what policies want of this node's unreplicated queues.
	mirrorsDue atomic.Bool
	drain      drainState
	alarms     atomic.Pointer[alarm.Monitor]

	failed chan error
	ctx    context.Context // ends at Close
	stop   context.CancelFunc
	tasks  sync.WaitGroup
}

// Open recovers a data directory as a node, and returns once that is in a
// cluster and up to date. It waits for a majority until ctx ends.
func Open(ctx context.Context, options Options) (*Cluster, error) {
	if options.Listen == nil {
		options.Listen = net.Listen
	}
	if options.OnWait == nil {
		options.OnWait = func(Shortfall) {}
	}
	options.KnownLevel = cmp.Or(options.KnownLevel, topology.LevelLatest)
	st, err := store.Open(options.Broker.Store)
	if err != nil {
		return nil, err
	}
	c := &Cluster{options: options, log: options.Broker.Logger, store: st, bootID: topology.NewID(), failed: make(chan error, 1)}
	var replicated map[uint64]bool
	c.id, err = c.identify(ctx)
	if err == nil {
		replicated, err = replica.Recover(st)
	}
	if err != nil {
		_ = st.Close() // the first error is the one that explains
		return nil, err
	}
	c.ctx, c.stop = context.WithCancel(context.Background())
	c.saved = c.id
	c.network = c.newNetwork(peer.Config{Cluster: c.id.Cluster, Name: c.id.Name, Number: c.id.Number}, &c.id)
	c.remote = remote.NewClient(c.network, remote.ClientOptions{Patience: patience, Logger: c.log})
	c.host = consensus.Connect(st, c.network, c.log)
	c.host.OnCannotApply(c.halt)
	c.replicas.init(c)
	c.broker, err = broker.OpenNode(st, options.Broker, (*seam)(c), replicated)
	if err != nil {
		c.disconnect()
		return nil, err
	}
	held := c.broker.State()
	err = c.start()
	if err == nil {
		err = c.boot(ctx, held)
	}
	if err != nil {
		_ = c.Close() // the first error is the one that explains
		return nil, err
	}
	c.tasks.Go(c.keepRaisingLevel)
	return c, nil
}

func (c *Cluster) start() error {
	if err := c.notePeers(); err != nil {
		return err
	}
	if err := c.meta.open(c); err != nil {
		return err
	}
	listener, err := c.listen()
	if err != nil {
		return err
	}
	c.remote.Beside(remote.Serve(c.network, (*seam)(c), c.log))
	c.offerServices()
	c.network.Watch(func(uint32, bool) { c.countReachable() })
	c.noteNodes()
	if err := c.replicas.recover(); err != nil {
		return errors.Join(err, listener.Close())
	}
	c.network.Serve(listener)
	c.meta.group.Start()
	c.tasks.Go(c.replicas.run)
	c.tasks.Go(c.runChores)
	c.tasks.Go(c.watchStanding)
	c.tasks.Go(c.keepScrubbing)
	return nil
}

func (c *Cluster) listen() (net.Listener, error) {
	listener, err := c.options.Listen(listenaddr.Network(c.options.Config.Addr), c.options.Config.Addr)
	if err != nil {
		return nil, fmt.Errorf("listen for the cluster: %w", err)
	}
	return listener, nil
}

// Close hands this node's leaderships over, if that is quick, and closes the
// broker. The caller closes its clients first.
func (c *Cluster) Close() error {
	if c.booted.Load() && c.store.Err() == nil {
		if c.hasQuorum.Load() {
			c.stepAside()
		}
		c.flushLeaders()
	}
	c.disconnect()
	return c.broker.Close()
}

func (c *Cluster) disconnect() {
	c.stop()
	c.tasks.Wait()
	c.remote.Close()
	c.host.Close()
	c.network.Close()
}

// Broker returns the node's broker.
func (c *Cluster) Broker() *broker.Broker { return c.broker }

// Name returns this node's name.
func (c *Cluster) Name() string { return c.id.Name }

// Failed yields ErrRefused, ErrMustRejoin or ErrHalted, wrapped, if the node cannot go on.
func (c *Cluster) Failed() <-chan error { return c.failed }

func (c *Cluster) fail(err error) {
	select {
	case c.failed <- err:
	default:
	}
}

// nodes returns the members of the cluster, as far as this node knows.
func (c *Cluster) nodes() []*topology.Node {
	if c.meta.version.Load() == 0 {
		return c.id.Nodes
	}
	return c.broker.State().Nodes()
}

// self returns this node's record, or nil while that is of another directory.
func (c *Cluster) self() *topology.Node {
	if n := c.broker.State().Node(c.id.Name); n != nil && n.Generation == c.id.Generation {
		return n
	}
	return nil
}

// noteNodes acts on the nodes' records.
func (c *Cluster) noteNodes() {
	var book []peer.Member
	var voters []consensus.ReplicaID
	for _, n := range c.nodes() {
		book = append(book, peer.Member{Number: n.Number, Name: n.Name, Addr: c.addressOf(n)})
		if n.Generation > 0 {
			voters = append(voters, consensus.NewReplicaID(n.Number, n.Generation))
		}
	}
	c.network.SetMembers(book)
	c.meta.group.SetMembers(voters)
	c.countReachable()
	self := c.self()
	c.drain.set(self != nil && self.Drained)
}

// addressOf prefers this node's own list of peers, since nodes may reach each
// other by different routes, unless an operator has since moved the node.
func (c *Cluster) addressOf(n *topology.Node) string {
	peers := c.options.Config.Peers
	if i := slices.IndexFunc(peers, func(p config.Peer) bool { return p.Name == n.Name }); i >= 0 && !n.Moved {
		return peers[i].Addr
	}
	return n.Address
}

func (c *Cluster) countReachable() {
	c.meta.counting.Lock()
	defer c.meta.counting.Unlock()
	joined, up := 0, 0
	for _, n := range c.nodes() {
		if n.Generation > 0 {
			joined++
		}
		if c.network.Up(n.Number) {
			up++
		}
	}
	c.hasQuorum.Store(up > joined/2)
}
