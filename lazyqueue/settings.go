package lazyqueue

// Unlimited turns a numeric setting off.
const Unlimited = -1

// Overflow is what a queue does with a publish that takes it past its length limit.
type Overflow uint8

// The overflow modes.
const (
	DropHead Overflow = iota
	RejectPublish
	RejectPublishDeadLetter
)

// Settings are the parts of a queue's behaviour that can change while it lives.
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
	// DeadLetter sends messages that die to TakeDeadLetters instead of dropping them.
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

var defaultSettings = Settings{
	MessageTTL:    Unlimited,
	MaxLength:     Unlimited,
	MaxBytes:      Unlimited,
	DeliveryLimit: Unlimited,
}

// DefaultSettings returns the settings of a queue without limits.
func DefaultSettings() Settings { return defaultSettings }

func (s *Settings) exceededBy(a Amount) bool {
	return s.MaxLength != Unlimited && a.Count > s.MaxLength ||
		s.MaxBytes != Unlimited && a.Bytes > s.MaxBytes
}

// Reason is why a message left a queue without being acknowledged.
type Reason uint8

// The reasons. Unreadable messages are skipped but stay in the store, for a repair.
const (
	Rejected Reason = iota
	Expired
	Overflowed
	DeliveryLimit
	Unreadable
	// Reasons is their number.
	Reasons
)

// String returns the reason as the x-death header spells it.
func (r Reason) String() string {
	return [...]string{"rejected", "expired", "maxlen", "delivery_limit", "damaged"}[r]
}
