package amqp

import (
	"bytes"
	"encoding/binary"
	"iter"
	"net/url"
	"slices"
	"strconv"

	"github.com/stowmq/stowmq/internal/amqp10"
)

// This file shows the sections of AMQP 1.0 as the properties of 0-9-1, by RabbitMQ's rules.
// Each property is converted when it is first read, which for most messages is never.

// maxConvertedHeaders bounds the headers that sections become, which can be many times their
// size. With all the other properties they then fit a frame of the default size.
const maxConvertedHeaders = 124 << 10

// propertyOfField has PropertyCount for a field that 0-9-1 lacks.
var propertyOfField = [FieldCount]Property{
	FieldMessageID: PropMessageID, FieldUserID: PropUserID, FieldReplyTo: PropReplyTo, FieldCorrelationID: PropCorrelationID,
	FieldContentType: PropContentType, FieldContentEncoding: PropContentEncoding, FieldCreationTime: PropTimestamp, FieldGroupID: PropAppID,
	FieldTo: PropertyCount, FieldSubject: PropertyCount, FieldAbsoluteExpiryTime: PropertyCount,
	FieldGroupSequence: PropertyCount, FieldReplyToGroupID: PropertyCount,
}

// inHeaderSection are the properties that a message of AMQP 1.0 has outside its bare message.
const inHeaderSection = 0x8000>>PropDeliveryMode | 0x8000>>PropPriority | 0x8000>>PropExpiration

func isShortText(v amqp10.Value) bool {
	text, ok := v.Bytes()
	return ok && len(text) <= MaxShortString
}

// fitsProperty tells whether a field, which is of a type that it takes, can be shown as its property.
func fitsProperty(prop Property, v amqp10.Value) bool {
	text, _ := v.Bytes()
	switch prop {
	case PropMessageID, PropCorrelationID:
		if v.Type() == amqp10.Binary {
			return false
		}
	case PropUserID:
		if len(text) == 0 { // which is how some clients say that there is none
			return false
		}
	}
	return len(text) <= MaxShortString
}

// parseSections completes Parse for a message of AMQP 1.0, given the flags and what follows the list.
func (p *Properties) parseSections(flags uint16, rest []byte) error {
	if len(rest) < minSectionsSize {
		return errTruncatedHeader()
	}
	p.sections = rest
	p.shown = binary.BigEndian.Uint16(rest) &^ (flags | inHeaderSection | unusedFlags)
	p.flags, p.unread = flags|p.shown, p.shown
	return nil
}

// HasSections tells whether the message is in the encoding of AMQP 1.0.
func (p *Properties) HasSections() bool { return p.flags&sectionsFlag != 0 }

func (p *Properties) loadSections() (s sections) {
	s.load(p.sections)
	return s
}

// read converts a property that is unread.
func (p *Properties) read(prop Property) {
	p.unread &^= prop.flag()
	s := p.loadSections()
	switch prop {
	case PropHeaders:
		p.fields[prop] = s.asHeaders()
		return
	case PropType:
		p.fields[prop], _ = contents(s.annotations).Get(typeAnnotation).Bytes()
		if s.form == encodedBody {
			p.fields[prop] = []byte(encodedBodyType)
		}
		return
	}
	index := slices.Index(propertyOfField[:], prop)
	if index < 0 { // only damaged properties claim to show it
		p.fields[prop] = nil
		return
	}
	v := s.field(index)
	text, _ := v.Bytes()
	switch t := v.Type(); {
	case prop == PropTimestamp:
		milliseconds, _ := v.Timestamp()
		p.timestamp = uint64(milliseconds / 1000)
	case prop == PropReplyTo:
		text = queueOf(text)
	case t == amqp10.UUID:
		text = appendURN(make([]byte, 0, urnSize), text)
	case t == amqp10.Ulong:
		n, _ := v.Uint()
		text = strconv.AppendUint(nil, n, 10)
	case isInteger(t):
		n, _ := v.Int()
		text = strconv.AppendInt(nil, n, 10)
	}
	p.fields[prop] = text
}

// queueOf returns the queue that an address names, and any other address as it is.
func queueOf(address []byte) []byte {
	escaped, isQueue := bytes.CutPrefix(address, []byte(queueAddressPrefix))
	if !isQueue || !bytes.ContainsRune(escaped, '%') {
		return escaped
	}
	name, err := url.PathUnescape(string(escaped))
	if err != nil {
		return address
	}
	return []byte(name)
}

// dropSections makes the message one of 0-9-1.
func (p *Properties) dropSections() {
	for prop := range PropertyCount {
		if p.unread&prop.flag() != 0 {
			p.read(prop)
		}
	}
	if len(p.fields[PropHeaders]) == 0 {
		p.flags &^= PropHeaders.flag()
	}
	p.flags, p.shown = p.flags&^sectionsFlag, 0
}

// willChange comes before a property is set or cleared. A message whose bare message
// would change is no longer the one that was published, and goes on as one of 0-9-1.
func (p *Properties) willChange(prop Property) {
	if p.HasSections() && prop.flag()&inHeaderSection == 0 {
		p.dropSections()
	}
}

// WithoutSections returns stored properties as a frame of 0-9-1 holds them. It allocates
// only for a message of AMQP 1.0.
func WithoutSections(props []byte) []byte {
	if HasSections(props) {
		return convertSections(props)
	}
	return props
}

func convertSections(props []byte) []byte {
	var p Properties
	_ = p.Parse(props) // leaves none if it fails
	p.dropSections()
	return p.Append(make([]byte, 0, len(props)+len(p.fields[PropHeaders])))
}

