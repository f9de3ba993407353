// Package vfs is the only route from the storage code to the disk, so that
// tests can put the crashable fake of package memfs in its place.
//
// Nothing is durable until it is synced: a file's contents and size by
// File.Sync, and the creation, renaming or removal of a name by FS.SyncDir on
// its directory. Errors wrap the system's, so errors.Is finds fs.ErrNotExist,
// syscall.ENOSPC and the like.
//
// Any goroutine may call any method, and any call may block on the disk. No
// method keeps a byte slice after it returns.
package vfs

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"syscall"
)

// ErrLocked reports that somebody else holds a lock.
var ErrLocked = errors.New("locked by another process")

// WriteMode says whether a file's I/O goes through the page cache.
type WriteMode int

const (
	// Buffered I/O goes through the page cache.
	Buffered WriteMode = iota
	// Direct I/O bypasses the cache where the filesystem allows, and is buffered
	// elsewhere. The offset, length and address of each read and write must be
	// multiples of Alignment. It still needs Sync.
	Direct
)

// FS is a filesystem.
type FS interface {
	// Create opens an empty file for buffered reading and writing. It truncates one that exists.
	Create(name string) (File, error)
	// Open opens a file for reading.
	Open(name string) (File, error)
	// OpenWrite opens an existing file for reading and writing, keeping its contents.
	OpenWrite(name string, mode WriteMode) (File, error)
	// Rename moves a file atomically, replacing any file at the new name.
	Rename(from, to string) error
	// Remove deletes a file or an empty directory. Open files stay usable.
	Remove(name string) error
	// List returns the sorted base names of a directory's entries.
	List(dir string) ([]string, error)
	// Size returns a file's length in bytes.
	Size(name string) (int64, error)
	// Mkdir creates one directory. See also MkdirAll.
	Mkdir(dir string) error
	// SyncDir makes the directory's entries durable.
	SyncDir(dir string) error
	// Lock takes an exclusive lock on a file, creating it if need be, until Close
	// or the end of the process. It fails with ErrLocked rather than wait.
	Lock(name string) (io.Closer, error)
	// FreeSpace returns the bytes that this process could still write under dir.
	FreeSpace(dir string) (uint64, error)
}

// File is an open file.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	// Truncate sets the length, padding with zeros.
	Truncate(size int64) error
	// Size returns the length in bytes.
	Size() (int64, error)
	// Sync makes the contents and length durable. After a failure the unsynced
	// writes may be lost even though they can be read and a later Sync succeeds.
	Sync() error
}

// MkdirAll creates dir and its missing parents, and makes them durable.
func MkdirAll(fsys FS, dir string) error {
	dir = filepath.Clean(dir)
	parent := filepath.Dir(dir)
	if parent == dir {
		return nil
	}
	if err := MkdirAll(fsys, parent); err != nil {
		return err
	}
	err := fsys.Mkdir(dir)
	existed := errors.Is(err, fs.ErrExist)
	if err != nil && !existed {
		return err
	}
	// This keeps the directory, and so all that is later synced inside it. One
	// that existed needs it too: its creator may have been killed just here.
	err = fsys.SyncDir(parent)
	if existed && isForeign(err) {
		return nil
	}
	return err
}

// isForeign recognises how a sync fails on a directory that we cannot have
// written to, such as another user's or one on a read-only root.
func isForeign(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported) ||
		errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.EINVAL)
}
