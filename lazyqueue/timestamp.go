package lazyqueue

import "github.com/stowmq/stowmq/internal/amqp"

// HeadTimestamp returns the earliest timestamp property among the first ready
// messages of each priority, in Unix seconds. It returns false if they have none,
// or if they are still being read from the disk.
func (q *Queue) HeadTimestamp() (seconds uint64, ok bool) {
	q.lock()
	defer q.unlock()
	for i := range q.lanes {
		l := &q.lanes[i]
		if q.deleted || l.isEmpty() {
			continue
		}
		if stamp := q.headTimestamp(l); stamp != 0 && (!ok || stamp < seconds) {
			seconds, ok = stamp, true
		}
	}
	return seconds, ok
}

// headTimestamp keeps what it has read, so that watching an idle queue does not keep its disk busy.
func (q *Queue) headTimestamp(l *lane) uint64 {
	if q.peek(l) != found {
		return 0
	}
	if !l.head.hasTimestamp {
		entry, result := q.read(l, l.head.seq)
		if result != found {
			return 0
		}
		var props amqp.Properties
		if props.Parse(entry.Props) == nil {
			l.head.timestamp = props.Timestamp()
		}
		l.head.hasTimestamp = true
	}
	return l.head.timestamp
}
