package replica

import (
	"fmt"
	"math"
	"time"

	"github.com/stowmq/stowmq/internal/cluster/consensus"
	"github.com/stowmq/stowmq/internal/model/retention"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/dedup"
)

var errNotStored = fmt.Errorf("%w: its messages are not in the queue's streams", consensus.ErrDamaged)

// eachMessage passes visit the messages among the operations in data.
func (s *streamSet) eachMessage(data []byte, visit func(*consensus.Carried)) {
	r := &s.reader
	defer func() { *r = opReader{} }()
	for r.reset(data); r.next() && r.priority < len(s.list); {
		if r.code == opMessage {
			r.message.Stream = s.list[r.priority]
			visit(&r.message)
		}
	}
}

// apply adds the operations in data to b, which refers to data and must be
// committed before the next call. After an error b must be thrown away.
func (s *streamSet) apply(b *store.Batch, data []byte) error {
	for i, stream := range s.list {
		s.ends[i].shown, s.ends[i].stored = stream.Hidden()
	}
	var r opReader
	for r.reset(data); r.next(); {
		if r.priority >= len(s.list) || !s.applyOne(b, &r.operation) {
			r.rest.Fail()
		}
	}
	if r.rest.Failed() {
		return fmt.Errorf("%w [%d %d]", errMalformed, r.code, r.priority)
	}
	for _, end := range s.ends {
		if !s.isStaged && end.shown > end.stored {
			return errNotStored
		}
	}
	s.forwarders.save(b)
	return nil
}

func (s *streamSet) applyOne(b *store.Batch, op *operation) (ok bool) {
	stream, end := s.list[op.priority], &s.ends[op.priority].shown
	switch op.code {
	case opMessage:
		*end++
		if s.isStaged {
			b.AppendAt(s.list[op.priority:op.priority+1], &op.message.Message, op.message.Time)
		} else {
			b.Reveal(stream, *end, int64(len(op.message.Body)))
		}
	case opSettle, opEnd:
		first, count, bytes := op.operands[0], op.operands[1], int64(op.operands[2])
		if first+count < first {
			return false
		}
		// A snapshot leaves out what was settled while it was sent, and so its bytes too.
		if live := stream.CountLive(first, first+count); live < count {
			bytes = int64(float64(bytes) * float64(live) / float64(count))
		}
		if op.code == opSettle {
			b.Settle(stream, first, count, bytes)
			return true
		}
		ending, ok := retention.DecodeEnding(op.operands[3], int64(op.operands[4]))
		b.End(stream, first, count, bytes, ending)
		return ok && ending.Time > 0
	case opRetain:
		limits := retention.Limits{Age: time.Duration(op.operands[0]) * time.Millisecond, Bytes: int64(op.operands[1])}
		b.Retain(limits, s.list...)
		return limits.Age >= 0 && limits.Bytes >= 0
	case opRecount:
		b.Recount(stream, int64(op.operands[0]))
		return s.isStaged
	case opAttempts:
		attempts := store.Attempts{Count: uint32(op.operands[1]), BodySize: uint32(op.operands[2]), NotBefore: int64(op.operands[3])}
		b.SetAttempts(stream, op.operands[0], attempts)
		return attempts.NotBefore >= 0
	case opDelivered:
		b.SetDelivered(stream, min(op.operands[0], *end))
	case opSkip:
		seq := op.operands[0]
		if !s.isStaged || seq < *end || seq > math.MaxInt64 {
			return false
		}
		b.Skip(stream, seq)
		*end = seq
	case opRead:
		for i, each := range s.list {
			b.SetDelivered(each, s.ends[i].shown)
		}
	case opID:
		s.ids.Append(b, (*dedup.ID)(op.id), int64(op.operands[0]))
	case opTrimIDs:
		s.ids.Trim(b, op.operands[0])
	case opClose:
		b.Put(s.closedKey, nil)
	case opForwarded:
		s.forwarders.apply(op.node, op.progress)
	}
	return true
}
