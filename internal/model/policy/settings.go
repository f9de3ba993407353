package policy

import "time"

// Overflow is what a queue does with a publish that takes it past its length limit.
type Overflow uint8

// The overflow modes.
const (
	DropHead Overflow = iota
	RejectPublish
	RejectPublishDeadLetter
)

// Settings are the options that a queue's core acts on. They mirror lazyqueue's,
// which the rules cannot name without importing the store.
type Settings struct {
	// MessageTTL is how long a message may stay, in milliseconds.
	MessageTTL int64
	// MaxLength and MaxBytes limit the ready messages and their bodies.
	MaxLength, MaxBytes int64
	// DeliveryLimit is how often a message may be returned.
	DeliveryLimit int64
	Backoff       Backoff
	// GroupHeader, unless empty, names the header whose value is a message's key.
	// Those that share a key go out in order, one at a time.
	GroupHeader string
	Overflow    Overflow
	// DeadLetter sends messages that die to the dead-letter exchange instead of dropping them.
	DeadLetter bool
	// SingleActive delivers to one consumer at a time.
	SingleActive bool
	// Takeover makes the single active consumer give way to one of higher
	// priority, once it has answered all that it holds.
	Takeover bool
	// TwoPriorities sorts messages into normal ones and, above priority 4, high
	// ones. Requeued messages go first, and the older head has every third turn.
	TwoPriorities bool
}

// Backoff says how long a requeued message waits before it is ready again.
// The zero value makes none wait.
type Backoff struct {
	// Min is the first wait and Max the longest, in milliseconds.
	Min, Max int64
	// Multiplier makes each wait that many times the one before. If it is 0,
	// each is longer by Min.
	Multiplier float64
	// Failed makes messages wait whose delivery failed, and Returned those that
	// were only given back.
	Failed, Returned bool
}

// The defaults and the bound of Deduplication.
const (
	DefaultDedupTTL  = 10 * time.Minute
	DefaultDedupSize = 1_000_000
	maxDedupSize     = 16_000_000
)

// Deduplication says which ids a queue remembers. The zero value remembers none.
type Deduplication struct {
	// TTL is how long an id counts, from the publish that was stored.
	TTL time.Duration
	// Size is the most ids. The oldest makes way for a new one.
	Size int
}

// On tells whether the queue deduplicates.
func (d Deduplication) On() bool { return d.Size > 0 }
