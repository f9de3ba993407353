package linking

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/stowmq/stowmq/internal/cluster"
	"github.com/stowmq/stowmq/internal/model/links"
)

// This file decides which node of a cluster runs a link. Nothing of it is stored.
//
// Each node polls the others, and has one vote for each link, which it gives to a node that
// it hears from. A node runs a link only while it has fresh votes of a majority. So if A and
// B lose each other and both still reach C, each reaches a majority, but C's vote decides.
//
// A vote may move while its last holder still counts it. So a node first claims a link, and
// starts it once every other node has since said that it has no claim. It waits takeoverDelay
// for a node that does not answer, by when that one's votes have run out.
const (
	pollInterval  = 200 * time.Millisecond
	voteLife      = 1500 * time.Millisecond
	takeoverDelay = voteLife + 500*time.Millisecond
)

// verdict is what this node may do about a link.
type verdict uint8

const (
	lacksMajority verdict = iota
	belongsElsewhere
	// mayContinue lets it run if it does already.
	mayContinue
	mayStart
)

// linkKey is short for a links.ID.
type linkKey uint64

func hashOf(parts ...string) uint64 {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return binary.BigEndian.Uint64(sum[:])
}

func keyOf(id links.ID) linkKey { return linkKey(hashOf(string(id.Kind), id.VHost, id.Name)) }

// ballot is a node's answer to a poll. Its lists are sorted.
type ballot struct {
	// IsWilling is false of a node that is drained, cut off or shutting down.
	IsWilling bool
	// Votes are for the node that asked. Claims include those that are Running.
	Votes, Claims, Running []linkKey
}

func contains(sorted []linkKey, key linkKey) bool {
	_, found := slices.BinarySearch(sorted, key)
	return found
}

// peer is another node, as far as polls have told.
type peer struct {
	ballot
	// askedAt is when the poll began that ballot answers, and polledAt when the latest did.
	askedAt, polledAt time.Time
	isPolling         bool
	hasFailed         bool // the latest poll that has ended
}

func (p *peer) isFresh(now time.Time) bool { return now.Sub(p.askedAt) < voteLife }

type placement struct {
	manager *Manager
	self    string

	mu        sync.Mutex // comes after the manager's
	peers     map[string]*peer
	isWilling bool
	// votes has this node's own, for each link that may run.
	votes map[linkKey]string
	// claims has when each was made.
	claims  map[linkKey]time.Time
	running []linkKey
}

func newPlacement(m *Manager) *placement { return &placement{manager: m, self: m.NodeName} }

// review brings this node's votes and claims up to date, and returns its verdicts.
func (p *placement) review(defined map[links.ID]*definedLink, running map[links.ID]*runningLink) func(links.ID) verdict {
	p.mu.Lock()
	defer p.mu.Unlock()
	now, state := time.Now(), p.manager.Broker.State()
	p.isWilling = false
	peers := make(map[string]*peer)
	for _, n := range state.Nodes() {
		switch known := p.peers[n.Name]; {
		case n.Name == p.self:
			p.isWilling = !n.Drained && p.manager.Broker.HasQuorum()
		case n.Generation == 0: // it has yet to join
		case known == nil:
			peers[n.Name] = new(peer)
		default:
			peers[n.Name] = known
		}
	}
	p.peers, p.running = peers, nil
	claims := make(map[linkKey]time.Time)
	for id := range running {
		key := keyOf(id)
		p.running, claims[key] = append(p.running, key), p.claims[key]
	}
	slices.Sort(p.running)

	p.votes = make(map[linkKey]string)
	verdicts := make(map[links.ID]verdict)
	for id, d := range defined {
		if !d.mayRun {
			continue
		}
		key := keyOf(id)
		p.votes[key] = p.choose(key, state.NodeName(d.Home), now)
		verdicts[id] = p.count(key, now)
		if verdicts[id] != mayContinue {
			continue
		}
		claimedAt, isClaimed := p.claims[key]
		if !isClaimed {
			claimedAt = now
		}
		claims[key] = claimedAt
		if p.isUncontested(key, claimedAt, now) {
			verdicts[id] = mayStart
		}
	}
	p.claims = claims
	if len(p.votes) > 0 {
		p.poll(now)
	}
	return func(id links.ID) verdict { return verdicts[id] }
}

