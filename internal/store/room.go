package store

import (
	"cmp"
	"time"
)

// This file gives up retained messages when the disk is short.

// shedWarnEvery is how often a shortage that lasts is logged.
const shedWarnEvery = 10 * time.Second

// shedding is guarded by the trimmer's mutex.
type shedding struct {
	// exhaustedAt is when all that was retained was last not enough.
	exhaustedAt time.Time
	warnedAt    time.Time
}

// MakeRoom tries to free so much disk by forgetting retained messages, the oldest of all streams first.
// It returns false if there are none. Otherwise the disk comes back in the background, and until
// it has, further calls only return true. It waits for the disk, but only to read endings.
func (s *Store) MakeRoom(diskBytes int64) (isUnderWay bool) {
	if s.makingRoom.Load() {
		return true
	}
	_ = s.attempt(&s.trimmer, func() error { // the caller sees a failure by the disk that it still lacks
		streams := s.retainingStreams()
		has := RetainedIn(streams)
		// Consumers go on while the disk is full of other things, and each of their acks is not worth a checkpoint.
		if has.Count == 0 || time.Since(s.shedding.exhaustedAt) < choreInterval {
			return nil
		}
		gone, err := s.forgetOldest(streams, s.bodyBytesFor(diskBytes))
		s.noteShed(gone, has)
		isUnderWay = err == nil
		s.makingRoom.Store(isUnderWay)
		return err
	})
	if isUnderWay {
		s.trimmer.wake()
	}
	return isUnderWay
}

func (s *Store) noteShed(gone, had Retained) {
	total := s.shedMessages.Add(gone.Count)
	if gone.Count >= had.Count {
		s.shedding.exhaustedAt = time.Now()
	}
	if gone.Count > 0 && time.Since(s.shedding.warnedAt) >= shedWarnEvery {
		s.shedding.warnedAt = time.Now()
		s.opts.Logger.Warn("Disk is short, so the oldest retained messages are dropped before their time",
			"messages", gone.Count, "bytes", gone.Bytes, "oldest", time.UnixMilli(gone.Oldest), "left", max(had.Count-gone.Count, 0), "since_start", total)
	}
}

// bodyBytesFor estimates how much must be forgotten to free some disk, beyond what files that hold nothing will.
func (s *Store) bodyBytesFor(diskBytes int64) int64 {
	diskBytes -= s.log.SpareBytes()
	s.log.Lock()
	defer s.log.Unlock()
	var size, raw int64
	for _, seg := range s.segments {
		if len(seg.runs) == 0 && !seg.damaged && !seg.pinned() {
			diskBytes -= seg.size.Load()
		} else {
			size, raw = size+seg.size.Load(), raw+seg.keptBytes()
		}
	}
	compression := max(float64(raw)/float64(max(size, 1)), 1)
	return int64(min(float64(diskBytes)*compression, 1<<62))
}

// trimAndFree is the trimmer's round.
func (s *Store) trimAndFree() error {
	err := s.trim()
	if s.makingRoom.Load() {
		defer s.makingRoom.Store(false)
		return cmp.Or(err, s.freeDisk())
	}
	return cmp.Or(err, s.freeDiskIfIdle())
}

// freeDiskIfIdle gives back the disk of forgotten messages that no traffic will: a log at rest keeps
// its open segment and some spare files, which is a lot beside a small limit.
func (s *Store) freeDiskIfIdle() error {
	if s.forgotten.Load() < s.opts.SegmentSize/lowDiskTailDivisor {
		return nil
	}
	s.log.Lock()
	isIdle := time.Since(s.upkeep.capturedAt) >= idleAfter
	s.log.Unlock()
	if !isIdle {
		return nil
	}
	s.makingRoom.Store(true)
	defer s.makingRoom.Store(false)
	return s.freeDisk()
}

// idleAfter is how long a log goes without filling a segment before it counts as at rest.
const idleAfter = 2 * checkpointInterval

// freeDisk removes all files and parts of files that it can.
func (s *Store) freeDisk() error {
	s.forgotten.Store(0)
	if err := s.attempt(&s.keeper, s.trimSpares); err != nil {
		return err
	}
	return s.checkpointAndCompact()
}
