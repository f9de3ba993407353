package queue

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/stowmq/stowmq/lazyqueue"
)

// MessageID names a message for as long as its queue has or retains it, however far
// that moves on. Its checksum keeps it from naming another that has the same
// place, as in a queue that was deleted and declared again.
type MessageID struct {
	place    lazyqueue.Place
	checksum uint32
}

// identify returns the id of a message that a scan has found.
func identify(d *lazyqueue.Delivery, arrived int64) MessageID {
	id := MessageID{place: d.Ref.Place()}
	for _, part := range [...][]byte{binary.AppendVarint(nil, arrived), d.Route, d.Props, d.Body} {
		id.checksum = crc32.Update(id.checksum, crc32.IEEETable, part)
	}
	return id
}

// Place returns where the message lies, if it is still there.
func (id MessageID) Place() lazyqueue.Place { return id.place }

const messageIDFormat = "%d-%d-%08x"

// String returns the form that users see.
func (id MessageID) String() string {
	return fmt.Sprintf(messageIDFormat, id.place.Lane, id.place.Seq, id.checksum)
}

// MarshalText implements encoding.TextMarshaler.
func (id MessageID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *MessageID) UnmarshalText(text []byte) error {
	_, err := fmt.Sscanf(string(text), messageIDFormat, &id.place.Lane, &id.place.Seq, &id.checksum)
	if err != nil || id.String() != string(text) {
		return errors.New("the id must be one that a browse has shown")
	}
	return nil
}
