package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/cluster/consensus"
	"github.com/stowmq/stowmq/internal/cluster/replica"
	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/eventlog"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/vfs"
)

// This file takes a stopped node's data out of its cluster. What is left is a lone
// broker's data, which can be backed up, or can found a new cluster as any lone broker's can.

// ErrNotNode refuses to force a lone broker's directory.
var ErrNotNode = errors.New("it belongs to no cluster, so it can be started as it is")

// Survivor describes the data that a node has taken out of its cluster.
type Survivor struct {
	Name string
	// Others are the rest of the cluster's nodes, once for each address that they may have.
	Others []config.Peer
	// Gaps has, by the key of its definition, each queue or history that may lack messages.
	Gaps map[string]Gap
	// HasDamagedDefinitions is set if the latest changes of the definitions could not be read.
	HasDamagedDefinitions bool
	// WasDetached is set if the node had left its cluster already, and no longer knows its gaps.
	WasDetached bool
}

// Gap is why a queue or a history may lack messages.
type Gap struct {
	Kind GapKind
	// Nodes are the others that held it.
	Nodes []string
}

// GapKind is what a survivor has of a queue or a history.
type GapKind uint8

// The kinds of gap.
const (
	// Replica lacks what the other members confirmed without it.
	Replica GapKind = iota + 1
	// DamagedReplica may also lack its own newest messages, and have settled ones.
	DamagedReplica
	// NoCopy lacks everything.
	NoCopy
)

// ForceAlone detaches the directory of a stopped node. Its next start founds a new
// cluster, which stops every member of the old one that it meets. If ForceAlone is
// interrupted, the directory is as it was, or done, or starts only after another call.
func ForceAlone(by event.Actor, options store.Options) (err error) {
	st, err := store.Open(options)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, st.Close()) }()
	survivor, err := Detach(st)
	switch {
	case err != nil:
		return err
	case survivor == nil:
		return ErrNotNode
	case !survivor.WasDetached:
		events := eventlog.Open(eventlog.Options{
			Dir: options.Dir, FS: cmp.Or(options.FS, vfs.OS), Node: survivor.Name, Logger: cmp.Or(options.Logger, slog.Default()),
		})
		defer events.Close()
		survivor.record(events, by, broker.StoredState(st))
	}
	return nil
}

func (s *Survivor) record(events *eventlog.Log, by event.Actor, state *topology.State) {
	for _, q := range state.AllQueues() {
		if gap := s.Gaps[q.Key()]; gap.Kind == NoCopy {
			events.Record(event.Event{
				Kind: event.QueueLost, Actor: by, VHost: q.VHost, Name: q.Name, IsTrouble: true, Details: amqp.Table{event.List("nodes", gap.Nodes)},
			})
		}
	}
	var others []string
	for _, peer := range s.Others {
		others = append(others, peer.Name)
	}
	events.Record(event.Event{Kind: event.NodeForced, Actor: by, Name: s.Name, IsTrouble: true, Details: amqp.Table{event.List("without", slices.Compact(slices.Sorted(slices.Values(others))))}})
}

// Detach is ForceAlone for a store that nothing else uses, which may be a copy. It
// returns nil for a lone broker's.
func Detach(st *store.Store) (*Survivor, error) {
	if err := broker.CheckStored(st); err != nil {
		return nil, err
	}
	d := detachment{store: st, state: broker.StoredState(st), damaged: make(map[uint64]bool)}
	id, err := recoverNodeRecord(st, d.state, "")
	switch {
	case err != nil:
		return nil, err
	case id.isDetached():
		return &Survivor{Name: id.Name, WasDetached: true}, nil
	case id.Cluster == "":
		return nil, nil
	}
	if err := id.checkLevel(topology.LevelLatest); err != nil {
		return nil, err
	}
	if d.state.IsEmpty() {
		return nil, errors.New("the node has yet to receive anything from its cluster")
	}
	// What follows applies entries that the cluster may overrule. The node must not return to it with those.
	id.Forcing = true
	if err := id.save(st, new(store.Batch)); err != nil {
		return nil, err
	}
	// The replicas go first, since they belong to the definitions that have been applied.
	if err := d.dissolveReplicas(); err != nil {
		return nil, err
	}
	err = d.applyDefinitions()
	if err != nil && !errors.Is(err, consensus.ErrDamaged) {
		return nil, fmt.Errorf("the definitions: %w", err)
	}
	survivor := d.describe(&id)
	survivor.HasDamagedDefinitions = err != nil
	return survivor, d.leave(&id)
}

// detachment is the steps of Detach. Each can be repeated after a crash.
type detachment struct {
	store   *store.Store
	state   *topology.State
	damaged map[uint64]bool // by queue id
}

