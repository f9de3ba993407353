package cluster

import (
	"context"
	"net"

	"github.com/stowmq/stowmq/internal/cluster/peer"
)

// HandleStream is Handle for a service whose answer is too long to hold in
// memory. The connection is closed when serve returns, or the caller is lost.
func (c *Cluster) HandleStream(service string, serve func(net.Conn)) {
	c.network.Handle(service, func(conn net.Conn, _ peer.Identity) { serve(conn) })
}

// DialStream connects to a service that a node offers with HandleStream.
func (c *Cluster) DialStream(ctx context.Context, node uint32, service string) (net.Conn, error) {
	return c.network.Dial(ctx, node, service)
}

// PeersUp returns the other nodes that answer.
func (c *Cluster) PeersUp() (nodes []uint32) {
	for _, n := range c.nodes() {
		if n.Number != c.id.Number && c.network.Up(n.Number) {
			nodes = append(nodes, n.Number)
		}
	}
	return nodes
}
