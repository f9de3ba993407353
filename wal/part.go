package wal

import "github.com/stowmq/stowmq/internal/vfs"

// This file reads a part of a block that is not compressed, without the rest.

// PayloadOffset returns where a byte of a plain block's payload lies in the file.
func (l Location) PayloadOffset(at uint32) int64 { return l.Offset + blockHeaderSize + int64(at) }

// Prefetch says that the file's bytes from offset to end will be read soon.
func (r *Reader) Prefetch(offset, end int64) { vfs.Prefetch(r.file, offset, end-offset) }

// ReadPart fills dst from an offset in a file that was opened as Buffered. A block's own
// checksum covers only the whole, so the caller must know that of the part.
func (r *Reader) ReadPart(dst []byte, offset int64, sum uint32) error {
	if n, err := r.file.ReadAt(dst, offset); n < len(dst) {
		return err
	}
	if Checksum(dst) != sum {
		return ErrDamaged
	}
	return nil
}
