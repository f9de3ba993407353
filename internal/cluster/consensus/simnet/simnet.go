// Package simnet is a cluster of consensus hosts for tests, on fake filesystems
// and a network that loses, delays, repeats and reorders messages. It must run
// in a testing/synctest bubble, whose clock it uses.
//
// A seed fixes the faults, but not Raft's election timeouts or the scheduling
// of goroutines. One goroutine starts and stops nodes; any may call the rest.
package simnet

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stowmq/stowmq/internal/cluster/consensus"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/test/soak"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

// Dir is each node's data directory.
const Dir = "/data"

const (
	segmentSize  = 256 << 10
	cacheSize    = 1 << 20
	pingInterval = 250 * time.Millisecond
	downAfter    = 1500 * time.Millisecond
)

var (
	errUnreachable = errors.New("the node is unreachable")
	quiet          = slog.New(slog.DiscardHandler)
)

// Weather is how the network and the disks behave.
type Weather struct {
	Loss, Repeat float64       // the chances for each message
	Delay        time.Duration // of a message, at most; a few take twenty times as long
	Sync         time.Duration // the most that a sync takes, beyond 100 µs
	Chunk        time.Duration // for each write of a snapshot
	// EarlySyncs makes nodes answer before they have synced: only one sync of the
	// log each second is real.
	EarlySyncs bool
}

// Cluster is some nodes and the network between them.
type Cluster struct {
	Nodes []*Node // node number n is at n-1

	Messages, Snapshots atomic.Int64 // sent and begun so far

	stop  chan struct{}
	tasks sync.WaitGroup

	mu      sync.Mutex
	random  *rand.Rand
	weather Weather
	routes  map[[2]uint32]*route // by source and destination
}

// route is one direction between two nodes.
type route struct {
	cut   bool
	lossy bool      // it has lost a message, which neither end has been told yet
	up    bool      // as the source believes
	boot  int       // of the destination, as last seen
	seen  time.Time // likewise
	conns []net.Conn
}

// Node is one machine. Its fields change when it starts and stops.
type Node struct {
	Number uint32
	FS     *memfs.FS
	Store  *store.Store
	Host   *consensus.Host // nil while it is off

	cluster     *Cluster
	boot        int
	ticks       chan time.Time
	pausedUntil time.Time
	syncedAt    time.Time
}

// New returns a cluster whose nodes are off.
func New(seed uint64, size int) *Cluster {
	c := &Cluster{random: rand.New(rand.NewPCG(seed, 0)), routes: map[[2]uint32]*route{}, stop: make(chan struct{})}
	for i := range uint32(size) {
		c.Nodes = append(c.Nodes, &Node{Number: i + 1, FS: memfs.New(seed + uint64(i)), cluster: c})
		for j := range uint32(size) {
			c.routes[[2]uint32{i + 1, j + 1}] = new(route)
		}
	}
	c.tasks.Go(func() { c.every(consensus.TickInterval, c.tick) })
	c.tasks.Go(func() { c.every(pingInterval, c.ping) })
	return c
}

// seedCost is about how many seeds of a lone broker's simulation take as long as one of a cluster's.
const seedCost = 20

// Seeds returns how many seeds a simulation should run: the usual number, or as
// many as take the time of a lone broker's STOWMQ_SOAK_SEEDS.
func Seeds(t *testing.T, usual uint64) uint64 {
	t.Helper()
	return soak.Count(t, usual, seedCost)
}

// Close turns every node off.
func (c *Cluster) Close() {
	c.Heal()
	for _, n := range c.Nodes {
		n.CutPower(memfs.KeepNone)
	}
	close(c.stop)
	c.tasks.Wait()
}

// SetWeather changes the weather from now on.
func (c *Cluster) SetWeather(w Weather) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.weather = w
}

// Cut stops what goes from one node to another.
func (c *Cluster) Cut(from, to uint32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.route(from, to).cut = true
}

// Isolate cuts a node off from all others.
func (c *Cluster) Isolate(node uint32) {
	for _, other := range c.Nodes {
		c.Cut(node, other.Number)
		c.Cut(other.Number, node)
	}
}

