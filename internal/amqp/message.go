package amqp

import "encoding/binary"

// This file holds the frames that occur once per message. Each Parse function
// takes a whole frame payload, whose method the caller has told apart with
// PeekMethod.

// Route is where a message was published: the exchange and the routing key as
// two consecutive short strings. Publish and deliver both carry these bytes, so
// they can be stored and sent on without being taken apart.
type Route = []byte

// AppendRoute appends the Route of an exchange and a routing key.
func AppendRoute[E, K string | []byte](dst []byte, exchange E, key K) Route {
	return appendShortString(appendShortString(dst, exchange), key)
}

// RouteSize returns the size of the Route at the start of b, or 0 if it is
// truncated.
func RouteSize(b []byte) int {
	if len(b) == 0 {
		return 0
	}
	keyAt := 1 + int(b[0])
	if keyAt >= len(b) {
		return 0
	}
	size := keyAt + 1 + int(b[keyAt])
	if size > len(b) {
		return 0
	}
	return size
}

// SplitRoute returns the parts of a Route, pointing into it. Both are nil if it
// is truncated.
func SplitRoute(route Route) (exchange, key []byte) {
	size := RouteSize(route)
	if size == 0 {
		return nil, nil
	}
	keyAt := 1 + int(route[0])
	return route[1:keyAt], route[keyAt+1 : size]
}

// Publish is a view of basic.publish.
type Publish struct {
	Route                Route
	Exchange, Key        []byte
	Mandatory, Immediate bool
}

// Parse points p into the payload of a basic.publish.
func (p *Publish) Parse(payload []byte) error {
	const routeAt = 6 // after the method id and the ticket
	last := len(payload) - 1
	if last <= routeAt || RouteSize(payload[routeAt:last]) != last-routeAt {
		return errMalformed(IDBasicPublish)
	}
	route := payload[routeAt:last:last]
	keyAt := 1 + int(route[0])
	p.Route, p.Exchange, p.Key = route, route[1:keyAt], route[keyAt+1:]
	p.Mandatory, p.Immediate = payload[last]&1 != 0, payload[last]&2 != 0
	return nil
}

// AppendPublish appends a basic.publish frame.
func AppendPublish(dst []byte, channel uint16, route Route, mandatory bool) []byte {
	dst, p := reserveFrame(dst, FrameMethod, channel, 7+len(route))
	binary.BigEndian.PutUint32(p, uint32(IDBasicPublish))
	binary.BigEndian.PutUint16(p[4:], 0)
	copy(p[6:], route)
	p[len(p)-1] = bit(mandatory)
	return dst
}

// Deliver is a view of basic.deliver.
type Deliver struct {
	ConsumerTag []byte
	DeliveryTag uint64
	Redelivered bool
	Route       Route
}

// Parse points d into the payload of a basic.deliver.
func (d *Deliver) Parse(payload []byte) error {
	if len(payload) < 5 {
		return errMalformed(IDBasicDeliver)
	}
	tagAt := 5 + int(payload[4])
	routeAt := tagAt + 9
	if routeAt >= len(payload) || RouteSize(payload[routeAt:]) != len(payload)-routeAt {
		return errMalformed(IDBasicDeliver)
	}
	d.ConsumerTag, d.Route = payload[5:tagAt], payload[routeAt:]
	d.DeliveryTag, d.Redelivered = binary.BigEndian.Uint64(payload[tagAt:]), payload[tagAt+8]&1 != 0
	return nil
}

// AppendDeliver appends a basic.deliver frame.
func AppendDeliver(dst []byte, channel uint16, consumerTag string, deliveryTag uint64, redelivered bool, route Route) []byte {
	n := min(len(consumerTag), MaxShortString)
	size := 14 + n + len(route)
	dst, frame := extend(dst, size+FrameOverhead)
	p := putFrame(frame, FrameMethod, channel, size)
	binary.BigEndian.PutUint32(p, uint32(IDBasicDeliver))
	p[4] = byte(n)
	copy(p[5:], consumerTag[:n])
	p = p[5+n:]
	binary.BigEndian.PutUint64(p, deliveryTag)
	p[8] = bit(redelivered)
	copy(p[9:], route)
	return dst
}

// AppendDeliveryAgain repeats the last size bytes of dst with another tag and body. They must be
// a basic.deliver and its content, whose body is one frame and as long as this one.
func AppendDeliveryAgain(dst []byte, size int, deliveryTag uint64, body []byte) []byte {
	const consumerTagAt = FrameHeaderSize + 4
	dst, frames := extend(dst, size)
	head := dst[len(dst)-2*size:][:size-len(body)-1]
	copy(frames, head)
	binary.BigEndian.PutUint64(frames[consumerTagAt+1+int(head[consumerTagAt]):], deliveryTag)
	copy(frames[len(head):], body)
	frames[size-1] = frameEnd
	return dst
}

