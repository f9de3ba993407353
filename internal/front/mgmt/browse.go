package mgmt

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/lazyqueue"
)

const defaultBrowseCount = 100

// browsedView is a message as a get shows it, and on request what a redrive needs.
type browsedView struct {
	messageView
	ID         string     `json:"id,omitempty"`
	LastDeath  *deathView `json:"last_death,omitempty"`
	FirstDeath *deathView `json:"first_death,omitempty"`
}

type deathView struct {
	Queue  string `json:"queue"`
	Reason string `json:"reason"`
}

func viewDeath(d message.PastDeath, found bool) *deathView {
	if !found {
		return nil
	}
	return &deathView{d.Queue, d.Reason}
}

func browseMessages(c *call) error {
	client, err := c.client()
	if err != nil {
		return err
	}
	offset, badOffset := c.amount("offset", 0)
	count, badCount := c.amount("count", defaultBrowseCount)
	truncate, badTruncate := c.amount("truncate", math.MaxInt64)
	style := payloadStyle{Encoding: cmp.Or(c.query.Get("encoding"), "auto")}
	if err := cmp.Or(badOffset, badCount, badTruncate, style.check()); err != nil {
		return err
	}
	window := queue.Window{Offset: uint64(offset), Count: int(min(count, maxGetCount)), Bytes: maxGetBytes, Truncate: truncate}
	page, err := client.Browse(c.r.Context(), c.params["queue"], window)
	if err != nil {
		return err
	}
	views := []json.RawMessage{}
	for i, size := 0, 0; i < len(page) && size < maxGetBytes; i++ {
		encoded, _ := json.Marshal(style.viewBrowsed(&page[i], c.flag("details"))) // all of its types always encode
		views, size = append(views, encoded), size+len(encoded)
	}
	return c.send(http.StatusOK, views)
}

func (s payloadStyle) viewBrowsed(b *queue.Browsed, withDetails bool) browsedView {
	d := lazyqueue.Delivery{Route: b.Route, Props: b.Props, Body: b.Body, Redelivered: b.Redelivered, Attempts: b.Attempts}
	if s.Encoding == "auto" && len(b.Body) < b.Size {
		d.Body = wholeCharacters(b.Body)
	}
	view := browsedView{messageView: s.view(&broker.Fetched{Delivery: d, Remaining: b.Remaining})}
	view.PayloadBytes = b.Size
	if withDetails {
		var m message.Message
		m.Load(&codec.Message{Route: b.Route, Props: b.Props})
		view.ID, view.LastDeath, view.FirstDeath = b.ID.String(), viewDeath(m.LastDeath()), viewDeath(m.FirstDeath())
	}
	return view
}

// wholeCharacters drops the end of a text that was cut within a character, which
// would else be shown as base64. It leaves what is no text as it is.
func wholeCharacters(cut []byte) []byte {
	for end := len(cut) - 1; end >= max(len(cut)-utf8.UTFMax, 0); end-- {
		if utf8.RuneStart(cut[end]) && !utf8.FullRune(cut[end:]) && utf8.Valid(cut[:end]) {
			return cut[:end]
		}
	}
	return cut
}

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
	var raw json.RawMessage
	if err := c.read(&raw, maxBody); err != nil {
		return r, err
	}
	var body redriveRequest
	decoder := json.NewDecoder(strings.NewReader(cmp.Or(string(raw), "{}")))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&body); err != nil {
		return r, badRequest("the body must be an object with any of count, death, origin, reason and id: %v", err)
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
	// Millions take longer than the server allows a request, so only the short answer is timed.
	writer := http.NewResponseController(c.w)
	_ = writer.SetWriteDeadline(time.Time{}) // fails only for a writer that has none
	tally, err := client.Redrive(c.r.Context(), c.params["queue"], redrive, c.mayPublish)
	_ = writer.SetWriteDeadline(time.Now().Add(time.Minute))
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
	if errors.Is(err, context.Canceled) {
		err = unavailable("The request was cancelled")
	}
	f, ok := errors.AsType[*failure](translate(err))
	if !ok || moved == 0 {
		return err
	}
	return &failure{f.status, f.kind, fmt.Sprintf("%s (at least %d messages had been moved)", f.reason, moved)}
}
