package amqp

import (
	"encoding/binary"

	"github.com/stowmq/stowmq/internal/amqp10"
)

// This file has the stored form of a message that was published over AMQP 1.0. Like any
// other it is properties and a body. The body is what a consumer over 0-9-1 gets, so sizes,
// searches and views need not know of the encoding. The properties are:
//
//	flags | list | shown | form | three sizes | annotations | properties | application properties | outline
//
// The flags and the list are those of 0-9-1, with sectionsFlag set. They hold the header
// section, which is no part of the bare message, and a timestamp that the broker has added.
// shown has the flags of the further properties that the sections amount to, so that
// [Properties.Has] need not open them. Each of the three sections is as its publisher wrote
// it, or empty. Only the annotations are ever rewritten.

// sectionsFlag would announce a fifteenth property. No frame of 0-9-1 may have it.
const sectionsFlag = 1 << 1

// bodyForm says how the stored body becomes the body sections and the footer again.
type bodyForm uint8

const (
	// oneData is the contents of one data section in its shortest encoding, with no footer.
	oneData bodyForm = iota
	// encodedBody is the sections themselves: a value or sequences, and any footer.
	encodedBody
	// outlinedData is the contents of data sections, joined. The outline has, for each of them
	// and then for any footer, the bytes before the contents and the size of the contents.
	outlinedData
)

// encodedBodyType is the type that a consumer over 0-9-1 sees on an encodedBody.
const encodedBodyType = "amqp-1.0"

// sections is what follows the list, taken apart.
type sections struct {
	shown                                          uint16
	form                                           bodyForm
	annotations, properties, applicationProperties []byte
	outline                                        []byte
}

// HasSections tells whether stored properties are those of a message of AMQP 1.0.
func HasSections(props []byte) bool { return len(props) >= 2 && props[1]&sectionsFlag != 0 }

const minSectionsSize = 6 // shown, form and three sizes

func (s *sections) append(dst []byte) []byte {
	dst = append(dst, byte(s.shown>>8), byte(s.shown), byte(s.form))
	dst = binary.AppendUvarint(dst, uint64(len(s.annotations)))
	dst = binary.AppendUvarint(dst, uint64(len(s.properties)))
	dst = binary.AppendUvarint(dst, uint64(len(s.applicationProperties)))
	dst = append(append(dst, s.annotations...), s.properties...)
	return append(append(dst, s.applicationProperties...), s.outline...)
}

// load takes at least minSectionsSize bytes. Sizes that do not fit are cut.
func (s *sections) load(b []byte) {
	s.shown, s.form = binary.BigEndian.Uint16(b), bodyForm(b[2])
	annotations, b := cutUvarint(b[3:])
	properties, b := cutUvarint(b)
	applicationProperties, b := cutUvarint(b)
	s.annotations, b = cutBytes(b, annotations)
	s.properties, b = cutBytes(b, properties)
	s.applicationProperties, s.outline = cutBytes(b, applicationProperties)
}

func cutUvarint(b []byte) (n uint64, rest []byte) {
	n, size := binary.Uvarint(b)
	if size <= 0 {
		return 0, nil
	}
	return n, b[size:]
}

func cutBytes(b []byte, size uint64) (front, rest []byte) {
	size = min(size, uint64(len(b)))
	return b[:size:size], b[size:]
}

// contents returns the list or map in an encoded section, and null for one that is empty.
func contents(section []byte) amqp10.Value {
	if len(section) == 0 {
		return amqp10.Value{}
	}
	_, v, _ := amqp10.ValueOf(section).Described()
	return v
}

// The fields of the properties section, in their order.
const (
	FieldMessageID = iota
	FieldUserID
	FieldTo
	FieldSubject
	FieldReplyTo
	FieldCorrelationID
	FieldContentType
	FieldContentEncoding
	FieldAbsoluteExpiryTime
	FieldCreationTime
	FieldGroupID
	FieldGroupSequence
	FieldReplyToGroupID

	FieldCount
)

// FieldNames has the names that the specification gives the fields of the properties section.
var FieldNames = [FieldCount]string{
	"message-id", "user-id", "to", "subject", "reply-to", "correlation-id", "content-type", "content-encoding",
	"absolute-expiry-time", "creation-time", "group-id", "group-sequence", "reply-to-group-id",
}

func (s *sections) field(index int) amqp10.Value { return fieldOf(contents(s.properties), index) }

func fieldOf(list amqp10.Value, index int) amqp10.Value {
	fields := list.Elements()
	for range index {
		fields.Next()
	}
	return fields.Next()
}

// FieldTakes tells whether a field of the properties section can have a value of a type.
// Clients differ on strings, symbols and binaries, so any of them passes for another.
func FieldTakes(index int, t amqp10.Type) bool {
	isText := t == amqp10.String || t == amqp10.Symbol || t == amqp10.Binary
	switch index {
	case FieldMessageID, FieldCorrelationID:
		return isText || t == amqp10.UUID || isInteger(t)
	case FieldAbsoluteExpiryTime, FieldCreationTime:
		return t == amqp10.Timestamp
	case FieldGroupSequence:
		return isInteger(t)
	}
	return isText
}

func isInteger(t amqp10.Type) bool { return t >= amqp10.Ubyte && t <= amqp10.Long }
