package store

import (
	"cmp"
	"time"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/wal"
)

// staging is Commit's scratch space.
type staging struct {
	batch    *Batch
	targets  []*Stream
	encoded  []byte // targets
	mentions []byte
	record   []byte
	run      runRecord
	// isCached tells whether the cache has the block that is being filled.
	isCached  bool
	placement placement // in that block
}

// Commit stages b as one atomic group, applies it and resets b. It never waits
// for the disk. The ticket is 0 if b holds nothing durable.
//
// An append to a durable stream, a catalog change, a Create, a Drop and a
// SetDurable start a commit at once; the rest rides along in a later one. Once
// the store has stopped, Commit returns a ticket that is never durable, and
// applies nothing but what Stream.Durable tells.
func (s *Store) Commit(b *Batch) Ticket {
	ticket := s.stage(b)
	if len(b.then) > 0 {
		b.wakeWaiters()
	}
	return ticket
}

func (s *Store) stage(b *Batch) Ticket {
	if len(b.ops) == 0 {
		b.offered = nil
		return 0
	}
	defer b.reset()
	b.prepareLarge()
	s.log.Lock()
	defer s.log.Unlock()
	if never, stopped := s.log.Stopped(); stopped {
		s.promoteUnlogged(b)
		return never
	}

	var now int64
	if len(b.messages) > 0 {
		now = time.Now().UnixMilli()
	}
	need := wal.NeedWrite
	s.staging.batch = b
	for i := range b.ops {
		if op := &b.ops[i]; op.kind == kindRun {
			targets := b.targets[op.targets.from:op.targets.to]
			need = max(need, s.stageAppends(targets, b.messages[op.messages.from:op.messages.to], cmp.Or(op.time, now)))
		} else if op.ending != 0 && op.target.retains() {
			if now == 0 {
				now = time.Now().UnixMilli()
			}
			op.kind, op.at = kindEnd, cmp.Or(op.at, now)
			need = max(need, s.stageChange(op.target, &op.change))
			s.stageFullPage(op.target, now)
		} else {
			need = max(need, s.stageChange(op.target, &op.change))
		}
	}
	s.staging.batch = nil
	if b.lazy {
		need = min(need, wal.NeedSync)
	}
	if s.open.isFull() {
		s.log.Roll()
	}
	s.announceEmptied()
	return s.log.Finish(need, len(b.messages))
}

// stageChange applies c, and logs it if it altered anything that outlives a restart.
func (s *Store) stageChange(st *Stream, c *change) wal.Need {
	if c.kind == kindPromote || c.kind == kindDemote {
		return s.stageDurability(st, c)
	}
	durable := st == nil || st.Durable()
	logged := durable && (st == nil || !st.dropped)
	if c.kind == kindRetain && logged && !st.created {
		s.stageChange(st, &change{kind: kindCreate, stream: st.id}) // or replay would pass over the limits
	}
	if s.apply(st, c) && logged {
		s.logChange(c)
	}
	if !durable {
		return wal.NeedWrite
	}
	switch c.kind {
	case kindSettle, kindEnd, kindAttempts, kindDelivered, kindReveal, kindForget, kindRetain:
		return wal.NeedSync
	}
	return wal.NeedSyncNow
}

func (s *Store) logChange(c *change) {
	s.staging.record = c.append(s.staging.record[:0])
	block, at := s.reserve(len(s.staging.record))
	s.log.Fill(copy(block.Data[at:], s.staging.record))
}

func (s *Store) stageAppends(targets []*Stream, messages []codec.Message, now int64) wal.Need {
	need := wal.NeedWrite
	accepted := s.staging.targets[:0]
	for _, st := range targets {
		if st.Durable() {
			need = wal.NeedSyncNow
		}
		if st.dropped || st.stagedIn == s.lastOrder+1 {
			continue
		}
		if st.Durable() && !st.created {
			s.stageChange(st, &change{kind: kindCreate, stream: st.id}) // replay must know every durable target
		}
		st.stagedIn = s.lastOrder + 1
		accepted = append(accepted, st)
	}
	named := len(accepted)
	if named >= s.opts.wideAt {
		named = s.grouping.divide(s, accepted)
		defer s.grouping.endAppend()
	}
	for len(accepted) > 0 && len(messages) > 0 {
		messages = messages[s.stageRun(accepted[:named], accepted[named:], messages, now):]
	}
	clear(accepted)
	s.staging.targets = accepted
	return need
}

