// Package message reads what routing and queues need from a message, and
// rewrites a message that is delayed, dead-lettered or redriven. The publisher's
// property bytes are otherwise stored and delivered untouched. It works on
// messages of AMQP 0-9-1 and 1.0 alike, through amqp.Properties.
//
// What the broker must remember about a message but not show to clients is a
// table of notes, stored after the exchange and key in codec.Message.Route.
// Most messages have none.
//
// A Message belongs to one goroutine.
package message

import (
	"strconv"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/policy"
)

// The notes.
const (
	// noteKeys is the further routing keys, where they are not those of the CC header.
	noteKeys = "keys"
	// noteHops is how many entries at the front of x-death the broker has made
	// since a client last had a hand in the message.
	noteHops = "hops"
)

// Message is a view of a message. Its slices point into the bytes that it was
// given, or into new ones where it had to change something.
type Message struct {
	codec.Message
	Exchange, Key []byte
	// ExtraKeys are further routing keys, from the CC and BCC headers.
	ExtraKeys  [][]byte
	Properties amqp.Properties
}

// Parse validates a message from a client.
func (m *Message) Parse(route amqp.Route, props, body []byte) error {
	m.Route, m.Props, m.Body, m.TTL = route, props, body, codec.NoTTL
	m.Exchange, m.Key = amqp.SplitRoute(route)
	m.ExtraKeys = m.ExtraKeys[:0]
	if err := m.Properties.Parse(props); err != nil {
		return err
	}
	if m.Properties.Has(amqp.PropExpiration) {
		var err error
		m.TTL, err = parseExpiration(m.Properties.Text(amqp.PropExpiration))
		if err != nil {
			return err
		}
	}
	if m.Properties.Has(amqp.PropHeaders) {
		return m.readCopyHeaders()
	}
	return nil
}

// Load points m at a message that was valid when it was stored.
func (m *Message) Load(stored *codec.Message) {
	m.Message = *stored
	m.Exchange, m.Key = amqp.SplitRoute(m.Route)
	_ = m.Properties.Parse(m.Props) // validated by Parse, and checksummed since
	keys, noted := m.notes().Get(noteKeys)
	if !noted {
		keys, _ = m.Properties.Header("CC")
	}
	m.ExtraKeys = appendStrings(m.ExtraKeys[:0], keys)
}

// PublicRoute returns the exchange and key of a stored route, without its notes.
func PublicRoute(stored []byte) amqp.Route { return stored[:amqp.RouteSize(stored)] }

func (m *Message) notes() amqp.RawTable { return m.Route[amqp.RouteSize(m.Route):] }

// StoreProperties makes changes to m.Properties part of the stored message.
func (m *Message) StoreProperties() { m.Props = m.Properties.Append(nil) }

func parseExpiration(text []byte) (int64, error) {
	ttl, err := strconv.ParseInt(string(text), 10, 64)
	var reason string
	switch {
	case err != nil:
		reason = "not a whole number of milliseconds"
	case ttl < 0:
		reason = "negative"
	case ttl > policy.MaxTTL:
		reason = "longer than ten years"
	default:
		return ttl, nil
	}
	return 0, amqp.Errorf(amqp.PreconditionFailed, "invalid expiration '%s': %s", text, reason)
}

// readCopyHeaders collects the keys of CC and BCC, and moves BCC out of sight.
func (m *Message) readCopyHeaders() error {
	if m.Properties.HasSections() { // which have no BCC, and whose CC is known to be a list
		keys, _ := m.Properties.Header("CC")
		m.ExtraKeys = appendStrings(m.ExtraKeys, keys)
		return nil
	}
	blind := false
	for name, value := range m.Properties.Headers().All() {
		if string(name) != "CC" && string(name) != "BCC" {
			continue
		}
		if value.Kind() != amqp.KindArray {
			return amqp.Errorf(amqp.PreconditionFailed, "invalid message: header '%s' must be an array, not %s", name, value.Kind())
		}
		m.ExtraKeys = appendStrings(m.ExtraKeys, value)
		blind = blind || string(name) == "BCC"
	}
	if blind {
		m.Properties.EditHeaders(nil, "BCC")
		m.StoreProperties()
		notes := amqp.Table{{Name: noteKeys, Value: stringArray(m.ExtraKeys)}}
		m.Route = notes.AppendRaw(amqp.AppendRoute(nil, m.Exchange, m.Key))
	}
	return nil
}

func appendStrings(dst [][]byte, array amqp.RawValue) [][]byte {
	for item := range array.Items() {
		if item.Kind() == amqp.KindString {
			text, _ := item.Bytes()
			dst = append(dst, text)
		}
	}
	return dst
}

func stringArray(texts [][]byte) amqp.Value {
	items := make([]amqp.Value, len(texts))
	for i, text := range texts {
		items[i] = amqp.String(string(text))
	}
	return amqp.Array(items...)
}

// WithDeliveryCount returns props with the x-delivery-count header set.
func WithDeliveryCount(props []byte, count uint32) []byte {
	var p amqp.Properties
	if p.Parse(props) != nil {
		return props
	}
	p.EditHeaders(amqp.Table{{Name: deliveryCountHeader, Value: amqp.Int64(int64(count))}})
	return p.Append(nil)
}
