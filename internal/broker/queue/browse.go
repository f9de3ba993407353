package queue

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/lazyqueue"
)

// Window is a part of a queue's ready messages, in the order of delivery.
type Window struct {
	Offset uint64
	// It ends with the message that takes it to Count, or to Bytes.
	Count, Bytes int
	// Truncate is how much of each body is wanted.
	Truncate int64
}

// Browsed is a copy of a ready message, as a get would show it.
type Browsed struct {
	ID                 MessageID
	Route, Props, Body []byte
	// Size is that of the whole body.
	Size        int
	Redelivered bool
	Attempts    uint32
	// Remaining is how many are behind it.
	Remaining int64
}

// Browse returns some of the ready messages. It has no effect on them or on the queue.
func (s *Server) Browse(w Window) (page []Browsed, err error) {
	scan := s.core.Scan(nil)
	defer scan.Close()
	if err := scan.Skip(w.Offset); err != nil {
		return nil, err
	}
	for size := 0; len(page) < w.Count && size < w.Bytes; {
		var d lazyqueue.Delivery
		arrived, err := scan.Next(&d)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		body := d.Body[:min(int64(len(d.Body)), w.Truncate)]
		page = append(page, Browsed{
			ID:    Identify(&d, arrived),
			Route: bytes.Clone(message.PublicRoute(d.Route)), Props: bytes.Clone(d.Props), Body: bytes.Clone(body),
			Size: len(d.Body), Redelivered: d.Redelivered, Attempts: d.Attempts,
			Remaining: max(scan.Ready-int64(w.Offset)-int64(len(page))-1, 0),
		})
		size += len(d.Props) + len(body)
	}
	return page, nil
}

// MessageID names a message for as long as it stays in its queue, however far
// that moves on. Its checksum keeps it from naming another that has the same
// place, as in a queue that was deleted and declared again.
type MessageID struct {
	place    lazyqueue.Place
	checksum uint32
}

// Identify returns the id of a message that a scan has found.
func Identify(d *lazyqueue.Delivery, arrived int64) MessageID {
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
