package store

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/retention"
	"github.com/stowmq/stowmq/internal/test/soak"
	"github.com/stowmq/stowmq/internal/vfs"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
	"github.com/stowmq/stowmq/internal/vfs/syncsites"
)

const (
	livesPerSeed = 5
	stepsPerLife = 60
	fewStreams   = 6
)

// simulation runs random work against a store and a model, through a series of
// lives that end in faults. The seed fixes the work and the faults, but not how
// the store's goroutines interleave with them.
type simulation struct {
	rng  *rand.Rand
	disk *memfs.FS
	wrap func(vfs.FS) vfs.FS
	opts Options

	store   *Store
	model   *model
	streams map[uint64]*Stream
	cursors [2]Cursor
	batch   Batch
	serial  int
	// mostStreams is high, and fanouts are frequent, in the simulations that are about cohorts.
	mostStreams int
	// retains is set in the simulations whose streams may retain.
	retains bool
	// history has each durable state that a restart may find, oldest first.
	history []version
	stats   Stats // summed over the lives
}

type version struct {
	*model
	ticket Ticket
}

func newSimulation(seed uint64, wrap func(vfs.FS) vfs.FS) *simulation {
	rng := rand.New(rand.NewPCG(seed, 0))
	sim := &simulation{rng: rng, disk: memfs.New(seed), wrap: wrap, opts: tinyOptions(nil)}
	sim.opts.SegmentSize = int64(32+rng.IntN(64)) << 10
	sim.opts.CheckpointEvery = sim.opts.SegmentSize * int64(1+rng.IntN(3))
	sim.opts.CacheSize = int64(1+rng.IntN(256)) << 10
	sim.mostStreams = fewStreams
	if seed%2 == 1 {
		sim.mostStreams, sim.opts.wideAt = 2*crowdedAt, []int{2, 3, 8}[rng.IntN(3)]
	}
	// The simulation trims by itself, so that the model knows when.
	sim.retains, sim.opts.journalPage, sim.opts.retentionGrace = seed%3 == 2, 1+int(seed%40), time.Hour
	sim.history = []version{{model: &model{catalog: map[string]string{}, streams: map[uint64]*modelStream{}}}}
	return sim
}

func (sim *simulation) run() error {
	for life := range livesPerSeed {
		faulty := sim.planFault()
		if err := sim.live(faulty, sim.rng.IntN(stepsPerLife)); err != nil {
			return fmt.Errorf("life %d: %w", life, err)
		}
	}
	return sim.live(sim.disk.PowerIsOff, 0)
}

// planFault arranges one fault, and returns a function that says whether it has struck.
func (sim *simulation) planFault() func() bool {
	disk, struck := sim.disk, new(atomic.Bool)
	failNth := func(n int64, lasting bool, err error, kinds ...memfs.OpKind) {
		var seen atomic.Int64
		disk.SetHook(func(op memfs.Op) error {
			if !slices.Contains(kinds, op.Kind) {
				return nil
			}
			if i := seen.Add(1); i != n && (!lasting || i < n) {
				return nil
			}
			struck.Store(true)
			if op.Kind == memfs.OpWrite {
				return &memfs.PartialWriteError{Bytes: op.Len / 2 &^ (memfs.SectorSize - 1), Err: err}
			}
			return err
		})
	}
	switch sim.rng.IntN(10) {
	case 0:
		failNth(1+sim.rng.Int64N(40), false, syscall.EIO, memfs.OpSync, memfs.OpSyncDir)
	case 1:
		failNth(1+sim.rng.Int64N(40), sim.rng.IntN(2) == 0, syscall.ENOSPC, memfs.OpWrite, memfs.OpCreate)
	case 2:
		disk.CutPowerAt(1 + sim.rng.IntN(60)) // mostly in recovery
	case 3, 4, 5:
		disk.CutPowerAt(1 + sim.rng.IntN(400))
	case 6, 7:
		// Names change at few moments, and those are the delicate ones.
		var changes atomic.Int64
		n, delay := 1+sim.rng.Int64N(30), 1+sim.rng.IntN(4)
		disk.SetHook(func(op memfs.Op) error {
			if (op.Kind == memfs.OpRename || op.Kind == memfs.OpRemove) && changes.Add(1) == n {
				disk.CutPowerAt(delay)
			}
			return nil
		})
	}
	return func() bool { return struck.Load() || disk.PowerIsOff() }
}

