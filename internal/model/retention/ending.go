package retention

import (
	"fmt"
	"slices"
	"strings"
)

// Outcome is how a queue has finished with a message. Its numbers are stored.
type Outcome uint8

// The outcomes. The zero value is that of a message which is settled and not retained.
const (
	// Acked: a consumer has acknowledged it, or has had it with no need to.
	Acked Outcome = iota + 1
	// DeadLettered: a copy has gone on through the dead-letter exchange.
	DeadLettered
	// Expired: its TTL has run out, and no copy has gone on.
	Expired
	// Purged: the queue was purged.
	Purged
	// Removed: an operator has deleted it, or has moved it to another queue.
	Removed
	// Dropped: it was rejected or has met a limit, and no copy has gone on.
	Dropped
)

var outcomeNames = []string{"", "acked", "dead_lettered", "expired", "purged", "removed", "dropped"}

func (o Outcome) String() string { return outcomeNames[o] }

// Outcomes returns them all.
func Outcomes() []Outcome { return []Outcome{Acked, DeadLettered, Expired, Purged, Removed, Dropped} }

// ParseOutcome is the reverse of String.
func ParseOutcome(name string) (Outcome, error) {
	if i := slices.Index(outcomeNames, name); i > 0 {
		return Outcome(i), nil
	}
	return 0, fmt.Errorf("%q is not one of %s", name, strings.Join(outcomeNames[1:], ", "))
}

// Cause is why a message has died. Its numbers are stored.
type Cause uint8

// The causes. The zero value is that of a message which has not died.
const (
	Rejected Cause = iota + 1
	TimeToLive
	MaxLength
	DeliveryLimit
)

// String returns the cause as the x-death header spells it, or "".
func (c Cause) String() string {
	return [...]string{"", "rejected", "expired", "maxlen", "delivery_limit"}[c]
}

// Ending is when and how a queue has finished with a message.
type Ending struct {
	// Time is in Unix milliseconds.
	Time int64
	// Deliveries is how often the queue is known to have delivered the message.
	Deliveries uint32
	Outcome    Outcome
	Cause      Cause
}

// Code returns all but the time as one number, for storage. The usual ones are under 128.
func (e Ending) Code() uint64 {
	return uint64(e.Deliveries)<<6 | uint64(e.Cause)<<3 | uint64(e.Outcome)
}

// DecodeEnding is the reverse of Code. It returns false for a number that is no ending's.
func DecodeEnding(code uint64, time int64) (Ending, bool) {
	e := Ending{Time: time, Deliveries: uint32(code >> 6), Outcome: Outcome(code & 7), Cause: Cause(code >> 3 & 7)}
	if e.Code() != code || e.Outcome < Acked || e.Outcome > Dropped || e.Cause > DeliveryLimit {
		return Ending{}, false
	}
	return e, true
}

// Filter chooses retained messages by their endings. The zero value takes all.
type Filter struct {
	// Since and Until are in Unix milliseconds, and both are included. An Until of 0 sets no bound.
	Since, Until int64
	// Outcomes are those to take. Without any, all are.
	Outcomes []Outcome
}

// Takes tells whether a message with an ending is chosen.
func (f *Filter) Takes(e Ending) bool {
	return f.Overlaps(e.Time, e.Time) && (len(f.Outcomes) == 0 || slices.Contains(f.Outcomes, e.Outcome))
}

// Overlaps tells whether the filter's times and those from earliest to latest have any in common.
func (f *Filter) Overlaps(earliest, latest int64) bool {
	return latest >= f.Since && (f.Until == 0 || earliest <= f.Until)
}
