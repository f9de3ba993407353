// Package replica is one copy of a replicated queue: the state machine that a
// consensus group drives.
//
// Every replica keeps one durable stream for each priority. Its group's log appends
// messages to them, hidden, and what they show changes only by applying committed
// entries, so a message has the same seq on all replicas. The journal of a queue that
// deduplicates changes in the same way, and so does the record of how far each
// forwarding node has come. A follower has nothing else. The leader runs an ordinary
// lazyqueue.Queue over its streams, which therefore sees only committed messages, and
// whose settles and retry times go round through the log.
//
// A replica that cannot read its own data halts and says so. It never skips
// the data or sends a snapshot without it.
//
// Any goroutine may call a Replica or a Leader. Callbacks run on the group's
// worker; they must not block, nor call Stop. Locks nest as forwarders, table
// of ids, queue, leader, group.
package replica

import (
	"cmp"
	"fmt"
	"sync/atomic"

	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/cluster/consensus"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

// Owner looks after a queue's core wherever it is served. Its methods must not block.
type Owner interface {
	// Lead prepares a new Leader before Serving returns it, by configuring its core.
	Lead(*Leader)
	// Dying asks for calls of the core's TakeDeadLetters. Any goroutine may call it.
	Dying(*Leader)
	// Dropped reports messages that were discarded. Any goroutine may call it.
	Dropped(reason lazyqueue.Reason, count int)
}

// Config describes one replica of a queue.
type Config struct {
	Group   consensus.GroupID
	Replica consensus.ReplicaID
	// MaxPriority must be the same on every member.
	MaxPriority uint8
	// AllKnowHighPriority is nil unless the queue has two priorities where the first
	// release gave it one. A member of that release takes any operation on the second
	// for damage, so none is written while this returns false.
	AllKnowHighPriority func() bool
	// AllKnowRetention, if not nil, likewise holds back the operations of retention.
	AllKnowRetention func() bool

	// Voters, Adopt and With matter only if the store does not hold the replica yet.
	// Voters is as in consensus.Config: the founders, or none for one that joins.
	Voters []consensus.ReplicaID
	// Adopt converts a local queue, which must be closed and take no more
	// publishes. It is that queue's streams, as given to lazyqueue.New, and the
	// replica must be the only voter. Open then waits for the disk while it moves
	// the transient messages to the end of the persistent ones.
	Adopt []*store.Stream
	// With, if not nil, is committed together with the creation of the replica.
	With *store.Batch

	Owner Owner
	// OnChange, if not nil, runs when Serving has changed, and as in
	// consensus.Config. A Status whose Err wraps consensus.ErrDamaged asks for the
	// replica to be erased and replaced by one of a higher generation, provided
	// that the other voters are a majority. If not, it may be the only copy.
	OnChange func()
}

// Replica is this node's copy of a queue.
type Replica struct {
	store    *store.Store
	group    *consensus.Group
	id       consensus.GroupID
	owner    Owner
	onChange func()
	// These are as in Config.
	allKnowHighPriority, allKnowRetention func() bool

	serving atomic.Pointer[Leader]
	streams atomic.Pointer[streamSet] // changed by the worker

	term uint64 // in which it leads, or 0; the worker's own
}

// Open reopens a replica that the host's store holds, or else creates it. It
// does nothing until it is started. It fails with consensus.ErrDamaged if what
// is stored is incomplete.
func Open(host *consensus.Host, cfg Config) (*Replica, error) {
	r := &Replica{store: host.Store(), id: cfg.Group, owner: cfg.Owner, onChange: cfg.OnChange}
	r.allKnowHighPriority, r.allKnowRetention = cfg.AllKnowHighPriority, cfg.AllKnowRetention
	if r.onChange == nil {
		r.onChange = func() {}
	}
	creation := cmp.Or(cfg.With, new(store.Batch))
	known, err := loadForwarders(r.store, cfg.Group)
	if err != nil {
		return nil, fmt.Errorf("group %d: %w", cfg.Group, err)
	}
	streams, err := openStreams(r.store, &cfg, creation)
	if err != nil {
		return nil, fmt.Errorf("group %d: %w", cfg.Group, err)
	}
	streams.closedKey, streams.forwarders = queue.ClosedKey(uint64(cfg.Group)), known
	r.streams.Store(streams)
	r.group, err = host.Open(consensus.Config{
		Group: cfg.Group, Replica: cfg.Replica, Machine: (*machine)(r),
		Voters: cfg.Voters, With: creation, OnChange: r.onChange,
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}

// hasOnePriority tells whether some member may know of no priority but the lowest.
func (r *Replica) hasOnePriority() bool {
	return r.allKnowHighPriority != nil && !r.allKnowHighPriority()
}

// Group returns the replica's consensus group, to start and stop it, and for its status and members.
func (r *Replica) Group() *consensus.Group { return r.group }

// Serving returns the queue if it is served here now, or nil.
func (r *Replica) Serving() *Leader { return r.serving.Load() }

// Streams returns the messages of this copy, by priority. A snapshot replaces them.
func (r *Replica) Streams() []*store.Stream { return r.streams.Load().list }

// Backlog returns the unsettled messages in this copy.
func (r *Replica) Backlog() lazyqueue.Amount {
	var total lazyqueue.Amount
	for _, stream := range r.streams.Load().list {
		count, bytes := stream.Backlog()
		total.Count += int64(count)
		total.Bytes += bytes
	}
	return total
}

// HandOver moves the leadership from this replica to a voter without failing
// the publishes in progress, and without marking undelivered messages as
// redelivered. If the voter does not take over, a new Leader serves here.
// Handing over to this replica itself replaces a core that was retired.
func (r *Replica) HandOver(to consensus.ReplicaID) {
	r.group.Do(func() {
		l := r.serving.Swap(nil)
		if l == nil {
			return
		}
		r.onChange()
		l.retire(true)
		r.group.ProposeIn(l.term, nil, func(err error) {
			if err != nil {
				return
			}
			r.group.TransferLeader(to)
			r.group.ProposeIn(l.term, nil, func(err error) {
				if err == nil {
					r.serve()
					r.onChange()
				}
			})
		})
	})
}

func (r *Replica) isClosed() bool {
	_, isClosed := r.store.Get(r.streams.Load().closedKey)
	return isClosed
}

func (r *Replica) serve() { r.serving.Store(newLeader(r)) }

// machine is a Replica as its group sees it.
type machine Replica

var _ consensus.Carrier = (*machine)(nil)

func (m *machine) Apply(b *store.Batch, data []byte) error {
	return m.streams.Load().apply(b, data)
}

func (m *machine) Streams() []*store.Stream { return m.streams.Load().list }

func (m *machine) EachMessage(data []byte, visit func(*consensus.Carried)) {
	m.streams.Load().eachMessage(data, visit)
}

func (m *machine) Lead(term uint64) {
	m.term = term
	if term != 0 {
		(*Replica)(m).serve()
	} else if l := m.serving.Swap(nil); l != nil {
		l.retire(false)
	}
}

// messageOverhead stands for a message's route and properties, whose size is not tracked.
const messageOverhead = 64

func (m *machine) Size() int64 {
	backlog, retained := (*Replica)(m).Backlog(), store.RetainedIn(m.Streams())
	return backlog.Bytes + retained.Bytes + (backlog.Count+retained.Count)*messageOverhead
}
