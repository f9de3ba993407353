package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/stowmq/stowmq/internal/await"
	"github.com/stowmq/stowmq/internal/cluster/peer"
	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// The services that a node offers to those that are not yet members.
const (
	probeService = "probe"
	joinService  = "join"
)

const (
	probeInterval = 100 * time.Millisecond
	probeTimeout  = 2 * time.Second
	// deference is how long a node leaves the founding to one with a lower name.
	deference = 3 * time.Second
	// rivalWait is how long a lone broker's directory looks for another before it founds a cluster.
	rivalWait = time.Second
	// logInterval is how often a node says what it is waiting for.
	logInterval = 5 * time.Second
)

// probe asks a node what it knows of the cluster.
type probe struct {
	Name string
	// Lone is as in the answer.
	Lone bool
	// Claim asks for a pledge to let the caller alone found the cluster.
	Claim bool
}

type probeAnswer struct {
	Name string
	// Cluster is empty if the node belongs to none yet.
	Cluster string
	// Replaces is as in the node record.
	Replaces []string
	// Nodes and Founders are set while the cluster has yet to agree on anything.
	// Until then a founder may take up its place without being admitted.
	Nodes    []*topology.Node
	Founders []topology.Replica
	// Generation is that which the cluster expects of the caller.
	Generation uint32
	Forgotten  bool
	// Lone is set by a node that is about to found a cluster with a lone broker's data.
	Lone bool
	// Busy is set by one that has a cluster, and cannot speak for it yet.
	Busy bool
	// Pledged grants a claim.
	Pledged bool
}

// probeRound is what one round of probes has found.
type probeRound struct {
	answers []probedPeer
	// refusals come from the peers that do not accept this node at all.
	refusals []error
	// failures says, by name, why a peer has not answered.
	failures map[string]error
}

type probedPeer struct {
	probeAnswer
	addr string
}

func probeAll(ctx context.Context, node *peer.Node, peers []config.Peer, p probe) (s probeRound) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var mu sync.Mutex
	var probes sync.WaitGroup
	s.failures = make(map[string]error)
	for _, other := range peers {
		if other.Name == p.Name {
			continue
		}
		probes.Go(func() {
			answer, err := peer.CallAddr[probeAnswer](ctx, node, other.Addr, probeService, p)
			if err == nil && answer.Name != other.Name {
				err = fmt.Errorf("%w: %s is %q", peer.ErrWrongNode, other.Addr, answer.Name)
			}
			mu.Lock()
			defer mu.Unlock()
			s.failures[other.Name] = err
			switch {
			case err == nil:
				s.answers = append(s.answers, probedPeer{answer, other.Addr})
			case errors.Is(err, peer.ErrWrongSecret), errors.Is(err, peer.ErrWrongCluster),
				errors.Is(err, peer.ErrWrongVersion), errors.Is(err, peer.ErrWrongNode):
				s.refusals = append(s.refusals, fmt.Errorf("peer %s: %w", other.Name, err))
			}
		})
	}
	probes.Wait()
	return s
}

// fatalRefusal is an error if so many peers refuse this node that waiting cannot help.
func (s *probeRound) fatalRefusal(peers int) error {
	if len(s.refusals) > peers/2 {
		return fmt.Errorf("%w: %w", ErrRefused, errors.Join(s.refusals...))
	}
	return nil
}

// seeker finds a place for a data directory that has none. It follows any peer
// that has a cluster. Failing that, a cluster is founded by a lone broker's
// directory, or by the lowest name among a majority of empty ones.
type seeker struct {
	name    string
	peers   []config.Peer
	log     *slog.Logger
	network *peer.Node
	onWait  func(Shortfall)
	// allFound is as in config.Cluster.
	allFound bool
	// lone is set if the directory holds a lone broker's data.
	lone bool
	// former is the cluster that the directory was in, and must return to.
	former string
	// replaces is as in the node record.
	replaces []string

	mu    sync.Mutex
	began time.Time
	// notBefore is when this node may found the cluster.
	notBefore time.Time
	founding  bool
	// Until pledgeEnds this node backs no founder but pledgedTo, not even itself.
	pledgedTo  string
	pledgeEnds time.Time
}

func (s *seeker) answerProbe(_ context.Context, _ peer.Identity, p probe) (probeAnswer, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.Name < s.name || p.Lone {
		s.notBefore = time.Now().Add(deference)
	}
	answer := probeAnswer{Name: s.name, Lone: s.lone, Busy: s.founding || s.former != ""}
	if p.Claim && !answer.Busy && (s.pledgedTo == p.Name || time.Now().After(s.pledgeEnds)) {
		s.pledgedTo, s.pledgeEnds, answer.Pledged = p.Name, time.Now().Add(patience), true
	}
	return answer, nil
}

func (s *seeker) seek(ctx context.Context) (nodeRecord, error) {
	logEvery := rate.Sometimes{Interval: logInterval}
	s.mu.Lock()
	s.giveWay()
	s.began = time.Now()
	s.mu.Unlock()
	for {
		found := probeAll(ctx, s.network, s.peers, probe{Name: s.name, Lone: s.lone})
		// Those who refuse a survivor are likely to be its old peers, and it needs none of them.
		if err := found.fatalRefusal(len(s.peers)); err != nil && !s.isSurvivor() {
			return nodeRecord{}, err
		}
		found.answers = withoutReplaced(found.answers, s.replaces)
		lacks := s.shortfall(found)
		s.onWait(lacks)
		id, err := s.decide(ctx, found.answers)
		if err == nil || errors.Is(err, ErrRefused) {
			return id, err
		}
		logEvery.Do(func() {
			s.log.Info("Waiting to join the cluster", "reason", errors.Join(append(found.refusals, err)...), "absent", lacks.String())
		})
		if !await.Sleep(ctx, probeInterval) {
			return nodeRecord{}, ctx.Err()
		}
	}
}

