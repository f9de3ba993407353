package message

import (
	"math"

	"github.com/stowmq/stowmq/internal/amqp"
)

// CountedDeath is an entry of x-death, which stands for all of a message's deaths
// in one queue for one reason. Like a PastDeath, it proves nothing.
type CountedDeath struct {
	Queue, Reason string
	Count         int64
	// First is when the first of them happened, in Unix seconds, or 0 if the entry does not say.
	First int64
}

// lastSecond is the end of the year 9999. No date format goes further.
const lastSecond = 253402300799

// Deaths returns up to limit of the well-formed entries, the most recent first.
func (m *Message) Deaths(limit int) (deaths []CountedDeath) {
	header, _ := m.Properties.Header(deathHeader)
	for entry := range header.Items() {
		if len(deaths) == limit {
			break
		}
		if d, ok := readDeath(entry); ok {
			fields, _ := entry.Table()
			deaths = append(deaths, CountedDeath{Queue: d.Queue, Reason: d.Reason, Count: deathCount(fields), First: deathTime(fields)})
		}
	}
	return deaths
}

func deathCount(entry amqp.RawTable) int64 {
	value, _ := entry.Get("count")
	count, _ := value.Int()
	return min(max(count, 1), math.MaxInt32)
}

func deathTime(entry amqp.RawTable) int64 {
	value, _ := entry.Get("time")
	if seconds, _ := value.Timestamp(); seconds <= lastSecond {
		return int64(seconds)
	}
	return 0
}
