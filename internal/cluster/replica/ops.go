package replica

import (
	"fmt"
	"math"

	"github.com/stowmq/stowmq/internal/cluster/consensus"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/dedup"
)

// An entry, and a frame of a snapshot, is a series of operations. Each is a
// byte, a priority, and the operands below, all uvarints. Logs store them and
// peers exchange them, so a new one may be written only at a topology.FeatureLevel that has it.
type opcode byte

const (
	opMessage   opcode = iota + 1 // time in Unix ms | TTL+1 | three lengths, then the bytes of route, props and body
	opSettle                      // first | count | body bytes
	opAttempts                    // seq | attempts | body bytes | not before, in Unix ms
	opDelivered                   // below, which is lowered to the end of the stream
	opSkip                        // the seq of the next message
	opRead                        // none: all messages of all priorities so far may be delivered
	opID                          // time in Unix ms, then the bytes of a deduplication id
	opTrimIDs                     // how many of the newest ids stay
	opClose                       // none: the queue is to be deleted, and no later leader may serve it
	opForwarded                   // node | forwarder | first known number | count | how many refused runs, then each one's gap and length
)

const opHeadSize = 2

var errMalformed = fmt.Errorf("%w: unknown or malformed queue operation", consensus.ErrCannotApply)

func appendOp(b []byte, op opcode, priority int, operands ...uint64) []byte {
	return codec.AppendUvarints(append(b, byte(op), byte(priority)), operands...)
}

func appendMessage(b []byte, priority int, m *codec.Message, time int64) []byte {
	return codec.AppendMessage(appendOp(b, opMessage, priority, uint64(time), codec.EncodeTTL(m.TTL)), m)
}

func appendSettle(b []byte, priority int, m store.Mark) []byte {
	return appendOp(b, opSettle, priority, m.Seq, m.Count, uint64(m.Bytes))
}

func appendAttempts(b []byte, priority int, seq uint64, a store.Attempts) []byte {
	return appendOp(b, opAttempts, priority, seq, uint64(a.Count), uint64(a.BodySize), uint64(a.NotBefore))
}

func appendID(b []byte, r dedup.Record) []byte {
	return append(appendOp(b, opID, 0, uint64(r.Time)), r.ID[:]...)
}

// apply adds the operations in data to b, which refers to data and must be
// committed before the next call. After an error b must be thrown away.
func (s *streamSet) apply(b *store.Batch, data []byte) error {
	clear(s.added)
	for o := codec.NewDecoder(data); o.More(); {
		head := o.Take(opHeadSize)
		if o.Failed() || int(head[1]) >= len(s.list) || !s.applyOne(b, opcode(head[0]), int(head[1]), &o) || o.Failed() {
			return fmt.Errorf("%w %v", errMalformed, head)
		}
	}
	s.forwarders.save(b)
	return nil
}

func (s *streamSet) applyOne(b *store.Batch, op opcode, priority int, o *codec.Decoder) (ok bool) {
	stream := s.list[priority]
	switch op {
	case opMessage:
		time, m := int64(o.Uvarint()), codec.Message{TTL: o.TTL()}
		o.Message(&m)
		b.AppendAt(s.list[priority:priority+1], &m, time)
		s.added[priority]++
	case opSettle:
		first, count, bytes := o.Uvarint(), o.Uvarint(), int64(o.Uvarint())
		if first+count < first {
			return false
		}
		// A snapshot leaves out what was settled while it was sent, and so its bytes too.
		if live := stream.CountLive(first, first+count); live < count {
			bytes = int64(float64(bytes) * float64(live) / float64(count))
		}
		b.Settle(stream, first, count, bytes)
	case opAttempts:
		seq := o.Uvarint()
		attempts := store.Attempts{Count: uint32(o.Uvarint()), BodySize: uint32(o.Uvarint()), NotBefore: int64(o.Uvarint())}
		b.SetAttempts(stream, seq, attempts)
		return attempts.NotBefore >= 0
	case opDelivered:
		b.SetDelivered(stream, min(o.Uvarint(), s.end(priority)))
	case opSkip:
		seq, end := o.Uvarint(), s.end(priority)
		if seq < end || seq > math.MaxInt64 {
			return false
		}
		b.Skip(stream, seq)
		s.added[priority] += seq - end
	case opRead:
		for i, each := range s.list {
			b.SetDelivered(each, s.end(i))
		}
	case opID:
		time, id := int64(o.Uvarint()), o.Take(dedup.IDSize)
		if o.Failed() {
			return false
		}
		s.ids.Append(b, (*dedup.ID)(id), time)
	case opTrimIDs:
		s.ids.Trim(b, o.Uvarint())
	case opClose:
		b.Put(s.closedKey, nil)
	case opForwarded:
		s.forwarders.apply(decodeForwarded(o))
	default:
		return false
	}
	return true
}

// end returns what a stream's end will be once the batch so far is committed.
func (s *streamSet) end(priority int) uint64 { return s.list[priority].Tail().End + s.added[priority] }
