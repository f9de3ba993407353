// Package memfs is an in-memory vfs.FS for tests that can lose power, fill up
// and fail. Killing a process leaves the page cache intact, so only a fake can
// show that the syncs are in the right places.
//
// Every file and directory has the state that readers see, the state that is
// on the disk, and the unsynced changes that lead from the second to the first.
// Crash builds a new FS from the disk state and some of those changes. It
// promises no more than POSIX does: syncing a file does not save its name, and
// syncing a directory does not save its files' contents.
//
// The same seed and the same operations in the same order give the same
// crashes. Any goroutine may call any method. Relative paths start at the root.
package memfs

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/stowmq/stowmq/internal/vfs"
)

const defaultCapacity = 1 << 40

// FS is the fake filesystem.
type FS struct {
	mu       sync.Mutex
	random   *rand.Rand
	root     *node
	unsynced []entryChange // of all directories, oldest first

	capacity, used int64
	openFiles      int

	ops         int
	cutAt       int // the first operation to find the power off; 0 for never
	hook        Hook
	syncSites   map[string]bool
	ignoredSite string
}

var _ vfs.FS = (*FS)(nil)

// node is a file or a directory.
type node struct {
	path string // the latest name; changes with a rename

	entries, diskEntries map[string]*node // nil for a file

	contents
	handles  int
	unlinked bool
	locked   bool
}

func newDir(name string) *node {
	return &node{path: name, entries: map[string]*node{}, diskEntries: map[string]*node{}}
}

func (n *node) isDir() bool { return n.entries != nil }

// New returns a filesystem that holds only the root directory.
func New(seed uint64) *FS {
	return &FS{
		random:    rand.New(rand.NewPCG(seed, 0)),
		root:      newDir("/"),
		capacity:  defaultCapacity,
		syncSites: map[string]bool{},
	}
}

func clean(name string) string { return path.Join("/", name) }

func (m *FS) find(name string) (*node, error) {
	n := m.root
	for part := range strings.FieldsFuncSeq(clean(name), func(r rune) bool { return r == '/' }) {
		if !n.isDir() {
			return nil, syscall.ENOTDIR
		}
		n = n.entries[part]
		if n == nil {
			return nil, syscall.ENOENT
		}
	}
	return n, nil
}

func (m *FS) findFile(name string) (*node, error) {
	n, err := m.find(name)
	if err == nil && n.isDir() {
		return nil, syscall.EISDIR
	}
	return n, err
}

func (m *FS) findDir(name string) (*node, error) {
	n, err := m.find(name)
	if err == nil && !n.isDir() {
		return nil, syscall.ENOTDIR
	}
	return n, err
}

// slotFor returns the place that name has, or would have, in its directory.
func (m *FS) slotFor(name string) (slot, error) {
	dir, base := path.Split(clean(name))
	n, err := m.findDir(dir)
	return slot{n, base}, err
}

// link gives a new node its name.
func (m *FS) link(n *node) error {
	to, err := m.slotFor(n.path)
	if err == nil {
		m.changeEntries(entryChange{to: to, node: n})
	}
	return err
}

func (m *FS) findOrCreateFile(name string) (*node, error) {
	n, err := m.findFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		n = &node{path: clean(name)}
		err = m.link(n)
	}
	return n, err
}

// release frees a file's space once it has neither a name nor a handle.
func (m *FS) release(n *node) {
	if n.unlinked && n.handles == 0 {
		m.used -= n.size()
	}
}

// Create implements vfs.FS.
func (m *FS) Create(name string) (vfs.File, error) {
	return m.open(Op{Kind: OpCreate, Path: name}, file{writable: true}, func(name string) (*node, error) {
		n, err := m.findOrCreateFile(name)
		if err != nil {
			return nil, err
		}
		return n, m.resize(n, 0)
	})
}

// Open implements vfs.FS.
func (m *FS) Open(name string) (vfs.File, error) {
	return m.open(Op{Kind: OpOpen, Path: name}, file{}, m.findFile)
}

