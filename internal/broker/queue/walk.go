package queue

import (
	"errors"
	"io"
	"slices"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/model/retention"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

// One step of a walk looks at no more than this.
const stepCount, stepBytes = 4096, 4 << 20

// stretchCost is what a stretch of endings without a match counts for. Each is wider than the last, but only
// within a step, so a step that ended at the first would take a long history by the narrowest.
const stretchCost = stepCount / 16

// MaxSearchBytes is the longest text of a Filter.
const MaxSearchBytes = 1024

// Filter chooses among a queue's messages. The zero value takes the ready ones.
type Filter struct {
	// Live and Outcomes are the states to take, of live messages and of retained ones.
	Live     lazyqueue.States    `json:",omitzero"`
	Outcomes []retention.Outcome `json:",omitzero"`
	// Since and Until, unless 0, bound when a live message arrived, or a retained one
	// ended. They are in Unix milliseconds, and both are included.
	Since, Until int64 `json:",omitzero"`
	// Text, unless empty, must be somewhere in the message. It is bytes, which JSON does not mend.
	Text []byte `json:",omitzero"`
	// Only, unless nil, is the one message to look at.
	Only *MessageID `json:",omitzero"`
}

// TakesAllLive tells whether the filter chooses by live states alone, so that messages can be counted unread.
func (f *Filter) TakesAllLive() bool {
	return len(f.Outcomes) == 0 && f.Since == 0 && f.Until == 0 && len(f.Text) == 0 && f.Only == nil
}

// IsValid is for a filter that a client has had in its hands.
func (f *Filter) IsValid() bool {
	return len(f.Text) <= MaxSearchBytes && len(f.Outcomes) <= len(retention.Outcomes()) &&
		!slices.ContainsFunc(f.Outcomes, func(o retention.Outcome) bool { return !slices.Contains(retention.Outcomes(), o) })
}

func (f *Filter) liveStates() lazyqueue.States {
	if f.Live == 0 && len(f.Outcomes) == 0 {
		return lazyqueue.Ready
	}
	return f.Live
}

func (f *Filter) endings() retention.Filter {
	return retention.Filter{Since: f.Since, Until: f.Until, Outcomes: f.Outcomes}
}

// Position is how far a walk has come. It means the same on every replica, so the next
// step may run on another node. The zero value is the start.
type Position struct {
	// Bookmark is among the retained messages once IsPastLive is set.
	Bookmark   lazyqueue.Bookmark `json:",omitzero"`
	IsPastLive bool               `json:",omitzero"`
	Done       bool               `json:",omitzero"`
	// Scanned counts the messages that were read, and Damaged those that could not be.
	Scanned, Damaged int64 `json:",omitzero"`
}

// Found is a message that a walk has come to. Its bytes are valid until the walk goes on.
type Found struct {
	message.Message
	Ref         lazyqueue.Ref
	Redelivered bool
	Attempts    uint32
	// Arrived is in Unix milliseconds.
	Arrived int64
	// Ending is zero unless the message is retained.
	Ending retention.Ending
}

// ID returns the message's id.
func (f *Found) ID() MessageID {
	return identify(&lazyqueue.Delivery{Ref: f.Ref, Route: f.Route, Props: f.Props, Body: f.Body}, f.Arrived)
}

// IsRetained tells whether the queue has finished with the message.
func (f *Found) IsRetained() bool { return f.Ending.Outcome != 0 }

func (f *Found) readLive(scan *lazyqueue.Scan) error {
	var d lazyqueue.Delivery
	arrived, err := scan.Next(&d)
	if err == nil {
		*f = Found{Ref: d.Ref, Redelivered: d.Redelivered, Attempts: d.Attempts, Arrived: arrived}
		f.Load(&codec.Message{Route: d.Route, Props: d.Props, Body: d.Body, TTL: codec.NoTTL})
	}
	return err
}

// Walk is one bounded step through the messages that a filter takes: the live ones in
// the order of delivery, and then the retained ones in their first order. So one that ends
// meanwhile may be found twice, but is not missed. It changes nothing, waits for the disk,
// and belongs to one goroutine.
type Walk struct {
	core   *lazyqueue.Queue
	filter Filter
	search *message.Search // nil without a text
	at     Position
	// One scan at most is open.
	live        *lazyqueue.Scan
	retained    *store.RetainedScan
	count, size int
	err         error
}

// Walk begins a step, which must be closed.
func (s *Server) Walk(f Filter, from Position) *Walk {
	w := &Walk{core: s.core, filter: f, at: from}
	if len(f.Text) > 0 {
		w.search = message.NewSearch(string(f.Text))
	}
	w.at.IsPastLive = from.IsPastLive || f.liveStates() == 0
	w.open()
	return w
}

func (w *Walk) open() {
	from := w.at.Bookmark
	if from == nil && w.filter.Only != nil {
		from = w.filter.Only.Place().Bookmark()
	}
	switch {
	case w.at.Done:
	case !w.at.IsPastLive:
		w.live = w.core.ScanStates(from, w.filter.liveStates())
	case len(w.filter.Outcomes) == 0:
		w.at.Done = true
	default:
		streams := w.core.Streams()
		if from != nil { // which comes from a client, and may have any number of lanes
			from = append(from[:len(from):len(from)], make(lazyqueue.Bookmark, len(streams))...)[:len(streams)]
		}
		w.retained = store.ScanRetained(streams, w.filter.endings(), from)
	}
}

// Close lets go of the last message, and returns where the next step begins.
func (w *Walk) Close() Position {
	if w.live != nil {
		w.at.Bookmark, w.at.Damaged = w.live.Bookmark(), w.at.Damaged+w.live.Damaged
		w.live.Close()
	}
	if w.retained != nil {
		w.at.Bookmark, w.at.Damaged = w.retained.Bookmark(), w.at.Damaged+w.retained.Damaged
		w.retained.Close()
	}
	w.live, w.retained = nil, nil
	return w.at
}

// Next fills in f. It returns false at the end of the step or of the walk, and at an error.
func (w *Walk) Next(f *Found) bool {
	for w.err == nil && !w.at.Done && w.count < stepCount && w.size < stepBytes {
		isRead, err := w.read(f)
		switch {
		case errors.Is(err, io.EOF):
			w.Close()
			w.at.Bookmark, w.at.Done, w.at.IsPastLive = nil, w.at.IsPastLive, true
			w.open()
		case !isRead:
			w.err, w.count = err, w.count+stretchCost
		default:
			w.count, w.size, w.at.Scanned = w.count+1, w.size+len(f.Props)+len(f.Body), w.at.Scanned+1
			if w.takes(f) {
				return true
			}
		}
	}
	return false
}

// Scanned is Position.Scanned so far.
func (w *Walk) Scanned() int64 { return w.at.Scanned }

// Err returns the error that has ended the step, if one has.
func (w *Walk) Err() error { return w.err }

func (w *Walk) read(f *Found) (bool, error) {
	if w.live != nil {
		err := f.readLive(w.live)
		return err == nil, err
	}
	m, err := w.retained.Next()
	if m == nil {
		return false, err
	}
	*f = Found{Ref: lazyqueue.Place{Lane: uint16(m.Stream), Seq: m.Seq}.Ref(len(m.Body)), Arrived: m.Time, Ending: m.Ending}
	f.Load(&m.Message)
	return true, nil
}

func (w *Walk) takes(f *Found) bool {
	times := w.filter.endings()
	switch {
	case w.live != nil && !times.Overlaps(f.Arrived, f.Arrived):
		return false
	case w.filter.Only != nil && f.ID() != *w.filter.Only:
		return false
	}
	return w.search == nil || w.search.Matches(&f.Message)
}

// PinRetained returns the start of a walk through retained messages that leaves out whatever
// arrives from now on, and how many messages have the filter's times and states.
func (s *Server) PinRetained(f Filter) (Position, int64, error) {
	start := s.Walk(f, Position{}).Close()
	if f.Only != nil {
		return start, 1, nil
	}
	all, err := store.CountRetained(s.Context(), s.core.Streams(), f.endings())
	if s.Context().Err() != nil {
		err = lazyqueue.ErrDeleted
	}
	return start, all.Count, err
}
