package cluster

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/stowmq/stowmq/internal/cluster/peer"
	"github.com/stowmq/stowmq/internal/store"
)

// Of the plans that nodes build on one version, all but one prove stale, and the slowest to
// build would lose every time. So nodes that get in each other's way take turns. Each works out
// whose turn it is from the entries of the metadata group, which all see in the same order.
//
// This is only courtesy. The version check is what keeps the definitions right, so nodes may
// disagree about the line, and one of the first release, which knows nothing of it, does no harm.

// These stand in an entry's Base, and so make it stale for every release.
const (
	// baseClaim asks for a turn.
	baseClaim = math.MaxUint64 - iota
	// basePass gives one up.
	basePass
)

const (
	// claimedTurn is how long the others wait for a node that has asked for its turn.
	claimedTurn = patience / 2
	// offeredTurn is how long they wait for one that only seems to want it.
	offeredTurn = 20 * time.Millisecond
)

// turnLine is the nodes that want to change the definitions, in order.
type turnLine struct {
	self uint32
	up   func(node uint32) bool
	// moved is woken when the line has changed.
	moved store.Signal

	mu     sync.Mutex
	places []place
	since  time.Time // when the turn of the first began
}

func (l *turnLine) init(self uint32, network *peer.Node, moved store.Signal) {
	l.self, l.up, l.moved = self, network.Up, moved
	// A node that restarts has forgotten its place.
	network.Watch(func(node uint32, up bool) {
		if !up {
			l.leave(node)
		}
	})
}

type place struct {
	node    uint32
	claimed bool
}

func (p place) turn() time.Duration {
	if p.claimed {
		return claimedTurn
	}
	return offeredTurn
}

// standing is where this node is in the line.
type standing struct {
	hasPlace, hasClaimed bool
	// wait is how long the turn of another may yet last, or 0 if nobody is ahead.
	wait time.Duration
}

func (l *turnLine) standing() standing {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := standing{wait: l.dropExpired()}
	if i := l.index(l.self); i >= 0 {
		s.hasPlace, s.hasClaimed = true, l.places[i].claimed
	}
	return s
}

// noteStale follows an entry of a node that has changed nothing.
func (l *turnLine) noteStale(node uint32, base uint64) {
	l.edit(func() {
		switch i := l.index(node); {
		case base == basePass:
			l.remove(node)
		case base != baseClaim && i >= 0:
			// If it had claimed, some node has let that expire, and only a new claim will stop that one.
			l.places[i].claimed = false
		default:
			l.add(place{node, base == baseClaim})
		}
	})
}

// noteApplied ends a node's turn. While others wait it is offered the next one, which saves a busy node its claims.
func (l *turnLine) noteApplied(node uint32) {
	l.edit(func() {
		l.remove(node)
		if len(l.places) > 0 {
			l.add(place{node: node})
		}
	})
}

// leave takes a node out of the line.
func (l *turnLine) leave(node uint32) { l.edit(func() { l.remove(node) }) }

func (l *turnLine) edit(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dropExpired()
	change()
	l.moved.Wake()
}

func (l *turnLine) index(node uint32) int {
	return slices.IndexFunc(l.places, func(p place) bool { return p.node == node })
}

// add puts a claim at the end, even if the node was offered a place. Nodes differ on which offers have
// expired, so two that claimed could otherwise each find the other ahead, and wait for it.
func (l *turnLine) add(p place) {
	if i := l.index(p.node); i >= 0 && (l.places[i].claimed || !p.claimed) {
		return
	}
	l.remove(p.node)
	if len(l.places) == 0 {
		l.since = time.Now()
	}
	l.places = append(l.places, p)
}

func (l *turnLine) remove(node uint32) {
	i := l.index(node)
	if i == 0 {
		l.since = time.Now()
	}
	if i >= 0 {
		l.places = slices.Delete(l.places, i, i+1)
	}
}

// dropExpired passes over nodes that are down or have let their turn go by, and returns what is left of the present turn.
func (l *turnLine) dropExpired() time.Duration {
	for len(l.places) > 0 && l.places[0].node != l.self {
		first := l.places[0]
		if left := first.turn() - time.Since(l.since); left > 0 && l.up(first.node) {
			return left
		}
		l.remove(first.node)
	}
	return 0
}
