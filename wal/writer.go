package wal

import (
	"errors"
	"hash/crc32"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/stowmq/stowmq/internal/vfs"
)

const (
	maxWriteSize = 1 << 20
	// While flushes are under smallWrite bytes on average, one that grows the file is
	// followed by zeros. Syncing an overwrite costs about half as much as syncing
	// growth, which for large flushes is not worth writing everything twice.
	smallWrite = 48 << 10
	// meanOver is about how many flushes that average is taken over.
	meanOver = 16
	// maxBackoff bounds how many blocks go uncompressed after one that did not shrink.
	maxBackoff = 63
)

// Writer lays out blocks in a segment file. Its first error sticks: later calls
// do nothing, and Sync and Close return it.
type Writer struct {
	file      vfs.File
	segment   Segment
	err       error
	buffer    []byte // aligned; buffer[:buffered] belongs at start
	buffered  int
	start     int64
	fileSize  int64
	flushed   int64 // where the last flush ended
	meanFlush int64
	synced    int64
	growTo    int64 // zeros are never written past this offset

	header        [blockHeaderSize]byte
	compressed    []byte
	backoff, skip int
}

// NewWriter returns a writer whose buffer suits files of about the given size.
func NewWriter(size int64) *Writer {
	return &Writer{buffer: vfs.AlignedBuffer(int(min(pageCeil(size+1), maxWriteSize)))}
}

// Create starts a new segment file at path.
func (w *Writer) Create(fs vfs.FS, path string, segment Segment) error {
	file, err := fs.Create(path)
	if err != nil {
		return err
	}
	if err := file.Close(); err != nil {
		return err
	}
	return w.overwrite(fs, path, segment)
}

// overwrite starts a segment in an existing file.
func (w *Writer) overwrite(fs vfs.FS, path string, segment Segment) error {
	if err := w.open(fs, path, segment, 0); err != nil {
		return err
	}
	segment.putHeaderPage(w.buffer)
	w.buffered = PageSize
	return nil
}

// open prepares to write at offset, before which the file must be durable.
func (w *Writer) open(fs vfs.FS, path string, segment Segment, offset int64) error {
	size, err := fs.Size(path)
	if err != nil {
		return err
	}
	file, err := fs.OpenWrite(path, vfs.Direct)
	if err != nil {
		return err
	}
	w.file, w.segment, w.fileSize, w.err = file, segment, size, nil
	w.start, w.flushed, w.synced, w.buffered = offset, offset, offset, 0
	return nil
}

// Offset returns where the next block will go.
func (w *Writer) Offset() int64 { return w.start + int64(w.buffered) }

// Append adds a block that a later one will commit. It keeps no reference to payload.
func (w *Writer) Append(payload []byte, index uint32) Location {
	return w.append(payload, index, 0, true)
}

// AppendPlain is Append for a block that is not to be compressed.
func (w *Writer) AppendPlain(payload []byte, index uint32) Location {
	return w.append(payload, index, 0, false)
}

// Seal ends the segment, committing any blocks that were appended.
func (w *Writer) Seal() { w.append(nil, 0, flagCommitEnd|flagSeal, false) }

// appendBlocks adds blocks that a later one will commit, and sets their locations.
func (w *Writer) appendBlocks(blocks []*Block) {
	for _, b := range blocks {
		b.Location = w.append(b.Data[:b.filled], b.Index, 0, !b.KeepPlain)
	}
}

// appendCommit is appendBlocks for the last blocks of a commit. None make an empty commit.
func (w *Writer) appendCommit(blocks []*Block) {
	if len(blocks) == 0 {
		w.append(nil, 0, flagCommitEnd, false)
		return
	}
	w.appendBlocks(blocks[:len(blocks)-1])
	last := blocks[len(blocks)-1]
	fitsOnePage := w.Offset() == w.flushed && last.filled <= PageSize-blockHeaderSize
	last.Location = w.append(last.Data[:last.filled], last.Index, flagCommitEnd, !fitsOnePage && !last.KeepPlain)
}

