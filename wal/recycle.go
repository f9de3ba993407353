package wal

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync"
)

// maxSpares covers the segments that one checkpoint frees under steady load.
const maxSpares = 3

// spareFiles are retired segments that wait to be overwritten, which syncs
// faster than growing a new file.
type spareFiles struct {
	mu    sync.Mutex
	files []spareFile
	limit int
}

type spareFile struct {
	path string
	size int64
}

// put keeps f if there is room.
func (s *spareFiles) put(f spareFile) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.files) >= s.limit {
		return false
	}
	s.files = append(s.files, f)
	return true
}

// takeAbove removes one file if there are more than keep.
func (s *spareFiles) takeAbove(keep int) (f spareFile, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := len(s.files) - 1
	if last < keep {
		return f, false
	}
	f, s.files = s.files[last], s.files[:last]
	return f, true
}

func (l *Log) path(number uint64) string { return filepath.Join(l.cfg.Dir, FileName(number)) }

// Retire disposes of a sealed segment, whose file has the given size. A crash
// may bring the name back, possibly with a later segment's header in the file.
func (l *Log) Retire(number uint64, size int64) error {
	path := l.path(number)
	if size < l.cfg.SegmentSize/2 || size > l.cfg.SegmentSize+l.cfg.SegmentSize/4 {
		return l.cfg.FS.Remove(path)
	}
	spare := spareFile{path + spareSuffix, size}
	if err := l.cfg.FS.Rename(path, spare.path); err != nil || l.spares.put(spare) {
		return err
	}
	return l.cfg.FS.Remove(spare.path)
}

// KeepSpares says whether retired segments may be kept for reuse. If not, it
// removes those that have been.
func (l *Log) KeepSpares(keep bool) error {
	limit := 0
	if keep {
		limit = maxSpares
	}
	l.spares.mu.Lock()
	l.spares.limit = limit
	l.spares.mu.Unlock()
	var err error
	for f, ok := l.spares.takeAbove(limit); ok; f, ok = l.spares.takeAbove(limit) {
		err = errors.Join(err, l.cfg.FS.Remove(f.path))
	}
	return err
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
	fs, w, path := l.cfg.FS, l.committer.writer, l.path(segment.Number)
	defer func() {
		if err != nil {
			err = fmt.Errorf("starting %s: %w", path, err)
		}
	}()
	if err := w.Close(); err != nil {
		return err
	}
	spare, recycled := l.spares.takeAbove(0)
	if recycled {
		err = w.overwrite(fs, spare.path, segment)
	} else {
		spare.path = path + spareSuffix
		err = w.Create(fs, spare.path, segment)
	}
	if err != nil {
		return err
	}
	// This makes the header safe before the name is: a segment without one is damage.
	if err := w.Sync(); err != nil {
		return err
	}
	if err := fs.Rename(spare.path, path); err != nil {
		return err
	}
	// This makes the name safe before any commit in the file is confirmed.
	return fs.SyncDir(l.cfg.Dir)
}
