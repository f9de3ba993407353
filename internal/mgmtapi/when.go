package mgmtapi

import (
	"fmt"
	"strings"
	"time"

	"github.com/stowmq/stowmq/internal/model/retention"
)

// ParseWhen reads a time, or an age that counts back from now. A time without a zone has that of now.
func ParseWhen(text string, now time.Time) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location()); err == nil {
			return t, nil
		}
	}
	if age, err := time.ParseDuration(text); err == nil && age >= 0 {
		return now.Add(-age), nil
	}
	if age, err := retention.ParseAge(strings.Replace(text, "d", "D", 1)); err == nil {
		return now.Add(-age), nil
	}
	return time.Time{}, fmt.Errorf("must be a time such as 2026-03-01T12:00:00Z, or how long ago, such as 90m or 7D, and not %q", text)
}
