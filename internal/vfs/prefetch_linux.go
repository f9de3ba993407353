package vfs

import "golang.org/x/sys/unix"

// Prefetch starts to read some bytes into the page cache, and does not wait. It lets one
// goroutine have many reads under way. It is a hint, which only the real filesystem takes.
func Prefetch(f File, offset, size int64) {
	if f, ok := f.(osFile); ok {
		_ = unix.Fadvise(int(f.Fd()), offset, size, unix.FADV_WILLNEED) // the read will meet any error
	}
}
