package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stowmq/stowmq/internal/vfs"
	"github.com/stowmq/stowmq/wal"
)

const (
	lockName        = "lock"
	temporarySuffix = ".tmp"
	markerSuffix    = ".damaged"
)

// checkpointNames are two copies of one file. Once segments have been reclaimed
// it is the only record of the catalog and of what is settled.
var checkpointNames = [...]string{"checkpoint.a", "checkpoint.b"}

func indexName(seg wal.Segment) string { return fmt.Sprintf("%012d-%016x.idx", seg.Number, seg.Salt) }
func markerName(number uint64) string  { return wal.FileName(number) + markerSuffix }

func parseIndexName(name string) (seg wal.Segment, ok bool) {
	_, err := fmt.Sscanf(name, "%d-%x.idx", &seg.Number, &seg.Salt)
	return seg, err == nil && name == indexName(seg)
}

// directory names and handles the files of a data directory.
type directory struct {
	fs   *retryingFS
	root string
}

func newDirectory(fsys vfs.FS, root string) *directory {
	return &directory{fs: &retryingFS{FS: fsys}, root: root}
}

func (d *directory) path(name string) string          { return filepath.Join(d.root, name) }
func (d *directory) segmentPath(number uint64) string { return d.path(wal.FileName(number)) }

func (d *directory) lock() (io.Closer, error) {
	lock, err := d.fs.Lock(d.path(lockName))
	if err != nil {
		return nil, fmt.Errorf("data directory %s: %w", d.root, err)
	}
	return lock, nil
}

// listing sorts a directory's files by kind. It leaves out those it does not know.
type listing struct {
	segments []uint64 // ascending
	indexes  []wal.Segment
	marked   map[uint64]bool
	scrap    []string // temporary and spare files
}

func (d *directory) list() (listing, error) {
	l := listing{marked: map[uint64]bool{}}
	names, err := d.fs.List(d.root)
	for _, name := range names {
		base, isMarker := strings.CutSuffix(name, markerSuffix)
		number, isSegment := wal.ParseFileName(base)
		switch {
		case name == unfinishedName:
			return l, fmt.Errorf("%s %w", d.root, ErrUnfinished)
		case isSegment && isMarker:
			l.marked[number] = true
		case isSegment:
			l.segments = append(l.segments, number)
		case wal.IsSpare(name) || strings.HasSuffix(name, temporarySuffix):
			l.scrap = append(l.scrap, name)
		default:
			if seg, ok := parseIndexName(name); ok {
				l.indexes = append(l.indexes, seg)
			}
		}
	}
	slices.Sort(l.segments)
	return l, err
}

// read passes an open file and its size to use.
func (d *directory) read(name string, use func(f io.ReaderAt, size int64) error) error {
	f, err := d.fs.Open(d.path(name))
	if err != nil {
		return err
	}
	size, err := f.Size()
	if err == nil {
		err = use(f, size)
	}
	return errors.Join(err, f.Close())
}

// write creates a file and has fill write it.
func (d *directory) write(name string, fill func(vfs.File) error) error {
	f, err := d.fs.Create(d.path(name))
	if err != nil {
		return err
	}
	return errors.Join(fill(f), f.Close())
}

// replace gives a file new contents, so that a crash leaves the old or the new.
func (d *directory) replace(name string, data []byte) error {
	temporary := name + temporarySuffix
	err := d.write(temporary, func(f vfs.File) error {
		if _, err := f.WriteAt(data, 0); err != nil {
			return err
		}
		return f.Sync() // makes the contents safe before they take the name
	})
	if err == nil {
		err = d.fs.Rename(d.path(temporary), d.path(name))
	}
	if err != nil {
		return errors.Join(err, d.remove(temporary))
	}
	return nil
}

// remove deletes a file if it is there.
func (d *directory) remove(name string) error {
	if err := d.fs.Remove(d.path(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// keepCopy saves a file as NAME.original-N, for the first N that is free.
func (d *directory) keepCopy(name string) (kept string, err error) {
	for n := 1; ; n++ {
		kept = fmt.Sprintf("%s.original-%d", name, n)
		if _, err := d.fs.Size(d.path(kept)); errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return "", err
		}
	}
	err = d.read(name, func(src io.ReaderAt, size int64) error {
		return d.write(kept, func(dst vfs.File) error {
			if _, err := io.Copy(io.NewOffsetWriter(dst, 0), io.NewSectionReader(src, 0, size)); err != nil {
				return err
			}
			return dst.Sync() // makes the copy safe before the damaged file is replaced
		})
	})
	if err != nil {
		return "", err
	}
	return kept, d.sync() // does the same for its name
}

// errDirectorySync marks a failure after which it is unknown which names are durable.
var errDirectorySync = errors.New("syncing the data directory")

func (d *directory) sync() error {
	if err := d.fs.SyncDir(d.root); err != nil { // each caller says what this makes safe
		return fmt.Errorf("%w: %w", errDirectorySync, err)
	}
	return nil
}

const (
	descriptorRetry    = 10 * time.Millisecond
	descriptorPatience = 5 * time.Second
)

// retryingFS waits out a shortage of file descriptors: for as long as it takes
// while the store is serving, and for descriptorPatience otherwise.
type retryingFS struct {
	vfs.FS
	serving atomic.Bool
}

func outOfDescriptors(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

func (p *retryingFS) retry(op func() error) error {
	for began := time.Now(); ; time.Sleep(descriptorRetry) {
		if err := op(); !outOfDescriptors(err) || (!p.serving.Load() && time.Since(began) > descriptorPatience) {
			return err
		}
	}
}

func (p *retryingFS) Create(name string) (f vfs.File, err error) {
	err = p.retry(func() error { f, err = p.FS.Create(name); return err })
	return f, err
}

func (p *retryingFS) Open(name string) (f vfs.File, err error) {
	err = p.retry(func() error { f, err = p.FS.Open(name); return err })
	return f, err
}

func (p *retryingFS) OpenWrite(name string, mode vfs.WriteMode) (f vfs.File, err error) {
	err = p.retry(func() error { f, err = p.FS.OpenWrite(name, mode); return err })
	return f, err
}

func (p *retryingFS) SyncDir(dir string) error {
	return p.retry(func() error { return p.FS.SyncDir(dir) })
}
