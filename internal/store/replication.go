package store

import (
	"slices"

	"github.com/stowmq/stowmq/internal/model/retention"
)

// This file has what a replica needs to keep its streams equal to another node's.

// Skip makes seq the number of the stream's next message, unless it is past that already.
func (b *Batch) Skip(st *Stream, seq uint64) { b.add(st, change{kind: kindSkip, seq: seq}) }

// RideAlong keeps the next Commit of b from starting a sync. It suits changes
// that can be made again from something that is durable already.
func (b *Batch) RideAlong() { b.lazy = true }

// MarkKind says which method of a Batch made a Mark.
type MarkKind uint8

// The kinds of mark.
const (
	MarkSettle    = MarkKind(kindSettle)
	MarkAttempts  = MarkKind(kindAttempts)
	MarkDelivered = MarkKind(kindDelivered)
)

// Mark is a change to the state of a stream's messages.
type Mark struct {
	Kind   MarkKind
	Stream *Stream
	Seq    uint64 // the first settled, the one attempted, or the delivered mark
	Count  uint64 // of seqs settled, or of attempts
	Bytes  int64  // of the bodies settled, or of the one attempted
	// NotBefore is that of the Attempts.
	NotBefore int64
	// Ending is that of the seqs settled, if they were given one.
	Ending retention.Ending
}

// TakeMarks passes the batch's marks to take, in order, and removes those for which it returns true.
func (b *Batch) TakeMarks(take func(Mark) bool) {
	b.ops = slices.DeleteFunc(b.ops, func(o op) bool {
		switch kind := MarkKind(o.kind); kind {
		case MarkSettle:
			ending, _ := retention.DecodeEnding(o.ending, o.at)
			return take(Mark{Kind: kind, Stream: o.target, Seq: o.seq, Count: o.count, Bytes: o.bytes, Ending: ending})
		case MarkAttempts, MarkDelivered:
			return take(Mark{Kind: kind, Stream: o.target, Seq: o.seq, Count: o.count, Bytes: o.bytes, NotBefore: o.at})
		}
		return false
	})
}
