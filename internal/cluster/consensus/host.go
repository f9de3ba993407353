package consensus

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/internal/store"
)

const (
	// maxSnapshots bounds those that a host sends at once.
	maxSnapshots = 4
	// cacheBudget bounds the applied entries that all groups keep in memory.
	cacheBudget = 32 << 20
)

// Options sets up a Host.
type Options struct {
	Store     *store.Store
	Transport Transport
	Logger    *slog.Logger     // default slog.Default()
	Ticks     <-chan time.Time // default: every TickInterval
}

// Host runs the replicas of one node.
type Host struct {
	store     *store.Store
	transport Transport
	logger    *slog.Logger

	onCannotApply func(GroupID, error)

	ctx              context.Context
	cancel           context.CancelFunc
	tasks            sync.WaitGroup
	ordinary, urgent *pool
	snapshotSlots    chan struct{}
	cachedBytes      atomic.Int64

	mu     sync.RWMutex
	groups map[GroupID]*Group
	awake  map[*Group]struct{}
	closed bool
}

// NewHost returns a host with no groups. Close it before the store.
func NewHost(opts Options) *Host {
	h := &Host{
		store: opts.Store, transport: opts.Transport, logger: cmp.Or(opts.Logger, slog.Default()),
		ordinary: newPool(runtime.GOMAXPROCS(0)), urgent: newPool(1), snapshotSlots: make(chan struct{}, maxSnapshots),
		groups: map[GroupID]*Group{}, awake: map[*Group]struct{}{},
	}
	h.ctx, h.cancel = context.WithCancel(context.Background())
	h.tasks.Go(func() { h.keepTime(opts.Ticks) })
	return h
}

// Store returns the store that holds the host's groups.
func (h *Host) Store() *store.Store { return h.store }

// OnCannotApply has report called, on a group's worker, when that halts with
// ErrCannotApply. Call it before any group is opened.
func (h *Host) OnCannotApply(report func(GroupID, error)) { h.onCannotApply = report }

// Open reopens a replica that the store holds, or else creates it. The replica
// does nothing until it is started. It fails with ErrDamaged if what is stored
// is incomplete.
func (h *Host) Open(cfg Config) (*Group, error) {
	if cfg.Replica.Node() == 0 || len(cfg.Voters) > 0 && !slices.Contains(cfg.Voters, cfg.Replica) {
		return nil, fmt.Errorf("replica %v cannot be a member of %v", cfg.Replica, cfg.Voters)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return nil, ErrStopped
	}
	if h.groups[cfg.Group] != nil {
		return nil, fmt.Errorf("group %d is open already", cfg.Group)
	}
	g, err := newGroup(h, cfg)
	if err != nil {
		return nil, fmt.Errorf("group %d: %w", cfg.Group, err)
	}
	h.groups[cfg.Group] = g
	return g, nil
}

// Close stops every group and waits for the host's goroutines.
func (h *Host) Close() {
	h.mu.Lock()
	h.closed = true
	h.mu.Unlock()
	for _, g := range h.all() {
		g.Stop()
	}
	h.cancel()
	h.tasks.Wait()
	h.ordinary.close()
	h.urgent.close()
}

// Receive hands a message to its replica, if that is here. It never blocks.
func (h *Host) Receive(m Message) {
	if g := h.addressee(m); g != nil {
		g.post(func() {
			if len(g.mail.messages) < maxInbox {
				g.mail.messages = append(g.mail.messages, m)
			}
		})
	}
}

// PeerChanged says that a node has gone up or down, or that messages to or from
// it may have been lost. It wakes the groups that depend on that node.
func (h *Host) PeerChanged(node uint32) {
	for _, g := range h.all() {
		g.whileRunning(func() { g.peerChanged(node) })
	}
}

func (h *Host) addressee(m Message) *Group {
	h.mu.RLock()
	defer h.mu.RUnlock()
	if g := h.groups[m.group]; g != nil && g.self == m.to {
		return g
	}
	return nil
}

func (h *Host) all() []*Group {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return slices.Collect(maps.Values(h.groups))
}

func (h *Host) forget(g *Group) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.groups[g.id] == g {
		delete(h.groups, g.id)
	}
	delete(h.awake, g)
}

func (h *Host) setAwake(g *Group, awake bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if awake && h.groups[g.id] == g {
		h.awake[g] = struct{}{}
	} else {
		delete(h.awake, g)
	}
}
