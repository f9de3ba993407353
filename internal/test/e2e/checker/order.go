package checker

import (
	"slices"
	"time"
)

// isAheadOf tells whether two messages of one publisher must have entered their
// queue in that order. It is not enough that m was sent first: if it was nacked and
// sent again, the copy that counts may lie behind other.
func (m *message) isAheadOf(other *message) bool { return m.confirmedSent < other.firstSent }

// checkFirstDeliveryOrder is for queues without keys: the first deliveries on one
// subscription keep the order of a publisher's messages of one priority and delay.
func (c *checker) checkFirstDeliveryOrder() {
	type sequence struct {
		subscription, publisher string
		priority                uint8
		delay                   time.Duration
	}
	newest := make(map[sequence]*message)
	for e, m := range c.known {
		if e.Kind != Delivered || e.Redelivered || e.Death != "" || c.queues[e.Queue].OrdersByKey {
			continue
		}
		s := sequence{e.Client, m.Client, m.Priority, m.Delay}
		switch before := newest[s]; {
		case before == nil || before.firstSent < m.firstSent:
			newest[s] = m
		case m.isAheadOf(before) && c.copies(m) == 1: // a second copy may come at any time
			c.report(Reordered, e, "reached %s behind %.40q", e.Client, before.Body)
		}
	}
}

// checkExclusiveOrder is for queues where the order holds across consumers. When a
// message is delivered, none that must go before it is still unanswered:
//
//   - With keys, those are its publisher's earlier messages of the same key.
//   - With a single active consumer, they are its publisher's earlier messages of
//     at least its priority, unless this very subscription has had them. So if A
//     leaves with 0 to 9 unacked, its successor may not begin at 10.
//
// A message that expired or passed its delivery limit is in nobody's way, and a
// redriven one has a new place.
func (c *checker) checkExclusiveOrder() {
	type sequence struct{ queue, publisher, key string }
	type delivery struct {
		subscription string
		message      *message
	}
	unanswered := make(map[sequence][]*message)
	received := make(map[delivery]bool)
	for e, m := range c.known {
		q := c.queues[m.Queue]
		if e.Death != "" || !q.SingleActive && (!q.OrdersByKey || m.Key == "") {
			continue
		}
		s := sequence{m.Queue, m.Client, m.Key}
		switch e.Kind {
		case Sent:
			if e == &c.events[m.firstSent] && !m.diedUnanswered {
				unanswered[s] = append(unanswered[s], m)
			}
		case Acked, Rejected:
			unanswered[s] = slices.DeleteFunc(unanswered[s], func(other *message) bool { return other == m })
		case Delivered:
			received[delivery{e.Client, m}] = true
			passed := slices.IndexFunc(unanswered[s], func(earlier *message) bool {
				return earlier.isAheadOf(m) && (q.OrdersByKey || earlier.Priority >= m.Priority && !received[delivery{e.Client, earlier}])
			})
			if passed >= 0 {
				c.report(Reordered, e, "reached %s while %.40q was unanswered", e.Client, unanswered[s][passed].Body)
			}
		}
	}
}
