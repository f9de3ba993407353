package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"slices"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/packedmap"
	"github.com/stowmq/stowmq/internal/rangeset"
	"github.com/stowmq/stowmq/wal"
)

// A checkpoint file is one envelope:
//
//	next segment | last stream id | last order | stream count | streams | entry count | entries | additions
//	stream: id | end | expiring end | live bytes | delivered | range count | kept ranges | attempt count | attempts
//	range:  first-previous end | length
//	attempt: seq | count | body bytes | not before
//	entry:  key length | key | value length | value
//	addition: id | see appendHidingState, or 0 | id | see appendRetention. Most streams have none, and format 1 had none at all
const checkpointMagic = "StowMQcp"

// checkpoint is the state before the first record of the segment next.
type checkpoint struct {
	next      uint64
	head      []byte // the file up to the catalog
	catalog   *packedmap.Map
	additions []byte
}

// checkpoint captures the state. The catalog, which may be large, is only
// marked for copy-on-write here and is encoded later.
func (s *state) checkpoint(next uint64) *checkpoint {
	const usualStreamSize = 16
	b := slices.Grow(beginEnvelope(checkpointMagic), len(s.streams)*usualStreamSize)
	b = codec.AppendUvarints(b, next, s.lastStream.Load(), s.lastOrder, uint64(len(s.streams)))
	var additions []byte
	for _, st := range s.streams {
		b = appendStream(b, st)
		if st.hasHidingState() {
			additions = appendHidingState(codec.AppendUvarints(additions, st.id), st)
		}
		if st.retention != nil {
			additions = appendRetention(codec.AppendUvarints(additions, 0, st.id), st.retention)
		}
	}
	return &checkpoint{next: next, head: b, catalog: s.catalog.Copy(), additions: additions}
}

func (c *checkpoint) encode() []byte {
	// The file may be hundreds of megabytes, and growing it would leave five times that as garbage.
	size := len(c.head) + binary.MaxVarintLen64 + len(c.additions) + envelopeOverhead
	for key, value := range c.catalog.Prefixed("") {
		size += 2*binary.MaxVarintLen32 + len(key) + len(value)
	}
	b := codec.AppendUvarints(append(make([]byte, 0, size), c.head...), uint64(c.catalog.Len()))
	for key, value := range c.catalog.Prefixed("") {
		b = codec.AppendBytes(codec.AppendBytes(b, key), value)
	}
	return endEnvelope(append(b, c.additions...))
}

func decodeCheckpoint(payload []byte) (s *state, next uint64, err error) {
	s = newState()
	d := codec.NewDecoder(payload)
	next = d.Uvarint()
	s.lastStream.Store(d.Uvarint())
	s.lastOrder = d.Uvarint()
	for n := d.Count(); n > 0 && !d.Failed(); n-- {
		st := decodeStream(&d)
		s.streams[st.id] = st
	}
	for n := d.Count(); n > 0 && !d.Failed(); n-- {
		s.catalog.Set(string(d.Bytes()), d.Bytes())
	}
	for d.More() {
		id, decode := d.Uvarint(), s.decodeHidingState
		if id == 0 {
			id, decode = d.Uvarint(), s.decodeRetention
		}
		st := s.streams[id]
		if st == nil {
			return s, next, errMalformed
		}
		decode(&d, st)
	}
	return s, next, decodeError(&d)
}

func appendStream(b []byte, st *Stream) []byte {
	b = codec.AppendUvarints(b, st.id, st.tail.End, st.tail.ExpiringEnd, uint64(st.liveBytes), st.delivered)
	b = appendRanges(b, st.kept.Ranges(), st.kept.All())
	b = codec.AppendUvarints(b, uint64(len(st.attempts)))
	for seq, a := range st.attempts {
		b = codec.AppendUvarints(b, seq, uint64(a.Count), uint64(a.BodySize), uint64(a.NotBefore))
	}
	return b
}

func decodeStream(d *codec.Decoder) *Stream {
	st := newStream(d.Uvarint())
	st.created = true
	st.durable.Store(true)
	st.tail.End, st.tail.ExpiringEnd, st.liveBytes, st.delivered = d.Uvarint(), d.Uvarint(), d.Int64(), d.Uvarint()
	decodeRanges(d, func(first, end uint64) {
		if end > st.tail.End {
			d.Fail()
		}
		st.kept.Add(first, end)
	})
	for n := d.Count(); n > 0; n-- {
		if st.attempts == nil {
			st.attempts = map[uint64]Attempts{}
		}
		seq := d.Uvarint()
		st.attempts[seq] = Attempts{Count: uint32(d.Uvarint()), BodySize: uint32(d.Uvarint()), NotBefore: d.Int64()}
	}
	return st
}

// appendRanges encodes so many ascending ranges.
func appendRanges(b []byte, count int, ranges iter.Seq[rangeset.Range]) []byte {
	b = codec.AppendUvarints(b, uint64(count))
	var previous uint64
	for r := range ranges {
		b = codec.AppendUvarints(b, r.First-previous, r.End-r.First)
		previous = r.End
	}
	return b
}

func decodeRanges(d *codec.Decoder, add func(first, end uint64)) {
	var end uint64
	for range d.Count() {
		first := d.After(end)
		end = d.After(first)
		add(first, end)
	}
}

// writeCheckpoint replaces both copies and returns the size of one.
func (d *directory) writeCheckpoint(c *checkpoint) (size int64, err error) {
	file := c.encode()
	for _, name := range checkpointNames {
		if err := d.replace(name, file); err != nil {
			return 0, err
		}
	}
	// This makes the checkpoint safe before the segments that it replaces are reclaimed.
	return int64(len(file)), d.sync()
}

// savedState is the outcome of reading both copies of the checkpoint.
type savedState struct {
	*state           // of the newest good copy; nil if there is none
	next    uint64   // the first segment to replay
	damaged []string // copies that are there but unreadable
	missing []string
}

func (d *directory) readCheckpoint() (saved savedState, err error) {
	var newest []byte
	for _, name := range checkpointNames {
		err := d.read(name, func(f io.ReaderAt, size int64) error {
			payload, _, err := readEnvelope(f, size, checkpointMagic)
			if err != nil || (saved.state != nil && bytes.Equal(payload, newest)) {
				return err
			}
			s, next, err := decodeCheckpoint(payload)
			if err == nil && (saved.state == nil || next > saved.next) {
				saved.state, saved.next, newest = s, next, payload
			}
			return err
		})
		switch {
		case errors.Is(err, fs.ErrNotExist):
			saved.missing = append(saved.missing, name)
		case errors.Is(err, wal.ErrDamaged):
			saved.damaged = append(saved.damaged, name)
		case err != nil:
			return saved, fmt.Errorf("%s: %w", d.path(name), err)
		}
	}
	return saved, nil
}
