package store

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	choreInterval = time.Second
	// A tail of a segment or more is checkpointed within about checkpointInterval.
	checkpointInterval = 10 * time.Second
	// Checkpoints come no oftener than every checkpointSpacing times their own
	// size of log, so that a huge catalog does not swamp the disk.
	checkpointSpacing = 8
	// Short of disk, a tail of this part of a segment is worth a checkpoint.
	lowDiskTailDivisor = 16
)

// chore is background work that runs when woken and every choreInterval.
type chore struct {
	name string
	run  func() error
	kick chan struct{}
	mu   sync.Mutex // held while it runs
}

func (c *chore) init(name string, run func() error) {
	c.name, c.run, c.kick = name, run, make(chan struct{}, 1)
}

func (c *chore) wake() {
	select {
	case c.kick <- struct{}{}:
	default:
	}
}

// do runs work in the chore's stead.
func (c *chore) do(work func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return work()
}

func (s *Store) runChore(c *chore) {
	tick := time.NewTicker(choreInterval)
	defer tick.Stop()
	for failing := false; ; {
		err := s.attempt(c, c.run)
		if err != nil && !failing && s.Err() == nil && !s.stopping() {
			s.opts.Logger.Error("Storage upkeep failed and will be tried again", "task", c.name, "error", err)
		}
		failing = err != nil
		select {
		case <-c.kick:
		case <-tick.C:
		case <-s.stop:
			return
		}
	}
}

// attempt runs work for a chore. Work that fails starts afresh next time, on new
// files, so its errors are not final. A failed directory sync is.
func (s *Store) attempt(c *chore, work func() error) error {
	return c.do(func() error {
		err := s.Err()
		if err == nil {
			err = work()
		}
		if errors.Is(err, errDirectorySync) {
			s.log.Fail(err)
		}
		return err
	})
}

// upkeep is what lies between a roll and a durable checkpoint. The log lock guards it.
type upkeep struct {
	unindexed      []rolledSegment
	pending        *checkpoint // its segments are sealed and synced
	checkpointed   uint64      // the durable checkpoint covers the segments before this
	checkpointSize int64

	wantCheckpoint bool
	capturedAt     time.Time
	rolls          int64        // since the last capture
	tailBytes      atomic.Int64 // likewise; needs no lock
}

func (u *upkeep) add(rolled rolledSegment) {
	if rolled.checkpoint != nil {
		u.pending, rolled.checkpoint = rolled.checkpoint, nil
		u.tailBytes.Store(0)
	}
	u.unindexed = append(u.unindexed, rolled)
}

// checkpointDue counts a roll and reports whether to capture the state at it. A
// segment that was sealed early counts as a whole one: it is as slow to replay.
func (s *Store) checkpointDue() bool {
	u := &s.upkeep
	u.rolls++
	tail := max(u.rolls*s.opts.SegmentSize, u.tailBytes.Load())
	return u.wantCheckpoint || s.lowDisk.Load() || time.Since(u.capturedAt) >= checkpointInterval ||
		tail >= max(s.opts.CheckpointEvery, checkpointSpacing*u.checkpointSize)
}

// capture returns the state at the start of the open segment, which must be empty.
func (s *Store) capture() *checkpoint {
	s.upkeep.wantCheckpoint, s.upkeep.rolls, s.upkeep.capturedAt = false, 0, time.Now()
	return s.checkpoint(s.open.Number)
}

// forceCheckpoint needs the log lock. The checkpoint is pending once the ticket is durable.
func (s *Store) forceCheckpoint() Ticket {
	s.upkeep.wantCheckpoint = true
	return s.log.Roll()
}

// announceEmptied wakes the keeper if a segment may be reclaimed. It needs the log lock.
func (s *Store) announceEmptied() {
	if s.emptied {
		s.emptied = false
		s.keeper.wake()
	}
}

// Maintain trims, checkpoints, reclaims and compacts now, and returns when that is done.
func (s *Store) Maintain() error {
	if err := s.attempt(&s.trimmer, s.trim); err != nil {
		return err
	}
	return s.checkpointAndCompact()
}

func (s *Store) checkpointAndCompact() error {
	s.log.Lock()
	ticket := s.forceCheckpoint()
	s.log.Unlock()
	if err := s.Wait(ticket); err != nil {
		return err
	}
	if err := s.attempt(&s.keeper, s.checkpointAndReclaim); err != nil {
		return err
	}
	if err := s.attempt(&s.compactor, func() error { return s.compact(true) }); err != nil {
		return err
	}
	return s.attempt(&s.keeper, s.reclaim)
}

// SetLowDisk says whether the disk is nearly full. While it is, the store keeps
// no spare files, and checkpoints, reclaims and compacts eagerly.
func (s *Store) SetLowDisk(low bool) {
	if s.lowDisk.Swap(low) != low {
		s.keeper.wake()
	}
}

// keep is the keeper's round.
func (s *Store) keep() error {
	low := s.lowDisk.Load()
	worthwhile, interval := s.opts.SegmentSize, checkpointInterval
	if low {
		worthwhile, interval = worthwhile/lowDiskTailDivisor, choreInterval/2
	}
	s.log.Lock()
	u := &s.upkeep
	if (u.rolls > 0 || u.tailBytes.Load() >= worthwhile) && time.Since(u.capturedAt) >= interval {
		s.forceCheckpoint()
	}
	s.log.Unlock()
	s.cache.trim()
	return errors.Join(s.trimSpares(), s.checkpointAndReclaim())
}

// checkpointAndReclaim reclaims even if the checkpoint fails, since that may be for lack of space.
func (s *Store) checkpointAndReclaim() error {
	if err := s.writePending(); err != nil {
		if errors.Is(err, errDirectorySync) {
			return err
		}
		return errors.Join(err, s.reclaim())
	}
	return s.reclaim()
}

// writePending indexes the sealed segments, then writes the checkpoint that follows them.
func (s *Store) writePending() error {
	u := &s.upkeep
	s.log.Lock()
	unindexed, pending := slices.Clone(u.unindexed), u.pending
	s.log.Unlock()

	for _, rolled := range unindexed {
		size, err := s.indexRolled(rolled)
		if err != nil {
			return err
		}
		s.log.Lock()
		rolled.seg.indexSize = size
		u.unindexed = slices.Delete(u.unindexed, 0, 1)
		s.log.Unlock()
		// Not before indexSize is set, which is how the last snapshot knows to do this instead.
		s.cache.forgetLocations(rolled.seg)
	}
	if pending == nil {
		return nil
	}
	size, err := s.dir.writeCheckpoint(pending)
	if err != nil {
		return err
	}
	s.log.Lock()
	u.checkpointed, u.checkpointSize = pending.next, size
	if u.pending == pending {
		u.pending = nil
	}
	s.log.Unlock()
	s.checkpoints.Add(1)
	s.compactor.wake()
	return nil
}
