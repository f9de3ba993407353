package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/wal"
)

var errMalformed = fmt.Errorf("%w: malformed contents", wal.ErrDamaged)

// decodeError reports the failure of a decoder as damage.
func decodeError(d *codec.Decoder) error {
	if d.Failed() {
		return errMalformed
	}
	return nil
}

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
	b := binary.LittleEndian.AppendUint32([]byte(magic), wal.LatestFormatVersion)
	return binary.LittleEndian.AppendUint64(b, 0)
}

func endEnvelope(b []byte) []byte {
	binary.LittleEndian.PutUint64(b[12:], uint64(len(b)-envelopeHeaderSize))
	return binary.LittleEndian.AppendUint32(b, wal.Checksum(b))
}

// readEnvelope returns the payload and version of the envelope that starts a file of the given size.
func readEnvelope(f io.ReaderAt, size int64, magic string) (payload []byte, version uint32, err error) {
	header, err := readRange(f, size, 0, envelopeOverhead)
	if err != nil {
		return nil, 0, err
	}
	length := binary.LittleEndian.Uint64(header[12:])
	if string(header[:8]) != magic || length > uint64(size) {
		return nil, 0, wal.ErrDamaged
	}
	whole, err := readRange(f, size, 0, int64(length)+envelopeOverhead)
	if err != nil {
		return nil, 0, err
	}
	summed := whole[:len(whole)-4]
	if binary.LittleEndian.Uint32(whole[len(summed):]) != wal.Checksum(summed) {
		return nil, 0, wal.ErrDamaged
	}
	version = binary.LittleEndian.Uint32(header[8:])
	if version < wal.FormatVersion || version > wal.LatestFormatVersion {
		return nil, 0, fmt.Errorf("%w %d", ErrVersion, version)
	}
	return summed[envelopeHeaderSize:], version, nil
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
