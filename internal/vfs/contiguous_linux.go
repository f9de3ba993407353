package vfs

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// ContiguousBuffer is AlignedBuffer in one huge page, where the kernel grants that. A
// Direct write then reaches the disk as one piece of memory instead of hundreds. The
// buffer must not be used after free.
func ContiguousBuffer() (buf []byte, free func()) {
	mapped, err := unix.Mmap(-1, 0, 2*ContiguousSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return AlignedBuffer(ContiguousSize), func() {}
	}
	skip := -uintptr(unsafe.Pointer(unsafe.SliceData(mapped))) % ContiguousSize
	buf = mapped[skip : skip+ContiguousSize : skip+ContiguousSize]
	_ = unix.Madvise(buf, unix.MADV_HUGEPAGE)      // small pages are only slower
	return buf, func() { _ = unix.Munmap(mapped) } // fails only for what was not mapped
}
