package vfs

// Prefetch is a hint that only Linux takes.
func Prefetch(File, int64, int64) {}
