package cluster

import (
	"context"
	"sync"

	"github.com/stowmq/stowmq/internal/cluster/peer"
)

// peerVersions finds out which version of the definitions is live on each other
// node. It asks a node one question at a time, whose answer all changes share.
type peerVersions struct {
	cluster *Cluster

	mu     sync.Mutex
	live   map[uint32]uint64
	asking map[uint32]*question
}

// question is a call that a node answers once it has a version.
type question struct {
	ended chan struct{}
	err   error
}

func (p *peerVersions) init(c *Cluster) {
	p.cluster, p.live, p.asking = c, make(map[uint32]uint64), make(map[uint32]*question)
}

// awaitAll waits, within limits, until a version is live on all nodes that are up.
func (c *Cluster) awaitAll(ctx context.Context, version uint64) {
	ctx, cancel := context.WithTimeout(ctx, peerPatience)
	defer cancel()
	nodes := c.meta.peers.expect(version)
	c.broker.AwaitBackfills(ctx)
	for _, node := range nodes {
		c.meta.peers.await(ctx, node, version)
	}
}

// expect asks the nodes that are up and may lack a version, and returns those. Asking
// for one that is still being agreed saves the question's own way there.
func (p *peerVersions) expect(version uint64) (nodes []uint32) {
	c := p.cluster
	for _, n := range c.nodes() {
		if n.Number != c.id.Number && c.network.Up(n.Number) && p.ask(n.Number, version) != nil {
			nodes = append(nodes, n.Number)
		}
	}
	return nodes
}

func (p *peerVersions) await(ctx context.Context, node uint32, version uint64) {
	// The first question may be an earlier change's, whose time runs out sooner.
	for failures := 0; failures < 2 && p.cluster.network.Up(node); {
		q := p.ask(node, version)
		if q == nil {
			return
		}
		select {
		case <-q.ended:
		case <-ctx.Done():
			return
		}
		if q.err != nil {
			failures++
		}
	}
}

// ask returns the question that is out with a node, or nil if that is known to have the version.
func (p *peerVersions) ask(node uint32, version uint64) *question {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.live[node] >= version {
		return nil
	}
	if p.asking[node] == nil {
		p.asking[node] = &question{ended: make(chan struct{})}
		go p.call(node, max(version, p.cluster.meta.version.Load()), p.asking[node])
	}
	return p.asking[node]
}

func (p *peerVersions) call(node uint32, version uint64, q *question) {
	ctx, cancel := context.WithTimeout(p.cluster.ctx, peerPatience)
	defer cancel()
	_, q.err = peer.Call[struct{}](ctx, p.cluster.network, node, awaitService, version)
	p.mu.Lock()
	defer p.mu.Unlock()
	if q.err == nil {
		p.live[node] = version
	}
	delete(p.asking, node)
	close(q.ended)
}