// Heal ends all cuts.
func (c *Cluster) Heal() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.routes {
		r.cut = false
	}
}

// Disturb brings about a random fault of the network or of a node's clock, or ends some.
func (c *Cluster) Disturb(random *rand.Rand) {
	pick := func() *Node { return c.Nodes[random.IntN(len(c.Nodes))] }
	switch random.IntN(8) {
	case 0:
		c.Isolate(pick().Number)
	case 1:
		c.Cut(pick().Number, pick().Number)
	case 2:
		sides := random.Uint32()
		for _, a := range c.Nodes {
			for _, b := range c.Nodes {
				if sides>>a.Number&1 != sides>>b.Number&1 {
					c.Cut(a.Number, b.Number)
				}
			}
		}
	case 3:
		pick().Pause(time.Duration(random.Int64N(int64(5 * time.Second))))
	case 4:
		c.SetWeather(Weather{
			Loss: random.Float64() * 0.2, Repeat: random.Float64() * 0.2,
			Delay: time.Millisecond << random.IntN(8), Sync: time.Millisecond << random.IntN(9),
			Chunk: time.Millisecond << random.IntN(8),
		})
	default:
		c.Heal()
	}
}

func (c *Cluster) route(from, to uint32) *route { return c.routes[[2]uint32{from, to}] }

func (c *Cluster) every(interval time.Duration, f func()) {
	for {
		select {
		case <-time.After(interval):
			f()
		case <-c.stop:
			return
		}
	}
}

func (c *Cluster) tick() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, n := range c.Nodes {
		if n.active() {
			select {
			case n.ticks <- time.Now():
			default:
			}
		}
	}
}

// ping keeps each node's opinion of the others, as package peer does.
func (c *Cluster) ping() {
	var news []func()
	c.mu.Lock()
	for _, a := range c.Nodes {
		for _, b := range c.Nodes {
			host := a.Host
			if a != b && a.active() && c.review(a, b) {
				news = append(news, func() { host.PeerChanged(b.Number) })
			}
		}
	}
	c.mu.Unlock()
	for _, tell := range news {
		tell()
	}
}

// review updates a's opinion of b, and reports whether there is anything to tell.
func (c *Cluster) review(a, b *Node) bool {
	r := c.route(a.Number, b.Number)
	was, lossy := r.up, r.lossy
	switch reachable := b.active() && !r.cut && !c.route(b.Number, a.Number).cut; {
	case r.up && (r.boot != b.boot || !reachable && time.Since(r.seen) >= downAfter):
		r.up = false
		r.closeConns()
	case reachable:
		r.up, r.boot, r.seen, r.lossy = true, b.boot, time.Now(), false
	}
	return r.up != was || r.lossy != lossy
}

func (r *route) closeConns() {
	for _, conn := range r.conns {
		conn.Close()
	}
	r.conns = nil
}

// active needs the cluster's lock.
func (n *Node) active() bool { return n.Host != nil && !time.Now().Before(n.pausedUntil) }

// Pause stops the node's clock, disk and network for a while.
func (n *Node) Pause(d time.Duration) {
	n.cluster.mu.Lock()
	defer n.cluster.mu.Unlock()
	n.pausedUntil = time.Now().Add(d)
}

