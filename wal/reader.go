package wal

import (
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/s2"

	"github.com/stowmq/stowmq/internal/vfs"
)

// maxReadAhead bounds how far a read goes past the bytes that are needed.
const maxReadAhead = 512 << 10

// Reader reads the blocks of one segment file at a time, keeping its buffer
// from file to file. The zero value is ready for Open.
type Reader struct {
	// Segment is the identity that blocks are checked against. ReadHeader sets
	// it; a caller that knows it already may set it instead.
	Segment Segment

	file   vfs.File
	size   int64
	pool   *Pool
	buffer []byte // aligned
	window []byte // the part of buffer that holds the file from start
	start  int64
}

// Open opens a segment file. Blocks will come from pool. Direct mode needs the
// right to write, although nothing is written.
func (r *Reader) Open(fs vfs.FS, path string, mode vfs.WriteMode, pool *Pool) (err error) {
	if mode == vfs.Direct {
		r.file, err = fs.OpenWrite(path, mode)
	} else {
		r.file, err = fs.Open(path)
	}
	if err != nil {
		return err
	}
	r.pool, r.window = pool, nil
	r.size, err = r.file.Size()
	if err != nil {
		r.Close()
	}
	return err
}

// Close closes the file.
func (r *Reader) Close() {
	_ = r.file.Close() // nothing was written, so nothing can be lost
}

// Size returns the length that the file had when it was opened.
func (r *Reader) Size() int64 { return r.size }

// ReadHeader sets r.Segment from either copy of the header. It also returns the
// offsets of the copies that are damaged; if both are, the error is ErrDamaged.
func (r *Reader) ReadHeader() (damaged []int64, err error) {
	for _, offset := range []int64{secondHeaderAt, 0} {
		var segment Segment
		b, err := r.bytes(offset, segmentHeaderSize, PageSize)
		if err == nil {
			segment, err = parseSegmentHeader(b)
		}
		switch {
		case err == nil:
			r.Segment = segment
		case errors.Is(err, ErrDamaged):
			damaged = append(damaged, offset)
		default:
			return nil, err
		}
	}
	if len(damaged) == 2 {
		return damaged, fmt.Errorf("both copies of the segment header are %w", ErrDamaged)
	}
	return damaged, nil
}

// ReadBlock returns the block at offset, with one reference, or ErrDamaged. The
// caller expects to go on reading up to the offset until, and those bytes are
// fetched along with these.
func (r *Reader) ReadBlock(offset, until int64) (*Block, error) {
	h, err := r.readBlockHeader(offset, until)
	if err != nil {
		return nil, err
	}
	return r.readPayload(h, offset, until)
}

func (r *Reader) readBlockHeader(offset, until int64) (blockHeader, error) {
	b, err := r.bytes(offset, blockHeaderSize, until)
	if err != nil {
		return blockHeader{}, err
	}
	h, ok := r.Segment.parseBlockHeader(b, offset)
	if !ok {
		return h, ErrDamaged
	}
	return h, nil
}

func (r *Reader) readPayload(h blockHeader, offset, until int64) (*Block, error) {
	location := Location{Offset: offset, Size: blockHeaderSize + h.stored, Plain: h.flags&flagCompressed == 0}
	if offset+blockHeaderSize+int64(h.stored) > r.size {
		return nil, ErrDamaged
	}
	block := r.pool.Get(int(h.raw))
	block.Index, block.Location = h.index, location
	fill := r.fillPlain
	if h.flags&flagCompressed != 0 {
		fill = r.fillCompressed
	}
	if err := fill(block.Data, h, offset+blockHeaderSize, until); err != nil {
		block.Release()
		return nil, err
	}
	return block, nil
}

func (r *Reader) fillPlain(dst []byte, h blockHeader, offset, until int64) error {
	err := r.each(offset, offset+int64(len(dst)), until, func(at int64, chunk []byte) error {
		copy(dst[at-offset:], chunk)
		return nil
	})
	if err == nil && Checksum(dst) != h.sum {
		return ErrDamaged
	}
	return err
}

func (r *Reader) fillCompressed(dst []byte, h blockHeader, offset, until int64) error {
	src, err := r.bytes(offset, int(h.stored), until)
	if err != nil {
		return err
	}
	// Decode would allocate whatever length the input claims.
	if size, err := s2.DecodedLen(src); err != nil || size != len(dst) || Checksum(src) != h.sum {
		return ErrDamaged
	}
	if _, err := s2.Decode(dst, src); err != nil {
		return ErrDamaged
	}
	return nil
}

// each passes the bytes from offset to end to visit, in chunks that are valid during the call.
func (r *Reader) each(offset, end, until int64, visit func(offset int64, chunk []byte) error) error {
	for offset < end {
		chunk, err := r.atLeast(offset, 1, max(end, until))
		if err != nil {
			return err
		}
		chunk = chunk[:min(int64(len(chunk)), end-offset)]
		if err := visit(offset, chunk); err != nil {
			return err
		}
		offset += int64(len(chunk))
	}
	return nil
}

// bytes returns n bytes at offset, valid until the next read.
func (r *Reader) bytes(offset int64, n int, until int64) ([]byte, error) {
	b, err := r.atLeast(offset, n, until)
	if err != nil {
		return nil, err
	}
	return b[:n], nil
}

// atLeast returns the window from offset on, having moved it if it held fewer than n bytes there.
func (r *Reader) atLeast(offset int64, n int, until int64) ([]byte, error) {
	end := offset + int64(n)
	if offset < 0 || end < offset || end > r.size {
		return nil, ErrDamaged
	}
	if offset < r.start || end > r.start+int64(len(r.window)) {
		r.start, r.window = pageFloor(offset), nil
		size := int(pageCeil(max(end, min(until, r.start+maxReadAhead, r.size))) - r.start)
		if size > len(r.buffer) {
			r.buffer = vfs.AlignedBuffer(size)
		}
		got, err := r.file.ReadAt(r.buffer[:size], r.start)
		if r.start+int64(got) < end {
			if errors.Is(err, io.EOF) {
				err = ErrDamaged
			}
			return nil, err
		}
		r.window = r.buffer[:got]
	}
	return r.window[offset-r.start:], nil
}
