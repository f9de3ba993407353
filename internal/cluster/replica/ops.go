package replica

import (
	"fmt"

	"github.com/stowmq/stowmq/internal/cluster/consensus"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/retention"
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
	opSkip                        // the seq of the next message; in snapshots only
	opRead                        // none: all messages of all priorities so far may be delivered
	opID                          // time in Unix ms, then the bytes of a deduplication id
	opTrimIDs                     // how many of the newest ids stay
	opClose                       // none: the queue is to be deleted, and no later leader may serve it
	opForwarded                   // node | forwarder | first known number | count | how many refused runs, then each one's gap and length
	opRetain                      // age in ms | bytes: the limits of retention of all priorities together
	opEnd                         // an opSettle whose messages are retained, then their retention.Ending's code | time
	opRecount                     // the body bytes of the live messages; in snapshots only
)

const opHeadSize = 2

var errMalformed = fmt.Errorf("%w: unknown or malformed queue operation", consensus.ErrCannotApply)

func appendOp(b []byte, op opcode, priority int, operands ...uint64) []byte {
	return codec.AppendUvarints(append(b, byte(op), byte(priority)), operands...)
}

func appendMessage(b []byte, priority int, m *codec.Message, time int64) []byte {
	return codec.AppendMessage(appendOp(b, opMessage, priority, uint64(time), codec.EncodeTTL(m.TTL)), m)
}

func appendSettle(b []byte, priority int, first, count uint64, bodyBytes int64) []byte {
	return appendOp(b, opSettle, priority, first, count, uint64(bodyBytes))
}

func appendEnd(b []byte, priority int, e store.Ended) []byte {
	return appendOp(b, opEnd, priority, e.First, e.Count, uint64(e.Bytes), e.Code(), uint64(e.Time))
}

func appendRetain(b []byte, limits retention.Limits) []byte {
	return appendOp(b, opRetain, 0, uint64(limits.Age.Milliseconds()), uint64(limits.Bytes))
}

func appendAttempts(b []byte, priority int, seq uint64, a store.Attempts) []byte {
	return appendOp(b, opAttempts, priority, seq, uint64(a.Count), uint64(a.BodySize), uint64(a.NotBefore))
}

func appendID(b []byte, r dedup.Record) []byte {
	return append(appendOp(b, opID, 0, uint64(r.Time)), r.ID[:]...)
}

// operation is one that has been decoded. It points into its entry.
type operation struct {
	code     opcode
	priority int
	operands [5]uint64
	message  consensus.Carried // of an opMessage, but for its stream
	id       []byte            // of an opID
	node     uint32            // and progress, of an opForwarded
	progress progress
}

// operandCounts has the numbers that each operation begins with.
var operandCounts = [...]int{
	opSettle: 3, opAttempts: 4, opDelivered: 1, opSkip: 1, opID: 1, opTrimIDs: 1, opRetain: 2, opEnd: 5, opRecount: 1,
}

// opReader decodes the operations of an entry or a frame.
type opReader struct {
	operation
	size int
	rest codec.Decoder
}

func (r *opReader) reset(data []byte) { r.size, r.rest = len(data), codec.NewDecoder(data) }

// next decodes an operation. It returns false at the end, and at one that is unknown or malformed.
func (r *opReader) next() bool {
	o := &r.rest
	if !o.More() {
		return false
	}
	head := o.Take(opHeadSize)
	if o.Failed() {
		return false
	}
	r.code, r.priority = opcode(head[0]), int(head[1])
	if r.code == 0 || int(r.code) >= len(operandCounts) {
		o.Fail()
		return false
	}
	for i := range operandCounts[r.code] {
		r.operands[i] = o.Uvarint()
	}
	switch r.code {
	case opMessage:
		m := &r.message
		m.Time, m.TTL = int64(o.Uvarint()), o.TTL()
		m.From = r.size - len(o.Rest())
		o.Message(&m.Message)
		m.To = r.size - len(o.Rest())
	case opID:
		r.id = o.Take(dedup.IDSize)
	case opForwarded:
		r.node, r.progress = decodeForwarded(o)
	}
	return !o.Failed()
}
