package store

import (
	"cmp"

	"github.com/stowmq/stowmq/internal/vfs"
	"github.com/stowmq/stowmq/internal/vfs/overlay"
)

// OpenCopy is Open for a private copy of a directory, which it locks and leaves
// byte for byte as it is. What recovery and the caller write is kept in memory
// until Close, so the copy is never compacted.
func OpenCopy(opts Options) (*Store, error) {
	opts.FS, opts.isCopy = overlay.New(cmp.Or(opts.FS, vfs.OS)), true
	return Open(opts)
}
