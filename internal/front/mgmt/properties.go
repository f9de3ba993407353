package mgmt

import (
	"math"

	"github.com/stowmq/stowmq/internal/amqp"
)

// This file converts a message's properties between the API's JSON and AMQP 0-9-1's encoding.

// encodeProperties skips names that are not properties, as RabbitMQ does.
func encodeProperties(given amqp.Table) ([]byte, error) {
	var p amqp.Properties
	for prop := range amqp.PropertyCount {
		value, ok := given.Get(prop.String())
		if ok && value.Kind() != amqp.KindVoid && !setProperty(&p, prop, value) {
			return nil, badRequest("invalid value for property '%s'", prop)
		}
	}
	return p.Append(nil), nil
}

// unknownProperties returns the names that encodeProperties skips.
func unknownProperties(given amqp.Table) (names []string) {
	rest := given.Clone()
	for prop := range amqp.PropertyCount {
		rest.Delete(prop.String())
	}
	for _, f := range rest {
		names = append(names, f.Name)
	}
	return names
}

func setProperty(p *amqp.Properties, prop amqp.Property, value amqp.Value) bool {
	if prop.IsText() {
		text, ok := value.Text()
		p.SetText(prop, []byte(text))
		return ok && len(text) <= amqp.MaxShortString
	}
	if prop == amqp.PropHeaders {
		headers, ok := value.Table()
		p.SetHeaders(headers.AppendRaw(nil))
		return ok || value == amqp.Array()
	}
	n, ok := value.Int()
	switch prop {
	case amqp.PropTimestamp:
		p.SetTimestamp(uint64(n))
		return ok && n >= 0
	case amqp.PropPriority:
		p.SetPriority(uint8(n))
	default:
		p.SetDeliveryMode(uint8(n))
	}
	return ok && n >= 0 && n <= math.MaxUint8
}

func decodeProperties(raw []byte) (table amqp.Table) {
	var p amqp.Properties
	_ = p.Parse(raw) // validated when it was published
	for prop := range amqp.PropertyCount {
		var value amqp.Value
		switch {
		case !p.Has(prop):
			continue
		case prop.IsText():
			value = amqp.String(string(p.Text(prop)))
		case prop == amqp.PropHeaders:
			headers, _ := amqp.DecodeTable(p.Headers())
			value = amqp.TableValue(headers)
		case prop == amqp.PropTimestamp:
			value = amqp.Timestamp(p.Timestamp())
		case prop == amqp.PropPriority:
			value = amqp.Uint8(p.Priority())
		default:
			value = amqp.Uint8(p.DeliveryMode())
		}
		table.Set(prop.String(), value)
	}
	return table
}