// stageRun stages one record with as many of the messages as fit a block, and returns how many.
// The members get it through their cohorts.
func (s *Store) stageRun(targets, members []*Stream, messages []codec.Message, now int64) int {
	s.lastOrder++
	run := &s.staging.run
	*run = runRecord{order: s.lastOrder, time: now, ttl: messages[0].TTL, targets: s.staging.encoded[:0]}
	for _, st := range targets {
		run.targets = target{label: st.label, durable: st.Durable(), first: st.tail.End}.append(run.targets)
	}
	if len(members) > 0 {
		s.staging.mentions = s.grouping.appendMentions(s.staging.mentions[:0])
		run.mentions = s.staging.mentions
	}
	header := run.appendHeader(s.staging.record[:0])
	s.staging.encoded, s.staging.record = run.targets, header

	block, at := s.fillRun(run, header, messages)
	// A block without messages is never read, so it is only now that the cache gets it.
	if !s.staging.isCached {
		s.cache.addStaged(s.open, block)
		s.staging.isCached, s.staging.placement = true, placement{block: block.Index}
	}

	p := &s.staging.placement
	p.moveTo(run, block.Data, at, len(targets)+len(members))
	block.KeepPlain = p.crowd.isFull()
	for _, st := range targets {
		s.appendRun(st, st.tail.End, p)
	}
	if len(members) > 0 {
		s.grouping.credit(s.state, members, p)
	}
	p.encoded = nil // or it would keep a large block in memory
	return int(run.count)
}

// fillRun puts the record in the log, and completes run.
func (s *Store) fillRun(run *runRecord, header []byte, messages []codec.Message) (block *Block, at int) {
	if m := &messages[0]; len(m.Body) > LargeBody {
		block = s.stageInPlace(header, m)
		if block != nil {
			run.count, run.bodyBytes = 1, uint32(len(m.Body))
			run.end(block.Data)
			return block, 0
		}
	}
	// A long list of targets is worth repeating only for as many bytes of messages.
	least := codec.MessageSize(&messages[0])
	for i := 1; i < len(messages) && least < len(run.targets)+len(run.mentions) && len(messages[i].Body) <= LargeBody; i++ {
		least += codec.MessageSize(&messages[i])
	}
	block, at = s.reserve(len(header) + least)
	encoded := block.Data[at:at]
	encoded = append(encoded, header...)
	for i := range messages {
		m := &messages[i]
		if at+len(encoded)+codec.MessageSize(m) > len(block.Data) {
			break
		}
		encoded = codec.AppendMessage(encoded, m)
		run.count++
		run.bodyBytes += uint32(len(m.Body))
	}
	run.end(encoded)
	s.log.Fill(len(encoded))
	return block, at
}

func (s *Store) reserve(size int) (block *Block, at int) {
	block, at = s.log.Reserve(size)
	if at == 0 {
		s.staging.isCached = false
	}
	return block, at
}

// onRoll runs on the committer with the log locked, when the last commit of the open segment is taken.
func (s *Store) onRoll(next wal.Segment) {
	s.grouping.dissolve()
	s.rolled = s.roll(next)
	if s.checkpointDue() {
		s.rolled.checkpoint = s.capture()
	}
	s.rolled.next = s.open
}

// onCommit runs on the committer once a commit is written and, if need be, synced.
func (s *Store) onCommit(c *wal.Commit) {
	s.cache.markWritten(s.writing, c.Blocks)
	s.writing.size.Store(c.FileSize)
	s.writtenBytes.Add(c.Written)
	s.upkeep.tailBytes.Add(max(c.Written, c.RawBytes))
	if c.Sealed {
		s.log.Lock()
		s.upkeep.add(s.rolled)
		s.log.Unlock()
		s.writing, s.rolled = s.rolled.next, rolledSegment{}
		s.keeper.wake()
		// A history at its limit then frees a segment for each that it fills, and not many at once.
		s.trimmer.wake()
	}
	if s.opts.OnCommit != nil && c.RawBytes > 0 {
		s.opts.OnCommit(CommitStats{
			Messages: c.Items, RawBytes: c.RawBytes, StoredBytes: c.StoredBytes, Synced: c.Synced, SyncTime: c.SyncTime,
		})
	}
}
