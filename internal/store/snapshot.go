package store

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/rangeset"
	"github.com/stowmq/stowmq/wal"
)

// errPinned abandons a compaction whose inputs a snapshot has come to need.
var errPinned = errors.New("a snapshot needs the segment")

// Snapshot is some durable streams as they were at one instant, between two
// atomic groups. It keeps each segment that then held one of their live or retained messages
// from reclaim and compaction, until Scan has passed it or Close is called.
//
// It belongs to one goroutine at a time.
type Snapshot struct {
	// States are those of the streams, in the order that they were chosen.
	States []State
	// Endings has, by index of States, those of the streams that had retained messages.
	Endings map[int]*Endings

	store  *Store
	kept   []*rangeset.Set  // by index of States: the live and the retained seqs
	unread []*pinnedSegment // in log order
}

// Place is where a message lies in one of a snapshot's streams.
type Place struct {
	Stream int // an index of States
	Seq    uint64
}

type pinnedSegment struct {
	seg  *segment
	runs map[uint64]pinnedRun // by label
	// Its messages are counted once for each stream.
	kept, live uint64
}

// pinnedRun has a run's bounds of its own, since those of the open segment move.
type pinnedRun struct {
	run        *run
	stream     int
	first, end uint64
	// portions is a copy, if the layout was in memory: the index may come to leave some out.
	portions  []portion
	isIndexed bool // it was not
}

func pinRun(r *run, stream int) pinnedRun {
	r.stream.mu.Lock()
	defer r.stream.mu.Unlock()
	return pinnedRun{run: r, stream: stream, first: r.first, end: r.end, portions: slices.Clone(r.portions), isIndexed: !r.loaded}
}

// kept returns those of the snapshot's seqs that the run has.
func (r *pinnedRun) kept(snap *Snapshot) *rangeset.Set {
	return clip(snap.kept[r.stream], r.first, r.end)
}

func (seg *segment) pinned() bool { return seg.pins.Load() > 0 }

// Lookup finds catalog entries and durable streams, as a Store does.
type Lookup interface {
	Get(key string) (value []byte, ok bool)
	Stream(id uint64) *Stream
}

// lockedLookup is a Lookup for one who holds the log lock.
type lockedLookup struct{ *state }

func (l lockedLookup) Get(key string) ([]byte, bool) { return l.catalog.Get(key) }
func (l lockedLookup) Stream(id uint64) *Stream      { return l.streams[id] }

// TakeSnapshot captures the distinct durable streams that choose returns. That
// runs at the snapshot's instant, and may use the store only through its argument.
// TakeSnapshot fails with ErrGone if a stream has been dropped or made transient.
// It reads no message, and costs about what a checkpoint does.
func (s *Store) TakeSnapshot(choose func(Lookup) []*Stream) (*Snapshot, error) {
	s.swapMu.RLock() // a compaction looks for pins before its rename
	defer s.swapMu.RUnlock()
	s.log.Lock()
	defer s.log.Unlock()
	streams := choose(lockedLookup{s.state})
	if slices.ContainsFunc(streams, func(st *Stream) bool { return s.streams[st.id] != st }) {
		return nil, ErrGone
	}
	snap := &Snapshot{store: s, States: make([]State, len(streams)), Endings: map[int]*Endings{}, kept: make([]*rangeset.Set, len(streams))}
	needed := make(map[*segment]*pinnedSegment)
	for i, st := range streams {
		snap.capture(i, st)
		for _, r := range st.runs {
			kept := snap.kept[i].Count(r.first, r.end)
			if kept == 0 {
				continue
			}
			p := needed[r.seg]
			if p == nil {
				p = &pinnedSegment{seg: r.seg, runs: make(map[uint64]pinnedRun)}
				needed[r.seg] = p
			}
			p.runs[r.label] = pinRun(r, i)
			p.kept += kept
			p.live += snap.States[i].Live.Count(r.first, r.end)
		}
	}
	for _, seg := range s.segments {
		if p := needed[seg]; p != nil {
			seg.pins.Add(1)
			snap.unread = append(snap.unread, p)
		}
	}
	return snap, nil
}

func (snap *Snapshot) capture(i int, st *Stream) {
	snap.States[i] = st.State()
	snap.kept[i] = &snap.States[i].Live
	if st.retained().Len() > 0 {
		snap.Endings[i], snap.kept[i] = st.Endings(), clip(&st.kept, 0, st.shownEnd())
	}
}

// Scan passes each message that was live or retained to visit, in log order, and once for
// all the streams that hold it. Its arguments are valid during the call. Scan
// waits for the disk, leaves the cache alone, and may be called once. Damage fails it
// unless it is known to lie in a block that holds only retained messages.
func (snap *Snapshot) Scan(visit func(*Entry, []Place) error) error {
	s := snap.store
	if err := s.Wait(s.Flush()); err != nil { // the newest blocks are read from their file too
		return err
	}
	scan := snapshotScan{Snapshot: snap, visit: visit}
	for len(snap.unread) > 0 {
		if err := scan.segment(snap.unread[0]); err != nil {
			return err
		}
		snap.unpinFirst()
	}
	return nil
}

// ScanEndings passes the endings of the retained messages to visit, stream by stream, and stops at
// its first error. It waits for the disk. A page that cannot be read fails it, as an index fails
// Scan: the messages that the page names may be whole, but a copy could not retain them.
func (snap *Snapshot) ScanEndings(visit func(stream int, e Ended) error) error {
	for _, stream := range slices.Sorted(maps.Keys(snap.Endings)) {
		var refused error
		endings := snap.Endings[stream]
		err := endings.Each(func(e Ended) bool {
			refused = visit(stream, e)
			return refused == nil
		})
		if err := cmp.Or(refused, err); err != nil {
			return err
		}
		if endings.Damaged > 0 {
			return fmt.Errorf("the journal of retained messages is %w: %d page(s) cannot be read", wal.ErrDamaged, endings.Damaged)
		}
	}
	return nil
}

