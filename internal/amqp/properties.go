package amqp

import (
	"encoding/binary"
	"math/bits"
)

// Property is one of the properties of class basic.
type Property uint8

// The properties, in wire order.
const (
	PropContentType Property = iota
	PropContentEncoding
	PropHeaders
	PropDeliveryMode
	PropPriority
	PropCorrelationID
	PropReplyTo
	PropExpiration
	PropMessageID
	PropTimestamp
	PropType
	PropUserID
	PropAppID
	PropClusterID

	// PropertyCount is the number of properties, for ranging over them.
	PropertyCount
)

// The delivery modes.
const (
	Transient  = 1
	Persistent = 2
)

// unusedFlags would announce a fifteenth property or a second word of flags.
const unusedFlags = 1<<(16-PropertyCount) - 1

var propertyNames = [PropertyCount]string{
	"content_type", "content_encoding", "headers", "delivery_mode", "priority", "correlation_id", "reply_to",
	"expiration", "message_id", "timestamp", "type", "user_id", "app_id", "cluster_id",
}

// String returns the name that RabbitMQ's HTTP API uses, such as reply_to.
func (p Property) String() string { return propertyNames[p] }

// IsText reports whether the property is a short string.
func (p Property) IsText() bool {
	return p != PropHeaders && p != PropDeliveryMode && p != PropPriority && p != PropTimestamp
}

func (p Property) flag() uint16 { return 0x8000 >> p }

// Properties is a view of a message's raw properties: the flags and the list.
// Its slices point into what was parsed or set, and are never written through.
// An absent property reads as nil or 0. The zero value has no properties.
//
// It is the one way to read or change a stored message, in either encoding. A message of
// AMQP 1.0 reads as a consumer over 0-9-1 would see it, and reading may then allocate. It keeps
// its encoding when its delivery mode, priority, expiration or timestamp is set, and when
// EditHeaders is given names that are annotations. Any other change makes it one of 0-9-1.
//
// Parse touches only the properties that are present, so on the message path
// reuse one value and do not clear it.
type Properties struct {
	flags        uint16
	deliveryMode uint8
	priority     uint8
	// shown has the flags of the properties that come from sections, and unread those of
	// them that have yet to be converted.
	shown, unread uint16
	timestamp     uint64
	sections      []byte // what follows the list, if flags has sectionsFlag
	// fields holds the short strings and the headers. As with the numbers, an
	// entry is stale unless its flag is set.
	fields [PropertyCount][]byte
}

// Parse validates raw, including the headers table, and points p into it. After
// an error p has no properties.
func (p *Properties) Parse(raw []byte) error {
	p.flags, p.shown, p.unread = 0, 0, 0
	if len(raw) < 2 {
		return errTruncatedHeader()
	}
	flags, list := binary.BigEndian.Uint16(raw), raw[2:]
	if flags&unusedFlags&^sectionsFlag != 0 {
		return errUnknownFlags(flags)
	}
	for left := flags &^ sectionsFlag; left != 0; {
		prop := Property(bits.LeadingZeros16(left))
		left &^= prop.flag()
		if len(list) == 0 {
			return errTruncatedHeader()
		}
		switch prop {
		case PropDeliveryMode:
			p.deliveryMode, list = list[0], list[1:]
		case PropPriority:
			p.priority, list = list[0], list[1:]
		case PropTimestamp:
			if len(list) < 8 {
				return errTruncatedHeader()
			}
			p.timestamp, list = binary.BigEndian.Uint64(list), list[8:]
		case PropHeaders:
			if len(list) < 4 || uint64(binary.BigEndian.Uint32(list)) > uint64(len(list)-4) {
				return errTruncatedHeader()
			}
			end := 4 + int(binary.BigEndian.Uint32(list))
			if err := RawTable(list[4:end]).Validate(); err != nil {
				return err
			}
			p.fields[prop], list = list[4:end:end], list[end:]
		default:
			end := 1 + int(list[0])
			if end > len(list) {
				return errTruncatedHeader()
			}
			p.fields[prop], list = list[1:end:end], list[end:]
		}
	}
	if flags&sectionsFlag != 0 {
		return p.parseSections(flags, list)
	}
	if len(list) > 0 {
		return Errorf(FrameError, "%d stray bytes after the properties in content header", len(list))
	}
	p.flags = flags
	return nil
}