// Settlement is a basic.ack, basic.nack or basic.reject.
type Settlement struct {
	DeliveryTag uint64
	Multiple    bool
	Rejected    bool // a nack or a reject
	Requeue     bool
}

const settlementSize = 13 // method id, tag and flags

// ParseSettlement parses the payload of an ack, a nack or a reject.
func ParseSettlement(payload []byte) (Settlement, error) {
	id := PeekMethod(payload)
	if len(payload) != settlementSize {
		return Settlement{}, errMalformed(id)
	}
	tag, flags := binary.BigEndian.Uint64(payload[4:]), payload[12]
	switch id {
	case IDBasicAck:
		return Settlement{DeliveryTag: tag, Multiple: flags&1 != 0}, nil
	case IDBasicNack:
		return Settlement{DeliveryTag: tag, Multiple: flags&1 != 0, Rejected: true, Requeue: flags&2 != 0}, nil
	case IDBasicReject:
		return Settlement{DeliveryTag: tag, Rejected: true, Requeue: flags&1 != 0}, nil
	default:
		return Settlement{}, errMalformed(id)
	}
}

// AppendAck appends a basic.ack frame.
func AppendAck(dst []byte, channel uint16, deliveryTag uint64, multiple bool) []byte {
	return appendSettlement(dst, channel, IDBasicAck, deliveryTag, bit(multiple))
}

// AppendNack appends a basic.nack frame.
func AppendNack(dst []byte, channel uint16, deliveryTag uint64, multiple, requeue bool) []byte {
	return appendSettlement(dst, channel, IDBasicNack, deliveryTag, bit(multiple)|bit(requeue)<<1)
}

func appendSettlement(dst []byte, channel uint16, id MethodID, tag uint64, flags byte) []byte {
	dst, p := reserveFrame(dst, FrameMethod, channel, settlementSize)
	p[12] = flags
	binary.BigEndian.PutUint32(p, uint32(id))
	binary.BigEndian.PutUint64(p[4:], tag)
	return dst
}

// ContentHeader is a view of a content header frame.
type ContentHeader struct {
	Class    uint16
	BodySize uint64
	// Properties is the flags and the list, not yet validated: see
	// [Properties.Parse].
	Properties []byte
}

const propertiesAt = 12 // after the class, the weight and the body size

// Parse points h into the payload of a content header frame.
func (h *ContentHeader) Parse(payload []byte) error {
	if len(payload) < propertiesAt+2 {
		return errTruncatedHeader()
	}
	// Only a Splitter may make such properties, since nothing else validates them.
	if HasSections(payload[propertiesAt:]) {
		return errUnknownFlags(binary.BigEndian.Uint16(payload[propertiesAt:]))
	}
	h.Class, h.BodySize, h.Properties = binary.BigEndian.Uint16(payload), binary.BigEndian.Uint64(payload[4:]), payload[propertiesAt:]
	return nil
}

func errTruncatedHeader() error {
	return Errorf(FrameError, "cannot decode a truncated content header")
}

// AppendContentHeader appends a content header frame of class basic. properties
// are those of a stored message of either encoding; empty stands for no properties.
func AppendContentHeader(dst []byte, channel uint16, bodySize uint64, properties []byte) []byte {
	properties = WithoutSections(properties)
	dst, p := reserveFrame(dst, FrameHeader, channel, propertiesAt+max(len(properties), 2))
	binary.BigEndian.PutUint16(p[propertiesAt:], 0)
	putContentHeader(p, bodySize, properties)
	return dst
}

func putContentHeader(payload []byte, bodySize uint64, properties []byte) {
	binary.BigEndian.PutUint32(payload, ClassBasic<<16)
	binary.BigEndian.PutUint64(payload[4:], bodySize)
	copy(payload[propertiesAt:], properties)
}

// AppendContent appends a content header frame and the body frames after it.
func AppendContent(dst []byte, channel uint16, properties, body []byte, frameMax int) []byte {
	if len(properties) < 2 || HasSections(properties) || len(body) == 0 || len(body) > frameMax-FrameOverhead {
		return AppendBody(AppendContentHeader(dst, channel, uint64(len(body)), properties), channel, body, frameMax)
	}
	// The usual two frames are made in one step.
	headerSize := propertiesAt + len(properties)
	dst, frames := extend(dst, headerSize+len(body)+2*FrameOverhead)
	putContentHeader(putFrame(frames, FrameHeader, channel, headerSize), uint64(len(body)), properties)
	copy(putFrame(frames[headerSize+FrameOverhead:], FrameBody, channel, len(body)), body)
	return dst
}