// OpenWrite implements vfs.FS. A Direct file refuses unaligned I/O with EINVAL.
func (m *FS) OpenWrite(name string, mode vfs.WriteMode) (vfs.File, error) {
	return m.open(Op{Kind: OpOpenWrite, Path: name}, file{writable: true, direct: mode == vfs.Direct}, m.findFile)
}

func (m *FS) open(op Op, f file, locate func(name string) (*node, error)) (vfs.File, error) {
	err := m.do(op, func() (err error) {
		f.node, err = locate(op.Path)
		if err == nil {
			f.fs = m
			f.node.handles++
			m.openFiles++
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return &f, nil
}

// Rename implements vfs.FS.
func (m *FS) Rename(from, to string) error {
	return m.do(Op{Kind: OpRename, Path: from, NewPath: clean(to)}, func() error {
		n, err := m.findFile(from)
		if err != nil {
			return err
		}
		if _, err := m.findFile(to); errors.Is(err, syscall.EISDIR) {
			return err
		}
		source, sourceErr := m.slotFor(from)
		target, targetErr := m.slotFor(to)
		if err := errors.Join(sourceErr, targetErr); err != nil || source == target {
			return err
		}
		n.path = clean(to)
		m.changeEntries(entryChange{from: source, to: target, node: n})
		return nil
	})
}

// Remove implements vfs.FS.
func (m *FS) Remove(name string) error {
	return m.do(Op{Kind: OpRemove, Path: name}, func() error {
		n, err := m.find(name)
		switch {
		case err != nil:
			return err
		case len(n.entries) > 0:
			return syscall.ENOTEMPTY
		case n == m.root:
			return syscall.EBUSY
		}
		from, err := m.slotFor(name)
		if err == nil {
			m.changeEntries(entryChange{from: from})
		}
		return err
	})
}

// List implements vfs.FS.
func (m *FS) List(dir string) (names []string, err error) {
	err = m.do(Op{Kind: OpList, Path: dir}, func() error {
		n, err := m.findDir(dir)
		if err == nil {
			names = slices.Sorted(maps.Keys(n.entries))
		}
		return err
	})
	return names, err
}

// Size implements vfs.FS.
func (m *FS) Size(name string) (size int64, err error) {
	err = m.do(Op{Kind: OpSize, Path: name}, func() error {
		n, err := m.find(name)
		if err == nil {
			size = n.size()
		}
		return err
	})
	return size, err
}

// Mkdir implements vfs.FS.
func (m *FS) Mkdir(dir string) error {
	return m.do(Op{Kind: OpMkdir, Path: dir}, func() error {
		if _, err := m.find(dir); err == nil {
			return syscall.EEXIST
		}
		return m.link(newDir(clean(dir)))
	})
}

// SyncDir implements vfs.FS. If it fails, the changes stay unsynced.
func (m *FS) SyncDir(dir string) error {
	op := Op{Kind: OpSyncDir, Path: dir, Site: callSite()}
	return m.intercept(&op, func(fault error) error {
		if fault != nil {
			return fault
		}
		n, err := m.findDir(dir)
		if err == nil && m.honourSync(op.Site) {
			m.syncEntries(n, op.N)
		}
		return err
	})
}

// Lock implements vfs.FS. No lock is held after a Crash.
func (m *FS) Lock(name string) (io.Closer, error) {
	return m.open(Op{Kind: OpLock, Path: name}, file{holdsLock: true}, func(name string) (*node, error) {
		n, err := m.findOrCreateFile(name)
		if err != nil {
			return nil, err
		}
		if n.locked {
			return nil, vfs.ErrLocked
		}
		n.locked = true
		return n, nil
	})
}

// FreeSpace implements vfs.FS.
func (m *FS) FreeSpace(dir string) (free uint64, err error) {
	err = m.do(Op{Kind: OpFreeSpace, Path: dir}, func() error {
		_, err := m.find(dir)
		free = uint64(m.free())
		return err
	})
	return free, err
}

func (m *FS) free() int64 { return max(m.capacity-m.used, 0) }
