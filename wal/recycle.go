package wal

import (
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// maxSpares covers the segments that a checkpoint and a compaction free at one
// time under steady load.
const maxSpares = 8

// spareFiles are retired segments that wait to be overwritten, which syncs
// faster than growing a new file, and spares the disk the freeing of the old one.
type spareFiles struct {
	mu    sync.Mutex
	files []spareFile // oldest first
}

type spareFile struct {
	name    string
	size    int64
	retired time.Time
}

func (s *spareFiles) isFull() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.files) >= maxSpares
}

func (s *spareFiles) put(f spareFile) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.files = append(s.files, f)
}

// takeNewest lets the files that the load does not need grow old.
func (s *spareFiles) takeNewest() (f spareFile, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := len(s.files) - 1
	if last < 0 {
		return f, false
	}
	f, s.files = s.files[last], s.files[:last]
	return f, true
}

func (l *Log) path(number uint64) string { return filepath.Join(l.cfg.Dir, FileName(number)) }

// Recycle keeps the file of a sealed segment for reuse, if there is room and its
// size suits. A crash may bring the name back, possibly with a later segment's
// header in the file. One goroutine at a time may call it.
func (l *Log) Recycle(number uint64, size int64) (kept bool, err error) {
	if size < l.cfg.SegmentSize/2 || size > l.cfg.SegmentSize+l.cfg.SegmentSize/4 || l.spares.isFull() {
		return false, nil
	}
	if err := l.cfg.FS.Rename(l.path(number), l.path(number)+spareSuffix); err != nil {
		return false, err
	}
	l.spares.put(spareFile{FileName(number) + spareSuffix, size, time.Now()})
	return true, nil
}

// YieldSpare gives up a file that has waited for reuse for at least unused,
// provided that keep others remain. The caller removes it.
func (l *Log) YieldSpare(keep int, unused time.Duration) (name string, ok bool) {
	s := &l.spares
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.files) <= keep || time.Since(s.files[0].retired) < unused {
		return "", false
	}
	name = s.files[0].name
	s.files = slices.Delete(s.files, 0, 1)
	return name, true
}

// SpareBytes returns the size of the files kept for reuse.
func (l *Log) SpareBytes() (total int64) {
	l.spares.mu.Lock()
	defer l.spares.mu.Unlock()
	for _, f := range l.spares.files {
		total += f.size
	}
	return total
}

// startSegment moves the committer's writer to a new segment.
func (l *Log) startSegment(segment Segment) (err error) {
	c := &l.committer
	fs, w, path := l.cfg.FS, c.writer, l.path(segment.Number)
	defer func() {
		if err != nil {
			err = fmt.Errorf("starting %s: %w", path, err)
		}
	}()
	if err := w.Close(); err != nil {
		return err
	}
	unnamed := path + spareSuffix
	if spare, ok := l.spares.takeNewest(); ok {
		unnamed = filepath.Join(l.cfg.Dir, spare.name)
		err = w.overwrite(fs, unnamed, segment)
	} else {
		err = w.Create(fs, unnamed, segment)
	}
	if err != nil {
		return err
	}
	// This makes the header safe before the name is: a segment without one is damage.
	began := time.Now()
	if err := w.Sync(); err != nil {
		return err
	}
	c.linger.noteSync(time.Since(began)) // under a heavy load it is the only small one
	c.end, c.synced = w.Offset(), w.Offset()
	if err := fs.Rename(unnamed, path); err != nil {
		return err
	}
	// This makes the name safe before any commit in the file is confirmed.
	return fs.SyncDir(l.cfg.Dir)
}
