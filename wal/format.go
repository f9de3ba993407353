// Package wal is a segmented, checksummed group-commit log. It stores blocks of
// bytes and knows nothing of what is in them.
//
// A [Log] stages bytes into blocks, and one goroutine writes all that is staged
// as a commit. A [Writer] lays blocks out in a segment file and a [Reader] gets
// them back. The invariants are:
//
//   - A commit lies in one segment and replays whole or not at all.
//   - A commit starts on a new page, so a synced page is never written again.
//   - A segment is sealed and synced before the next one has a name. Only the
//     newest can therefore have a torn tail.
//   - After a failed write or sync, no ticket ever becomes durable.
//
// Any goroutine may use a Log, a Pool or a Block. A Reader or Writer belongs to
// one goroutine at a time. docs/storage.md has the byte layout.
package wal

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/stowmq/stowmq/internal/vfs"
)

const (
	// LatestFormatVersion is the version of the segments that this package writes.
	LatestFormatVersion = 2
	// FormatVersion is the first version, and the oldest that it reads.
	FormatVersion = 1
	// PageSize is the alignment of commits.
	PageSize = vfs.Alignment
	// BlockSize is how much a block holds, unless a single record needs more.
	BlockSize = 32 << 10
	// LargeBlock is the size above which a block is neither pooled nor compressed.
	LargeBlock = 1 << 20

	segmentMagic      = "StowMQlg"
	segmentSuffix     = ".log"
	spareSuffix       = ".spare"
	segmentHeaderSize = 32
	secondHeaderAt    = PageSize / 2
	blockHeaderSize   = 36
)

var (
	// ErrVersion reports an intact file in a format that this release does not know.
	ErrVersion = errors.New("unknown storage format version")
	// ErrDamaged reports bytes that are missing or fail their checksum.
	ErrDamaged = errors.New("damaged")

	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Checksum returns the CRC32C of data.
func Checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }

// Segment identifies one use of a segment file. The salt is part of every block
// header's checksum, which rejects both a recycled file's old blocks and
// anything in a payload that imitates a block.
type Segment struct {
	Number uint64
	Salt   uint64
}

// NewSegment returns an identity with a fresh salt.
func NewSegment(number uint64) Segment {
	// The runtime's generator is ChaCha8, seeded by the system. The low bit
	// keeps the tag from matching zeros.
	return Segment{Number: number, Salt: rand.Uint64() | 1}
}

// FileName returns the base name of the segment with the given number.
func FileName(number uint64) string { return fmt.Sprintf("%012d%s", number, segmentSuffix) }

// ParseFileName is the inverse of FileName.
func ParseFileName(name string) (number uint64, ok bool) {
	number, err := strconv.ParseUint(strings.TrimSuffix(name, segmentSuffix), 10, 64)
	return number, err == nil && name == FileName(number)
}

// IsSpare reports whether name is a file that waits to become a segment. It
// holds nothing, and may be removed while no Log is open.
func IsSpare(name string) bool { return strings.HasSuffix(name, spareSuffix) }

// tag starts every block header, so that a scan can find the block after a bad one.
func (s Segment) tag() uint32 { return uint32(s.Salt) }

// putHeaderPage fills a segment's first page with two copies of
//
//	magic [8] | version u32 | number u64 | salt u64 | CRC32C u32
func (s Segment) putHeaderPage(page []byte) {
	clear(page[:PageSize])
	copy(page, segmentMagic)
	binary.LittleEndian.PutUint32(page[8:], LatestFormatVersion)
	binary.LittleEndian.PutUint64(page[12:], s.Number)
	binary.LittleEndian.PutUint64(page[20:], s.Salt)
	binary.LittleEndian.PutUint32(page[28:], Checksum(page[:28]))
	copy(page[secondHeaderAt:], page[:segmentHeaderSize])
}

func parseSegmentHeader(b []byte) (Segment, error) {
	if string(b[:8]) != segmentMagic || binary.LittleEndian.Uint32(b[28:]) != Checksum(b[:28]) {
		return Segment{}, ErrDamaged
	}
	if version := binary.LittleEndian.Uint32(b[8:]); version < FormatVersion || version > LatestFormatVersion {
		return Segment{}, fmt.Errorf("%w %d", ErrVersion, version)
	}
	return Segment{Number: binary.LittleEndian.Uint64(b[12:]), Salt: binary.LittleEndian.Uint64(b[20:])}, nil
}

type blockFlags uint32

const (
	flagCompressed blockFlags = 1 << iota // the payload is an s2 block
	flagCommitEnd                         // the next block starts on a new page
	flagSeal                              // nothing follows in this segment
)

// blockHeader precedes each payload:
//
//	tag u32 | flags u32 | index u32 | stored u32 | raw u32 | synced u64 | payload CRC u32 | header CRC u32
type blockHeader struct {
	flags  blockFlags
	index  uint32 // Block.Index
	stored uint32 // payload bytes in the file
	raw    uint32 // payload bytes once decompressed
	synced int64  // the file was durable up to here when this block was written
	sum    uint32 // of the stored payload
}

// headerSum binds a block header to its segment and its place there.
func (s Segment) headerSum(header []byte, offset int64) uint32 {
	seed := uint32(s.Salt>>32) ^ uint32(offset) ^ uint32(offset>>32)
	return crc32.Update(seed, castagnoli, header[:blockHeaderSize-4])
}

func (s Segment) putBlockHeader(b []byte, h blockHeader, offset int64) {
	binary.LittleEndian.PutUint32(b, s.tag())
	binary.LittleEndian.PutUint32(b[4:], uint32(h.flags))
	binary.LittleEndian.PutUint32(b[8:], h.index)
	binary.LittleEndian.PutUint32(b[12:], h.stored)
	binary.LittleEndian.PutUint32(b[16:], h.raw)
	binary.LittleEndian.PutUint64(b[20:], uint64(h.synced))
	binary.LittleEndian.PutUint32(b[28:], h.sum)
	binary.LittleEndian.PutUint32(b[32:], s.headerSum(b, offset))
}

func (s Segment) parseBlockHeader(b []byte, offset int64) (h blockHeader, ok bool) {
	if binary.LittleEndian.Uint32(b) != s.tag() || binary.LittleEndian.Uint32(b[32:]) != s.headerSum(b, offset) {
		return h, false
	}
	h = blockHeader{
		flags:  blockFlags(binary.LittleEndian.Uint32(b[4:])),
		index:  binary.LittleEndian.Uint32(b[8:]),
		stored: binary.LittleEndian.Uint32(b[12:]),
		raw:    binary.LittleEndian.Uint32(b[16:]),
		synced: int64(binary.LittleEndian.Uint64(b[20:])),
		sum:    binary.LittleEndian.Uint32(b[28:]),
	}
	if h.synced < 0 || h.synced > offset {
		return h, false
	}
	if h.flags&flagCompressed != 0 {
		return h, h.stored < h.raw && h.raw <= LargeBlock
	}
	return h, h.stored == h.raw
}

// next returns where the block after the one at offset starts.
func (h blockHeader) next(offset int64) int64 {
	end := offset + blockHeaderSize + int64(h.stored)
	if h.flags&flagCommitEnd != 0 {
		return pageCeil(end)
	}
	return end
}

func pageFloor(offset int64) int64 { return offset &^ (PageSize - 1) }
func pageCeil(offset int64) int64  { return pageFloor(offset + PageSize - 1) }
