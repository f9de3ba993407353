package store

import (
	"io"
	"math"
	"slices"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/wal"
)

// An index file is an envelope with the directory, then a section for each cohort and for each run.
//
//	directory: salt | length of the cohorts' sections | run count | runs
//	run:       label | first | end-first | messages | body bytes | record bytes | share bytes |
//	           count of extents and portions | length of its section | that section's CRC32C
//	section:   extent count | extents | portions, of which a cohort has none
//	extent:    first-previous end | span | block-previous block | offset-previous offset | size | at | body bytes |
//	           0, or its length and CRC32C if it can be read alone
//	portion:   first-previous end | span | position | its cohort's label |
//	           how far before this section the cohort's lies | that one's length | its CRC32C
//
// Format 1 has no length of cohorts' sections. Its sections are only extents, which end with the body bytes.
const indexMagic = "StowMQix"

// usualIndexEntry is room for a short run in the directory, or for an extent or a portion in its section.
const usualIndexEntry = 32

// section is where a layout lies in the index file.
type section struct {
	offset, size int64
	sum          uint32
	isFormat1    bool
}

// indexEncoder holds the sections so far. Their offsets count from the first.
type indexEncoder struct {
	sections []byte
	cohorts  map[*cohort]section
}

// encodeIndex returns an index file, and sets where each run's layout lies in it.
func encodeIndex(seg wal.Segment, runs []runIndex) []byte {
	entries := 0
	for i := range runs {
		entries += len(runs[i].extents) + len(runs[i].portions)
	}
	enc := indexEncoder{sections: make([]byte, 0, entries*usualIndexEntry), cohorts: map[*cohort]section{}}
	for i := range runs {
		for _, p := range runs[i].portions {
			if _, ok := enc.cohorts[p.cohort]; !ok {
				enc.cohorts[p.cohort] = enc.add(layout{extents: p.cohort.extents})
			}
		}
	}
	file := slices.Grow(beginEnvelope(indexMagic), 2*len(runs)*usualIndexEntry)
	file = codec.AppendUvarints(file, seg.Salt, uint64(len(enc.sections)), uint64(len(runs)))
	for i := range runs {
		x := &runs[i]
		x.stored = enc.add(x.layout)
		file = codec.AppendUvarints(file, x.label, x.first, x.end-x.first, x.messages,
			uint64(x.bodyBytes), uint64(x.recordBytes), uint64(math.Ceil(x.shareBytes)),
			uint64(len(x.extents)+len(x.portions)), uint64(x.stored.size), uint64(x.stored.sum))
	}
	file = endEnvelope(file)
	for i := range runs {
		runs[i].stored.offset += int64(len(file))
	}
	return append(file, enc.sections...)
}

func (enc *indexEncoder) add(l layout) section {
	start := int64(len(enc.sections))
	b := codec.AppendUvarints(enc.sections, uint64(len(l.extents)))
	var previous extent
	for _, e := range l.extents {
		b = codec.AppendUvarints(b, e.first-previous.end(), uint64(e.span), uint64(e.block-previous.block),
			uint64(e.offset-previous.offset), uint64(e.size), uint64(e.at), uint64(e.bodyBytes))
		if e.isExcerpt(e.location()) {
			b = codec.AppendUvarints(b, uint64(e.length), uint64(e.sum))
		} else {
			b = append(b, 0)
		}
		previous = e
	}
	var end uint64
	for _, p := range l.portions {
		c := enc.cohorts[p.cohort]
		b = codec.AppendUvarints(b, p.first-end, p.span, p.position, p.cohort.label, uint64(start-c.offset), uint64(c.size), uint64(c.sum))
		end = p.end()
	}
	enc.sections = b
	return section{offset: start, size: int64(len(b)) - start, sum: wal.Checksum(b[start:])}
}

// indexFile is an open index file.
type indexFile struct {
	io.ReaderAt
	size int64
}

// runs reads the directory. The runs come without their layouts.
func (f indexFile) runs(seg wal.Segment) ([]runIndex, error) {
	payload, version, err := readEnvelope(f, f.size, indexMagic)
	if err != nil {
		return nil, err
	}
	d := codec.NewDecoder(payload)
	if d.Uvarint() != seg.Salt {
		return nil, errMalformed
	}
	offset := int64(len(payload) + envelopeOverhead)
	if version > 1 {
		offset += int64(d.UpTo(uint64(f.size - offset)))
	}
	runs := make([]runIndex, 0, d.Count())
	for len(runs) < cap(runs) && !d.Failed() {
		x := runIndex{label: d.Uvarint(), first: d.Uvarint()}
		x.end, x.messages = d.After(x.first), d.Uvarint()
		x.bodyBytes, x.recordBytes, x.shareBytes, x.extentCount = d.Int64(), d.Int64(), float64(d.Int64()), d.Int()
		x.stored = section{offset: offset, size: d.Int64(), sum: uint32(d.Uvarint()), isFormat1: version == 1}
		if x.stored.size > f.size-offset {
			return nil, errMalformed
		}
		offset += x.stored.size
		runs = append(runs, x)
	}
	return runs, decodeError(&d)
}

// layout reads a run's section, and those of its cohorts that are not loaded yet.
func (f indexFile) layout(s section, cohorts *loadedCohorts) (l layout, err error) {
	var d codec.Decoder
	l.extents, err = f.extents(s, &d)
	for end := uint64(0); err == nil && d.More(); {
		p := portion{first: d.After(end)}
		end = d.After(p.first)
		p.span = end - p.first
		p.position = d.UpTo(math.MaxUint64 - p.span)
		label, stored := d.Uvarint(), section{offset: s.offset - d.Int64(), size: d.Int64(), sum: uint32(d.Uvarint())}
		if d.Failed() {
			return l, errMalformed
		}
		p.cohort, err = cohorts.get(label, func() ([]extent, error) { return f.extents(stored, new(codec.Decoder)) })
		l.portions = append(l.portions, p)
	}
	return l, err
}

// extents reads a section, and leaves d with what follows its extents.
func (f indexFile) extents(s section, d *codec.Decoder) ([]extent, error) {
	encoded, err := readRange(f, f.size, s.offset, s.size)
	if err != nil {
		return nil, err
	}
	if wal.Checksum(encoded) != s.sum {
		return nil, wal.ErrDamaged
	}
	*d = codec.NewDecoder(encoded)
	var extents []extent
	if !s.isFormat1 {
		extents = make([]extent, 0, d.Count())
	}
	var e extent
	for d.More() && (s.isFormat1 || len(extents) < cap(extents)) {
		e = extent{
			first: d.After(e.end()), span: uint32(d.Uvarint()), block: e.block + uint32(d.Uvarint()),
			offset: e.offset + d.Int64(), size: uint32(d.Uvarint()), at: uint32(d.Uvarint()), bodyBytes: uint32(d.Uvarint()),
		}
		if !s.isFormat1 {
			e.length = uint16(d.UpTo(maxExcerpt))
		}
		if e.length > 0 {
			e.sum, e.isPlain = uint32(d.Uvarint()), true
		}
		extents = append(extents, e)
	}
	return extents, decodeError(d)
}
