// Package retention has the words and the rules for messages that are kept after their
// consumers have had them: how long and how many, and how each came to its end. Its
// functions are pure, and any goroutine may call them.
package retention

import (
	"fmt"
	"math"
	"strconv"
	"time"
)

const day = 24 * time.Hour

var ageUnits = map[byte]time.Duration{
	'Y': 365 * day, 'M': 30 * day, 'D': day, 'h': time.Hour, 'm': time.Minute, 's': time.Second,
}

// ParseAge reads an age as RabbitMQ's streams write it: a positive whole number and one unit,
// such as 7D. One that is too long for a Duration, which holds 292 years, counts as the longest.
func ParseAge(text string) (time.Duration, error) {
	if last := len(text) - 1; last > 0 {
		unit := ageUnits[text[last]]
		count, err := strconv.ParseUint(text[:last], 10, 63)
		if unit != 0 && err == nil && count > 0 {
			return time.Duration(min(int64(count), int64(math.MaxInt64/unit))) * unit, nil
		}
	}
	return 0, fmt.Errorf("%q is not an age: write a positive number and one of Y, M, D, h, m or s, such as 7D", text)
}

// Limits say how much is kept. The oldest messages go until both limits hold.
// A field that is zero sets no limit.
type Limits struct {
	Age time.Duration
	// Bytes limits the size of the bodies.
	Bytes int64
}

// IsSet tells whether there is a limit. A queue retains nothing without one.
func (l Limits) IsSet() bool { return l != Limits{} }

// Cutoff returns the time before which messages are too old. Both times are in Unix milliseconds.
func (l Limits) Cutoff(now int64) int64 {
	if l.Age == 0 {
		return math.MinInt64
	}
	return now - l.Age.Milliseconds()
}

// Surplus returns by how much some messages pass the limit on size, or 0.
func (l Limits) Surplus(count uint64, bodyBytes int64) int64 {
	if l.Bytes == 0 {
		return 0
	}
	return max(Size(count, bodyBytes)-l.Bytes, 0)
}

// Size returns what some messages count for under a limit: the size of their
// bodies, but at least their number, so that empty ones do not pile up for ever.
func Size(count uint64, bodyBytes int64) int64 { return max(bodyBytes, int64(count)) }
