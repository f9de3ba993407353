package mgmt

import (
	"cmp"
	"encoding/json"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/lazyqueue"
)

const (
	defaultBrowseCount = 100
	// maxCostlySearch is the longest that a search may keep a slot which lists need too.
	maxCostlySearch = 5 * time.Second
)

// browsedView is a message as a get shows it, and on request what has become of it.
type browsedView struct {
	messageView
	ID         string     `json:"id,omitempty"`
	State      string     `json:"state,omitempty"`
	ArrivedAt  time.Time  `json:"arrived_at,omitzero"`
	RetryAt    time.Time  `json:"retry_at,omitzero"`
	EndedAt    time.Time  `json:"ended_at,omitzero"`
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

// browseMessages takes its slot itself: a search to the end may run for as long as a redrive.
func browseMessages(c *call) error {
	client, err := c.client()
	if err != nil {
		return err
	}
	style, err := c.readStyle()
	if err != nil {
		return err
	}
	window, err := c.readWindow(style)
	if err != nil {
		return err
	}
	patience, err := c.amount("max_ms", -1)
	if err != nil {
		return err
	}
	isList, kind := window.TakesAllLive(), costly
	if !isList && (patience < 0 || patience > maxCostlySearch.Milliseconds()) {
		kind = lengthy
	}
	if err := awaitSlot(c.r.Context(), c.slots()[kind]); err != nil {
		return err
	}
	defer c.slots()[kind].Release(1)

	var stopAt time.Time
	if patience >= 0 {
		stopAt = time.Now().Add(time.Duration(min(patience, math.MaxInt32)) * time.Millisecond)
	}
	restoreDeadline := c.liftDeadline()
	page, err := client.Browse(c.r.Context(), c.params["queue"], window, stopAt)
	restoreDeadline()
	if err != nil {
		return explainCancel(err)
	}
	if rest := page.Rest; rest != nil {
		c.w.Header().Set(mgmtapi.ScannedHeader, strconv.FormatInt(rest.From.Scanned, 10))
		if !rest.From.Done {
			c.w.Header().Set(mgmtapi.CursorHeader, encodeToken(rest))
		}
	}
	// Without details nothing would tell a waiting message from a ready one, so the filter has no states then.
	withDetails := window.Live != 0 || !isList
	views := []json.RawMessage{}
	// A search shows all that it has found, or its cursor would leave some out.
	for i, size := 0, 0; i < len(page.Browsed) && (size < maxGetBytes || !isList); i++ {
		view := style.viewBrowsed(&page.Browsed[i], withDetails)
		if !isList {
			view.MessageCount = nil
		}
		encoded, _ := json.Marshal(view) // all of its types always encode
		views, size = append(views, encoded), size+len(encoded)
	}
	return c.send(http.StatusOK, views)
}

func (c *call) readStyle() (payloadStyle, error) {
	truncate, err := c.amount("truncate", math.MaxInt64)
	style := payloadStyle{Encoding: cmp.Or(c.query.Get("encoding"), "auto"), Truncate: new(definitions.Int(truncate))}
	return style, cmp.Or(err, style.check())
}

func (c *call) readWindow(style payloadStyle) (w queue.Window, _ error) {
	offset, badOffset := c.amount("offset", 0)
	count, badCount := c.amount("count", defaultBrowseCount)
	q := c.query
	filter, badFilter := readFilter(q.Get("state"), q.Get("since"), q.Get("until"), q.Get("search"))
	if err := cmp.Or(badOffset, badCount, badFilter); err != nil {
		return w, err
	}
	if q.Get("state") == "" && (c.flag("details") || !filter.TakesAllLive()) {
		filter.Live = lazyqueue.Ready | lazyqueue.Waiting
	}
	w = queue.Window{Filter: filter, Count: int(min(count, maxGetCount)), Bytes: maxGetBytes, Truncate: int64(*style.Truncate)}
	w.Offset = uint64(offset)
	switch {
	case q.Get("cursor") == "":
		return w, nil
	case offset > 0 || filter.TakesAllLive():
		return w, badRequest("a cursor goes with the filter of the search that gave it, and with no offset")
	}
	return w, decodeToken("cursor", q.Get("cursor"), &w.Cursor)
}

// getMessage shows one message, as a browse with details would.
func getMessage(c *call) error {
	style, err := c.readStyle()
	if err != nil {
		return err
	}
	found, err := c.fetchMessage(int64(*style.Truncate))
	if err != nil {
		return err
	}
	view := style.viewBrowsed(found, true)
	view.MessageCount = nil
	return c.send(http.StatusOK, view)
}

// getMessageBody never gives the message's own content type, which could make a publisher's page one of this site.
func getMessageBody(c *call) error {
	found, err := c.fetchMessage(math.MaxInt64)
	if err != nil {
		return err
	}
	header := c.w.Header()
	header.Set("Content-Type", "application/octet-stream")
	header.Set("Content-Disposition", `attachment; filename="message-`+found.ID.String()+`.bin"`)
	header.Set("Content-Length", strconv.Itoa(len(found.Body)))
	_, _ = c.w.Write(found.Body) // there is no one left to tell
	return nil
}

func (c *call) fetchMessage(truncate int64) (*queue.Browsed, error) {
	client, err := c.client()
	if err != nil {
		return nil, err
	}
	id, err := readMessageID(c.params["id"])
	if err != nil {
		return nil, err
	}
	return client.Message(c.r.Context(), c.params["queue"], id, truncate)
}

func (s payloadStyle) viewBrowsed(b *queue.Browsed, withDetails bool) browsedView {
	d := lazyqueue.Delivery{Route: b.Route, Props: b.Props, Body: b.Body, Redelivered: b.Redelivered, Attempts: b.Attempts}
	view := browsedView{messageView: s.view(&d, b.Size, withDetails)}
	view.MessageCount = &b.Remaining
	if !withDetails {
		return view
	}
	var m message.Message
	m.Load(&codec.Message{Route: b.Route, Props: b.Props})
	view.ID, view.LastDeath, view.FirstDeath = b.ID.String(), viewDeath(m.LastDeath()), viewDeath(m.FirstDeath())
	view.ArrivedAt, view.RetryAt, view.EndedAt = instantOf(b.Arrived), instantOf(b.RetryAt), instantOf(b.Ending.Time)
	view.State = b.State()
	return view
}
