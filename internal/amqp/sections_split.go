package amqp

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"

	"github.com/stowmq/stowmq/internal/amqp10"
)

const (
	// MaxSectionsSize is how many bytes of a message of AMQP 1.0 may lie outside its body. It
	// is the room that a publisher over 0-9-1 has for properties by default.
	MaxSectionsSize = 128 << 10
	// maxKeptBuffer is the largest buffer that a Splitter keeps when it is reset.
	maxKeptBuffer = 64 << 10
)

// Splitter turns the payloads of AMQP 1.0 transfers into stored messages. The zero value is
// ready to use. It belongs to one goroutine, and allocates only while its buffers grow and
// for a body of several data sections.
type Splitter struct {
	buffer []byte // all the properties since Reset
	// props and sections are those of the last message.
	props    []byte
	sections sections
	// front is what came before that message's body, if hasFront says that it was oneData.
	front              []byte
	hasFront, repeated bool
}

// Reset ends the life of the properties that Split has returned.
func (s *Splitter) Reset() {
	if cap(s.buffer) > maxKeptBuffer || cap(s.front) > maxKeptBuffer {
		*s = Splitter{}
	}
	*s = Splitter{buffer: s.buffer[:0], front: s.front[:0]}
}

// Split validates a whole message and returns its stored form. props are valid until Reset,
// and body for as long as payload is. The error is a SyntaxError for what cannot be decoded.
func (s *Splitter) Split(payload []byte) (props, body []byte, err error) {
	if s.hasFront && bytes.HasPrefix(payload, s.front) {
		body, s.repeated = cutOneData(payload[len(s.front):])
		if s.repeated {
			return s.props, body, nil
		}
	}
	s.hasFront, s.repeated, s.sections = false, false, sections{}
	header, rest, err := s.sections.readFront(payload)
	if err != nil {
		return nil, nil, err
	}
	body, err = s.sections.readBody(rest)
	if err != nil {
		return nil, nil, err
	}
	front := payload[:len(payload)-len(rest)]
	if len(front)+len(s.sections.outline) > MaxSectionsSize {
		return nil, nil, errLargeSections()
	}
	start := len(s.buffer)
	list, err := appendHeaderList(s.buffer, header)
	if err != nil {
		return nil, nil, err
	}
	s.buffer = s.sections.append(list)
	s.props = s.buffer[start:len(s.buffer):len(s.buffer)]
	s.sections.load(s.buffer[len(list):]) // so that it does not point into the payload
	if s.sections.form == oneData {
		s.front, s.hasFront = append(s.front[:0], front...), true
	}
	return s.props, body, nil
}

// Repeated tells whether the last message has differed from the one before only in its body.
func (s *Splitter) Repeated() bool { return s.repeated }

// To returns that field of the last message, or nil. It is valid until Reset.
func (s *Splitter) To() []byte {
	to, _ := s.sections.field(FieldTo).Bytes()
	return to
}

// Subject is like To.
func (s *Splitter) Subject() []byte {
	subject, _ := s.sections.field(FieldSubject).Bytes()
	return subject
}

func errLargeSections() error {
	return Errorf(PreconditionFailed, "the sections of a message other than its body may take %d bytes at most", MaxSectionsSize)
}

func errSections(format string, args ...any) error {
	return Errorf(SyntaxError, "cannot decode the message: "+format, args...)
}

func errDecoding(err error) error {
	if e, ok := err.(*amqp10.Error); ok { //nolint:errorlint // the codec wraps nothing
		return errSections("%s", e.Description)
	}
	return err
}

// cutSection splits off the first section of b, which is not empty.
func cutSection(b []byte) (d amqp10.Descriptor, v amqp10.Value, rest []byte, err error) {
	r := amqp10.NewReader(b)
	d, v, _ = r.Next().Described()
	if r.Err() != nil {
		return 0, v, nil, errDecoding(r.Err())
	}
	if d < amqp10.DescriptorHeader || d > amqp10.DescriptorFooter {
		return 0, v, nil, errSections("it has a value that is no section")
	}
	return d, v, r.Rest(), nil
}

