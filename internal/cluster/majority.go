package cluster

import (
	"errors"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/cluster/peer"
)

// Shortfall says whom a node waits for. It is zero unless the node has tried the others,
// and cannot go on without some that it has not reached.
type Shortfall struct {
	// Nodes names all of the cluster's.
	Nodes  []string
	Absent []Absence
}

// Absence is a node that is waited for.
type Absence struct {
	Node, Address, Reason string
}

// notJoined is why a node that runs does not count towards a majority.
const notJoined = "it runs, but its data directory has yet to join"

// String names the absent nodes.
func (s Shortfall) String() string {
	names := make([]string, len(s.Absent))
	for i, a := range s.Absent {
		names[i] = a.Node
	}
	return strings.Join(names, ", ")
}

// Shortfall says whom this node lacks for a majority. It asks no other node.
func (c *Cluster) Shortfall() (s Shortfall) {
	voters := 0
	for _, n := range c.nodes() {
		s.Nodes = append(s.Nodes, n.Name)
		if n.Generation == 0 {
			continue
		}
		voters++
		switch err := c.network.Failure(n.Number); {
		case errors.Is(err, peer.ErrNoService):
			s.Absent = append(s.Absent, Absence{n.Name, c.addressOf(n), notJoined})
		case err != nil:
			s.Absent = append(s.Absent, Absence{n.Name, c.addressOf(n), err.Error()})
		}
	}
	if voters-len(s.Absent) > voters/2 {
		return Shortfall{}
	}
	return s
}

// shortfall is Shortfall for a node that has no place yet. To be admitted it needs a
// majority of members, and to found a cluster enough of its peers.
func (s *seeker) shortfall(found probeRound) (lacks Shortfall) {
	members := slices.DeleteFunc(slices.Clone(found.answers), func(a probedPeer) bool { return a.Cluster == "" })
	joins := len(members) > 0 || s.former != ""
	isJustFounded := slices.ContainsFunc(members, func(a probedPeer) bool { return a.Founders != nil })
	if isJustFounded || len(members) > len(s.peers)/2 || !joins && (s.lone || s.canFound(found.answers)) {
		return Shortfall{}
	}
	for _, peer := range s.peers {
		lacks.Nodes = append(lacks.Nodes, peer.Name)
		isMember := slices.ContainsFunc(members, func(a probedPeer) bool { return a.Name == peer.Name })
		switch err := found.failures[peer.Name]; {
		case err != nil:
			lacks.Absent = append(lacks.Absent, Absence{peer.Name, peer.Addr, err.Error()})
		case joins && !isMember && peer.Name != s.name:
			lacks.Absent = append(lacks.Absent, Absence{peer.Name, peer.Addr, notJoined})
		}
	}
	if len(lacks.Absent) == 0 {
		return Shortfall{}
	}
	return lacks
}

// confirmMajority is for an operation that may find nothing to do, which proves nothing
// on a node that is cut off.
func (c *Cluster) confirmMajority() error {
	if !c.hasQuorum.Load() {
		return errNoMajority
	}
	return c.broker.CatchUp()
}