// isRetained tells whether a message that Scan has found had ended.
func (snap *Snapshot) isRetained(p Place) bool {
	endings := snap.Endings[p.Stream]
	return endings != nil && endings.Seqs.Contains(p.Seq)
}

// Close gives the segments back. It may be called again.
func (snap *Snapshot) Close() {
	for len(snap.unread) > 0 {
		snap.unpinFirst()
	}
}

func (snap *Snapshot) unpinFirst() {
	s, seg := snap.store, snap.unread[0].seg
	snap.unread[0], snap.unread = nil, snap.unread[1:]
	s.log.Lock()
	seg.pins.Add(-1)
	indexed, dead := seg.indexSize > 0, len(seg.runs) == 0
	s.log.Unlock()
	if indexed {
		s.cache.forgetLocations(seg)
	}
	if dead {
		s.keeper.wake()
	}
}

type snapshotScan struct {
	*Snapshot
	visit            func(*Entry, []Place) error
	reader           wal.Reader
	entry            Entry
	targets          []target
	runs             []pinnedRun // of the targets
	mentions         []mention
	audiences        audiences // whose members have an index of States as their label
	places           []Place
	found, foundLive uint64 // in the current segment
}

func (c *snapshotScan) segment(p *pinnedSegment) error {
	locations, err := c.prepare(p)
	if err != nil {
		return err
	}
	var unreadable error
	c.found, c.foundLive = 0, 0
	c.store.readBlocks(&c.reader, p.seg, locations, func(_ int, b *Block, readErr error) bool {
		switch {
		// Wrong bytes matter only if they held something live. A disk that fails must not pass for an empty history.
		case errors.Is(readErr, wal.ErrDamaged) && !errors.Is(readErr, errReadFailed):
			unreadable = readErr
		case readErr != nil:
			err = readErr
		default:
			c.entry.Block = b
			err = eachRun(b.Data, func(run *runRecord, _ int) error { return c.record(p, run) })
			b.Release()
		}
		return err == nil && c.found < p.kept
	})
	switch {
	case err != nil || c.found == p.kept:
		return err
	case unreadable == nil: // an index that could not be read has named no blocks
		return fmt.Errorf("%s is %w: found %d of %d messages", c.store.dir.segmentPath(p.seg.Number), wal.ErrDamaged, c.found, p.kept)
	case c.foundLive < p.live:
		return unreadable
	}
	return nil
}

// prepare finds the segment's audiences, and returns the blocks to read in file order. An index
// that is written after the snapshot may leave out what has been settled since, so a pin
// also keeps the list of all blocks, which a segment has until it is indexed.
func (c *snapshotScan) prepare(p *pinnedSegment) ([]wal.Location, error) {
	all, blocks := c.store.cache.locations(p.seg), make(blockSet)
	c.audiences = audiences{}
	for _, label := range slices.Sorted(maps.Keys(p.runs)) {
		r := p.runs[label]
		l, kept := layout{portions: r.portions}, r.kept(c.Snapshot)
		if all == nil || r.isIndexed {
			var err error
			l, err = c.store.fetchLayout(r.run)
			if err != nil {
				return nil, err
			}
		}
		blocks.addKept(l.extents, kept)
		c.audiences.add(member{label: uint64(r.stream)}, l.portions, kept)
	}
	c.audiences.sort()
	if all != nil {
		return all, nil
	}
	c.audiences.addBlocks(blocks)
	return blocks.sorted(), nil
}

func (c *snapshotScan) record(p *pinnedSegment, run *runRecord) (err error) {
	c.targets, err = run.appendTargets(c.targets[:0])
	if err != nil {
		return err
	}
	c.mentions, err = run.appendMentions(c.mentions[:0])
	if err != nil {
		return err
	}
	c.mentions = slices.DeleteFunc(c.mentions, func(m mention) bool { return c.audiences[m.label] == nil })
	c.runs = c.runs[:0]
	wanted := c.targets[:0]
	for _, t := range c.targets {
		if r, ok := p.runs[t.label]; ok {
			wanted, c.runs = append(wanted, t), append(c.runs, r)
		}
	}
	if len(wanted)+len(c.mentions) == 0 {
		return nil
	}
	c.entry.TTL, c.entry.Time, c.entry.Order = run.ttl, run.time, run.order
	d := codec.NewDecoder(run.messages)
	for n := range uint64(run.count) {
		d.Message(&c.entry.Message)
		if d.Failed() {
			return decodeError(&d)
		}
		c.findPlaces(wanted, n)
		if len(c.places) == 0 {
			continue
		}
		c.found += uint64(len(c.places))
		for _, place := range c.places {
			if !c.isRetained(place) {
				c.foundLive++
			}
		}
		if err := c.visit(&c.entry, c.places); err != nil {
			return err
		}
	}
	return nil
}

// findPlaces lists where the nth message of the record in hand is kept.
func (c *snapshotScan) findPlaces(targets []target, n uint64) {
	c.places = c.places[:0]
	for i, t := range targets {
		if r, seq := &c.runs[i], t.first+n; r.first <= seq && seq < r.end && c.kept[r.stream].Contains(seq) {
			c.places = append(c.places, Place{Stream: r.stream, Seq: seq})
		}
	}
	for _, m := range c.mentions {
		a := c.audiences[m.label]
		a.moveTo(m.position + n)
		for _, who := range a.members {
			c.places = append(c.places, Place{Stream: int(who.label), Seq: m.position + n + who.shift})
		}
	}
}