func (w *Writer) append(payload []byte, index uint32, flags blockFlags, compress bool) Location {
	h := blockHeader{flags: flags, index: index, raw: uint32(len(payload)), synced: w.synced}
	if compress && w.compress(payload) {
		payload = w.compressed
		h.flags |= flagCompressed
	}
	h.stored, h.sum = uint32(len(payload)), checksumInSteps(payload)

	offset := w.Offset()
	w.segment.putBlockHeader(w.header[:], h, offset)
	w.write(w.header[:])
	w.write(payload)
	if flags&flagCommitEnd != 0 {
		w.zeroUpTo(int(pageCeil(int64(w.buffered))))
	}
	return Location{Offset: offset, Size: blockHeaderSize + h.stored, Plain: h.flags&flagCompressed == 0}
}

// checksumInSteps is Checksum with calls at which the goroutine can be interrupted.
// Otherwise a large block would hold up the garbage collector, and all who wait for that.
func checksumInSteps(data []byte) (sum uint32) {
	for piece := range slices.Chunk(data, LargeBlock) {
		sum = crc32.Update(sum, castagnoli, piece)
	}
	return sum
}

// compress reports whether it left a worthwhile encoding of payload in w.compressed.
func (w *Writer) compress(payload []byte) bool {
	if len(payload) > LargeBlock {
		return false
	}
	if w.skip > 0 {
		w.skip--
		return false
	}
	w.compressed = s2.Encode(w.compressed[:cap(w.compressed)], payload)
	if len(w.compressed) >= len(payload)-len(payload)/8 {
		w.backoff = min(2*w.backoff+1, maxBackoff)
		w.skip = w.backoff
		return false
	}
	w.backoff = 0
	return true
}

func (w *Writer) write(data []byte) {
	for len(data) > 0 {
		if w.buffered == len(w.buffer) {
			w.writeBuffer(w.buffered)
		}
		n := copy(w.buffer[w.buffered:], data)
		w.buffered += n
		data = data[n:]
	}
}

func (w *Writer) zeroUpTo(end int) {
	clear(w.buffer[w.buffered:end])
	w.buffered = end
}

// writeBuffer writes the buffered bytes, and zeros after them up to size.
func (w *Writer) writeBuffer(size int) {
	next := w.Offset()
	w.zeroUpTo(size)
	if w.err == nil && size > 0 {
		_, w.err = w.file.WriteAt(w.buffer[:size], w.start)
	}
	w.fileSize = max(w.fileSize, w.start+int64(size))
	w.start, w.buffered = next, 0
}

// writePages writes the whole pages that are buffered, in the middle of a commit.
func (w *Writer) writePages() {
	rest := w.buffer[pageFloor(int64(w.buffered)):w.buffered]
	w.buffered -= len(rest)
	w.writeBuffer(w.buffered)
	w.buffered = copy(w.buffer, rest)
}

// flush writes what is buffered. It must follow a whole commit.
func (w *Writer) flush() error {
	size := w.buffered
	w.meanFlush += (w.Offset() - w.flushed - w.meanFlush) / meanOver
	if w.meanFlush < smallWrite && w.Offset() > w.fileSize && w.Offset() < w.growTo {
		size = max(size, int(min(int64(len(w.buffer)), maxWriteSize, w.growTo-w.start)))
	}
	w.writeBuffer(size)
	w.flushed = w.start
	return w.err
}

// Sync writes what is buffered and makes it durable. It must follow a whole commit.
func (w *Writer) Sync() error {
	if w.flush() == nil {
		w.err = w.file.Sync() // each caller says what this makes safe
		w.synced = w.start
	}
	return w.err
}

// Close closes the file, dropping anything buffered. The writer may then start another.
func (w *Writer) Close() error {
	if w.file == nil {
		return nil
	}
	err := errors.Join(w.err, w.file.Close())
	w.file = nil
	return err
}
