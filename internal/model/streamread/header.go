package streamread

import (
	"encoding/binary"

	"github.com/stowmq/stowmq/internal/amqp"
)

// HeaderWriter gives deliveries of AMQP 0-9-1 their offsets, and allocates only while its buffers grow.
// The zero value is ready to use.
type HeaderWriter struct {
	parsed         amqp.Properties
	headers, props []byte
}

// offsetField ends with the eight bytes of its value.
var offsetField = amqp.Table{{Name: OffsetHeader, Value: amqp.Int64(0)}}

// WithOffset returns props with OffsetHeader set. The result is valid until the next call.
func (w *HeaderWriter) WithOffset(props []byte, offset uint64) []byte {
	p := &w.parsed
	if p.Parse(amqp.WithoutSections(props)) != nil {
		return props
	}
	w.headers = p.Headers().AppendEdited(w.headers[:0], offsetField)
	binary.BigEndian.PutUint64(w.headers[len(w.headers)-8:], offset)
	p.SetHeaders(w.headers)
	w.props = p.Append(w.props[:0])
	return w.props
}
