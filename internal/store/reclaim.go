package store

import (
	"errors"
	"slices"
	"time"

	"github.com/stowmq/stowmq/internal/vfs"
	"github.com/stowmq/stowmq/wal"
)

const (
	// Spare files beyond idleSpares go when they have not been needed for spareLife.
	idleSpares = 3
	spareLife  = 5 * time.Second
	// A file is freed in steps of this part of a segment, but of at least minFreeStep.
	freeStepDivisor = 32
	minFreeStep     = 4 * wal.PageSize
)

// reclaim disposes of the segments before the checkpoint that have nothing kept.
func (s *Store) reclaim() error {
	var dead []*segment
	s.log.Lock()
	s.segments = slices.DeleteFunc(s.segments, func(seg *segment) bool {
		if seg.Number >= s.upkeep.checkpointed || len(seg.runs) > 0 || seg.damaged || seg.compacting || seg.pinned() {
			return false
		}
		seg.retired.Store(true)
		dead = append(dead, seg)
		return true
	})
	s.log.Unlock()
	if len(dead) == 0 {
		return nil
	}
	// Until the settles are durable, a crash would need these messages again.
	// A log that was closed in good order has synced them all.
	if err := s.Wait(s.Flush()); err != nil && !errors.Is(err, wal.ErrClosed) {
		return err
	}
	var err error
	for _, seg := range dead { // a file that will not go is found again by the next start
		err = errors.Join(err, s.retire(seg), s.dir.remove(indexName(seg.Segment)))
	}
	return err
}

func (s *Store) retire(seg *segment) error {
	if !s.wantsRoom() {
		if kept, err := s.log.Recycle(seg.Number, seg.size.Load()); kept || err != nil {
			return err
		}
	}
	return s.discard(wal.FileName(seg.Number))
}

// wantsRoom tells whether free disk matters more than the latency of commits.
func (s *Store) wantsRoom() bool { return s.lowDisk.Load() || s.makingRoom.Load() || s.stopping() }

// trimSpares removes the spare files that the load does not need.
func (s *Store) trimSpares() error {
	keep, unused := idleSpares, spareLife
	if s.wantsRoom() {
		keep, unused = 0, 0
	}
	var err error
	for name, ok := s.log.YieldSpare(keep, unused); ok; name, ok = s.log.YieldSpare(keep, unused) {
		err = errors.Join(err, s.discard(name))
	}
	return err
}

// discard removes a file that may be large.
func (s *Store) discard(name string) error {
	file := s.hold(name)
	defer file.close()
	if err := s.dir.remove(name); err != nil || file == nil {
		return err
	}
	// This keeps a crash from bringing the name back for a file that is cut short.
	if err := s.dir.sync(); err != nil {
		return err
	}
	file.free()
	return nil
}

// heldFile is a file that is kept open while it loses its name, so that its
// blocks can be freed a few at a time. A filesystem that discards freed blocks
// holds up every sync meanwhile, for about a millisecond a MiB. A nil heldFile
// does nothing, and leaves the filesystem to free the file at once.
type heldFile struct {
	store      *Store
	file       vfs.File
	size, step int64
}

// hold returns nil if the file is small, or cannot be opened.
func (s *Store) hold(name string) *heldFile {
	step := max(s.opts.SegmentSize/freeStepDivisor, minFreeStep)
	size, err := s.dir.fs.Size(s.dir.path(name))
	if err != nil || size <= step || s.wantsRoom() {
		return nil
	}
	file, err := s.dir.fs.OpenWrite(s.dir.path(name), vfs.Buffered)
	if err != nil {
		return nil
	}
	return &heldFile{store: s, file: file, size: size, step: step}
}

// free shrinks the file, whose loss of its name must be durable. It leaves the
// disk to commits for half of the time.
func (h *heldFile) free() {
	for h != nil && h.size > h.step && !h.store.wantsRoom() {
		began := time.Now()
		h.size -= h.step
		if h.file.Truncate(h.size) != nil {
			return // closing frees the rest
		}
		time.Sleep(time.Since(began))
	}
}

func (h *heldFile) close() {
	if h != nil {
		_ = h.file.Close() // nothing in it is needed
	}
}
