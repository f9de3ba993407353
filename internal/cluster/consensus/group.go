package consensus

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"go.etcd.io/raft/v3"

	"github.com/stowmq/stowmq/internal/store"
)

const (
	// maxInbox bounds a group's unhandled messages. Raft recovers from the loss of more.
	maxInbox = 4096
	// A follower is sent maxMessageBytes at a time, up to these limits on what it has not answered.
	maxMessageBytes     = 1 << 20
	maxInflightMessages = 256
	maxInflightBytes    = 16 << 20
	maxApplyBytes       = 4 << 20 // in one pass
)

// Group is this node's replica of a group.
type Group struct {
	host     *Host
	id       GroupID
	self     ReplicaID
	machine  Machine
	onChange func()
	logger   *slog.Logger
	pool     *pool
	nextDue  *Group // guarded by the pool's lock

	ctx       context.Context // ends when the replica halts
	cancel    context.CancelFunc
	restoring atomic.Bool

	mu           sync.Mutex
	mail         mail
	started      bool
	due, running bool
	status       Status

	// The rest belongs to the worker.
	node    *raft.RawNode
	log     *raftLog
	spare   mail
	role    raft.StateType
	leader  ReplicaID
	leading bool
	now     uint64 // in ticks, which stop during a rest
	changed bool   // OnChange is due
	fault   error
	// isDisbanded is set once every replica is to stop.
	isDisbanded bool

	usualTraffic traffic
	onBulk       map[ReplicaID]bool // followers whose appends take trafficBulk

	unsynced   []unsynced
	synced     uint64       // the last index before unsynced
	lastTicket store.Ticket // covers all that Raft has asked to store
	staged     Staged       // during the step of its MsgSnap

	requests
	membership
	rest
}

// mail is what waits for the worker.
type mail struct {
	calls     []func()
	messages  []Message
	proposals []proposal
	tick      bool
}

func newGroup(h *Host, cfg Config) (*Group, error) {
	g := &Group{
		host: h, id: cfg.Group, self: cfg.Replica, machine: cfg.Machine, onChange: cfg.OnChange,
		logger: h.logger.With("group", uint64(cfg.Group), "replica", cfg.Replica.String()),
	}
	g.usualTraffic, g.pool = trafficEntries, h.ordinary
	if cfg.Urgent {
		g.usualTraffic, g.pool = trafficUrgent, h.urgent
	}
	var created bool
	var err error
	g.log, created, err = openLog(h, &cfg)
	if err != nil {
		return nil, err
	}
	err = catchFault(func() {
		g.node, err = raft.NewRawNode(&raft.Config{
			ID: uint64(g.self), Storage: g.log, Applied: g.log.applied, Logger: raftLogger{g.logger},
			ElectionTick: electionTicks, HeartbeatTick: heartbeatTicks,
			AsyncStorageWrites: true, PreVote: true, CheckQuorum: true, StepDownOnRemoval: true,
			MaxSizePerMsg: maxMessageBytes, MaxCommittedSizePerReady: maxApplyBytes,
			MaxInflightMsgs: maxInflightMessages, MaxInflightBytes: maxInflightBytes,
		})
		if err != nil {
			panic(fault{err})
		}
	})
	if err != nil {
		return nil, err
	}
	g.ctx, g.cancel = context.WithCancel(h.ctx)
	g.lastTag, g.resting = rand.Uint64(), true
	g.heard, g.rested = map[ReplicaID]uint64{}, map[ReplicaID]bool{}
	g.status = Status{Replica: g.self, Term: g.log.hard.Term, Applied: g.log.applied, Members: g.members()}
	g.whileRunning(g.log.rewriteUnapplied)
	g.whileRunning(func() { g.begin(created, cfg.Voters) })
	return g, nil
}

// Start lets the replica run. Its machine and callbacks are not called before.
func (g *Group) Start() { g.post(func() { g.started = true }) }

// Stop halts the replica, fails what is outstanding, and waits for that. What is
// stored stays, to be opened again or erased.
func (g *Group) Stop() {
	stopped := make(chan struct{})
	g.post(func() {
		g.started = true
		g.mail.calls = append(g.mail.calls, func() {
			g.halt(ErrStopped)
			g.host.forget(g)
			g.publishStatus()
			close(stopped)
		})
	})
	<-stopped
}

// Disband comes before Stop if the whole group ends. The replica then goes without a word,
// so that those who have yet to hear of the end do not hurry to elect a successor.
func (g *Group) Disband() { g.Do(func() { g.isDisbanded = true }) }

// Fail halts a replica whose machine has found its state to be damaged.
func (g *Group) Fail(cause error) {
	g.Do(func() { g.halt(fmt.Errorf("%w: %w", ErrDamaged, cause)) })
}

// Do runs f on the group's worker, in order, even if the replica has halted.
func (g *Group) Do(f func()) { g.post(func() { g.mail.calls = append(g.mail.calls, f) }) }

// Leader returns the replica that is thought to lead, or 0.
func (g *Group) Leader() ReplicaID {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.status.Leader
}

// Status describes the group without waking it.
func (g *Group) Status() Status {
	g.mu.Lock()
	defer g.mu.Unlock()
	status := g.status
	status.Members = slices.Clone(status.Members)
	return status
}

// whileRunning is Do for work that is pointless once the replica has halted.
func (g *Group) whileRunning(f func()) {
	g.Do(func() {
		if g.fault == nil {
			f()
		}
	})
}

func emptied[T any](list []T) []T {
	clear(list)
	return list[:0]
}

func (g *Group) publishStatus() {
	g.mu.Lock()
	s := &g.status
	s.Leader, s.Leading, s.Resting, s.Removed, s.Err = g.leader, g.leading, g.resting, g.removed, g.fault
	s.Term, s.Commit, s.Applied = g.log.hard.Term, g.log.hard.Commit, g.log.applied
	s.Base, s.Synced, s.Latency = g.log.Base, g.syncedIndex(), g.latency
	s.LogEntries, s.LogBytes = len(g.log.slots), g.log.bytesAfter(g.log.Base)
	if g.changed || g.lagChanged {
		s.Members, g.lagChanged = g.members(), false
	}
	g.mu.Unlock()
	if g.changed && g.onChange != nil {
		g.onChange()
	}
	g.changed = false
}
