package archive

import (
	"encoding/binary"
	"hash/crc32"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/topology"
)

const window = 1 << 20

// Writer writes an archive. Its first error sticks.
type Writer struct {
	out      *zstd.Encoder
	err      error
	checksum uint32
	totals   totals
	next     []uint64 // by stream, the seq after its last entry
	head     []byte
	fields   []byte
}

// NewWriter sends the manifest to out at once.
func NewWriter(out io.Writer, m *Manifest) (*Writer, error) {
	// One fast goroutine, since the broker's traffic matters more.
	encoder, err := zstd.NewWriter(out, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(window))
	if err != nil {
		return nil, err
	}
	w := &Writer{out: encoder, next: make([]uint64, len(m.Streams))}
	w.write(binary.LittleEndian.AppendUint32([]byte(magic), Version))
	header := codec.AppendBytes(codec.AppendBytes(codec.AppendUvarints(nil, uint64(m.Taken.UnixMilli())), m.Source), m.Release)
	w.record(kindHeader, codec.AppendUvarints(header, uint64(len(m.Definitions)), uint64(len(m.Streams))), nil)
	for _, r := range m.Definitions {
		w.record(kindDefinition, topology.Encode(r), nil)
	}
	for _, s := range m.Streams {
		fields := codec.AppendUvarints(codec.AppendBytes(codec.AppendBytes(nil, s.Owner), s.Role), s.End, s.Delivered, s.Count)
		w.record(kindStream, s.Retained.append(fields), nil)
	}
	if w.err != nil {
		return nil, w.err
	}
	return w, encoder.Flush()
}

// Add writes a message, and keeps none of its bytes. Each stream's seqs must rise.
func (w *Writer) Add(m *Message) error {
	b := codec.AppendUvarints(w.fields[:0], uint64(m.Time), codec.EncodeTTL(m.TTL), uint64(len(m.Places)))
	for _, p := range m.Places {
		b = codec.AppendUvarints(b, uint64(p.Stream), p.Seq-w.next[p.Stream], uint64(p.Attempts), uint64(p.NotBefore))
		w.next[p.Stream] = p.Seq + 1
	}
	w.fields = codec.AppendBytes(codec.AppendBytes(b, m.Route), m.Props)
	w.record(kindMessage, w.fields, m.Body)
	w.totals.add(m)
	return w.err
}

// Finish ends the archive. With a failure, it ends it as one that every reader
// refuses for that reason.
func (w *Writer) Finish(failure error) error {
	var reason string
	if failure != nil {
		reason = failure.Error()
	}
	w.record(kindEnd, codec.AppendBytes(codec.AppendUvarints(nil, w.totals.entries, w.totals.bodyBytes), reason), nil)
	w.write(binary.LittleEndian.AppendUint32(nil, w.checksum))
	if w.err != nil {
		return w.err
	}
	return w.out.Close()
}

// record writes one whose payload is fields and then rest.
func (w *Writer) record(kind recordKind, fields, rest []byte) {
	w.head = codec.AppendUvarints(append(w.head[:0], byte(kind)), uint64(len(fields)+len(rest)))
	w.write(w.head)
	w.write(fields)
	w.write(rest)
}

func (w *Writer) write(b []byte) {
	if w.err == nil {
		w.checksum = crc32.Update(w.checksum, checksums, b)
		_, w.err = w.out.Write(b)
	}
}
