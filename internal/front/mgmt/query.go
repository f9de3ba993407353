package mgmt

import (
	"strconv"
	"time"
)

// This file reads the typed parameters of a request's query.

func (c *call) flag(name string) bool { return c.query.Get(name) == "true" }

// amount reads a query parameter that is a count of something.
func (c *call) amount(name string, otherwise int64) (int64, error) {
	text := c.query.Get(name)
	if text == "" {
		return otherwise, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 {
		return 0, badRequest("%s must be a whole number, and not negative", name)
	}
	return n, nil
}

// instant reads a time from the query. It is zero if there is none.
func (c *call) instant(name string) (time.Time, error) {
	if c.query.Get(name) == "" {
		return time.Time{}, nil
	}
	t, err := time.Parse(time.RFC3339, c.query.Get(name))
	if err != nil {
		return t, badRequest("%s must be a time such as 2026-03-01T12:00:00Z", name)
	}
	return t, nil
}
