package vfs

import (
	"os"

	"golang.org/x/sys/unix"
)

// macOS has no O_DIRECT, so Direct files are buffered.
const directFlag = 0

// syncData relies on os.File.Sync using F_FULLFSYNC here. A plain fsync would
// leave the data in the drive's cache.
func syncData(f *os.File) error { return f.Sync() }

func blockSize(stat *unix.Statfs_t) uint64 { return uint64(stat.Bsize) }
