// Package consensus runs many Raft groups on one store. go.etcd.io/raft/v3
// makes every decision; this package owns the groups' logs, their messages and
// snapshots, their changes of membership, and their sleep while they are idle.
//
// The invariants are:
//
//   - Nothing that vouches for a vote or an entry leaves before the store has
//     synced it. An entry is applied only once a majority has synced it.
//   - A machine's changes and the applied index share a batch, so they need no
//     sync: what a crash undoes is applied again from the log.
//   - A message in an entry is written once, for the log and the machine: see Carrier.
//   - A snapshot is staged beside the state that it replaces, and one batch swaps them.
//   - A replica that finds itself damaged halts for good. Its id is never used again.
//   - A replica that cannot apply what was committed halts with its data as it
//     was before that entry, and may be opened again by a release that can.
//
// Any goroutine may call a Host or a Group. Each group has one worker at a time,
// which runs its Machine and all of its callbacks. Those may call any method of
// the group except Stop, and should not block.
package consensus

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/stowmq/stowmq/internal/store"
)

// TickInterval is the unit of a group's clock.
const TickInterval = 100 * time.Millisecond

// Durations, in ticks.
const (
	heartbeatTicks = 2
	electionTicks  = 15  // up to twice this when nothing says that the leader is gone
	forwardTicks   = 100 // for a barrier or a forwarded proposal
)

// Errors of proposals and barriers. After any of them a proposal may still take effect.
var (
	ErrNotLeader = errors.New("the leader has changed")
	ErrTimeout   = errors.New("no majority answered in time")
	ErrStopped   = errors.New("the replica has stopped")
	ErrDamaged   = errors.New("the replica is damaged")
	// ErrCannotApply is for an entry or a snapshot that is intact, but that the
	// machine does not understand. It is no damage: every replica of the same
	// release meets it too, so rebuilding one from another would destroy them all.
	ErrCannotApply = errors.New("cannot apply what was committed")
)

// GroupID names a group throughout the cluster.
type GroupID uint64

// ReplicaID names a member of a group. One that was erased or damaged must not
// return to that group under the same id, or it could vote twice.
type ReplicaID uint64

// NewReplicaID returns the id of a replica on a node, which is numbered from 1.
func NewReplicaID(node, generation uint32) ReplicaID {
	return ReplicaID(generation)<<32 | ReplicaID(node)
}

// Node returns the number of the node that holds the replica.
func (r ReplicaID) Node() uint32 { return uint32(r) }

// Generation tells the replica from earlier ones on its node.
func (r ReplicaID) Generation() uint32 { return uint32(r >> 32) }

func (r ReplicaID) String() string { return fmt.Sprintf("%d.%d", r.Node(), r.Generation()) }

// Machine is the state that a group replicates. It lives in the host's store.
type Machine interface {
	// Apply carries out a committed entry. It adds its changes to b, which holds
	// the entry's index already, and may commit b itself. The data stays valid
	// and must not be changed. The result goes to the proposer, except that an
	// ErrCannotApply or an ErrDamaged halts the replica, and b is thrown away.
	Apply(b *store.Batch, data []byte) error
	// Lead is called when this replica leads in a term and has applied all that
	// earlier terms committed, and with 0 when that is over.
	Lead(term uint64)
	// Size estimates the bytes of a snapshot. So much log is kept for a member that is away.
	Size() int64
	// Snapshot captures the state. The function that it returns writes that out
	// on another goroutine, or is never called. An ErrDamaged halts the replica.
	Snapshot() func(io.Writer) error
	// Restore stages a snapshot, on another goroutine, and leaves the state alone.
	// An ErrCannotApply halts the replica.
	Restore(io.Reader) (Staged, error)
}

// Staged is a received snapshot. The group's worker calls exactly one of its methods.
type Staged interface {
	// Install replaces the machine's state through b, which it may commit itself.
	Install(b *store.Batch)
	Discard()
}

// Transport reaches other hosts. See Connect for the real one.
type Transport interface {
	// Send passes m to Receive on a node's host, or loses it. It never blocks.
	Send(node uint32, m Message)
	// Dial returns a connection to ServeSnapshot on a node's host.
	Dial(ctx context.Context, node uint32) (net.Conn, error)
	// Up reports whether a node is alive. Call PeerChanged when that changes.
	Up(node uint32) bool
}

// Config describes one replica.
type Config struct {
	Group   GroupID
	Replica ReplicaID
	Machine Machine
	// Urgent keeps the group's entries from waiting behind those of the other groups, and has its
	// followers apply each at once. Those of other groups may be up to two ticks behind.
	Urgent bool

	// Voters matters only if the store does not hold the group yet. It is one of:
	//   - the same list on every member, whose machines are all in the same
	//     state. The first is the likely leader;
	//   - this replica alone, with whatever state its machine has;
	//   - empty, to join a group whose leader will send a snapshot.
	Voters []ReplicaID
	// With, if not nil, is committed together with the creation of the group.
	With *store.Batch

	// OnChange, if not nil, runs when Leader, Leading, Removed, Err or the set of
	// members has changed in the Status.
	OnChange func()
}

// Status describes a group as one replica sees it.
type Status struct {
	Replica ReplicaID
	Leader  ReplicaID // 0 if none is known
	Leading bool      // Machine.Lead has been called with Term

	Term, Commit, Applied uint64
	// Base is the last entry that has been cut from the log, and Synced the last that is on disk.
	Base, Synced uint64
	// Latency is how long this replica's latest successful proposal took.
	Latency    time.Duration
	LogEntries int
	LogBytes   int64
	Members    []Member // by id; none until a joining replica has its snapshot
	Resting    bool

	// Removed means that SetMembers left this replica out and the group has let
	// it go, so that it may be erased.
	Removed bool
	// Err is why the replica has halted: ErrStopped, or one that wraps ErrDamaged or ErrCannotApply.
	Err error
}

// Member is a replica in the applied configuration.
type Member struct {
	Replica ReplicaID
	Voter   bool
	// Unannounced is set by the leader for a new voter that the others may not know as one yet.
	// Until they do, the group may be unable to replace the leader.
	Unannounced bool
	Lag         uint64 // committed entries that it lacks, as of the last tick; known only on the leader
}
