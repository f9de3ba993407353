package overlay

import (
	"io"
	"maps"
	"sync"

	"github.com/stowmq/stowmq/internal/vfs"
)

const pageSize = 4096

// contents is a file, under whichever name.
type contents struct {
	// origin is its name in the filesystem beneath, or empty.
	origin string

	mu   sync.RWMutex
	size int64
	// A byte is in one of pages, or else in the origin if it lies before inherited, or else zero.
	inherited int64
	pages     map[int64]*[pageSize]byte
}

func (c *contents) Size() (int64, error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.size, nil
}

func (c *contents) Truncate(size int64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.size, c.inherited = size, min(c.inherited, size)
	maps.DeleteFunc(c.pages, func(number int64, _ *[pageSize]byte) bool { return number*pageSize >= size })
	if last := c.pages[size/pageSize]; last != nil {
		clear(last[size%pageSize:])
	}
	return nil
}

// file is open contents.
type file struct {
	*contents
	beneath vfs.File // nil if there is no origin
}

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	n := min(int64(len(p)), max(f.size-offset, 0))
	if err := f.readInherited(p[:n], offset); err != nil {
		return 0, err
	}
	for at := offset; at < offset+n; at += pageSize - at%pageSize {
		if page := f.pages[at/pageSize]; page != nil {
			copy(p[at-offset:n], page[at%pageSize:])
		}
	}
	if int(n) < len(p) {
		return int(n), io.EOF
	}
	return len(p), nil
}

// readInherited fills p as if there were no pages.
func (f *file) readInherited(p []byte, offset int64) error {
	n := min(int64(len(p)), max(f.inherited-offset, 0))
	clear(p[n:])
	if n == 0 {
		return nil
	}
	if read, err := f.beneath.ReadAt(p[:n], offset); int64(read) < n {
		return err
	}
	return nil
}

func (f *file) WriteAt(p []byte, offset int64) (written int, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.pages == nil {
		f.pages = make(map[int64]*[pageSize]byte)
	}
	for written < len(p) {
		at := offset + int64(written)
		page := f.pages[at/pageSize]
		if page == nil {
			page = new([pageSize]byte)
			if err := f.readInherited(page[:], at-at%pageSize); err != nil {
				return written, err
			}
			f.pages[at/pageSize] = page
		}
		written += copy(page[at%pageSize:], p[written:])
		f.size = max(f.size, offset+int64(written))
	}
	return written, nil
}

func (*file) Sync() error { return nil }

func (f *file) Close() error {
	if f.beneath == nil {
		return nil
	}
	return f.beneath.Close()
}