func errUnknownFlags(flags uint16) error {
	return Errorf(FrameError, "unknown property flags %#04x in content header", flags&unusedFlags)
}

// Append appends the properties as they are stored. Unedited, they equal what was parsed.
func (p *Properties) Append(dst []byte) []byte {
	dst = binary.BigEndian.AppendUint16(dst, p.flags&^p.shown)
	for left := p.flags &^ p.shown &^ sectionsFlag; left != 0; {
		prop := Property(bits.LeadingZeros16(left))
		left &^= prop.flag()
		switch prop {
		case PropDeliveryMode:
			dst = append(dst, p.deliveryMode)
		case PropPriority:
			dst = append(dst, p.priority)
		case PropTimestamp:
			dst = binary.BigEndian.AppendUint64(dst, p.timestamp)
		case PropHeaders:
			dst = appendLongString(dst, p.fields[prop])
		default:
			dst = appendShortString(dst, p.fields[prop])
		}
	}
	if p.HasSections() {
		dst = append(dst, p.sections...)
	}
	return dst
}

// Has reports whether the property is present.
func (p *Properties) Has(prop Property) bool { return p.flags&prop.flag() != 0 }

// Clear removes the property.
func (p *Properties) Clear(prop Property) {
	if p.Has(prop) {
		p.willChange(prop)
		p.flags &^= prop.flag()
	}
}

// Text returns a property for which [Property.IsText] holds.
func (p *Properties) Text(prop Property) []byte {
	if !p.Has(prop) {
		return nil
	}
	if p.unread&prop.flag() != 0 {
		p.read(prop)
	}
	return p.fields[prop]
}

// SetText sets a property for which [Property.IsText] holds. It keeps value.
func (p *Properties) SetText(prop Property, value []byte) {
	p.willChange(prop)
	p.flags |= prop.flag()
	p.fields[prop] = value
}

// Headers returns the encoded headers table.
func (p *Properties) Headers() RawTable { return p.Text(PropHeaders) }

// SetHeaders replaces the headers. It keeps the slice.
func (p *Properties) SetHeaders(headers RawTable) { p.SetText(PropHeaders, headers) }

// EditHeaders sets and removes headers as [RawTable.AppendEdited] does, in a new
// allocation.
func (p *Properties) EditHeaders(set Table, remove ...string) {
	if p.HasSections() && p.editAnnotations(set, remove) {
		return
	}
	if p.Has(PropHeaders) || len(set) > 0 {
		p.SetHeaders(p.Headers().AppendEdited(make([]byte, 0, len(p.Headers())), set, remove...))
	}
}

// DeliveryMode returns the delivery mode.
func (p *Properties) DeliveryMode() uint8 {
	if !p.Has(PropDeliveryMode) {
		return 0
	}
	return p.deliveryMode
}

// SetDeliveryMode sets the delivery mode.
func (p *Properties) SetDeliveryMode(mode uint8) {
	p.flags |= PropDeliveryMode.flag()
	p.deliveryMode = mode
}

// Persistent reports whether the message asks to survive a restart.
func (p *Properties) Persistent() bool { return p.DeliveryMode() == Persistent }

// Priority returns the priority.
func (p *Properties) Priority() uint8 {
	if !p.Has(PropPriority) {
		return 0
	}
	return p.priority
}

// PriorityOf returns the priority in encoded properties. It is quick if they have none.
func PriorityOf(raw []byte) uint8 {
	if len(raw) < 2 || binary.BigEndian.Uint16(raw)&PropPriority.flag() == 0 {
		return 0
	}
	var p Properties
	_ = p.Parse(raw) // leaves none if it fails
	return p.Priority()
}

// SetPriority sets the priority.
func (p *Properties) SetPriority(priority uint8) {
	p.flags |= PropPriority.flag()
	p.priority = priority
}

// Timestamp returns the timestamp as the publisher wrote it.
func (p *Properties) Timestamp() uint64 {
	if !p.Has(PropTimestamp) {
		return 0
	}
	if p.unread&PropTimestamp.flag() != 0 {
		p.read(PropTimestamp)
	}
	return p.timestamp
}

// SetTimestamp sets the timestamp. A consumer over AMQP 1.0 still sees the creation-time of a bare message.
func (p *Properties) SetTimestamp(timestamp uint64) {
	p.shown &^= PropTimestamp.flag()
	p.unread &^= PropTimestamp.flag()
	p.flags |= PropTimestamp.flag()
	p.timestamp = timestamp
}