// readFront reads the sections before the body. Their descriptors rise in the order in which
// they must come. Delivery annotations are for one hop, and end here.
func (s *sections) readFront(payload []byte) (header amqp10.Value, rest []byte, err error) {
	var last amqp10.Descriptor
	for rest = payload; len(rest) > 0; {
		d, v, after, err := cutSection(rest)
		if err != nil || d >= amqp10.DescriptorData {
			return header, rest, err
		}
		if d <= last {
			return header, nil, errSections("its sections are out of order")
		}
		if len(payload)-len(after) > MaxSectionsSize {
			return header, nil, errLargeSections()
		}
		if err := checkSection(d, v); err != nil {
			return header, nil, err
		}
		section := rest[:len(rest)-len(after)]
		switch d {
		case amqp10.DescriptorHeader:
			header = v
		case amqp10.DescriptorMessageAnnotations:
			s.annotations, err = section, s.noteAnnotations(v)
		case amqp10.DescriptorProperties:
			s.properties, err = section, s.noteProperties(v)
		case amqp10.DescriptorApplicationProperties:
			s.applicationProperties = section
			s.shown |= PropHeaders.flag()
		}
		if err != nil {
			return header, nil, err
		}
		last, rest = d, after
	}
	return header, nil, nil
}

// checkSection is for all but the body, which the broker does not look into.
func checkSection(d amqp10.Descriptor, v amqp10.Value) error {
	want := amqp10.Map
	if d == amqp10.DescriptorHeader || d == amqp10.DescriptorProperties {
		want = amqp10.List
	}
	if v.Type() != want && !v.IsNull() {
		return errSections("section %#x must be a %s, and is of type %s", uint64(d), want, v.Type())
	}
	return errDecoding(v.Validate())
}

func (s *sections) noteAnnotations(annotations amqp10.Value) error {
	s.shown |= PropHeaders.flag()
	for entries := annotations.Elements(); entries.More(); {
		key, value := entries.Next(), entries.Next()
		switch t := value.Type(); {
		case key.Is(typeAnnotation) && isShortText(value):
			s.shown |= PropType.flag()
		case key.Is(ccAnnotation) && t != amqp10.List && t != amqp10.Array:
			return Errorf(PreconditionFailed, "invalid message: annotation '%s' must be a list, not %s", ccAnnotation, t)
		}
	}
	return nil
}

func (s *sections) noteProperties(properties amqp10.Value) error {
	fields := properties.Elements()
	for index := 0; index < FieldCount && fields.More(); index++ {
		v := fields.Next()
		if v.IsNull() {
			continue
		}
		if !FieldTakes(index, v.Type()) {
			return errSections("property '%s' cannot be of type %s", FieldNames[index], v.Type())
		}
		prop := propertyOfField[index]
		switch {
		case prop == PropertyCount:
		case fitsProperty(prop, v):
			s.shown |= prop.flag()
		case prop == PropMessageID, prop == PropCorrelationID:
			s.shown |= PropHeaders.flag()
		case prop == PropUserID && !isShortText(v):
			// It could not be checked against the user's name, and yet consumers would trust it.
			return Errorf(PreconditionFailed, "invalid message: user-id is longer than %d bytes", MaxShortString)
		}
	}
	return nil
}