// holderOf returns the other node that has lately said that it has a link, or "". p is nil on a lone broker.
func (p *placement) holderOf(id links.ID) string {
	if p == nil {
		return ""
	}
	key, now := keyOf(id), time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	for name, peer := range p.peers {
		if peer.isFresh(now) && contains(peer.Running, key) {
			return name
		}
	}
	return ""
}

// choose returns the node that this one votes for, or "". A link's home comes first, and
// then a node that has it already. The rest are spread by a hash that all nodes agree on.
func (p *placement) choose(key linkKey, home string, now time.Time) (best string) {
	var bestRank uint64
	consider := func(node string, running []linkKey) {
		rank := hashOf(fmt.Sprint(key), node) >> 2
		switch {
		case node == home:
			rank |= 1 << 63
		case contains(running, key):
			rank |= 1 << 62
		}
		if rank >= bestRank {
			best, bestRank = node, rank
		}
	}
	if p.isWilling {
		consider(p.self, p.running)
	}
	for name, peer := range p.peers {
		if peer.IsWilling && peer.isFresh(now) && !peer.hasFailed {
			consider(name, peer.Running)
		}
	}
	return best
}

// count returns any verdict but mayStart.
func (p *placement) count(key linkKey, now time.Time) verdict {
	heard, votes := 1, 0
	if p.votes[key] == p.self {
		votes++
	}
	for _, peer := range p.peers {
		if peer.isFresh(now) {
			heard++
			if contains(peer.Votes, key) {
				votes++
			}
		}
	}
	switch half := (len(p.peers) + 1) / 2; {
	case heard <= half || !p.manager.Broker.HasQuorum():
		return lacksMajority
	case votes <= half || !p.isWilling:
		return belongsElsewhere
	}
	return mayContinue
}

func (p *placement) isUncontested(key linkKey, claimedAt, now time.Time) bool {
	for _, peer := range p.peers {
		mayHaveIt := contains(peer.Claims, key) || !peer.askedAt.After(claimedAt)
		if mayHaveIt && min(now.Sub(claimedAt), now.Sub(peer.askedAt)) < takeoverDelay {
			return false
		}
	}
	return true
}

// poll asks the peers that are due, each on a goroutine, so that a silent one delays no other.
func (p *placement) poll(now time.Time) {
	m := p.manager
	for name, peer := range p.peers {
		if peer.isPolling || now.Sub(peer.polledAt) < pollInterval {
			continue
		}
		peer.isPolling, peer.polledAt = true, now
		m.tasks.Go(func() {
			ctx, cancel := context.WithTimeout(m.ctx, voteLife)
			defer cancel()
			askedAt := time.Now()
			answer, err := cluster.Call[ballot](ctx, m.Cluster, name, voteService, p.self)
			p.mu.Lock()
			defer p.mu.Unlock()
			peer.isPolling, peer.hasFailed = false, err != nil
			if err == nil {
				peer.ballot, peer.askedAt = answer, askedAt
			}
		})
	}
}

func (p *placement) ballotFor(caller string) ballot {
	p.mu.Lock()
	defer p.mu.Unlock()
	b := ballot{IsWilling: p.isWilling && p.manager.ctx.Err() == nil, Running: p.running}
	for key, node := range p.votes {
		if node == caller {
			b.Votes = append(b.Votes, key)
		}
	}
	for key := range p.claims {
		b.Claims = append(b.Claims, key)
	}
	slices.Sort(b.Votes)
	slices.Sort(b.Claims)
	return b
}
