package simulation

import (
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/model/retention"
)

const (
	// deadQueue takes every dead letter, and is never deleted.
	deadQueue = "dead"
	// deadLetterPolicy, while it exists, gives every other queue a dead-letter exchange.
	deadLetterPolicy = "policy dead-letter"
	historyLength    = 3
	maxPriority      = 2
)

// model is a naive broker with one vhost, in which every exchange is a fanout.
type model struct {
	queues    map[string]modelQueue
	exchanges map[string]exchange
	bindings  map[binding]bool
	// settings are the users and policies, by kind and name.
	settings map[string]string
}

type modelQueue struct {
	durable, quorum, prioritised, deadLetters, retains bool
	// entries are the ready and held messages, in order of delivery.
	entries  []*entry
	retained []ended
}

type exchange struct {
	durable, keepsHistory, durableHistory bool
	history                               []*letter
}

type binding struct{ exchange, queue string }

// letter is a message as it was published.
type letter struct {
	label      string
	persistent bool
	priority   uint8
}

// entry is a letter in one queue. All versions of the model share it, because
// no crash undoes the fact that a client has seen it.
type entry struct {
	*letter
	seen bool
	// diedIn is the queue that a dead letter has come from.
	diedIn string
}

func labelOf(id, body []byte) string {
	return fmt.Sprintf("%s/%d/%08x", id, len(body), crc32.ChecksumIEEE(body))
}

func newModel() *model {
	return &model{
		queues:    map[string]modelQueue{deadQueue: {durable: true, retains: true}},
		exchanges: map[string]exchange{},
		bindings:  map[binding]bool{},
		settings:  map[string]string{},
	}
}

func (q modelQueue) stores(l *letter) bool { return q.durable && (l.persistent || q.quorum) }

// durablePart returns a copy of what a restart keeps.
func (m *model) durablePart() *model {
	kept := newModel()
	maps.Copy(kept.settings, m.settings)
	for name, q := range m.queues {
		if q.durable {
			q.entries = slices.DeleteFunc(slices.Clone(q.entries), func(e *entry) bool { return !q.stores(e.letter) })
			q.retained = slices.DeleteFunc(slices.Clone(q.retained), func(e ended) bool { return !q.stores(e.letter) })
			kept.queues[name] = q
		}
	}
	for name, x := range m.exchanges {
		x.history = slices.Clone(x.history)
		if !x.durableHistory {
			x.history = nil
		}
		if x.durable {
			kept.exchanges[name] = x
		}
	}
	for b := range m.bindings {
		if m.exchanges[b.exchange].durable && m.queues[b.queue].durable {
			kept.bindings[b] = true
		}
	}
	return kept
}

func (m *model) equal(other *model) bool {
	return maps.Equal(m.settings, other.settings) && maps.Equal(m.bindings, other.bindings) &&
		maps.EqualFunc(m.queues, other.queues, func(a, b modelQueue) bool {
			return a.deadLetters == b.deadLetters && slices.Equal(a.entries, b.entries) && slices.Equal(a.retained, b.retained)
		}) &&
		maps.EqualFunc(m.exchanges, other.exchanges, func(a, b exchange) bool {
			return a.durableHistory == b.durableHistory && slices.Equal(a.history, b.history)
		})
}

// enqueue tells whether the queue stores the letter durably.
func (m *model) enqueue(name string, l *letter) bool {
	q := m.queues[name]
	at := len(q.entries)
	for q.prioritised && at > 0 && min(q.entries[at-1].priority, maxPriority) < min(l.priority, maxPriority) {
		at--
	}
	q.entries = slices.Insert(q.entries, at, &entry{letter: l})
	m.queues[name] = q
	return q.stores(l)
}

// publish tells whether anything stores the letter durably.
func (m *model) publish(exchangeName, key string, l *letter) (durable bool) {
	if exchangeName == "" {
		return m.enqueue(key, l)
	}
	for b := range m.bindings {
		if b.exchange == exchangeName {
			durable = m.enqueue(b.queue, l) || durable
		}
	}
	x := m.exchanges[exchangeName]
	if x.keepsHistory {
		x.history = append(x.history, l)
		x.history = x.history[max(0, len(x.history)-historyLength):]
		m.exchanges[exchangeName] = x
	}
	return durable || x.durableHistory
}

func (m *model) bind(b binding) {
	if !m.bindings[b] {
		m.bindings[b] = true
		for _, l := range m.exchanges[b.exchange].history {
			m.enqueue(b.queue, l)
		}
	}
}

func (m *model) discard(name string, outcome retention.Outcome, gone func(*entry) bool) {
	q := m.queues[name]
	for _, e := range q.entries {
		if q.retains && gone(e) {
			q.retained = append(q.retained, ended{e.letter, outcome})
		}
	}
	q.entries = slices.DeleteFunc(q.entries, gone)
	m.queues[name] = q
}

func (m *model) deadLetters(name string) bool {
	return name != deadQueue && (m.queues[name].deadLetters || m.settings[deadLetterPolicy] != "")
}

// inventory lists what a broker holds, in a form that can be compared.
type inventory struct {
	// things describes each object, by kind and name.
	things map[string]string
	// redelivered has the flag of each message, by queue.
	redelivered map[string][]bool
}

func (b binding) String() string { return "binding " + b.exchange + " to " + b.queue }

func (m *model) things() map[string]string {
	things := maps.Clone(m.settings)
	for name, q := range m.queues {
		var labels []string
		for _, e := range q.entries {
			labels = append(labels, e.label)
		}
		things["queue "+name] = strings.Join(labels, " ")
		things["retained by "+name] = q.describeRetained()
		things["dead-lettering of "+name] = fmt.Sprint(q.deadLetters)
	}
	for name, x := range m.exchanges {
		var labels []string
		for _, l := range x.history {
			labels = append(labels, l.label)
		}
		things["exchange "+name] = strings.Join(labels, " ")
		things["durable history of "+name] = fmt.Sprint(x.durableHistory)
	}
	for b := range m.bindings {
		things[b.String()] = ""
	}
	return things
}

// checkFlags needs an inventory that has the model's things.
func (m *model) checkFlags(found inventory) error {
	for name, q := range m.queues {
		for i, e := range q.entries {
			if e.seen && !found.redelivered[name][i] {
				return fmt.Errorf("%s in queue %s was delivered, but is not marked redelivered", e.label, name)
			}
		}
	}
	return nil
}