// appendHeaderList appends the flags and the list that stand for a header section.
func appendHeaderList(dst []byte, header amqp10.Value) ([]byte, error) {
	fields := header.Elements()
	durable, priority, ttl := fields.Next(), fields.Next(), fields.Next()
	isDurable, isBool := durable.Bool()
	level, hasLevel := priority.Uint()
	milliseconds, hasTTL := ttl.Uint()
	if isBool == durable.IsNull() || hasLevel == priority.IsNull() || hasTTL == ttl.IsNull() ||
		level > math.MaxUint8 || milliseconds > math.MaxUint32 {
		return nil, errSections("its header must have a boolean for durable, a ubyte for priority and a uint for ttl")
	}
	start, flags := len(dst), uint16(sectionsFlag)
	dst = append(dst, 0, 0)
	if isDurable {
		dst, flags = append(dst, Persistent), flags|PropDeliveryMode.flag()
	}
	if hasLevel {
		dst, flags = append(dst, byte(level)), flags|PropPriority.flag()
	}
	if hasTTL {
		var digits [10]byte
		dst, flags = appendShortString(dst, strconv.AppendUint(digits[:0], milliseconds, 10)), flags|PropExpiration.flag()
	}
	binary.BigEndian.PutUint16(dst[start:], flags)
	return dst, nil
}

func appendDataHead(dst []byte, size int) []byte {
	return amqp10.AppendBinaryHead(amqp10.AppendDescriptor(dst, amqp10.DescriptorData), size)
}

// cutOneData returns the contents of b, if b is one data section with the head that appendDataHead makes.
func cutOneData(b []byte) (body []byte, ok bool) {
	const narrow, wide = 5, 8
	size := len(b) - narrow
	if size > math.MaxUint8 {
		size = len(b) - wide
	}
	var buffer [wide]byte
	head := appendDataHead(buffer[:0], size)
	if size < 0 || len(head)+size != len(b) || !bytes.HasPrefix(b, head) {
		return nil, false
	}
	return b[len(head):], true
}

// readBody reads the body sections and the footer. Some clients send an empty body as no section.
func (s *sections) readBody(b []byte) ([]byte, error) {
	body, ok := cutOneData(b)
	if ok {
		return body, nil
	}
	kind, err := checkBody(b)
	if err != nil {
		return nil, err
	}
	if len(b) > 0 && kind != amqp10.DescriptorData {
		s.form = encodedBody
		s.shown |= PropType.flag()
		return b, nil
	}
	s.form = outlinedData
	for len(b) > 0 {
		d, v, rest, _ := cutSection(b)
		var data []byte
		if d == amqp10.DescriptorData {
			data, _ = v.Bytes()
		}
		head := b[:len(b)-len(rest)-len(data)]
		if len(s.outline)+len(head) > MaxSectionsSize {
			return nil, errLargeSections()
		}
		s.outline = append(binary.AppendUvarint(s.outline, uint64(len(head))), head...)
		s.outline = binary.AppendUvarint(s.outline, uint64(len(data)))
		if body == nil {
			body = data[:len(data):len(data)] // so that a second section moves it out of the payload
		} else {
			body = append(body, data...)
		}
		b = rest
	}
	return body, nil
}

// checkBody checks that b is one value, or sequences, or data sections, and then at most a
// footer. It returns the descriptor of the first.
func checkBody(b []byte) (first amqp10.Descriptor, err error) {
	var last amqp10.Descriptor
	for len(b) > 0 {
		d, v, rest, err := cutSection(b)
		switch {
		case err != nil:
			return 0, err
		case d < amqp10.DescriptorData, last == amqp10.DescriptorFooter:
			return 0, errSections("its sections are out of order")
		case d == amqp10.DescriptorFooter:
			if v.Size() > MaxSectionsSize {
				return 0, errLargeSections()
			}
			if err := checkSection(d, v); err != nil {
				return 0, err
			}
		case last != 0 && (d != last || d == amqp10.DescriptorValue):
			return 0, errSections("its body must be one value, or sequences, or data sections")
		case d == amqp10.DescriptorData && v.Type() != amqp10.Binary && !v.IsNull():
			return 0, errSections("a data section must be a binary, and is of type %s", v.Type())
		}
		if last == 0 {
			first = d
		}
		last, b = d, rest
	}
	return first, nil
}
