package store

import (
	"encoding/binary"
	"fmt"

	"github.com/stowmq/stowmq/internal/codec"
)

// A block is a series of records, none of which spans blocks:
//
//	kind u8 | payload length u32 | payload
//
// Numbers in a payload are uvarints unless a width is given.
type recordKind uint8

const (
	// kindRun: count u32 | body bytes u32 | order | time | TTL+1 | length of targets | targets | messages.
	// A target is 2*label+durable | first seq. A message is three lengths, then route, props and body.
	kindRun       recordKind = iota + 1
	kindSettle               // stream | first | count | body bytes
	kindAttempts             // stream | seq | attempts | body bytes | not before
	kindDelivered            // stream | below
	kindCreate               // stream
	kindDrop                 // stream
	kindPut                  // key length | key | value
	kindDelete               // key length | key
	kindSkip                 // stream | the seq of its next message
	kindPromote              // the stream as in a checkpoint, then any hiding state, then any retention
	kindDemote               // stream
	kindHiding               // stream | 1 if it hides its appends from here on, or 0
	kindReveal               // stream | below | body bytes
	kindWithdraw             // stream | its new label | the first seq withdrawn
	kindCohortRun            // a run with, after its targets, length of mentions | mentions. See roster.go
	kindRetain               // stream | pool | age in ms | bytes: its limits of retention from here on
	kindEnd                  // a settle whose messages are retained, then their retention.Ending's code | time
	kindPage                 // stream | the seq of its journal's open page, now full | the stream that has it
	kindForget               // stream | first | count | body bytes | when the oldest retained message that stays ended
	kindRecount              // stream | the body bytes of its live messages
	kindLimit                // the first kind that this release does not know
)

const (
	recordHeaderSize = 5
	runFixedSize     = 8
)

type record struct {
	kind    recordKind
	payload []byte
}

func (r record) isRun() bool { return r.kind == kindRun || r.kind == kindCohortRun }
func (r record) size() int   { return recordHeaderSize + len(r.payload) }

// parseRecord returns the record at the start of b.
func parseRecord(b []byte) (record, error) {
	if len(b) < recordHeaderSize {
		return record{}, errMalformed
	}
	d := codec.NewDecoder(b[recordHeaderSize:])
	r := record{kind: recordKind(b[0]), payload: d.Take(uint64(binary.LittleEndian.Uint32(b[1:])))}
	if r.kind == 0 || r.kind >= kindLimit {
		return r, fmt.Errorf("%w: record kind %d", ErrVersion, r.kind)
	}
	return r, decodeError(&d)
}

// eachRecord passes a block's records and their offsets to visit.
func eachRecord(block []byte, visit func(r record, at int) error) error {
	for at := 0; at < len(block); {
		r, err := parseRecord(block[at:])
		if err == nil {
			err = visit(r, at)
		}
		if err != nil {
			return err
		}
		at += r.size()
	}
	return nil
}

// eachRun is like eachRecord for the run records alone. The run is valid during the call.
func eachRun(block []byte, visit func(r *runRecord, at int) error) error {
	var run runRecord
	return eachRecord(block, func(r record, at int) error {
		if !r.isRun() {
			return nil
		}
		if err := run.parse(r); err != nil {
			return err
		}
		return visit(&run, at)
	})
}

func beginRecord(b []byte, kind recordKind) []byte { return append(b, byte(kind), 0, 0, 0, 0) }

// endRecord completes the record that fills b.
func endRecord(b []byte) {
	binary.LittleEndian.PutUint32(b[1:], uint32(len(b)-recordHeaderSize))
}

// change is any record but a run.
type change struct {
	kind   recordKind
	stream uint64
	seq    uint64 // the first settled, the one attempted, a mark, the one skipped to, a flag, a new label, a page or a pool
	count  uint64 // of seqs or of attempts, the first seq withdrawn, an age or a stream of pages
	bytes  int64
	key    string
	value  []byte

	at     int64  // in Unix ms: the next attempt, an ending, or the oldest one
	ending uint64 // the code of a retention.Ending
}

func (c *change) attempts() Attempts {
	return Attempts{Count: uint32(c.count), BodySize: uint32(c.bytes), NotBefore: c.at}
}

// append encodes c into the empty slice b.
func (c *change) append(b []byte) []byte {
	b = beginRecord(b, c.kind)
	switch c.kind {
	case kindSettle, kindRetain:
		b = codec.AppendUvarints(b, c.stream, c.seq, c.count, uint64(c.bytes))
	case kindEnd:
		b = codec.AppendUvarints(b, c.stream, c.seq, c.count, uint64(c.bytes), c.ending, uint64(c.at))
	case kindRecount:
		b = codec.AppendUvarints(b, c.stream, uint64(c.bytes))
	case kindAttempts, kindForget:
		b = codec.AppendUvarints(b, c.stream, c.seq, c.count, uint64(c.bytes), uint64(c.at))
	case kindReveal:
		b = codec.AppendUvarints(b, c.stream, c.seq, uint64(c.bytes))
	case kindWithdraw, kindPage:
		b = codec.AppendUvarints(b, c.stream, c.seq, c.count)
	case kindDelivered, kindSkip, kindHiding:
		b = codec.AppendUvarints(b, c.stream, c.seq)
	case kindPut, kindDelete:
		b = append(codec.AppendBytes(b, c.key), c.value...)
	case kindPromote:
		b = append(b, c.value...)
	default:
		b = codec.AppendUvarints(b, c.stream)
	}
	endRecord(b)
	return b
}

