package archive

import (
	"math"
	"time"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/retention"
	"github.com/stowmq/stowmq/internal/rangeset"
)

// Retained says which entries of a stream are not live. Unlike a live one, such an entry or its
// ending may be missing from the archive: it was damaged, or forgotten while the archive was written.
type Retained struct {
	Limits retention.Limits
	Seqs   rangeset.Set
}

// Ended is consecutive retained entries that have had the same ending.
type Ended struct {
	Stream       int // an index of Manifest.Streams
	First, Count uint64
	BodyBytes    int64
	retention.Ending
}

// IsRetained tells whether a message had ended in one of its places.
func (m *Manifest) IsRetained(p Place) bool {
	r := m.Streams[p.Stream].Retained
	return r != nil && r.Seqs.Contains(p.Seq)
}

// append encodes nothing for nil, and otherwise
//
//	age in ms | limit in bytes | for each range: its gap to the one before | its length
func (r *Retained) append(b []byte) []byte {
	if r == nil {
		return b
	}
	b = codec.AppendUvarints(b, uint64(r.Limits.Age.Milliseconds()), uint64(r.Limits.Bytes))
	var end uint64
	for seqs := range r.Seqs.All() {
		b, end = codec.AppendUvarints(b, seqs.First-end, seqs.End-seqs.First), seqs.End
	}
	return b
}

func decodeRetained(f *codec.Decoder, streamEnd uint64) *Retained {
	r := new(Retained)
	r.Limits.Age = time.Duration(f.UpTo(maxNumber/uint64(time.Millisecond))) * time.Millisecond
	r.Limits.Bytes = f.Int64()
	for end := uint64(0); f.More() && !f.Failed(); {
		first := end + f.UpTo(streamEnd-end)
		end = first + f.UpTo(streamEnd-first)
		r.Seqs.Add(first, end)
	}
	return r
}

// AddEnded writes an ending, which must follow all messages of its stream.
func (w *Writer) AddEnded(e Ended) error {
	w.fields = codec.AppendUvarints(w.fields[:0], uint64(e.Stream), e.First, e.Count, uint64(e.BodyBytes), e.Code(), uint64(e.Time))
	w.record(kindEnded, w.fields, nil)
	return w.err
}

// parseEnded refuses an ending of a live entry.
func (r *Reader) parseEnded(f codec.Decoder) (e Ended, ok bool) {
	e.Stream, e.First, e.Count, e.BodyBytes = int(f.UpTo(math.MaxInt32)), f.UpTo(maxNumber), f.UpTo(maxNumber), f.Int64()
	e.Ending, ok = retention.DecodeEnding(f.Uvarint(), f.Int64())
	if !ok || !f.Complete() || e.Stream >= len(r.Streams) {
		return e, false
	}
	retained := r.Streams[e.Stream].Retained
	return e, retained != nil && retained.Seqs.Count(e.First, e.First+e.Count) == e.Count
}
