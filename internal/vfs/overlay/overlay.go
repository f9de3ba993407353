// Package overlay shows a filesystem as a private copy. Reads reach the files
// beneath, and every change stays in memory, where it takes as much as was written.
// Nothing is ever durable, so syncs do nothing.
//
// The files beneath must not change meanwhile. Any goroutine may call any method.
package overlay

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"

	"github.com/stowmq/stowmq/internal/vfs"
)

// FS is a vfs.FS. It changes files only, and no directories.
type FS struct {
	base vfs.FS

	mu sync.Mutex
	// files has the names that have been used, with nil for one that is gone.
	files map[string]*contents
}

// New returns a copy of base.
func New(base vfs.FS) *FS { return &FS{base: base, files: make(map[string]*contents)} }

// find needs o.mu.
func (o *FS) find(name string) (*contents, error) {
	name = filepath.Clean(name)
	c, isKnown := o.files[name]
	switch {
	case c != nil:
		return c, nil
	case isKnown:
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	size, err := o.base.Size(name)
	if err != nil {
		return nil, err
	}
	o.files[name] = &contents{origin: name, inherited: size, size: size}
	return o.files[name], nil
}

// Create implements vfs.FS.
func (o *FS) Create(name string) (vfs.File, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	c := new(contents)
	o.files[filepath.Clean(name)] = c
	return &file{contents: c}, nil
}

// Open implements vfs.FS.
func (o *FS) Open(name string) (vfs.File, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	c, err := o.find(name)
	if err != nil {
		return nil, err
	}
	f := &file{contents: c}
	if c.origin != "" {
		f.beneath, err = o.base.Open(c.origin)
		if err != nil {
			return nil, err
		}
	}
	return f, nil
}

// OpenWrite implements vfs.FS.
func (o *FS) OpenWrite(name string, _ vfs.WriteMode) (vfs.File, error) { return o.Open(name) }

// Rename implements vfs.FS.
func (o *FS) Rename(from, to string) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	c, err := o.find(from)
	if err == nil {
		o.files[filepath.Clean(from)] = nil
		o.files[filepath.Clean(to)] = c
	}
	return err
}

// Remove implements vfs.FS.
func (o *FS) Remove(name string) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	_, err := o.find(name)
	if err == nil {
		o.files[filepath.Clean(name)] = nil
	}
	return err
}

// List implements vfs.FS.
func (o *FS) List(dir string) ([]string, error) {
	names, err := o.base.List(dir)
	if err != nil {
		return nil, err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	names = slices.DeleteFunc(names, func(name string) bool {
		_, isKnown := o.files[filepath.Join(dir, name)]
		return isKnown
	})
	for path, c := range o.files {
		if c != nil && filepath.Dir(path) == filepath.Clean(dir) {
			names = append(names, filepath.Base(path))
		}
	}
	slices.Sort(names)
	return names, nil
}

// Size implements vfs.FS.
func (o *FS) Size(name string) (int64, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	c, err := o.find(name)
	if err != nil {
		return 0, err
	}
	return c.Size()
}

// Mkdir implements vfs.FS, and always fails: with fs.ErrExist for a directory that is there.
func (o *FS) Mkdir(dir string) error {
	if _, err := o.base.List(dir); errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return &fs.PathError{Op: "mkdir", Path: dir, Err: fs.ErrExist}
}

// SyncDir implements vfs.FS.
func (*FS) SyncDir(string) error { return nil }

// Lock implements vfs.FS with the real lock, which keeps the files beneath from
// changing. It creates no file for that: nobody holds a lock whose file is missing.
func (o *FS) Lock(name string) (io.Closer, error) {
	if _, err := o.base.Size(name); errors.Is(err, fs.ErrNotExist) {
		return io.NopCloser(nil), nil
	}
	return o.base.Lock(name)
}

// FreeSpace implements vfs.FS.
func (o *FS) FreeSpace(dir string) (uint64, error) { return o.base.FreeSpace(dir) }
