package amqp

import (
	"bytes"
	"net/url"
	"strings"

	"github.com/stowmq/stowmq/internal/amqp10"
)

// Outgoing is a stored message, of either encoding, on its way to a peer that speaks AMQP 1.0.
type Outgoing struct {
	// Route may have notes behind it. If it is empty, the message does not say where it was published.
	Route, Props, Body []byte
	Redelivered        bool
	// Attempts is the header's delivery-count.
	Attempts uint32
	// Offset is the message's place in a stream, if HasOffset is set.
	Offset    uint64
	HasOffset bool
}

// AppendSections returns the payload of a transfer, which is head, body and tail in turn.
// head is appended to dst, and the others point into the message. It allocates nothing
// for a message that was published over AMQP 1.0, whose bare message it leaves as it was.
func AppendSections(dst []byte, m Outgoing) (head, body, tail []byte) {
	var p Properties
	_ = p.Parse(m.Props) // validated before it was stored
	if !p.HasSections() {
		return appendConverted(dst, &p, &m), m.Body, nil
	}
	s := p.loadSections()
	annotations := contents(s.annotations)
	dst = m.appendHeader(dst, &p, !annotations.Get(deathAnnotation).IsNull())
	dst, start, own := m.beginAnnotations(dst)
	dst, kept := appendEntries(dst, annotations, func(key amqp10.Value) bool {
		name, _ := key.Text()
		return m.overrides(name)
	})
	dst = amqp10.EndElements(dst, start, 2*(own+kept))
	dst = append(append(dst, s.properties...), s.applicationProperties...)
	switch s.form {
	case oneData:
		return appendDataHead(dst, len(m.Body)), m.Body, nil
	case encodedBody:
		return dst, m.Body, nil
	}
	return appendOutlined(dst, s.outline, m.Body)
}

// MayInspectBody is false if the head that AppendSections makes of a message with these
// properties cannot depend on what its body holds. It is quicker than parsing them.
func MayInspectBody(props []byte) bool {
	return !HasSections(props) && bytes.Contains(props, []byte(encodedBodyType))
}

// appendOutlined copies the contents of all the data sections but the last.
func appendOutlined(dst, outline, joined []byte) (head, body, tail []byte) {
	for len(outline) > 0 {
		var size uint64
		var before []byte
		size, outline = cutUvarint(outline)
		before, outline = cutBytes(outline, size)
		size, outline = cutUvarint(outline)
		if size == 0 && len(outline) == 0 {
			return dst, body, before
		}
		dst = append(append(dst, body...), before...)
		body, joined = cutBytes(joined, size)
	}
	return dst, body, nil
}

func (m *Outgoing) appendHeader(dst []byte, p *Properties, hasDied bool) []byte {
	header := amqp10.BeginComposite(dst, amqp10.DescriptorHeader).Bool(p.Persistent())
	if p.Has(PropPriority) {
		header = header.Field(amqp10.AppendUbyte(header.Bytes, p.Priority()))
	} else {
		header = header.Null()
	}
	ttl, hasTTL := parseTTL(p.Text(PropExpiration))
	isFirst := !m.Redelivered && m.Attempts == 0 && !hasDied
	return header.Optional(amqp10.Optional{Value: ttl, Set: hasTTL}).Bool(isFirst).Uint(m.Attempts).End()
}

// beginAnnotations begins that section with the entries that tell of this delivery.
func (m *Outgoing) beginAnnotations(dst []byte) (grown []byte, start, entries int) {
	dst, start = amqp10.BeginMap(amqp10.AppendDescriptor(dst, amqp10.DescriptorMessageAnnotations))
	if len(m.Route) > 0 {
		exchange, key := SplitRoute(m.Route)
		dst = amqp10.AppendString(amqp10.AppendSymbol(dst, exchangeAnnotation), exchange)
		dst = amqp10.AppendString(amqp10.AppendSymbol(dst, keyAnnotation), key)
		entries += 2
	}
	if m.HasOffset {
		dst = amqp10.AppendLong(amqp10.AppendSymbol(dst, offsetAnnotation), int64(m.Offset))
		entries++
	}
	return dst, start, entries
}

// overrides tells whether beginAnnotations has written a key. A message has these too if
// its publisher had received it before.
func (m *Outgoing) overrides(key []byte) bool {
	return len(m.Route) > 0 && (string(key) == exchangeAnnotation || string(key) == keyAnnotation) ||
		m.HasOffset && string(key) == offsetAnnotation
}

