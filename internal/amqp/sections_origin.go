package amqp

import "github.com/stowmq/stowmq/internal/amqp10"

// Origin is what a broker says of a message that it delivers over AMQP 1.0.
type Origin struct {
	// Route is where it was published. If the broker does not say, that is the default exchange, with the subject as the key.
	Route Route
	// Failures is the header's delivery-count.
	Failures uint32
}

// OriginOf reads the payload of a transfer, or as much of its front as makes sense.
func OriginOf(payload []byte) (o Origin) {
	const deliveryCountField = 4
	var exchange, key []byte
	hasKey := false
	for len(payload) > 0 {
		d, v, rest, err := cutSection(payload)
		if err != nil || d > amqp10.DescriptorProperties {
			break
		}
		switch {
		case d == amqp10.DescriptorHeader:
			count, _ := fieldOf(v, deliveryCountField).Uint()
			o.Failures = uint32(count)
		case d == amqp10.DescriptorMessageAnnotations:
			exchange, _ = v.Get(exchangeAnnotation).Text()
			key, hasKey = v.Get(keyAnnotation).Text()
		case d == amqp10.DescriptorProperties && !hasKey:
			key, _ = fieldOf(v, FieldSubject).Text()
		}
		payload = rest
	}
	o.Route = AppendRoute(nil, exchange[:min(len(exchange), MaxShortString)], key[:min(len(key), MaxShortString)])
	return o
}
