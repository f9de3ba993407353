package idindex

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/stowmq/stowmq/internal/codec"
)

// A table's file has a directory, which a start reads, and then buckets, of which a search reads one.
//
//	file:      magic [8] | version u32 | length of the directory u32 | directory | CRC32C of all that, u32 |
//	           a locator for each bucket | entries
//	directory: salt | bucket bits | messages | span count | spans
//	span:      stream id, or 0 if that is transient | header | first | end-first
//	locator:   index of its first entry u32 | count u32 | CRC32C of its entries, seeded with salt+bucket, u32
//	entry:     hash u32 | position u32
//
// Numbers are uvarints unless a width is given. The high bits of a hash are its bucket, and a
// position counts the seqs of all spans in turn. Every version keeps the layout up to the first
// checksum, so that a newer file can be told from a damaged one.
const (
	magic   = "StowMQid"
	version = 1

	prefixSize   = 16 // up to the directory
	checksumSize = 4
	locatorSize  = 12
	entrySize    = 8

	// A bucket has up to about this many entries.
	bucketEntries = 256
	maxBucketBits = 16
)

var (
	errDamaged = errors.New("it is damaged")
	errNewer   = errors.New("a later release has written it")
)

// layout is where a file's buckets lie.
type layout struct {
	locatorsAt, size int64
	salt             uint32
	bucketBits       uint8
}

func (l layout) bucketOf(hash uint32) uint32 { return hash >> (32 - l.bucketBits) }
func (l layout) entriesAt() int64            { return l.locatorsAt + locatorSize<<l.bucketBits }

// checksum is seeded so that neither zeros nor the bytes of another bucket or file pass for a bucket.
func (l layout) checksum(bucket uint32, entries []byte) uint32 {
	return crc32.Update(l.salt+bucket, castagnoli, entries)
}

// encode returns the table that an open one becomes, and its file in the room of buffer.
func encode(open *openTable, buffer []byte) (*table, []byte) {
	t := &table{directory: directory{spans: slices.Clone(open.spans), messages: open.messages}}
	t.layout.salt = 1 + rand.Uint32N(math.MaxInt32)
	t.layout.bucketBits = uint8(min(bits.Len(uint(len(open.entries)/(bucketEntries+1))), maxBucketBits))

	file := binary.LittleEndian.AppendUint32(append(buffer[:0], magic...), version)
	file = binary.LittleEndian.AppendUint32(file, 0)
	file = codec.AppendUvarints(file, uint64(t.layout.salt), uint64(t.layout.bucketBits), t.messages, uint64(len(t.spans)))
	var position uint32
	for i := range t.spans {
		s := &t.spans[i]
		var id uint64
		if st := s.coverage.stream; st.Durable() {
			id = st.ID()
		}
		file = codec.AppendBytes(codec.AppendUvarints(file, id), s.coverage.header)
		file = codec.AppendUvarints(file, s.first, s.end-s.first)
		s.position, position = position, position+uint32(s.end-s.first)
	}
	binary.LittleEndian.PutUint32(file[prefixSize-4:], uint32(len(file)-prefixSize))
	file = binary.LittleEndian.AppendUint32(file, crc32.Checksum(file, castagnoli))

	t.layout.locatorsAt = int64(len(file))
	t.layout.size = t.layout.entriesAt() + int64(len(open.entries))*entrySize
	file = slices.Grow(file, int(t.layout.size)-len(file))[:t.layout.size]
	t.fillBuckets(file, open.entries)
	return t, file
}

