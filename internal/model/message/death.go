package message

import (
	"bytes"
	"slices"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/codec"
)

const (
	deathHeader         = amqp.DeathHeader
	deliveryCountHeader = "x-delivery-count"
)

// Death describes why and whither a message is dead-lettered.
type Death struct {
	Queue, Reason string
	// ByClient is set if a client caused it. A loop with such a step in it is a
	// retry loop, not a cycle.
	ByClient bool
	Time     time.Time
	Exchange string
	// Key replaces all of the message's routing keys if HasKey is set.
	Key    string
	HasKey bool
}

// DeadLetter returns the message that m becomes, in bytes of its own, and the
// queues that it must not enter: those that it has died in since a client last
// had a hand in it.
func (m *Message) DeadLetter(d Death) (dead *Message, visited []string) {
	deaths := m.recordDeath(d)
	hops := int64(0)
	if !d.ByClient {
		noted, _ := m.notes().Get(noteHops)
		hops, _ = noted.Int()
		hops = min(hops+1, int64(len(deaths)))
	}
	for _, entry := range deaths[:hops] {
		fields, _ := entry.Table()
		visited = append(visited, fields.Text("queue"))
	}

	exchange, queue, reason := amqp.String(string(m.Exchange)), amqp.String(d.Queue), amqp.String(d.Reason)
	headers := amqp.Table{{Name: deathHeader, Value: amqp.Array(deaths...)}}
	summarise := func(prefix string) {
		headers.Set(prefix+"exchange", exchange)
		headers.Set(prefix+"queue", queue)
		headers.Set(prefix+"reason", reason)
	}
	if _, ok := m.Properties.Header("x-first-death-reason"); !ok {
		summarise("x-first-death-")
	}
	summarise("x-last-death-")
	props := m.Properties
	props.Clear(amqp.PropExpiration)
	props.EditHeaders(headers, deliveryCountHeader)

	key, extraKeys := string(m.Key), m.ExtraKeys
	if d.HasKey {
		key, extraKeys = d.Key, nil
	}
	notes := m.withKeys(amqp.Table{{Name: noteHops, Value: amqp.Int32(int32(hops))}}, extraKeys)
	dead = new(Message)
	dead.Load(&codec.Message{
		Route: notes.AppendRaw(amqp.AppendRoute(nil, d.Exchange, key)),
		Props: props.Append(nil),
		Body:  bytes.Clone(m.Body),
		TTL:   codec.NoTTL,
	})
	return dead, visited
}

// recordDeath returns the entries of x-death with this death first. A client
// may have supplied the header, so entries that are not tables are dropped.
func (m *Message) recordDeath(d Death) []amqp.Value {
	var others []amqp.Value
	var entry amqp.Table
	for item := range m.Properties.Deaths().Items() {
		value := item.Decode()
		fields, ok := value.Table()
		switch {
		case !ok:
		case entry == nil && fields.Text("queue") == d.Queue && fields.Text("reason") == d.Reason:
			entry = fields
		default:
			others = append(others, value)
		}
	}
	if entry == nil {
		entry = m.firstDeath(d)
	}
	previous, _ := entry.Get("count")
	count, _ := previous.Int()
	entry.Set("count", amqp.Int64(max(count, 0)+1))
	if m.Properties.HasSections() {
		now := amqp.Int64(d.Time.UnixMilli())
		if _, ok := entry.Get(amqp.FirstDeathTime); !ok {
			entry.Set(amqp.FirstDeathTime, now)
		}
		entry.Set(amqp.LastDeathTime, now)
	}
	return slices.Insert(others, 0, amqp.TableValue(entry))
}

func (m *Message) firstDeath(d Death) amqp.Table {
	var entry amqp.Table
	if m.Properties.Has(amqp.PropExpiration) {
		entry.Set("original-expiration", amqp.String(string(m.Properties.Text(amqp.PropExpiration))))
	}
	// The keys in force are shown, but not those that came from BCC.
	cc, _ := m.Properties.Header("CC")
	shown := appendStrings(nil, cc)
	if len(m.ExtraKeys) == 0 {
		shown = nil
	}
	return append(entry,
		amqp.Field{Name: "count", Value: amqp.Int64(0)},
		amqp.Field{Name: "reason", Value: amqp.String(d.Reason)},
		amqp.Field{Name: "queue", Value: amqp.String(d.Queue)},
		amqp.Field{Name: "time", Value: amqp.Timestamp(uint64(d.Time.Unix()))},
		amqp.Field{Name: "exchange", Value: amqp.String(string(m.Exchange))},
		amqp.Field{Name: "routing-keys", Value: stringArray(slices.Insert(shown, 0, m.Key))},
	)
}
