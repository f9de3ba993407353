package mgmt

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/lazyqueue"
)

// redriveRequest has pointers so that an empty filter is not taken for none.
type redriveRequest struct {
	Count  *definitions.Int `json:"count"`
	Death  *string          `json:"death"`
	Origin *string          `json:"origin"`
	Reason *string          `json:"reason"`
	ID     *queue.MessageID `json:"id"`
}

// readRedrive refuses what it would not heed, since a misspelt or misplaced filter would move everything.
func (c *call) readRedrive() (r broker.Redrive, err error) {
	if c.r.URL.RawQuery != "" {
		return r, badRequest("a redrive takes its count and filters in the body, not in the query")
	}
	var body redriveRequest
	if err := c.readStrictly(&body, "count, death, origin, reason and id"); err != nil {
		return r, err
	}
	r = broker.Redrive{Limit: math.MaxInt64, Only: body.ID}
	if body.Count != nil {
		r.Limit = int64(*body.Count)
		if r.Limit < 0 {
			return r, badRequest("count cannot be negative")
		}
	}
	if body.Death != nil {
		r.FirstDeath = *body.Death == "first"
		if !r.FirstDeath && *body.Death != "last" {
			return r, badRequest("death must be last or first")
		}
	}
	if body.Origin != nil {
		r.Origin = *body.Origin
		if r.Origin == "" {
			return r, badRequest("origin must be the name of a queue")
		}
	}
	if body.Reason != nil {
		var reasons []string
		for reason := range lazyqueue.Unreadable {
			reasons = append(reasons, reason.String())
		}
		r.Reason = *body.Reason
		if !slices.Contains(reasons, r.Reason) {
			return r, badRequest("reason must be one of %s", strings.Join(reasons, ", "))
		}
	}
	return r, nil
}

func redriveMessages(c *call) error {
	client, err := c.client()
	if err != nil {
		return err
	}
	redrive, err := c.readRedrive()
	if err != nil {
		return err
	}
	restoreDeadline := c.liftDeadline()
	tally, err := client.Redrive(c.r.Context(), c.params["queue"], redrive, c.mayPublish)
	restoreDeadline()
	if err != nil {
		return afterMoving(tally[broker.Moved], err)
	}
	counts := make(map[string]int64)
	for fate := range broker.RedriveResults {
		counts[fate.String()] = tally[fate]
	}
	return c.send(http.StatusOK, counts)
}

// afterMoving adds to the error of a redrive how far that had got.
func afterMoving(moved int64, err error) error {
	err = explainCancel(err)
	f, ok := errors.AsType[*failure](translate(err))
	if !ok || moved == 0 {
		return err
	}
	return &failure{f.status, f.kind, fmt.Sprintf("%s (at least %d messages had been moved)", f.reason, moved)}
}
