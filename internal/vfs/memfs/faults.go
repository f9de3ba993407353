package memfs

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"runtime"
	"slices"
	"syscall"
)

// OpKind names a method of vfs.FS or vfs.File.
type OpKind string

// The kinds of operation.
const (
	OpCreate    OpKind = "create"
	OpOpen      OpKind = "open"
	OpOpenWrite OpKind = "openwrite"
	OpRename    OpKind = "rename"
	OpRemove    OpKind = "remove"
	OpList      OpKind = "list"
	OpSize      OpKind = "size"
	OpMkdir     OpKind = "mkdir"
	OpSyncDir   OpKind = "syncdir"
	OpLock      OpKind = "lock"
	OpFreeSpace OpKind = "freespace"
	OpRead      OpKind = "read"
	OpWrite     OpKind = "write"
	OpTruncate  OpKind = "truncate"
	OpSync      OpKind = "sync"
)

// Op describes an operation that is about to happen.
type Op struct {
	N       int // counts from 1
	Kind    OpKind
	Path    string // absolute; for an open file, its latest name
	NewPath string // of a rename
	Offset  int64  // of a read or write; the new size of a truncation
	Len     int    // of a read or write
	Site    string // of a sync: the calling line, such as "wal/segment.go:42"
}

// Hook runs before each operation, on the caller's goroutine and with no lock
// held, so it may block like a slow disk, or use the FS. If it returns an error
// the operation fails with it and has no effect, with two exceptions: see
// PartialWriteError, and a failed File.Sync marks the file's unsynced data clean, so
// that it stays readable but never reaches the disk unless it is written again.
type Hook func(Op) error

// PartialWriteError from a Hook stores the first Bytes of a write and then fails with Err.
type PartialWriteError struct {
	Bytes int
	Err   error
}

func (p *PartialWriteError) Error() string { return fmt.Sprintf("%v after %d bytes", p.Err, p.Bytes) }

func (p *PartialWriteError) Unwrap() error { return p.Err }

// SetHook replaces the hook. Nil removes it.
func (m *FS) SetHook(hook Hook) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hook = hook
}

// intercept numbers an operation and runs the hook. Then, if there is power,
// it calls apply under the lock with the hook's verdict.
func (m *FS) intercept(op *Op, apply func(fault error) error) error {
	op.Path = clean(op.Path)
	m.mu.Lock()
	m.ops++
	op.N = m.ops
	hook, off := m.hook, m.powerIsOff()
	m.mu.Unlock()

	var fault error
	if hook != nil && !off {
		fault = hook(*op)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	err := ErrPowerCut
	if !m.powerIsOff() {
		err = apply(fault)
	}
	if err != nil {
		return &fs.PathError{Op: string(op.Kind), Path: op.Path, Err: err}
	}
	return nil
}

// do is intercept for an operation that a fault simply prevents.
func (m *FS) do(op Op, apply func() error) error { return m.intercept(&op, unlessFaulted(apply)) }

func unlessFaulted(apply func() error) func(fault error) error {
	return func(fault error) error {
		if fault != nil {
			return fault
		}
		return apply()
	}
}

// Ops returns the number of operations begun so far. Close is not one.
func (m *FS) Ops() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.ops
}

// OpenFiles returns the number of files and locks that have not been closed.
func (m *FS) OpenFiles() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.openFiles
}

// SetCapacity limits the total length of all files. A write that would pass it
// stores what fits and fails with ENOSPC. Files are never sparse.
func (m *FS) SetCapacity(bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.capacity = bytes
}

// Used returns the total length of all files, including removed ones that are still open.
func (m *FS) Used() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.used
}

// callSite returns the line that called its caller.
func callSite() string {
	_, file, line, _ := runtime.Caller(2)
	return fmt.Sprintf("%s/%s:%d", path.Base(path.Dir(file)), path.Base(file), line)
}

// SyncSites returns, sorted, the lines whose Sync or SyncDir has succeeded, in the form of Op.Site.
func (m *FS) SyncSites() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Sorted(maps.Keys(m.syncSites))
}

// IgnoreSyncsAt makes the syncs called from one site succeed without doing
// anything. A crash test that still passes does not show that sync to be needed.
func (m *FS) IgnoreSyncsAt(site string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ignoredSite = site
}

func (m *FS) honourSync(site string) bool {
	m.syncSites[site] = true
	return site != m.ignoredSite
}

// FlipBit damages one bit (0 to 7) of a file, on the disk and in the cache.
func (m *FS) FlipBit(name string, offset int64, bit uint) error {
	return m.damage(name, func(data []byte) ([]byte, bool) {
		if offset < 0 || offset >= int64(len(data)) || bit > 7 {
			return nil, false
		}
		data[offset] ^= 1 << bit
		return data, true
	})
}

// Truncate damages a file by cutting it to size, on the disk and in the cache.
func (m *FS) Truncate(name string, size int64) error {
	return m.damage(name, func(data []byte) ([]byte, bool) {
		if size < 0 || size > int64(len(data)) {
			return nil, false
		}
		return data[:size], true
	})
}

// damage edits a file as readers see it and puts the result on the disk.
// It is not an operation: it needs no power and passes no hook.
func (m *FS) damage(name string, edit func(data []byte) (edited []byte, inRange bool)) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	n, err := m.findFile(name)
	if err != nil {
		return &fs.PathError{Op: "damage", Path: name, Err: err}
	}
	data, inRange := edit(n.cache)
	if !inRange {
		return &fs.PathError{Op: "damage", Path: name, Err: syscall.ERANGE}
	}
	m.used += int64(len(data)) - n.size()
	n.contents = contents{cache: data, disk: slices.Clone(data)}
	return nil
}
