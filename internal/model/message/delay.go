package message

import (
	"math"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/router"
)

// noteDue is when a delayed message is to be routed, in Unix nanoseconds. The
// message keeps it afterwards, until it is dead-lettered.
const noteDue = "due"

// longestDelay keeps a due time from overflowing. Only a dead letter can ask for
// so much, since there is no publisher to refuse.
const longestDelay = 100 * router.MaxDelay

// Delayed returns m as it waits in a holding queue, given the time in Unix
// nanoseconds. It shares m's body. Its x-delay is negated, as consumers expect,
// so no exchange delays it again. It has no TTL until it is released.
func (m *Message) Delayed(now int64) codec.Message {
	delay, _ := router.Delay(m.Properties.Headers())
	delay = min(delay, longestDelay)
	spent := amqp.Int64(-delay)
	if delay <= math.MaxInt32 {
		spent = amqp.Int32(int32(-delay))
	}
	props := m.Properties
	props.EditHeaders(amqp.Table{{Name: router.DelayHeader, Value: spent}})
	due := amqp.Table{{Name: noteDue, Value: amqp.Int64(now + delay*int64(time.Millisecond))}}
	const growth = 16 // enough for the note, or for a wider header
	return codec.Message{
		Route: m.notes().AppendEdited(append(make([]byte, 0, len(m.Route)+growth), PublicRoute(m.Route)...), due),
		Props: props.Append(make([]byte, 0, len(m.Props)+growth)),
		Body:  m.Body,
		TTL:   codec.NoTTL,
	}
}

// LoadReleased is Load for a message that leaves a holding queue. Its TTL starts now.
func (m *Message) LoadReleased(stored *codec.Message) {
	m.Load(stored)
	if m.Properties.Has(amqp.PropExpiration) {
		m.TTL, _ = parseExpiration(m.Properties.Text(amqp.PropExpiration)) // validated by Parse
	}
}

// Due returns when a message that is or was delayed falls due, in Unix nanoseconds.
func Due(stored *codec.Message) (due int64, wasDelayed bool) {
	note, _ := amqp.RawTable(stored.Route[amqp.RouteSize(stored.Route):]).Get(noteDue)
	return note.Int()
}

// WasDelayed tells whether a message comes from a holding queue, and so was
// confirmed long ago.
func WasDelayed(stored *codec.Message) bool {
	_, wasDelayed := Due(stored)
	return wasDelayed
}
