package message

import (
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
)

// The headers of RabbitMQ's message interceptors.
const (
	arrivalHeader = amqp.ArrivalHeader
	nodeHeader    = "x-routed-by"
	sendingHeader = "x-opt-rabbitmq-sent-time"
)

// Write says when the broker writes a value into a message.
type Write uint8

// The zero Write writes nothing.
const (
	// WriteIfMissing keeps the publisher's own value.
	WriteIfMissing Write = iota + 1
	WriteAlways
)

func (w Write) String() string { return [...]string{"never", "if missing", "always"}[w] }

func (w Write) isDue(present bool) bool { return w == WriteAlways || w == WriteIfMissing && !present }

// Interceptors are what the broker writes into the messages that pass it.
type Interceptors struct {
	// Arrival is the timestamp property, and the same time in milliseconds in a header.
	Arrival Write
	// Node is a header with NodeName.
	Node     Write
	NodeName string
	// Sending gives each delivery a header with its time: see WithSendingTime.
	Sending bool
}

// OnPublish tells whether Apply has anything to do.
func (i *Interceptors) OnPublish() bool { return i.Arrival|i.Node != 0 }

// Apply writes into a message that a client has published.
func (i *Interceptors) Apply(m *Message, now time.Time) {
	p := &m.Properties
	has := func(header string) bool {
		_, found := p.Header(header)
		return found
	}
	headers := make(amqp.Table, 0, 2)
	if i.Arrival.isDue(has(arrivalHeader)) {
		headers = append(headers, amqp.Field{Name: arrivalHeader, Value: amqp.Int64(now.UnixMilli())})
	}
	if i.Node.isDue(has(nodeHeader)) {
		headers = append(headers, amqp.Field{Name: nodeHeader, Value: amqp.String(i.NodeName)})
	}
	if i.Arrival.isDue(p.Has(amqp.PropTimestamp)) {
		p.SetTimestamp(uint64(now.Unix()))
	}
	m.Props = withHeaders(p, len(m.Props), headers)
}

// WithSendingTime returns props with the time of a delivery in a header.
func WithSendingTime(props []byte, now time.Time) []byte {
	var p amqp.Properties
	if p.Parse(props) != nil {
		return props
	}
	return withHeaders(&p, len(props), amqp.Table{{Name: sendingHeader, Value: amqp.Int64(now.UnixMilli())}})
}

// withHeaders sets headers in p, whose encoding had size bytes, and encodes it
// again. Every message comes this way, so one buffer holds both results.
func withHeaders(p *amqp.Properties, size int, headers amqp.Table) []byte {
	const usualGrowth = 96
	if p.HasSections() {
		p.EditHeaders(headers)
		return p.Append(make([]byte, 0, size+usualGrowth))
	}
	edited := p.Headers().AppendEdited(make([]byte, 0, 2*(size+usualGrowth)), headers)
	p.SetHeaders(edited[:len(edited):len(edited)])
	return p.Append(edited[len(edited):])
}