// parseChange returns a change whose value points into the record.
func parseChange(r record) (change, error) {
	c, d := change{kind: r.kind}, codec.NewDecoder(r.payload)
	switch r.kind {
	case kindSettle, kindRetain:
		c.stream, c.seq, c.count, c.bytes = d.Uvarint(), d.Uvarint(), d.Uvarint(), d.Int64()
	case kindEnd:
		c.stream, c.seq, c.count, c.bytes, c.ending, c.at = d.Uvarint(), d.Uvarint(), d.Uvarint(), d.Int64(), d.Uvarint(), d.Int64()
	case kindRecount:
		c.stream, c.bytes = d.Uvarint(), d.Int64()
	case kindAttempts, kindForget:
		c.stream, c.seq, c.count, c.bytes, c.at = d.Uvarint(), d.Uvarint(), d.Uvarint(), d.Int64(), d.Int64()
	case kindReveal:
		c.stream, c.seq, c.bytes = d.Uvarint(), d.Uvarint(), d.Int64()
	case kindWithdraw, kindPage:
		c.stream, c.seq, c.count = d.Uvarint(), d.Uvarint(), d.Uvarint()
	case kindDelivered, kindSkip, kindHiding:
		c.stream, c.seq = d.Uvarint(), d.Uvarint()
	case kindPut, kindDelete:
		c.key = string(d.Bytes())
		c.value = d.Rest()
	case kindPromote:
		c.value = d.Rest()
	default:
		c.stream = d.Uvarint()
	}
	return c, decodeError(&d)
}

// target places a run's messages in one stream.
type target struct {
	label   uint64 // of the stream
	durable bool
	first   uint64
}

func (t target) append(b []byte) []byte {
	id := t.label << 1
	if t.durable {
		id |= 1
	}
	return codec.AppendUvarints(b, id, t.first)
}

// decodeTarget reads a target of a run of count messages.
func decodeTarget(d *codec.Decoder, count uint32) target {
	id, first := d.Uvarint(), d.Uvarint()
	if first+uint64(count) < first {
		d.Fail()
	}
	return target{label: id >> 1, durable: id&1 != 0, first: first}
}

// runRecord is consecutive messages that share their targets, time and TTL.
type runRecord struct {
	count     uint32
	bodyBytes uint32
	order     uint64
	time      int64
	ttl       int64
	targets   []byte
	mentions  []byte // of cohorts
	messages  []byte
	size      int // of the whole record
}

// appendHeader encodes all that precedes the messages.
func (r *runRecord) appendHeader(b []byte) []byte {
	kind := kindRun
	if len(r.mentions) > 0 {
		kind = kindCohortRun
	}
	b = append(beginRecord(b, kind), make([]byte, runFixedSize)...)
	b = codec.AppendBytes(codec.AppendUvarints(b, r.order, uint64(r.time), codec.EncodeTTL(r.ttl)), r.targets)
	if kind == kindCohortRun {
		b = codec.AppendBytes(b, r.mentions)
	}
	return b
}

// end completes the encoded run that fills b, once its totals are known.
func (r *runRecord) end(b []byte) {
	endRecord(b)
	binary.LittleEndian.PutUint32(b[recordHeaderSize:], r.count)
	binary.LittleEndian.PutUint32(b[recordHeaderSize+4:], r.bodyBytes)
	r.size = len(b)
}

func (r *runRecord) parse(rec record) error {
	if len(rec.payload) < runFixedSize {
		return errMalformed
	}
	r.count = binary.LittleEndian.Uint32(rec.payload)
	r.bodyBytes = binary.LittleEndian.Uint32(rec.payload[4:])
	d := codec.NewDecoder(rec.payload[runFixedSize:])
	r.order, r.time, r.ttl = d.Uvarint(), int64(d.Uvarint()), d.TTL()
	r.targets, r.mentions = d.Bytes(), nil
	if rec.kind == kindCohortRun {
		r.mentions = d.Bytes()
	}
	r.messages, r.size = d.Rest(), rec.size()
	if r.count == 0 || uint64(r.count) > uint64(len(r.messages)) {
		return errMalformed
	}
	return decodeError(&d)
}

// appendTargets decodes the run's targets onto list.
func (r *runRecord) appendTargets(list []target) ([]target, error) {
	d := codec.NewDecoder(r.targets)
	for d.More() {
		list = append(list, decodeTarget(&d, r.count))
	}
	return list, decodeError(&d)
}

// firstSeq returns where the run starts in the stream or cohort with a label, if it is for that.
func (r *runRecord) firstSeq(label uint64) (uint64, bool) {
	for d := codec.NewDecoder(r.targets); d.More(); {
		if t := decodeTarget(&d, r.count); t.label == label {
			return t.first, !d.Failed()
		}
	}
	for d := codec.NewDecoder(r.mentions); d.More(); {
		if m := decodeMention(&d, r.count); m.label == label {
			return m.position, !d.Failed()
		}
	}
	return 0, false
}
