package message

import (
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
)

// The headers that mark a replayed message.
const (
	replayedFromHeader = "x-replayed-from"
	replayedAtHeader   = "x-replayed-at"
)

// Moved returns m as an operator puts it in another queue, in bytes of its own.
func (m *Message) Moved() *Message {
	return m.enterAnew(string(m.Exchange), string(m.Key), m.ExtraKeys, nil)
}

// Replayed is Moved for a message that a queue had finished with. Headers say which, and when it was replayed.
func (m *Message) Replayed(queue string, now time.Time) *Message {
	return m.enterAnew(string(m.Exchange), string(m.Key), m.ExtraKeys, amqp.Table{
		{Name: replayedFromHeader, Value: amqp.String(queue)},
		{Name: replayedAtHeader, Value: amqp.Timestamp(uint64(now.Unix()))},
	})
}
