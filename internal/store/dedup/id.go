// Package dedup remembers which messages a queue has lately taken, so that a
// publish which repeats one of them is confirmed but not stored.
//
// A Table holds a queue's ids in memory, oldest first, and a Journal holds the
// durable ones in the store. An unreplicated queue joins the two as a Local, which
// publishers write through a Batch. A replica writes its journal by applying
// entries, and only the leader has a table.
//
// To forget an id costs a duplicate, but to remember one wrongly loses a
// message. So the invariants are:
//
//   - An id enters the table under the same hold of its lock in which its message
//     enters the log. Whoever finds it there is behind that message in the log,
//     and is confirmed no earlier.
//   - An id enters the journal in the same atomic group as its message, and only
//     if that is stored durably.
//   - A transient message is no original for a durable one.
//   - Only publishes are judged or remembered, never what the broker itself moves.
//
// # Layout
//
// The catalog entry "ids/QUEUE", with the queue's id in decimal, names a durable
// stream, as a big-endian uint64. Both are made when the first id is written.
// Each message of the stream is one id, oldest first: its Props are the ID, its
// time is that of the publish, and it has no route or body. Ids are settled from
// the front. Their seqs mean nothing, and may differ between replicas.
//
// A copy of the stream is sound beside the queue's messages of the same moment or
// a later one: it then has no id without its message.
//
// Any goroutine may call a Table or a Local, and none of their methods waits for
// the disk unless it says so. A table's lock comes before those of queues, leaders
// and the log.
package dedup

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/message"
)

const idHeader = "x-deduplication-header"

// IDSize is the length of an ID.
const IDSize = sha256.Size / 2

// ID is half of the SHA-256 of what a publisher calls a message. The hash is
// cryptographic so that nobody can make a message pass for another's.
type ID [IDSize]byte

// Of returns the id that m is judged by, or false if it is always stored.
func Of(m *message.Message) (ID, bool) {
	if !m.IsPublish() {
		return ID{}, false
	}
	header, _ := m.Properties.Header(idHeader)
	text, isText := header.Bytes()
	if !isText && header.Kind() != amqp.KindVoid {
		return ofValue(header), true
	}
	if len(text) == 0 {
		text = m.Properties.Identifier(amqp.PropMessageID)
	}
	if len(text) == 0 {
		return ID{}, false
	}
	sum := sha256.Sum256(text)
	return ID(sum[:IDSize]), true
}

// ofValue takes the other half of the hash, so that no text has the same id.
func ofValue(value amqp.RawValue) ID {
	// Clients choose the width of an integer as they please.
	widest := [9]byte{byte(amqp.KindInt64)}
	if n, ok := value.Int(); ok {
		binary.BigEndian.PutUint64(widest[1:], uint64(n))
		value = widest[:]
	}
	sum := sha256.Sum256(value)
	return ID(sum[IDSize:])
}