// live opens the store, checks it, works it, and ends with a crash or a clean stop.
func (sim *simulation) live(faulty func() bool, steps int) error {
	sim.opts.FS = sim.wrap(sim.disk)
	s, err := Open(sim.opts)
	switch {
	case err == nil:
		sim.store = s
		err = sim.work(faulty, steps)
		stopErr := sim.stop(faulty)
		if err == nil {
			err = stopErr
		}
	case faulty() && !errors.Is(err, ErrNeedsRepair):
		err = nil
	}
	if open := sim.disk.OpenFiles(); err == nil && open > 0 {
		err = fmt.Errorf("%d files were left open", open)
	}
	if err != nil {
		return err
	}
	survivals := []memfs.Survival{memfs.KeepRandom, memfs.KeepRandom, memfs.KeepNone, memfs.KeepAll}
	sim.disk = sim.disk.Crash(survivals[sim.rng.IntN(len(survivals))])
	if _, err := sim.disk.List(testDir); err == nil && sim.rng.IntN(4) == 0 {
		if report, err := Verify(sim.disk, testDir); err != nil || report.Damaged() {
			return errors.Join(fmt.Errorf("a crash passed for damage: %v", report.Findings), err)
		}
	}
	return nil
}

func (sim *simulation) work(faulty func() bool, steps int) error {
	if err := sim.adoptRecovered(); err != nil {
		return err
	}
	err := sim.checkAll()
	for i := 0; i < steps && err == nil && sim.store.Err() == nil; i++ {
		err = sim.step(faulty)
	}
	if n := sim.store.Stats().DamagedBlocks; err == nil && n > 0 {
		err = fmt.Errorf("%d blocks were taken for damaged", n)
	}
	// With the power off no read can succeed, and a failed store ignores commits.
	if stopped := sim.store.Err() != nil; sim.disk.PowerIsOff() || (stopped && faulty()) {
		err = nil
	}
	return err
}

func (sim *simulation) stop(faulty func() bool) error {
	for i := range sim.cursors {
		sim.cursors[i].Release()
	}
	if sim.rng.IntN(4) > 0 {
		sim.disk.CutPower()
	}
	err := sim.store.Close()
	stats := sim.store.Stats()
	sim.stats.Compactions += stats.Compactions
	sim.stats.Checkpoints += stats.Checkpoints

	// What was confirmed rules out the states before it.
	for i, v := range slices.Backward(sim.history) {
		if v.ticket <= sim.store.Durable() {
			sim.history = sim.history[i:]
			break
		}
	}
	for i := range sim.history[1:] {
		sim.history[1+i].ticket = math.MaxUint64
	}
	if err == nil && len(sim.history) > 1 {
		return errors.New("a clean stop left commits unconfirmed")
	}
	if faulty() {
		return nil
	}
	return err
}

// adoptRecovered finds the recovered state in the history. Having been served, it must last.
func (sim *simulation) adoptRecovered() (err error) {
	for _, v := range slices.Backward(sim.history) {
		err = v.differs(sim.store)
		if err == nil {
			sim.model, sim.history = v.durablePart(), []version{{model: v.model}}
			sim.streams = map[uint64]*Stream{}
			for _, st := range sim.store.Streams() {
				sim.streams[st.ID()] = st
			}
			return nil
		}
	}
	return fmt.Errorf("recovered none of %d possible states; against the last one confirmed: %w", len(sim.history), err)
}

