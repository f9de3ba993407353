package message

import (
	"strconv"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/codec"
)

// IDKind is a part of a message by which it can be found.
type IDKind uint8

// The kinds of id.
const (
	MessageID IDKind = iota
	CorrelationID
	HeaderID

	idKinds
)

// String returns the form that users see.
func (k IDKind) String() string { return [idKinds]string{"message_id", "correlation_id", "header"}[k] }

// IDs are a message's ids as text, by kind. One that it lacks is empty.
type IDs [idKinds][]byte

// Match returns the first kind of id that is the given one, which must not be empty.
func (ids *IDs) Match(id string) (IDKind, bool) {
	for kind := range idKinds {
		if string(ids[kind]) == id {
			return kind, true
		}
	}
	return 0, false
}

// IDReader reads the ids of stored messages, and allocates only to convert those of AMQP 1.0.
// The zero value is ready to use. The index of ids and every search read through it, so they cannot disagree.
type IDReader struct {
	ids        IDs
	properties amqp.Properties
	digits     [len("-9223372036854775808")]byte
}

// Read returns a message's ids. They are valid until the next Read, and while the
// message's bytes are. header, unless empty, names the header that is an id if it holds
// text, bytes or an integer. An integer is read in decimal.
func (r *IDReader) Read(stored *codec.Message, header string) *IDs {
	p := &r.properties
	_ = p.Parse(stored.Props) // validated before it was stored
	r.ids = IDs{MessageID: p.Identifier(amqp.PropMessageID), CorrelationID: p.Identifier(amqp.PropCorrelationID)}
	if header == "" {
		return &r.ids
	}
	value, _ := p.Header(header)
	if n, isInteger := value.Int(); isInteger {
		r.ids[HeaderID] = strconv.AppendInt(r.digits[:0], n, 10)
	} else {
		r.ids[HeaderID], _ = value.Bytes()
	}
	return &r.ids
}
