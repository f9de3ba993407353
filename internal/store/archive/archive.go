// Package archive is the format of a backup: definitions, the streams that they
// own, and those streams' messages. It says nothing of segments or nodes, so it
// does not change when the store's files do.
//
// An archive is one zstd stream. Inside it are the magic, the version as a
// little-endian u32, and records, each of them
//
//	kind u8 | payload length | payload
//
// in the order header, definitions, streams, messages and endings, end. Numbers are uvarints
// unless a width is given, and a string is its length and its bytes.
//
// A Writer or a Reader belongs to one goroutine at a time, and holds the manifest
// and one message.
package archive

import (
	"errors"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/topology"
)

const (
	magic = "StowMQbk"
	// Version is the format that this release writes. The first has the same layout without retained messages, and is read too.
	// The release that knows only that one would also misread messages of AMQP 1.0 and stream queues.
	Version = 2
	// maxRecord has room for the largest message that a broker can be set to take.
	maxRecord = 1 << 30
)

type recordKind uint8

const (
	kindHeader     recordKind = iota + 1 // time in Unix ms | source | release | definitions | streams
	kindDefinition                       // a topology record in its stored form
	kindStream                           // owner | role | end | delivered | count | any Retained
	// kindMessage: time in Unix ms | TTL+1 | number of places | places | route | props | the rest is the body.
	// A place is stream | seqs skipped since that stream's last message | attempts | not before.
	kindMessage
	// kindEnd: entries | body bytes | failure. The CRC32C of all before it follows, as a little-endian u32.
	kindEnd
	// kindEnded: stream | first | count | body bytes | retention.Ending's code | time. It follows that stream's messages.
	kindEnded
	kindLimit
)

var checksums = crc32.MakeTable(crc32.Castagnoli)

// Reasons why an archive cannot be read.
var (
	ErrNotArchive = errors.New("not a StowMQ backup")
	ErrVersion    = errors.New("the backup is in a format that this release does not know")
	ErrTruncated  = errors.New("the backup is cut short")
	ErrDamaged    = errors.New("the backup is damaged")
	// ErrAbandoned is followed by the reason that the writer gave.
	ErrAbandoned = errors.New("the backup failed")
)

// Manifest is all that comes before the messages.
type Manifest struct {
	Taken time.Time
	// Source names the broker or cluster, and Release the program that it ran.
	Source, Release string
	// Definitions are in the order of their keys.
	Definitions []topology.Record
	// Streams of one owner and role are adjacent, and their order matters to it.
	Streams []Stream
}

// Find returns the definition that has a key, or nil.
func (m *Manifest) Find(key string) topology.Record {
	i, found := slices.BinarySearchFunc(m.Definitions, key, func(r topology.Record, key string) int { return strings.Compare(r.Key(), key) })
	if !found {
		return nil
	}
	return m.Definitions[i]
}

// Stream is a sequence of entries, with holes where they have been settled.
type Stream struct {
	// Owner is the key of one of the definitions, and Role what the stream is to it.
	Owner, Role string
	// End is the seq of its next entry, and those below Delivered may have been delivered.
	End, Delivered uint64
	// Count is how many live entries of it the archive holds.
	Count uint64
	// Retained is nil unless it has entries that have ended.
	Retained *Retained
}

// Message is stored once, and is an entry of each stream that it has a place in.
type Message struct {
	codec.Message
	Time   int64 // of its arrival, in Unix ms
	Places []Place
}

// Place is a message's position and state in one stream.
type Place struct {
	Stream    int // an index of Manifest.Streams
	Seq       uint64
	Attempts  uint32
	NotBefore int64 // in Unix ms, or 0
}

// totals are what the end record vouches for.
type totals struct{ entries, bodyBytes uint64 }

func (t *totals) add(m *Message) {
	t.entries += uint64(len(m.Places))
	t.bodyBytes += uint64(len(m.Body))
}