func (sim *simulation) checkAll() error {
	for id, want := range sim.model.streams {
		if err := want.differs(sim.streams[id]); err != nil {
			return err
		}
		if err := want.checkMessages(&sim.cursors[0], sim.streams[id], want.liveSeqs()); err != nil {
			return err
		}
		if err := want.checkRetained(sim.streams[id], sim.pastTime()*int64(id%2)); err != nil {
			return err
		}
	}
	return nil
}

// checkSnapshot takes one of the durable streams, and scans it after one more commit.
func (sim *simulation) checkSnapshot() error {
	want, streams := sim.model.durablePart(), sim.store.Streams()
	snap, err := sim.store.TakeSnapshot(just(streams...))
	if err != nil {
		return err
	}
	defer snap.Close()
	sim.commit()
	err = snap.Scan(func(e *Entry, places []Place) error {
		for _, p := range places {
			st := want.streams[streams[p.Stream].ID()]
			m := st.live[p.Seq]
			if snap.isRetained(p) {
				m = st.retained[p.Seq].modelMessage
			}
			if m == nil || !bytes.Equal(m.Route, e.Route) {
				return fmt.Errorf("a snapshot has message %s as seq %d of stream %d", e.Route, p.Seq, streams[p.Stream].ID())
			}
			delete(st.live, p.Seq)
			delete(st.retained, p.Seq)
		}
		return nil
	})
	for id, st := range want.streams {
		if err == nil && len(st.live)+len(st.retained) > 0 {
			err = fmt.Errorf("a snapshot lacks seqs %v of stream %d", st.liveSeqs(), id)
		}
	}
	return err
}

func (sim *simulation) commit() Ticket {
	for range 1 + sim.rng.IntN(4) {
		sim.addToBatch()
	}
	ticket := sim.store.Commit(&sim.batch)
	if ticket != 0 {
		sim.history = append(sim.history, version{sim.model.durablePart(), ticket})
	}
	return ticket
}

func (sim *simulation) step(faulty func() bool) error {
	switch n := sim.rng.IntN(100); {
	case n < 7:
		if err := sim.store.Maintain(); err != nil && !faulty() {
			return err
		}
	case n < 8:
		sim.store.SetLowDisk(sim.rng.IntN(2) == 0)
	case n < 10:
		return sim.checkAll()
	case n < 13:
		if st, want := sim.pickStream(); st != nil && !want.outlivesRestart {
			st.Release()
			delete(sim.model.streams, st.ID())
		}
	case n < 15:
		return sim.checkSnapshot()
	case n < 19 && sim.retains:
		return sim.forget(faulty)
	case n < 28:
		if st, want := sim.pickStream(); st != nil {
			c, seqs := &sim.cursors[sim.rng.IntN(2)], want.liveSeqs()
			seqs = seqs[sim.rng.IntN(len(seqs)+1):]
			if sim.rng.IntN(2) == 0 {
				c.Release()
			}
			return want.checkMessages(c, st, seqs[:min(len(seqs), 10)])
		}
	default:
		ticket := sim.commit()
		if sim.rng.IntN(3) > 0 {
			if err := sim.store.Wait(ticket); err != nil && !faulty() {
				return err
			}
		}
	}
	return nil
}

func (sim *simulation) pickStream() (*Stream, *modelStream) {
	ids := slices.Sorted(maps.Keys(sim.model.streams))
	if len(ids) == 0 {
		return nil, nil
	}
	id := ids[sim.rng.IntN(len(ids))]
	return sim.streams[id], sim.model.streams[id]
}

