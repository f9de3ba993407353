package mgmt

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// This file has what the requests share that go through a whole queue.

// liftDeadline lets work on millions of messages take longer than the server allows
// a request. Calling restore has the answer timed again.
func (c *call) liftDeadline() (restore func()) {
	writer := http.NewResponseController(c.w)
	_ = writer.SetWriteDeadline(time.Time{}) // fails only for a writer that has none
	return func() { _ = writer.SetWriteDeadline(time.Now().Add(time.Minute)) }
}

// explainCancel keeps a caller that has gone away from being logged as a failure.
func explainCancel(err error) error {
	if errors.Is(err, context.Canceled) {
		return unavailable("The request was cancelled")
	}
	return err
}

// readStrictly is read for a body in which a misspelt filter would choose everything.
func (c *call) readStrictly(into any, fields string) error {
	var raw json.RawMessage
	if err := c.read(&raw, maxBody); err != nil {
		return err
	}
	decoder := json.NewDecoder(strings.NewReader(cmp.Or(string(raw), "{}")))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return badRequest("the body must be an object with any of %s: %v", fields, err)
	}
	return nil
}

// allowQuery refuses all other parameters, for a request that would do harm if it ignored one.
func (c *call) allowQuery(names ...string) error {
	if _, err := url.ParseQuery(c.r.URL.RawQuery); err != nil { // and the pair at fault has been dropped
		return badRequest("the query is malformed: %v", err)
	}
	for name, values := range c.query {
		if len(values) > 1 {
			return badRequest("the query has '%s' more than once", name)
		}
		if !slices.Contains(names, name) {
			return badRequest("the query may have only %s, and not '%s'", strings.Join(names, " and "), name)
		}
	}
	return nil
}