func (s *seeker) decide(ctx context.Context, answers []probedPeer) (nodeRecord, error) {
	formed := slices.DeleteFunc(slices.Clone(answers), func(a probedPeer) bool { return a.Cluster == "" })
	if len(formed) == 0 {
		id, err := s.found(answers)
		if err == nil && !s.lone {
			err = s.claim(ctx)
		}
		return id, err
	}
	// A peer that has a history beats one that has not heard of it yet.
	other := slices.MinFunc(formed, func(a, b probedPeer) int { return cmp.Compare(len(a.Founders), len(b.Founders)) })
	switch {
	case s.lone:
		return nodeRecord{}, fmt.Errorf("%w: this data directory holds a lone broker's data, which only a cluster's first node may bring, "+
			"and %s is in a cluster already", ErrRefused, other.Name)
	case s.former != "" && s.former != other.Cluster:
		return nodeRecord{}, fmt.Errorf("%w: peer %s: %w", ErrRefused, other.Name, peer.ErrWrongCluster)
	}
	if id := s.founder(other.Cluster, other.Nodes, other.Founders); s.former == "" && slices.Contains(id.Founders, id.replica()) {
		return id, nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	self := s.peers[slices.IndexFunc(s.peers, func(p config.Peer) bool { return p.Name == s.name })]
	return peer.CallAddr[nodeRecord](ctx, s.network, other.addr, joinService, self)
}

func (s *seeker) found(answers []probedPeer) (nodeRecord, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.former != "":
		return nodeRecord{}, errors.New("no member of the cluster answers")
	case s.isSurvivor():
	case s.lone:
		if err := s.checkRivals(answers); err != nil {
			return nodeRecord{}, err
		}
	case !s.canFound(answers):
		s.giveWay()
		return nodeRecord{}, errors.New("too few of the peers answer to found a cluster")
	case slices.ContainsFunc(answers, func(a probedPeer) bool { return a.Lone || a.Busy || a.Name < s.name }):
		s.notBefore = time.Now().Add(deference)
		fallthrough
	case time.Now().Before(s.notBefore), time.Now().Before(s.pledgeEnds):
		return nodeRecord{}, errors.New("another node is to found the cluster")
	}
	s.founding = true
	var nodes []*topology.Node
	var founders []topology.Replica
	for i, other := range slices.SortedFunc(slices.Values(s.peers), byName) {
		node := &topology.Node{Name: other.Name, Number: uint32(i + 1), Address: other.Addr}
		// Only a group of one can begin with a state.
		nodes = append(nodes, node)
		if !s.lone || other.Name == s.name {
			node.Generation = 1
			founders = append(founders, topology.NewReplica(node.Generation, node.Number))
		}
	}
	return s.founder(rand.Text(), nodes, founders), nil
}

// checkRivals keeps lone brokers that are started together from each founding a cluster,
// in which each would be its own majority.
func (s *seeker) checkRivals(answers []probedPeer) error {
	if i := slices.IndexFunc(answers, func(a probedPeer) bool { return a.Lone }); i >= 0 {
		return fmt.Errorf("%w: this data directory and that of %s each hold a lone broker's data, which only one node of a new cluster may bring",
			ErrRefused, answers[i].Name)
	}
	if len(answers)+1 < len(s.peers) && time.Since(s.began) < rivalWait {
		return errors.New("another peer may yet bring data of its own")
	}
	return nil
}

// canFound tells whether enough empty directories are there to begin a cluster.
func (s *seeker) canFound(answers []probedPeer) bool {
	if s.allFound {
		return len(answers)+1 == len(s.peers)
	}
	return len(answers)+1 > len(s.peers)/2
}

// claim gets the pledges of a majority. Without them, two nodes that miss each
// other could each count the same third one, and found two clusters.
func (s *seeker) claim(ctx context.Context) error {
	answers := probeAll(ctx, s.network, s.peers, probe{Name: s.name, Claim: true}).answers
	pledges := slices.DeleteFunc(answers, func(a probedPeer) bool { return !a.Pledged })
	if len(pledges)+1 > len(s.peers)/2 {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.founding = false
	return errors.New("a majority of the peers has not agreed that this node founds the cluster")
}

func byName(a, b config.Peer) int { return cmp.Compare(a.Name, b.Name) }

// giveWay leaves the lowest name time to appear, and to found the cluster.
func (s *seeker) giveWay() {
	if slices.MinFunc(s.peers, byName).Name != s.name {
		s.notBefore = time.Now().Add(deference)
	}
}

// founder returns the record that this node has as a member of a new cluster.
func (s *seeker) founder(cluster string, nodes []*topology.Node, founders []topology.Replica) nodeRecord {
	id := nodeRecord{Cluster: cluster, Name: s.name, Generation: 1, Nodes: nodes, Founders: founders, Replaces: s.replaces}
	for _, node := range nodes {
		if node.Name == s.name {
			id.Number = node.Number
		}
	}
	return id
}
