package vfs

// ContiguousBuffer is AlignedBuffer here. The buffer must not be used after free.
func ContiguousBuffer() (buf []byte, free func()) { return AlignedBuffer(ContiguousSize), func() {} }
