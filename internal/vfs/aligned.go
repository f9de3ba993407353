package vfs

import "unsafe"

// Alignment is the unit of Direct I/O, in bytes.
const Alignment = 4096

// ContiguousSize is the size of a ContiguousBuffer, which is that of the usual huge page.
const ContiguousSize = 2 << 20

// AlignedBuffer returns size zero bytes at an address that suits Direct I/O.
// Appending beyond them moves the buffer and loses the alignment.
func AlignedBuffer(size int) []byte {
	buf := make([]byte, size+Alignment)
	skip := (Alignment - misalignment(buf)) % Alignment
	return buf[skip : skip+size : skip+size]
}

// IsAligned reports whether Direct I/O can transfer buf at the offset.
func IsAligned(buf []byte, offset int64) bool {
	return offset%Alignment == 0 && len(buf)%Alignment == 0 && (len(buf) == 0 || misalignment(buf) == 0)
}

func misalignment(buf []byte) int {
	return int(uintptr(unsafe.Pointer(unsafe.SliceData(buf))) % Alignment)
}
