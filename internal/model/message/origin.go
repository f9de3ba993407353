package message

import "github.com/stowmq/stowmq/internal/amqp"

// IsPublish tells whether m is as a client sent it, however long it was delayed
// and whichever nodes it has passed. A dead letter is not, nor is what has been
// marked as moved. Only publishes are deduplicated.
func (m *Message) IsPublish() bool {
	_, moved := m.notes().Get(noteHops)
	return !moved
}

// MarkMoved makes m one that the broker moves between queues, for good.
func (m *Message) MarkMoved() {
	if m.IsPublish() {
		note := amqp.Table{{Name: noteHops, Value: amqp.Int32(0)}}
		m.Route = note.AppendRaw(m.Route[:len(m.Route):len(m.Route)])
	}
}
