package store

import (
	"slices"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/retention"
)

// Message is codec.Message under the name that lazyqueue's released DrainDying has for it.
type Message codec.Message

// Batch collects changes for one Commit, which applies them in order. It refers
// to the callers' bytes until then. The zero value is ready to use, and a batch
// that is used again allocates nothing.
type Batch struct {
	ops      []op
	targets  []*Stream
	messages []codec.Message
	large    []largeMessage
	offered  []BodyBuffer
	then     []Waiter
	lazy     bool
}

// op is a change to target, or, if its kind is kindRun, some appends.
type op struct {
	change
	target            *Stream
	targets, messages span  // of the batch's slices
	time              int64 // of the messages, in Unix ms; 0 for that of the Commit
}

type span struct{ from, to int }

// Empty reports whether the batch holds nothing.
func (b *Batch) Empty() bool { return len(b.ops) == 0 && len(b.then) == 0 }

// last returns the latest op if it is of the given kind.
func (b *Batch) last(kind recordKind) *op {
	if n := len(b.ops); n > 0 && b.ops[n-1].kind == kind {
		return &b.ops[n-1]
	}
	return nil
}

// Append adds m to the end of each target, storing it once. It copies the
// targets slice and *m, but not the bytes. Commit skips targets that have been
// dropped or released, and counts one that is repeated once.
func (b *Batch) Append(targets []*Stream, m *codec.Message) { b.AppendAt(targets, m, 0) }

// AppendAt is Append for a message that arrived at a given time, in Unix
// milliseconds. Zero means the time of the Commit.
func (b *Batch) AppendAt(targets []*Stream, m *codec.Message, time int64) {
	n := len(b.messages)
	b.messages = append(b.messages, *m)
	if len(m.Body) > LargeBody {
		b.large = append(b.large, largeMessage{index: n, targets: len(targets)})
	}
	if last := b.last(kindRun); last != nil && b.messages[n-1].TTL == m.TTL && last.time == time &&
		slices.Equal(b.targets[last.targets.from:], targets) {
		last.messages.to++
		return
	}
	b.ops = append(b.ops, op{
		change:   change{kind: kindRun},
		targets:  span{len(b.targets), len(b.targets) + len(targets)},
		messages: span{n, n + 1},
		time:     time,
	})
	b.targets = append(b.targets, targets...)
}

// Settle ends the life of count messages from first on. The range may include
// seqs that are not live; bodyBytes is the size of the bodies of those that are.
func (b *Batch) Settle(st *Stream, first, count uint64, bodyBytes int64) {
	b.End(st, first, count, bodyBytes, retention.Ending{})
}

// SetAttempts records how a live message's deliveries have gone, until it is settled.
func (b *Batch) SetAttempts(st *Stream, seq uint64, a Attempts) {
	b.add(st, change{kind: kindAttempts, seq: seq, count: uint64(a.Count), bytes: int64(a.BodySize), at: a.NotBefore})
}

// Then has w woken once the batch has been committed, which need not mean that
// it is durable. Commit does that last, with none of the store's locks held.
func (b *Batch) Then(w Waiter) { b.then = append(b.then, w) }

func (b *Batch) wakeWaiters() {
	for _, w := range b.then {
		w.Wake()
	}
	clear(b.then)
	b.then = b.then[:0]
}

// SetDelivered records that the seqs under below may have been delivered.
// Recovery lowers the mark to the end of the stream.
func (b *Batch) SetDelivered(st *Stream, below uint64) {
	b.add(st, change{kind: kindDelivered, seq: below})
}

// Create makes a durable stream part of the store.
func (b *Batch) Create(st *Stream) { b.add(st, change{kind: kindCreate}) }

// Drop removes a stream. It takes no more appends and is gone after a restart,
// but stays readable until Release.
func (b *Batch) Drop(st *Stream) { b.add(st, change{kind: kindDrop}) }

// Put sets a catalog entry.
func (b *Batch) Put(key string, value []byte) {
	b.ops = append(b.ops, op{change: change{kind: kindPut, key: key, value: value}})
}

// Delete removes a catalog entry, if it is there.
func (b *Batch) Delete(key string) {
	b.ops = append(b.ops, op{change: change{kind: kindDelete, key: key}})
}

func (b *Batch) add(st *Stream, c change) {
	c.stream = st.id
	b.ops = append(b.ops, op{change: c, target: st})
}

func (b *Batch) reset() {
	clear(b.ops)
	clear(b.targets)
	clear(b.messages)
	b.ops, b.targets, b.messages = b.ops[:0], b.targets[:0], b.messages[:0]
	b.large, b.offered, b.lazy = nil, nil, false
}