func (sim *simulation) addToBatch() {
	sim.serial++
	b, key := &sim.batch, fmt.Sprint("key", sim.rng.IntN(6))
	st, want := sim.pickStream()
	switch n := sim.rng.IntN(100); {
	case st == nil || (n < 8 && len(sim.model.streams) < sim.mostStreams) || len(sim.model.streams) < sim.mostStreams/3:
		st = sim.store.NewStream(sim.rng.IntN(3) > 0)
		b.Create(st)
		sim.streams[st.ID()] = st
		sim.model.streams[st.ID()] = &modelStream{
			outlivesRestart: st.Durable(), live: map[uint64]*modelMessage{}, attempts: map[uint64]Attempts{},
			retained: map[uint64]modelEnded{},
		}
		if sim.retains {
			sim.setLimits(st, sim.model.streams[st.ID()])
		}
	case n < 14 && sim.retains && !want.dropped && sim.rng.IntN(2) == 0:
		sim.setLimits(st, want)
	case n < 10:
		b.Drop(st)
		want.dropped, want.outlivesRestart = true, false
	case n < 14:
		sim.model.catalog[key] = fmt.Sprint(sim.serial)
		b.Put(key, []byte(sim.model.catalog[key]))
	case n < 16:
		delete(sim.model.catalog, key)
		b.Delete(key)
	case n < 19:
		want.delivered = []uint64{sim.rng.Uint64N(want.end + 1), math.MaxUint64}[sim.rng.IntN(2)]
		b.SetDelivered(st, want.delivered)
	case n < 24:
		seq := sim.rng.Uint64N(want.end + 1)
		attempts := Attempts{Count: uint32(sim.serial), BodySize: uint32(seq), NotBefore: int64(sim.serial) << 32}
		b.SetAttempts(st, seq, attempts)
		if want.live[seq] != nil {
			want.attempts[seq] = attempts
		}
	case n < 32:
		durable := sim.rng.IntN(3) > 0
		b.SetDurable(st, durable)
		want.outlivesRestart = durable && !want.dropped
		if !want.dropped {
			want.setHiding(want.hiding && durable)
		}
	case n < 38 && want.outlivesRestart && !want.hiding, n < 33 && want.outlivesRestart:
		b.SetHiding(st, !want.hiding)
		want.setHiding(!want.hiding)
	case n < 38 && want.hiding:
		b.Withdraw(st)
		want.hidden, want.expiringEnd = nil, min(want.expiringEnd, want.end)
	case n < 52 && len(want.hidden) > 0:
		bodyBytes := want.reveal(1 + sim.rng.IntN(len(want.hidden)))
		b.Reveal(st, want.end, bodyBytes)
	case n < 64:
		sim.settle(st, want)
	case n < 67 && sim.mostStreams > fewStreams:
		for _, st := range sim.fanout() { // which crowds a block
			sim.append([]*Stream{st}, 1, 300)
		}
	case n < 85 && sim.mostStreams > fewStreams:
		sim.append(sim.fanout(), 3, sim.pickSize())
	default:
		targets := []*Stream{st}
		for sim.rng.IntN(3) == 0 {
			other, _ := sim.pickStream()
			targets = append(targets, other)
		}
		sim.append(targets, 5, sim.pickSize())
	}
}

// settle takes a range from anywhere, or most of the stream but for a straggler.
func (sim *simulation) settle(st *Stream, want *modelStream) {
	first, count := sim.rng.Uint64N(want.end+1), sim.rng.Uint64N(6)
	if seqs := want.liveSeqs(); len(seqs) > 0 && sim.rng.IntN(2) == 0 {
		first = seqs[sim.rng.IntN(min(len(seqs), 3))]
		count = want.end - first
	}
	var ending retention.Ending
	if sim.retains && sim.rng.IntN(8) > 0 {
		ending = retention.Ending{Time: endingEpoch + int64(sim.serial), Outcome: retention.Outcome(1 + sim.rng.IntN(6)), Deliveries: uint32(sim.serial % 5)}
	}
	var bodyBytes int64
	for seq := first; seq < first+count; seq++ {
		if m := want.live[seq]; m != nil {
			bodyBytes += int64(len(m.Body))
			delete(want.live, seq)
			if ending.Outcome != 0 && want.limits.IsSet() {
				want.retained[seq] = modelEnded{m, ending}
			}
			delete(want.attempts, seq)
		}
	}
	sim.batch.End(st, first, count, bodyBytes, ending)
}