// dissolveReplicas makes each replica an unreplicated queue's messages, or else an orphan.
func (d *detachment) dissolveReplicas() error {
	if _, err := replica.Recover(d.store); err != nil {
		return err
	}
	groups, err := consensus.Stored(d.store)
	if err != nil {
		return err
	}
	queues := make(map[consensus.GroupID]*topology.Queue)
	for _, q := range d.state.AllQueues() {
		queues[consensus.GroupID(q.ID)] = q
	}
	for _, g := range groups {
		if g.Group == metadataGroup {
			continue
		}
		q := queues[g.Group]
		d.damaged[uint64(g.Group)], err = replica.Dissolve(d.store, g.Group, func(b *store.Batch, streams []*store.Stream) {
			if q != nil && !g.IsBlank {
				broker.GiveStreams(b, q, streams)
			}
		})
		if err != nil {
			return fmt.Errorf("the replica of group %d: %w", g.Group, err)
		}
	}
	return nil
}

// applyDefinitions is metadata.Apply for the rest of the log, with no broker.
func (d *detachment) applyDefinitions() error {
	if !consensus.IsStored(d.store, metadataGroup) {
		return nil
	}
	version, err := storedVersion(d.store)
	if err != nil {
		return err
	}
	return consensus.ApplyRest(d.store, metadataGroup, nil, func(b *store.Batch, data []byte) error {
		var cmd command
		if err := decodeStrictly(data, &cmd); err != nil {
			return err
		}
		if cmd.Base != version {
			return errStale
		}
		plan := d.state.Plan()
		if err := replaySteps(topology.LevelLatest, plan, cmd.Steps); err != nil {
			return err
		}
		d.state = plan.State
		version++
		broker.StoreChanges(b, plan.Changes)
		b.Put(versionKey, strconv.AppendUint(nil, version, 10))
		return nil
	})
}

func (d *detachment) describe(id *nodeRecord) *Survivor {
	s := &Survivor{Name: id.Name, Gaps: make(map[string]Gap)}
	for _, n := range d.state.Nodes() {
		if n.Number != id.Number {
			s.Others = append(s.Others, config.Peer{Name: n.Name, Addr: n.Address})
		}
	}
	for _, peer := range id.Peers {
		if peer.Name != id.Name && !slices.Contains(s.Others, peer) {
			s.Others = append(s.Others, peer)
		}
	}
	note := func(owner topology.Record, kind GapKind, nodes ...uint32) {
		gap := Gap{Kind: kind}
		for _, node := range nodes {
			if node != id.Number {
				gap.Nodes = append(gap.Nodes, d.state.NodeName(node))
			}
		}
		slices.Sort(gap.Nodes)
		s.Gaps[owner.Key()] = gap
	}
	isHere := func(home uint32) bool { return home == 0 || home == id.Number }
	for _, q := range d.state.AllQueues() {
		switch hasCopy := broker.HasStreams(d.store, q); {
		case !q.Durable, !q.Replicated() && (hasCopy || isHere(q.Home)):
		case !hasCopy:
			note(q, NoCopy, q.Nodes()...)
		case d.damaged[q.ID]:
			note(q, DamagedReplica, q.Nodes()...)
		default:
			note(q, Replica, q.Nodes()...)
		}
	}
	for x := range d.state.Exchanges() {
		if broker.OwnsStreams(x) && !isHere(x.Home) {
			note(x, NoCopy, x.Home)
		}
	}
	return s
}

// leave removes all that ties the store to its cluster. The definitions change in one
// group with the node record, so that a repeated call still finds where everything was.
func (d *detachment) leave(id *nodeRecord) error {
	if err := replica.EraseAll(d.store); err != nil {
		return err
	}
	var b store.Batch
	plan := d.state.Plan()
	for _, q := range d.state.AllQueues() {
		b.Delete(queue.ClosedKey(q.ID))
		plan.Place(q, topology.Placement{})
	}
	deleteTransientQueues(plan, 0)
	for _, x := range slices.Collect(plan.Exchanges()) {
		if x.Home != 0 {
			unplaced := *x
			unplaced.Home = 0
			plan.Restore(&unplaced)
		}
	}
	for n := range d.state.AllNodes() {
		plan.Delete(n)
	}
	plan.Delete(&topology.Cluster{})
	broker.StoreChanges(&b, plan.Changes)
	b.Delete(versionKey)
	replaces := append(id.Replaces, id.Cluster) //nolint:gocritic // The old record is not used again.
	detached := nodeRecord{Name: id.Name, Replaces: replaces[max(len(replaces)-maxReplaced, 0):]}
	return detached.save(d.store, &b)
}