// appendConverted appends all that comes before the stored body of a message of 0-9-1.
func appendConverted(dst []byte, p *Properties, m *Outgoing) []byte {
	headers := p.Headers()
	_, hasDied := headers.Get(DeathHeader)
	dst, start, entries := m.beginAnnotations(m.appendHeader(dst, p, hasDied))
	if p.Has(PropType) {
		dst = amqp10.AppendString(amqp10.AppendSymbol(dst, typeAnnotation), p.Text(PropType))
		entries++
	}
	// A map cannot have a key twice, and a client can write the header "x-cc" beside "CC".
	var taken [len(renamed)]bool
	for i, names := range renamed {
		_, taken[i] = headers.Get(string(names.header))
	}
	for name, value := range headers.All() {
		key := annotationOfHeader(name)
		isTaken := m.overrides(name) || p.Has(PropType) && string(name) == typeAnnotation
		for i, names := range renamed {
			isTaken = isTaken || taken[i] && string(name) == string(names.annotation)
		}
		if key != nil && !isTaken {
			dst = appendAnnotation(dst, key, value)
			entries++
		}
	}
	dst = amqp10.EndElements(dst, start, 2*entries)
	dst = p.appendApplicationProperties(p.appendPropertiesSection(dst))
	if string(p.Text(PropType)) == encodedBodyType && len(m.Body) > 0 {
		if _, err := checkBody(m.Body); err == nil {
			return dst
		}
	}
	return appendDataHead(dst, len(m.Body))
}

// appendPropertiesSection appends nothing if all its fields would be null.
func (p *Properties) appendPropertiesSection(dst []byte) []byte {
	c := amqp10.BeginComposite(dst, amqp10.DescriptorProperties)
	isEmpty := true
	for _, prop := range propertyOfField {
		if prop == PropertyCount || !p.Has(prop) {
			c = c.Null()
		} else {
			c, isEmpty = c.Field(p.appendAsField(c.Bytes, prop)), false
		}
	}
	if isEmpty {
		return dst
	}
	return c.End()
}

func (p *Properties) appendAsField(dst []byte, prop Property) []byte {
	if prop == PropTimestamp {
		return amqp10.AppendTimestamp(dst, int64(p.Timestamp())*1000)
	}
	text := p.Text(prop)
	switch prop {
	case PropMessageID, PropCorrelationID:
		if uuid, ok := parseURN(text); ok {
			return amqp10.AppendUUID(dst, uuid)
		}
	case PropUserID:
		return amqp10.AppendBinary(dst, text)
	case PropContentType, PropContentEncoding:
		return amqp10.AppendSymbol(dst, text)
	case PropReplyTo:
		return amqp10.AppendString(dst, QueueAddress(string(text)))
	}
	return amqp10.AppendString(dst, text)
}

const queueAddressPrefix = "/queues/"

// QueueAddress returns the address by which AMQP 1.0 knows a queue.
func QueueAddress(name string) string { return queueAddressPrefix + EscapeSegment(name) }

// EscapeSegment percent-encodes a name for an address of AMQP 1.0: all of it but letters, digits and "-._~".
func EscapeSegment(name string) string {
	return strings.ReplaceAll(url.QueryEscape(name), "+", "%20")
}

// appendApplicationProperties appends nothing if there are none. They cannot be lists or maps.
func (p *Properties) appendApplicationProperties(dst []byte) []byte {
	b, start := amqp10.BeginMap(amqp10.AppendDescriptor(dst, amqp10.DescriptorApplicationProperties))
	count := 0
	for name, value := range p.Headers().All() {
		if kind := value.Kind(); !isExtension(name) && kind != KindArray && kind != KindTable {
			b = AppendValue10(amqp10.AppendString(b, name), value)
			count += 2
		}
	}
	if count == 0 {
		return dst
	}
	return amqp10.EndElements(b, start, count)
}

// Bare returns the list in the properties section and the map of application properties, as
// a consumer over AMQP 1.0 sees them. Either may be null. Those of a message of 0-9-1 are
// converted in *scratch, whose contents are replaced.
func (p *Properties) Bare(scratch *[]byte) (properties, applicationProperties amqp10.Value) {
	if p.HasSections() {
		s := p.loadSections()
		return contents(s.properties), contents(s.applicationProperties)
	}
	b := p.appendPropertiesSection((*scratch)[:0])
	*scratch = p.appendApplicationProperties(b)
	return contents(b), contents((*scratch)[len(b):])
}
