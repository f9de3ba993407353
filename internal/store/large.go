package store

import (
	"runtime"
	"slices"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/wal"
)

// This file keeps the copying of a large body away from the log lock. The body lies at
// the end of a buffer with room in front. Under the lock the rest of its record is
// written there, and the buffer becomes a block.

const (
	// LargeBody is the size above which a body is stored in that way.
	LargeBody = wal.LargeBlock
	// headroom is what a BodyBuffer keeps for a record's header and about 500 targets.
	headroom = 16 << 10
	// A record's header takes less than fixedRoom, and roomPerTarget for each target.
	fixedRoom, roomPerTarget = 256, 32
	// copyStep bounds one copy, which cannot be interrupted. The garbage collector
	// waits for it, and whoever allocates meanwhile waits for the collector.
	copyStep = 1 << 20
)

// BodyBuffer gathers a body where the log can keep it. The zero value has no capacity.
type BodyBuffer struct {
	data   []byte
	bodyAt int
}

// Body returns what has been appended.
func (b BodyBuffer) Body() []byte { return b.data[b.bodyAt:] }

// Cap returns the size that the body can reach.
func (b BodyBuffer) Cap() int { return cap(b.data) - b.bodyAt }

// Append adds to the body, which must stay within Cap.
func (b *BodyBuffer) Append(p []byte) {
	for ; len(p) > copyStep; p = p[copyStep:] {
		b.data = append(b.data, p[:copyStep]...)
		runtime.Gosched()
	}
	b.data = append(b.data, p...)
}

// Grown returns a copy with the given Cap, for a message whose route and properties take others bytes.
func (b BodyBuffer) Grown(size, others int) BodyBuffer {
	room := 0
	if size > LargeBody {
		room = others + headroom
	}
	return newBodyBuffer(room, size, b.Body())
}

func newBodyBuffer(room, size int, body []byte) BodyBuffer {
	b := BodyBuffer{data: make([]byte, room, room+size), bodyAt: room}
	b.Append(body)
	return b
}

func (b BodyBuffer) holds(body []byte) bool {
	own := b.Body()
	return len(own) == len(body) && len(own) > 0 && &own[0] == &body[0]
}

// Offer lets Commit keep a buffer in place of copying it, should its body be that of a
// message in the batch. Nobody may change it or offer it again.
func (b *Batch) Offer(buffer BodyBuffer) { b.offered = append(b.offered, buffer) }

// largeMessage is a message of a batch whose body is over LargeBody.
type largeMessage struct {
	index, targets int
	buffer         BodyBuffer // set by prepareLarge
}

// prepareLarge gives each large message a buffer of its own.
func (b *Batch) prepareLarge() {
	for i := range b.large {
		large := &b.large[i]
		m := &b.messages[large.index]
		room := len(m.Route) + len(m.Props) + fixedRoom + roomPerTarget*large.targets
		j := slices.IndexFunc(b.offered, func(o BodyBuffer) bool { return o.holds(m.Body) && o.bodyAt >= room })
		if j < 0 {
			large.buffer = newBodyBuffer(room, len(m.Body), m.Body)
		} else {
			large.buffer, b.offered[j] = b.offered[j], BodyBuffer{}
		}
	}
}

// stageInPlace stages the record of m, whose header is given, in the buffer that
// prepareLarge has for it. It returns nil if there is none.
func (s *Store) stageInPlace(header []byte, m *codec.Message) *Block {
	b := s.staging.batch
	i := slices.IndexFunc(b.large, func(large largeMessage) bool { return &b.messages[large.index] == m })
	if i < 0 {
		return nil
	}
	buffer := b.large[i].buffer
	start := buffer.bodyAt - len(header) - (codec.MessageSize(m) - len(m.Body))
	if start < 0 {
		return nil
	}
	codec.AppendUpToBody(append(buffer.data[start:start], header...), m)
	s.staging.isCached = false
	return s.log.Adopt(buffer.data[start:])
}

// CongestedBySmall is Congested for a publisher of bodies up to LargeBody, whom larger
// ones do not hold back.
func (s *Store) CongestedBySmall(w Waiter) bool { return s.log.CongestedBySmall(w) }