// endingEpoch is in the year 2096, so no ending of a simulation is ever too old.
const endingEpoch = 4e12

// pastTime returns the time of one of the latest endings.
func (sim *simulation) pastTime() int64 { return endingEpoch + int64(sim.serial-sim.serial*7%97) }

func (sim *simulation) setLimits(st *Stream, want *modelStream) {
	want.limits = retention.Limits{Age: time.Duration(sim.rng.IntN(5)) * time.Hour}
	sim.batch.Retain(want.limits, st)
}

// forget does to one stream what the trimmer does.
func (sim *simulation) forget(faulty func() bool) error {
	st, want := sim.pickStream()
	if st == nil {
		return nil
	}
	rule := olderThan(sim.pastTime())
	err := sim.store.trimmer.do(func() error {
		_, err := sim.store.forget(st, rule, st.Retained())
		return err
	})
	maps.DeleteFunc(want.retained, func(_ uint64, m modelEnded) bool { return m.ending.Time < rule.endedBefore })
	ticket := sim.store.Flush()
	if err != nil {
		ticket = math.MaxUint64
	}
	sim.history = append(sim.history, version{sim.model.durablePart(), ticket})
	if faulty() {
		return nil
	}
	return err
}

// fanout returns the streams of one of a few exchanges that overlap, now and then without one of them.
func (sim *simulation) fanout() (targets []*Stream) {
	exchange, isWhole := uint64(sim.rng.IntN(4)), sim.rng.IntN(4) > 0
	for _, id := range slices.Sorted(maps.Keys(sim.model.streams)) {
		if (exchange < 2 || id%exchange != 0) && (isWhole || sim.rng.IntN(8) > 0) {
			targets = append(targets, sim.streams[id])
		}
	}
	return targets
}

func (sim *simulation) pickSize() int {
	return []int{1, 100, 100, 2000, 2000, 2000, 6000, 40000}[sim.rng.IntN(8)]
}

func (sim *simulation) append(targets []*Stream, mostMessages, mostBytes int) {
	ttl := []int64{codec.NoTTL, codec.NoTTL, 0, 5000}[sim.rng.IntN(4)]
	for i := range 1 + sim.rng.IntN(mostMessages) {
		size := sim.rng.IntN(mostBytes)
		m := &modelMessage{Message: codec.Message{Route: fmt.Appendf(nil, "%d.%d", sim.serial, i), TTL: ttl}}
		m.Body = body(uint64(sim.serial), size)
		if sim.rng.IntN(3) == 0 {
			m.Props, m.Body = m.Route, bytes.Repeat(m.Route[:1], size)
		}
		sim.batch.Append(targets, &m.Message)
		for j, st := range targets {
			if want := sim.model.streams[st.ID()]; !want.dropped && slices.Index(targets, st) == j {
				want.append(m)
			}
		}
	}
}

func TestSimulation(t *testing.T) {
	seeds := soak.Count(t, 300, 1)
	var compactions, checkpoints int64
	for seed := range seeds {
		sim := newSimulation(seed, func(fsys vfs.FS) vfs.FS { return fsys })
		require.NoError(t, sim.run(), "seed %d", seed)
		compactions += sim.stats.Compactions
		checkpoints += sim.stats.Checkpoints
	}
	t.Logf("%d seeds, %d checkpoints, %d compactions", seeds, checkpoints, compactions)
	require.GreaterOrEqual(t, compactions, int64(seeds/2), "the workload no longer exercises compaction")
}

func TestEverySyncIsNeeded(t *testing.T) {
	syncsites.RequireEachNeeded(t, func(seed uint64, wrap func(vfs.FS) vfs.FS) error { return newSimulation(seed, wrap).run() })
}