// Start recovers the node's store and gives it a host with no groups.
func (n *Node) Start() error {
	c, fs := n.cluster, n.FS
	n.Pause(0)
	st, err := store.Open(store.Options{
		FS: fs, Dir: Dir, Logger: quiet, SegmentSize: segmentSize, CacheSize: cacheSize, CheckpointEvery: 2 * segmentSize,
	})
	if err != nil {
		return err
	}
	fs.SetHook(func(op memfs.Op) error {
		if op.Kind == memfs.OpSync && strings.HasSuffix(op.Path, ".log") {
			time.Sleep(n.beginSync(fs, op.Site))
		}
		return nil
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	n.boot++
	n.Store, n.ticks = st, make(chan time.Time, 1)
	n.Host = consensus.NewHost(consensus.Options{Store: st, Transport: endpoint{n, n.boot}, Logger: quiet, Ticks: n.ticks})
	return nil
}

// beginSync returns how long a sync of the log takes.
func (n *Node) beginSync(fs *memfs.FS, site string) time.Duration {
	c := n.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.weather.EarlySyncs || time.Since(n.syncedAt) >= time.Second {
		n.syncedAt, site = time.Now(), ""
	}
	fs.IgnoreSyncsAt(site)
	return max(time.Until(n.pausedUntil), 0) + 100*time.Microsecond + c.upTo(c.weather.Sync)
}

func (c *Cluster) upTo(d time.Duration) time.Duration {
	return time.Duration(c.random.Int64N(int64(d) + 1))
}

// CutPower turns a node off, if it is on, and leaves in FS what survives.
func (n *Node) CutPower(survival memfs.Survival) { n.cluster.CutPower(survival, n) }

// CutPower turns nodes off at the same instant.
func (c *Cluster) CutPower(survival memfs.Survival, nodes ...*Node) {
	hosts := map[*Node]*consensus.Host{}
	c.mu.Lock()
	for _, n := range nodes {
		if n.Host == nil {
			continue
		}
		hosts[n], n.Host = n.Host, nil
		n.FS.CutPower()
		for _, other := range c.Nodes {
			r := c.route(n.Number, other.Number)
			r.closeConns()
			r.up = false
		}
	}
	c.mu.Unlock()
	for n, host := range hosts {
		host.Close()
		_ = n.Store.Close() // fails, as the power is off
		n.FS = n.FS.Crash(survival)
		n.FS.IgnoreSyncsAt("")
	}
}

// endpoint is the transport of one boot of a node.
type endpoint struct {
	*Node
	boot int
}

func (e endpoint) alive() bool { return e.Host != nil && e.boot == e.Node.boot }

func (e endpoint) Up(node uint32) bool {
	e.cluster.mu.Lock()
	defer e.cluster.mu.Unlock()
	return node == e.Number || e.cluster.route(e.Number, node).up
}

func (e endpoint) Send(node uint32, m consensus.Message) {
	c := e.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	r, to := c.route(e.Number, node), c.Nodes[node-1]
	if !e.alive() {
		return
	}
	c.Messages.Add(1)
	if r.cut || to.Host == nil || c.random.Float64() < c.weather.Loss {
		r.lossy, c.route(node, e.Number).lossy = true, true
		return
	}
	if c.weather.Delay == 0 && e.active() && to.active() {
		to.Host.Receive(m)
		return
	}
	for again := true; again; again = c.random.Float64() < c.weather.Repeat {
		delay := c.upTo(c.weather.Delay)
		if c.random.IntN(50) == 0 {
			delay *= 20
		}
		time.AfterFunc(delay+max(time.Until(e.pausedUntil), time.Until(to.pausedUntil), 0), func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			if to.Host != nil {
				to.Host.Receive(m)
			}
		})
	}
}

func (e endpoint) Dial(_ context.Context, node uint32) (net.Conn, error) {
	c := e.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	r, host := c.route(e.Number, node), c.Nodes[node-1].Host
	if !e.alive() || host == nil || r.cut || !r.up {
		return nil, errUnreachable
	}
	c.Snapshots.Add(1)
	near, far := net.Pipe()
	r.conns = append(r.conns, near)
	c.tasks.Go(func() { host.ServeSnapshot(far) })
	return &snapshotConn{Conn: near, cluster: c, route: r}, nil
}

// snapshotConn is slow, and breaks at a cut or at random.
type snapshotConn struct {
	net.Conn
	cluster *Cluster
	route   *route
}

func (s *snapshotConn) Write(b []byte) (int, error) {
	c := s.cluster
	c.mu.Lock()
	delay, broken := c.weather.Chunk, s.route.cut || c.random.Float64() < c.weather.Loss/4
	c.mu.Unlock()
	time.Sleep(delay)
	if broken {
		n, _ := s.Conn.Write(b[:len(b)/2])
		return n, errUnreachable
	}
	return s.Conn.Write(b)
}