// fillBuckets is a counting sort, so a bucket has its entries in the order of their indexing.
func (t *table) fillBuckets(file []byte, entries []openEntry) {
	l := t.layout
	next := make([]uint32, 1<<l.bucketBits+1)
	for _, e := range entries {
		next[l.bucketOf(e.hash)+1]++
	}
	for bucket := 1; bucket < len(next); bucket++ {
		next[bucket] += next[bucket-1]
	}
	encoded := file[l.entriesAt():]
	for _, e := range entries {
		at := &next[l.bucketOf(e.hash)]
		binary.LittleEndian.PutUint64(encoded[*at*entrySize:], uint64(e.hash)|uint64(t.spans[e.span].position+e.offset)<<32)
		*at++
	}
	var first uint32
	for bucket := range uint32(1) << l.bucketBits {
		locator, end := file[l.locatorsAt+int64(bucket)*locatorSize:], next[bucket]
		binary.LittleEndian.PutUint32(locator, first)
		binary.LittleEndian.PutUint32(locator[4:], end-first)
		binary.LittleEndian.PutUint32(locator[8:], l.checksum(bucket, encoded[first*entrySize:end*entrySize]))
		first = end
	}
}

// streamName is how a file names the coverage of a span.
type streamName struct {
	id     uint64
	header string
}

// decode reads a file's directory. The spans come without their coverages, which names describes.
func decode(f io.ReaderAt, size int64) (t *table, names []streamName, err error) {
	t = &table{layout: layout{size: size}}
	prefix, err := t.layout.read(f, 0, prefixSize)
	if err != nil {
		return nil, nil, err
	}
	if string(prefix[:len(magic)]) != magic {
		return nil, nil, errDamaged
	}
	summed := prefixSize + int64(binary.LittleEndian.Uint32(prefix[prefixSize-4:]))
	t.layout.locatorsAt = summed + checksumSize
	head, err := t.layout.read(f, 0, t.layout.locatorsAt)
	if err != nil {
		return nil, nil, err
	}
	if binary.LittleEndian.Uint32(head[summed:]) != crc32.Checksum(head[:summed], castagnoli) {
		return nil, nil, errDamaged
	}
	if binary.LittleEndian.Uint32(prefix[len(magic):]) != version {
		return nil, nil, errNewer
	}

	d := codec.NewDecoder(head[prefixSize:summed])
	t.layout.salt, t.layout.bucketBits, t.messages = uint32(d.UpTo(math.MaxUint32)), uint8(d.UpTo(maxBucketBits)), d.Uvarint()
	t.spans = make([]span, d.Count())
	names = make([]streamName, len(t.spans))
	var position uint32
	for i := range t.spans {
		names[i] = streamName{d.Uvarint(), string(d.Bytes())}
		first := d.UpTo(math.MaxInt64)
		length := d.UpTo(uint64(math.MaxUint32 - position))
		t.spans[i] = span{first: first, end: first + length, position: position}
		position += uint32(length)
	}
	if !d.Complete() {
		return nil, nil, errDamaged
	}
	return t, names, nil
}

// lookUp reads the one bucket of a hash.
func (t *table) lookUp(f io.ReaderAt, hash uint32) (hits []hit, err error) {
	l := t.layout
	bucket := l.bucketOf(hash)
	locator, err := l.read(f, l.locatorsAt+int64(bucket)*locatorSize, locatorSize)
	if err != nil {
		return nil, err
	}
	first, count := int64(binary.LittleEndian.Uint32(locator)), int64(binary.LittleEndian.Uint32(locator[4:]))
	entries, err := l.read(f, l.entriesAt()+first*entrySize, count*entrySize)
	if err != nil {
		return nil, err
	}
	if l.checksum(bucket, entries) != binary.LittleEndian.Uint32(locator[8:]) {
		return nil, errDamaged
	}
	for e := range slices.Chunk(entries, entrySize) {
		if binary.LittleEndian.Uint32(e) != hash {
			continue
		}
		h, ok := t.hitAt(binary.LittleEndian.Uint32(e[4:]))
		if !ok {
			return nil, errDamaged
		}
		hits = append(hits, h)
	}
	return hits, nil
}

// read returns n bytes of the file. It allocates no more than the file's size, whatever that claims.
func (l layout) read(f io.ReaderAt, offset, n int64) ([]byte, error) {
	if n > l.size-offset {
		return nil, errDamaged
	}
	b := make([]byte, n)
	if got, err := f.ReadAt(b, offset); got < len(b) {
		return nil, err
	}
	return b, nil
}
