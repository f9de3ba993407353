package message

import (
	"bytes"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/codec"
)

// PastDeath is an entry of x-death. Any client can write that header, so it
// proves nothing.
type PastDeath struct {
	Queue, Reason string
	// Exchange and Key are those that the message had in Queue.
	Exchange, Key string
	extraKeys     [][]byte
}

// LastDeath returns the message's most recent death. It returns false if there
// is none, or if its entry is malformed. The result is valid as long as m is.
func (m *Message) LastDeath() (PastDeath, bool) {
	header, _ := m.Properties.Header(deathHeader)
	for entry := range header.Items() {
		return readDeath(entry)
	}
	return PastDeath{}, false
}

// FirstDeath is LastDeath for the earliest.
func (m *Message) FirstDeath() (first PastDeath, ok bool) {
	headers := m.Properties.Headers()
	queue, reason := rawText(headers, "x-first-death-queue"), rawText(headers, "x-first-death-reason")
	// An entry moves to the front when its death recurs, so the last one is only a guess.
	header, _ := headers.Get(deathHeader)
	for entry := range header.Items() {
		first, ok = readDeath(entry)
		if ok && first.Queue == queue && first.Reason == reason {
			break
		}
	}
	return first, ok
}

func readDeath(entry amqp.RawValue) (PastDeath, bool) {
	fields, _ := entry.Table()
	d := PastDeath{Queue: rawText(fields, "queue"), Reason: rawText(fields, "reason")}
	d.Key = d.Queue // the default exchange's, unless the entry has a route
	listed, _ := fields.Get("routing-keys")
	if keys := appendStrings(nil, listed); len(keys) > 0 {
		d.Exchange, d.Key, d.extraKeys = rawText(fields, "exchange"), string(keys[0]), keys[1:]
	}
	return d, d.Queue != "" && max(len(d.Queue), len(d.Reason), len(d.Exchange), len(d.Key)) <= amqp.MaxShortString
}

func rawText(t amqp.RawTable, name string) string {
	v, _ := t.Get(name)
	text, _ := v.Bytes()
	return string(text)
}

// Revive returns a dead letter as it goes back to the queue of one of its
// deaths, in bytes of its own. It has the route that it had there and keeps its
// history. Its delivery count starts afresh, and so does the search for cycles.
func (m *Message) Revive(d PastDeath) *Message {
	extraKeys := m.ExtraKeys // which include those of BCC, unless a death has replaced them
	if len(extraKeys) == 0 {
		extraKeys = d.extraKeys
	}
	return m.enterAnew(d.Exchange, d.Key, extraKeys, nil)
}

// enterAnew returns a copy of m, with further headers, that starts its life in a queue. It is no publish,
// so it is not taken for a duplicate. An expiration counts from its arrival.
func (m *Message) enterAnew(exchange, key string, extraKeys [][]byte, headers amqp.Table) *Message {
	props := m.Properties
	props.EditHeaders(headers, deliveryCountHeader)
	stored := codec.Message{
		Route: m.withKeys(nil, extraKeys).AppendRaw(amqp.AppendRoute(nil, exchange, key)),
		Props: props.Append(nil),
		Body:  bytes.Clone(m.Body),
		TTL:   codec.NoTTL,
	}
	if props.Has(amqp.PropExpiration) {
		stored.TTL, _ = parseExpiration(props.Text(amqp.PropExpiration)) // validated when it was published
	}
	fresh := new(Message)
	fresh.Load(&stored)
	fresh.MarkMoved()
	return fresh
}

// withKeys adds to the notes for a copy of m the further keys that it is to have.
func (m *Message) withKeys(notes amqp.Table, extraKeys [][]byte) amqp.Table {
	if _, hasCC := m.Properties.Header("CC"); hasCC || len(extraKeys) > 0 {
		notes.Set(noteKeys, stringArray(extraKeys))
	}
	return notes
}
