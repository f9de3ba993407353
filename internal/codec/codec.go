// Package codec reads and writes the numbers, byte strings and messages of which
// the log, checkpoints, backups, Raft entries and frames between nodes are made.
//
// A number is an unsigned varint, and a byte string has its length in front.
// These bytes lie on users' disks and pass between releases, so they never change.
//
// Nothing here copies or allocates: what a Decoder returns points into its input.
// A Decoder belongs to one goroutine.
package codec

import (
	"encoding/binary"
	"errors"
	"math"
	"math/bits"
)

// ErrMalformed is the error of a Decoder that has failed.
var ErrMalformed = errors.New("malformed data")

// AppendUvarints appends numbers.
func AppendUvarints(b []byte, values ...uint64) []byte {
	for _, v := range values {
		b = binary.AppendUvarint(b, v)
	}
	return b
}

// AppendBytes appends a byte string.
func AppendBytes[T string | []byte](b []byte, data T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(data))), data...)
}

// Decoder consumes a byte slice. Once it has failed it returns only zeros, so a
// caller reads a whole record and then checks Failed or Err once.
type Decoder struct {
	rest   []byte
	failed bool
}

// NewDecoder returns a Decoder of b.
func NewDecoder(b []byte) Decoder { return Decoder{rest: b} }

// Rest returns what has not been read, and does not consume it.
func (d *Decoder) Rest() []byte { return d.rest }

// More tells whether there is anything left to read.
func (d *Decoder) More() bool { return len(d.rest) > 0 }

// Fail is for a caller that has read something impossible.
func (d *Decoder) Fail() { d.rest, d.failed = nil, true }

// Failed tells whether the input ran short or held something impossible.
func (d *Decoder) Failed() bool { return d.failed }

// Complete tells whether the input held exactly what was read.
func (d *Decoder) Complete() bool { return !d.failed && len(d.rest) == 0 }

// Err returns ErrMalformed if d has failed.
func (d *Decoder) Err() error {
	if d.failed {
		return ErrMalformed
	}
	return nil
}

// Uvarint reads a number.
func (d *Decoder) Uvarint() uint64 { return d.UpTo(math.MaxUint64) }

// UpTo reads a number that must not exceed limit.
func (d *Decoder) UpTo(limit uint64) uint64 {
	v, n := binary.Uvarint(d.rest)
	if n <= 0 || v > limit {
		d.Fail()
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

// Int64 reads a number that must fit an int64.
func (d *Decoder) Int64() int64 { return int64(d.UpTo(math.MaxInt64)) }

// Int reads a number that must fit an int on every platform.
func (d *Decoder) Int() int { return int(d.UpTo(math.MaxInt32)) }

// After reads a distance and returns the number that far past base.
func (d *Decoder) After(base uint64) uint64 { return base + d.UpTo(math.MaxUint64-base) }

// Count reads the length of a list whose items take at least a byte each, so a
// caller may loop or allocate by it.
func (d *Decoder) Count() int {
	n := d.Uvarint()
	if n > uint64(len(d.rest)) {
		d.Fail()
		return 0
	}
	return int(n)
}

// Take reads n bytes. Appending to them does not overwrite the input.
func (d *Decoder) Take(n uint64) []byte {
	if n > uint64(len(d.rest)) {
		d.Fail()
		return nil
	}
	b := d.rest[:n:n]
	d.rest = d.rest[n:]
	return b
}

// Bytes reads a byte string.
func (d *Decoder) Bytes() []byte { return d.Take(d.Uvarint()) }

func uvarintSize(v int) int { return (bits.Len(uint(v)|1) + 6) / 7 }
