package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"

	"github.com/stowmq/stowmq/wal"
)

var errMalformed = fmt.Errorf("%w: malformed contents", wal.ErrDamaged)

// decoder consumes a byte slice. After it runs short it returns zeros, and err says so.
type decoder struct {
	rest []byte
	bad  bool
}

func (d *decoder) fail() { d.rest, d.bad = nil, true }

func (d *decoder) more() bool { return len(d.rest) > 0 }

func (d *decoder) err() error {
	if d.bad {
		return errMalformed
	}
	return nil
}

func (d *decoder) uvarint() uint64 {
	v, n := binary.Uvarint(d.rest)
	if n <= 0 {
		d.fail()
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

// size reads a number that must fit an int64.
func (d *decoder) size() int64 {
	v := int64(d.uvarint())
	if v < 0 {
		d.fail()
		return 0
	}
	return v
}

// after reads a distance and returns the number that far past base.
func (d *decoder) after(base uint64) uint64 {
	v, carry := bits.Add64(base, d.uvarint(), 0)
	if carry != 0 {
		d.fail()
		return base
	}
	return v
}

// count reads the length of a list whose items take at least a byte each.
func (d *decoder) count() int {
	n := d.uvarint()
	if n > uint64(len(d.rest)) {
		d.fail()
		return 0
	}
	return int(n)
}

func (d *decoder) take(n uint64) []byte {
	if n > uint64(len(d.rest)) {
		d.fail()
		return nil
	}
	b := d.rest[:n:n]
	d.rest = d.rest[n:]
	return b
}

func (d *decoder) bytes() []byte { return d.take(d.uvarint()) }

func appendUvarints(b []byte, values ...uint64) []byte {
	for _, v := range values {
		b = binary.AppendUvarint(b, v)
	}
	return b
}

func appendBytes[T string | []byte](b []byte, data T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(data))), data...)
}

func uvarintSize(v int) int { return (bits.Len(uint(v)|1) + 6) / 7 }

// A checkpoint, and the directory of an index, sit in an envelope:
//
//	magic [8] | version u32 | payload length u64 | payload | CRC32C of all that, u32
//
// Every format version keeps it, so that a newer file can be told from a damaged one.
const (
	envelopeHeaderSize = 20
	envelopeOverhead   = envelopeHeaderSize + 4
)

// beginEnvelope returns a buffer to append the payload to.
func beginEnvelope(magic string) []byte {
	b := binary.LittleEndian.AppendUint32([]byte(magic), wal.FormatVersion)
	return binary.LittleEndian.AppendUint64(b, 0)
}

func endEnvelope(b []byte) []byte {
	binary.LittleEndian.PutUint64(b[12:], uint64(len(b)-envelopeHeaderSize))
	return binary.LittleEndian.AppendUint32(b, wal.Checksum(b))
}

// readEnvelope returns the payload of the envelope that starts a file of the given size.
func readEnvelope(f io.ReaderAt, size int64, magic string) ([]byte, error) {
	header, err := readRange(f, size, 0, envelopeOverhead)
	if err != nil {
		return nil, err
	}
	length := binary.LittleEndian.Uint64(header[12:])
	if string(header[:8]) != magic || length > uint64(size) {
		return nil, wal.ErrDamaged
	}
	whole, err := readRange(f, size, 0, int64(length)+envelopeOverhead)
	if err != nil {
		return nil, err
	}
	summed := whole[:len(whole)-4]
	if binary.LittleEndian.Uint32(whole[len(summed):]) != wal.Checksum(summed) {
		return nil, wal.ErrDamaged
	}
	if version := binary.LittleEndian.Uint32(header[8:]); version != wal.FormatVersion {
		return nil, fmt.Errorf("%w %d", ErrVersion, version)
	}
	return summed[envelopeHeaderSize:], nil
}

// readRange returns n bytes at offset in a file of the given size.
func readRange(f io.ReaderAt, size, offset, n int64) ([]byte, error) {
	if offset < 0 || n > size-offset {
		return nil, wal.ErrDamaged
	}
	b := make([]byte, n)
	if got, err := f.ReadAt(b, offset); got < len(b) {
		if errors.Is(err, io.EOF) {
			err = wal.ErrDamaged
		}
		return nil, err
	}
	return b, nil
}