// GroupID returns the group-id of a message of AMQP 1.0, as a string, and otherwise void.
func (p *Properties) GroupID() RawValue {
	if id := p.Field(FieldGroupID); !id.IsNull() {
		return appendFieldValue(nil, id, 1)
	}
	return nil
}

// Field returns a field of the properties section, which is null for a message of 0-9-1.
func (p *Properties) Field(index int) amqp10.Value {
	if !p.HasSections() {
		return amqp10.Value{}
	}
	s := p.loadSections()
	return s.field(index)
}

// FurtherFields returns those fields of a message of AMQP 1.0 that no property shows, such as its subject.
func (p *Properties) FurtherFields() (fields Table) {
	if !p.HasSections() {
		return nil
	}
	for index, prop := range propertyOfField {
		if v := p.Field(index); prop == PropertyCount && !v.IsNull() {
			fields.Set(FieldNames[index], RawValue(appendFieldValue(nil, v, 1)).Decode())
		}
	}
	return fields
}

// Identifier is Text for the message id or the correlation id. It also has one of AMQP 1.0 that is
// binary, or too long to be shown as its property.
func (p *Properties) Identifier(prop Property) []byte {
	if p.Has(prop) || !p.HasSections() {
		return p.Text(prop)
	}
	id, _ := p.Field(slices.Index(propertyOfField[:], prop)).Bytes()
	return id
}

// HasEncodedBody tells whether the stored body is sections of AMQP 1.0, and not the contents of data.
func (p *Properties) HasEncodedBody() bool {
	return p.HasSections() && p.loadSections().form == encodedBody
}

// Header returns one header. Unlike Headers it converts no other, and so allocates
// nothing if a message of AMQP 1.0 lacks it.
func (p *Properties) Header(name string) (RawValue, bool) {
	if p.unread&PropHeaders.flag() == 0 {
		return p.Headers().Get(name)
	}
	s := p.loadSections()
	for h := range s.headers() {
		if string(h.name) == name {
			value := h.appendValue(nil)
			return value, len(value) > 0
		}
	}
	return nil, false
}

// sectionHeader is a part of a message of AMQP 1.0 that 0-9-1 has as a header.
type sectionHeader struct {
	name   []byte
	value  amqp10.Value
	origin headerOrigin
}

type headerOrigin uint8

const (
	fromAnnotation headerOrigin = iota
	fromID
	fromApplicationProperty
)

// The headers for ids that their properties cannot hold.
var idHeaders = [...]struct {
	name  []byte
	field int
}{{[]byte("x-message-id"), FieldMessageID}, {[]byte("x-correlation-id"), FieldCorrelationID}}

// headers yields the annotations first, so that one by the broker hides an application property of its name.
func (s *sections) headers() iter.Seq[sectionHeader] {
	return func(yield func(sectionHeader) bool) { s.yieldHeaders(yield) }
}

func (s *sections) yieldHeaders(yield func(sectionHeader) bool) {
	for entries := contents(s.annotations).Elements(); entries.More(); {
		key, _ := entries.Next().Text()
		name, value := headerOfAnnotation(key), entries.Next()
		if name != nil && !yield(sectionHeader{name, value, fromAnnotation}) {
			return
		}
	}
	for _, id := range idHeaders {
		v := s.field(id.field)
		if !fitsProperty(propertyOfField[id.field], v) && !yield(sectionHeader{id.name, v, fromID}) {
			return
		}
	}
	for entries := contents(s.applicationProperties).Elements(); entries.More(); {
		name, isText := entries.Next().Text()
		value := entries.Next()
		// Only the annotation gives a message further routing keys.
		isKeys := string(name) == ccHeader || string(name) == bccHeader
		if isText && len(name) <= MaxShortString && !isKeys && !yield(sectionHeader{name, value, fromApplicationProperty}) {
			return
		}
	}
}

// appendValue appends nothing if 0-9-1 cannot express the value.
func (h sectionHeader) appendValue(dst []byte) []byte {
	switch {
	case h.origin == fromID && h.value.Type() == amqp10.Binary:
		id, _ := h.value.Bytes()
		return appendLongString(append(dst, byte(KindBytes)), id)
	case h.origin == fromAnnotation && string(h.name) == DeathHeader:
		return append(dst, deathsAsHeader(h.value, false)...)
	case h.origin == fromAnnotation && string(h.name) == ArrivalHeader:
		if milliseconds, ok := h.value.Timestamp(); ok {
			return appendFixed(dst, KindInt64, uint64(milliseconds))
		}
	}
	return appendFieldValue(dst, h.value, 1)
}

func (s *sections) asHeaders() RawTable {
	const usualGrowth = 32
	table := make([]byte, 0, len(s.annotations)+len(s.applicationProperties)+usualGrowth)
	// The names that come before the application properties. Few of those could be among them.
	var earlier map[string]bool
	earlierEnd := 0
	for h := range s.headers() {
		if h.origin == fromApplicationProperty && earlierEnd > 0 && annotationOfHeader(h.name) != nil {
			if earlier == nil {
				earlier = make(map[string]bool)
				for name := range RawTable(table[:earlierEnd]).All() {
					earlier[string(name)] = true
				}
			}
			if earlier[string(h.name)] {
				continue
			}
		}
		named := appendShortString(table, h.name)
		if whole := h.appendValue(named); len(whole) > len(named) && len(whole) <= maxConvertedHeaders {
			table = whole
		}
		if h.origin != fromApplicationProperty {
			earlierEnd = len(table)
		}
	}
	return table
}
