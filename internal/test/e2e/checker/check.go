package checker

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"
)

// Rule names a promise.
type Rule string

// The rules.
const (
	// Lost: a confirmed message is acked by a consumer of its queue, or turns up in
	// that queue's dead-letter queue.
	Lost Rule = "lost"
	// Invented: a delivery is of a message that was published to that queue, or to
	// one that dead-letters there, and was not rolled back. A death has its cause.
	Invented Rule = "invented"
	// Duplicated: each stored copy of a message has at most one delivery that is not
	// marked redelivered, and at most one committed ack. There is one copy for each
	// publish, and one in all if the queue deduplicates. Only two things may make
	// more, since they are at least once: the release of a delayed message to a
	// queue that does not deduplicate, and a dead-lettering or a redrive.
	Duplicated Rule = "duplicated"
	// Reordered: a message does not pass one that its publisher sent before it. See order.go.
	Reordered Rule = "reordered"
	// Early: no delay, backoff or TTL ends before its time.
	Early Rule = "early"
	// OverLimit: no message is delivered once it has passed its delivery limit.
	OverLimit Rule = "over its delivery limit"
)

// clockStep allows for a broker that counts whole milliseconds.
const clockStep = time.Millisecond

// Violation is a broken promise.
type Violation struct {
	Rule   Rule
	Body   string
	Detail string
}

func (v Violation) String() string { return fmt.Sprintf("%s: %.40q %s", v.Rule, v.Body, v.Detail) }

// message is what a history says of one message. Positions are indexes of events.
type message struct {
	Event     // its first publish
	firstSent int
	lastSent  int
	// confirmedSent is the first publish that was confirmed, or never.
	confirmedSent int
	publishes     int
	rolledBack    bool
	rejected      bool
	consumed      bool
	// diedUnanswered says that its queue gave it up with no consumer's word.
	diedUnanswered bool
}

const never = math.MaxInt

type checker struct {
	queues     map[string]Queue
	events     []Event
	messages   map[string]*message // by body
	violations []Violation
}

// Check returns the violations in a history. Until the queues have been emptied,
// what is still in them counts as Lost.
func Check(queues map[string]Queue, events []Event) []Violation {
	c := &checker{queues: queues, events: events, messages: make(map[string]*message)}
	c.collectMessages()
	c.checkDeliveries()
	c.checkLoss()
	c.checkDuplicates()
	c.checkFirstDeliveryOrder()
	c.checkExclusiveOrder()
	return c.violations
}

func (c *checker) report(rule Rule, e *Event, format string, args ...any) {
	c.violations = append(c.violations, Violation{rule, e.Body, fmt.Sprintf(format, args...)})
}

// known yields the events of published messages, with their messages.
func (c *checker) known(yield func(*Event, *message) bool) {
	for i := range c.events {
		if m := c.messages[c.events[i].Body]; m != nil && !yield(&c.events[i], m) {
			return
		}
	}
}

func (c *checker) collectMessages() {
	for i, e := range c.events {
		m := c.messages[e.Body]
		switch {
		case m == nil && e.Kind == Sent:
			c.messages[e.Body] = &message{Event: e, firstSent: i, lastSent: i, confirmedSent: never, publishes: 1}
		case m == nil && e.Kind == Delivered:
			c.report(Invented, &e, "was never published, but %s got it", e.Client)
		case m == nil:
		case e.Kind == Sent:
			m.lastSent = i
			m.publishes++
		case e.Kind == Confirmed:
			m.confirmedSent = min(m.confirmedSent, m.lastSent)
		case e.Kind == RolledBack:
			m.rolledBack = true
		case e.Kind == Rejected:
			m.rejected = true
		case e.Kind == Acked && e.Queue == m.Queue:
			m.consumed = true
		case e.Kind == Delivered:
			m.consumed = m.consumed || e.Queue == c.queues[m.Queue].DeadLetterQueue
			m.diedUnanswered = m.diedUnanswered || e.Death != "" && e.Death != DeathRejected
		}
	}
}

func (c *checker) checkDeliveries() {
	for e, m := range c.known {
		if e.Kind != Delivered {
			continue
		}
		q := c.queues[m.Queue]
		switch {
		case m.rolledBack:
			c.report(Invented, e, "was rolled back, but %s got it", e.Client)
		case e.Queue != m.Queue && (e.Queue != q.DeadLetterQueue || e.Death == ""):
			c.report(Invented, e, "was published to %s, but came from %s", m.Queue, e.Queue)
		case e.Queue == m.Queue && q.DeliveryLimit > 0 && e.Attempts > q.DeliveryLimit:
			c.report(OverLimit, e, "reached %s after %d attempts", e.Client, e.Attempts)
		}
		lifetime, explained := m.leastLifetime(q, e.Death)
		if !explained {
			c.report(Invented, e, "had no cause to be dead-lettered as %s", e.Death)
		}
		least := m.Delay + lifetime
		if e.Queue == m.Queue {
			least += q.backoffThrough(e.Attempts)
		}
		if age := e.At.Sub(m.At); age < least-clockStep {
			c.report(Early, e, "reached %s after %v, and was not due before %v", e.Client, age, least)
		}
	}
}

// leastLifetime returns how long a message must have been in q to die for a
// reason, and whether it can have died for that reason at all.
func (m *message) leastLifetime(q Queue, death string) (time.Duration, bool) {
	switch death {
	case "":
		return 0, true
	case DeathRejected:
		return 0, m.rejected
	case DeathExpired:
		ttl := min(cmp.Or(m.TTL, q.TTL), cmp.Or(q.TTL, m.TTL))
		return ttl, ttl > 0
	case DeathDeliveryLimit:
		return q.backoffThrough(q.DeliveryLimit), q.DeliveryLimit > 0
	default:
		return 0, false
	}
}

// backoffThrough is the sum of the waits after so many attempts.
func (q Queue) backoffThrough(attempts int) time.Duration {
	return q.Backoff * time.Duration(attempts*(attempts+1)/2)
}

func (c *checker) checkLoss() {
	var lost []*message
	for _, m := range c.messages {
		if m.confirmedSent != never && !m.consumed {
			lost = append(lost, m)
		}
	}
	slices.SortFunc(lost, func(a, b *message) int { return a.firstSent - b.firstSent })
	for _, m := range lost {
		c.report(Lost, &m.Event, "was confirmed for %s, and neither acked there nor dead-lettered", m.Queue)
	}
}

// copies returns how often a message's queue may have stored it, apart from redrives.
func (c *checker) copies(m *message) int {
	switch {
	case c.queues[m.Queue].Deduplicates:
		return 1
	case m.Delay > 0:
		return math.MaxInt
	default:
		return m.publishes
	}
}

func (c *checker) checkDuplicates() {
	unmarked, committed := make(map[*message]int), make(map[*message]int)
	for e, m := range c.known {
		switch {
		case e.Death != "":
		case e.Kind == Delivered && !e.Redelivered:
			unmarked[m]++
			if unmarked[m] > c.copies(m) {
				c.report(Duplicated, e, "reached %s as new, which makes %d times", e.Client, unmarked[m])
			}
		case e.Kind == AckCommitted:
			committed[m]++
			if committed[m] > c.copies(m) {
				c.report(Duplicated, e, "came back after its ack was committed, and %s committed another", e.Client)
			}
		}
	}
}
