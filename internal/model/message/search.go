package message

import (
	"bytes"
	"strconv"

	"github.com/stowmq/stowmq/internal/amqp"
)

// searchChunk is how much of a body is put in lower case at a time.
const searchChunk = 32 << 10

// Search looks for a text in messages, and ignores the case of ASCII letters.
// It belongs to one goroutine.
type Search struct {
	text, scratch []byte
}

// NewSearch returns a search for a text.
func NewSearch(text string) *Search { return &Search{text: appendLower(nil, []byte(text))} }

// Matches tells whether the text is in m's exchange or routing key, in a property,
// in the name or value of a header at any depth, or in the body.
func (s *Search) Matches(m *Message) bool {
	for prop := range amqp.PropertyCount {
		if prop.IsText() && s.in(m.Properties.Text(prop)) {
			return true
		}
	}
	if m.Properties.Has(amqp.PropTimestamp) && s.in(strconv.AppendUint(nil, m.Properties.Timestamp(), 10)) {
		return true
	}
	if m.Properties.HasSections() && s.inTable(m.Properties.FurtherFields().AppendRaw(nil)) {
		return true
	}
	return s.in(m.Exchange) || s.in(m.Key) || s.inTable(m.Properties.Headers()) || s.in(m.Body)
}

func (s *Search) inTable(t amqp.RawTable) bool {
	for name, value := range t.All() {
		if s.in(name) || s.inValue(value) {
			return true
		}
	}
	return false
}

// inValue sees a number as the API writes it.
func (s *Search) inValue(v amqp.RawValue) bool {
	if text, ok := v.Bytes(); ok {
		return s.in(text)
	}
	if table, ok := v.Table(); ok {
		return s.inTable(table)
	}
	if v.Kind() != amqp.KindArray {
		written, _ := v.Decode().MarshalJSON() // which never fails
		return s.in(written)
	}
	for item := range v.Items() {
		if s.inValue(item) {
			return true
		}
	}
	return false
}

func (s *Search) in(data []byte) bool {
	// The chunks overlap by the length of the text, which may lie across their border.
	for from := 0; from+len(s.text) <= len(data); from += searchChunk {
		s.scratch = appendLower(s.scratch[:0], data[from:min(from+searchChunk+len(s.text), len(data))])
		if bytes.Contains(s.scratch, s.text) {
			return true
		}
	}
	return false
}

// appendLower differs from bytes.ToLower in leaving alone what is not ASCII, since a body need not be text.
func appendLower(dst, data []byte) []byte {
	dst = append(dst, data...)
	added := dst[len(dst)-len(data):]
	for i, c := range added {
		if c-'A' <= 'Z'-'A' {
			added[i] = c + 'a' - 'A'
		}
	}
	return dst
}
