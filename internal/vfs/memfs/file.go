package memfs

import (
	"errors"
	"io"
	"io/fs"
	"syscall"

	"github.com/stowmq/stowmq/internal/vfs"
)

// file is an open file or a held lock. The FS's mutex guards it.
type file struct {
	fs   *FS
	node *node

	writable, direct, holdsLock, closed bool
}

// intercept is FS.intercept for an operation on an open file.
func (f *file) intercept(op *Op, apply func(fault error) error) error {
	f.fs.mu.Lock()
	op.Path = f.node.path
	f.fs.mu.Unlock()
	return f.fs.intercept(op, func(fault error) error {
		if f.closed {
			return fs.ErrClosed
		}
		return apply(fault)
	})
}

func (f *file) checkTransfer(p []byte, offset int64) error {
	if offset < 0 || f.direct && !vfs.IsAligned(p, offset) {
		return syscall.EINVAL
	}
	return nil
}

func (f *file) ReadAt(p []byte, offset int64) (n int, err error) {
	err = f.intercept(&Op{Kind: OpRead, Offset: offset, Len: len(p)}, unlessFaulted(func() error {
		err := f.checkTransfer(p, offset)
		if err == nil && offset < f.node.size() {
			n = copy(p, f.node.cache[offset:])
		}
		return err
	}))
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

func (f *file) WriteAt(p []byte, offset int64) (n int, err error) {
	err = f.intercept(&Op{Kind: OpWrite, Offset: offset, Len: len(p)}, func(fault error) error {
		if !f.writable {
			return syscall.EBADF
		}
		if err := f.checkTransfer(p, offset); err != nil {
			return err
		}
		n = len(p)
		if partial, ok := errors.AsType[*PartialWriteError](fault); ok {
			n = min(n, partial.Bytes)
		} else if fault != nil {
			n = 0
		}
		size := f.node.size()
		if room := max(size+f.fs.free()-offset, 0); int64(n) > room {
			n, fault = int(room), syscall.ENOSPC
		}
		if f.direct {
			n -= n % vfs.Alignment
		}
		f.node.write(p[:n], offset, f.fs.ops)
		f.fs.used += f.node.size() - size
		return fault
	})
	return n, err
}

func (f *file) Truncate(size int64) error {
	return f.intercept(&Op{Kind: OpTruncate, Offset: size}, unlessFaulted(func() error {
		if !f.writable || size < 0 {
			return syscall.EINVAL
		}
		return f.fs.resize(f.node, size)
	}))
}

func (m *FS) resize(n *node, size int64) error {
	growth := size - n.size()
	if growth > m.free() {
		return syscall.ENOSPC
	}
	m.used += growth
	n.truncate(size, m.ops)
	return nil
}

func (f *file) Size() (size int64, err error) {
	err = f.intercept(&Op{Kind: OpSize}, unlessFaulted(func() error {
		size = f.node.size()
		return nil
	}))
	return size, err
}

func (f *file) Sync() error {
	op := Op{Kind: OpSync, Site: callSite()}
	return f.intercept(&op, func(fault error) error {
		if fault != nil {
			f.node.failSync(op.N)
		} else if f.fs.honourSync(op.Site) {
			f.node.sync(op.N)
		}
		return fault
	})
}

// Close is not counted or hooked, and works with the power off, so that a
// test can look for leaked files after any fault.
func (f *file) Close() error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if f.closed {
		return &fs.PathError{Op: "close", Path: f.node.path, Err: fs.ErrClosed}
	}
	f.closed = true
	if f.holdsLock {
		f.node.locked = false
	}
	f.node.handles--
	f.fs.openFiles--
	f.fs.release(f.node)
	return nil
}
