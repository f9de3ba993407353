package queue

import (
	"bytes"
	"cmp"
	"errors"
	"io"

	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/model/retention"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

// Window is a part of the messages that a filter takes, in the order of a Walk.
type Window struct {
	Filter
	Cursor
	// It ends with the message that takes it to Count, or to Bytes.
	Count, Bytes int
	// Truncate is how much of each body is wanted.
	Truncate int64
}

// Cursor is where a window begins.
type Cursor struct {
	From Position `json:",omitzero"`
	// Offset is how many to skip from there.
	Offset uint64
}

// Page is what one step has found of a window.
type Page struct {
	Browsed []Browsed `json:",omitempty"`
	// Rest is where it goes on. It is nil for a filter that TakesAllLive, which needs one step only.
	Rest *Cursor `json:",omitempty"`
}

// Browsed is a copy of a message, as a get would show it.
type Browsed struct {
	ID                 MessageID
	Route, Props, Body []byte
	// Size is that of the whole body.
	Size        int
	Redelivered bool
	Attempts    uint32
	// Remaining is how many are behind it, under a filter that TakesAllLive.
	Remaining int64
	// Arrived is in Unix milliseconds, and so is RetryAt, which is 0 unless the message waits.
	Arrived, RetryAt int64            `json:",omitzero"`
	IsUnacked        bool             `json:",omitzero"`
	Ending           retention.Ending `json:",omitzero"`
}

// The names of the states in which users see a live message. One that has ended goes by its retention.Outcome.
const (
	StateReady   = "ready"
	StateUnacked = "unacked"
	StateWaiting = "waiting"
)

// State returns the name of the message's state.
func (b *Browsed) State() string {
	switch {
	case b.Ending.Outcome != 0:
		return b.Ending.Outcome.String()
	case b.IsUnacked:
		return StateUnacked
	case b.RetryAt != 0:
		return StateWaiting
	}
	return StateReady
}

// Browse takes one step through a window. It has no effect on the messages or on the queue.
func (s *Server) Browse(w Window) (page Page, err error) {
	if w.TakesAllLive() {
		return s.list(w)
	}
	walk := s.Walk(w.Filter, w.From)
	var f Found
	for size := 0; len(page.Browsed) < w.Count && size < w.Bytes && walk.Next(&f); {
		if w.Offset > 0 {
			w.Offset--
			continue
		}
		size += page.add(s.show(&f, w.Truncate))
	}
	page.Rest = &Cursor{walk.Close(), w.Offset}
	return page, walk.Err()
}

// list skips without reading, and shows all that it reads, so the window bounds its work.
func (s *Server) list(w Window) (page Page, err error) {
	scan := s.core.ScanStates(nil, w.liveStates())
	defer scan.Close()
	if err := scan.Skip(w.Offset); err != nil {
		return page, err
	}
	var f Found
	for size := 0; len(page.Browsed) < w.Count && size < w.Bytes; {
		err := f.readLive(scan)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return page, err
		}
		b := s.show(&f, w.Truncate)
		b.Remaining = max(scan.Ready+scan.Waiting-int64(w.Offset)-int64(len(page.Browsed))-1, 0)
		size += page.add(b)
	}
	return page, nil
}

// add returns the message's weight.
func (p *Page) add(b Browsed) int {
	p.Browsed = append(p.Browsed, b)
	return b.Weight()
}

// Weight returns what the message counts for against Window.Bytes.
func (b *Browsed) Weight() int { return len(b.Props) + len(b.Body) }

func (s *Server) show(f *Found, truncate int64) Browsed {
	b := Browsed{
		ID:    f.ID(),
		Route: bytes.Clone(message.PublicRoute(f.Route)), Props: bytes.Clone(f.Props), Body: bytes.Clone(f.Body[:min(int64(len(f.Body)), truncate)]),
		Size: len(f.Body), Redelivered: f.Redelivered, Attempts: f.Attempts, Arrived: f.Arrived, Ending: f.Ending,
	}
	if !f.IsRetained() {
		b.RetryAt = s.core.StandingOf(f.Ref.Place()).Due
	}
	return b
}

// Show returns one message in whatever state, or nil if the queue neither has nor retains it.
func (s *Server) Show(id MessageID, truncate int64) (shown *Browsed, err error) {
	err = s.Visit(id, func(f *Found, isUnacked bool) error {
		shown = new(s.show(f, truncate))
		shown.IsUnacked = isUnacked
		return nil
	})
	return shown, err
}

// Visit passes visit the message with an id, if the queue has or retains it. One that is
// on its way out, as a dead letter is, counts as unacked.
func (s *Server) Visit(id MessageID, visit func(f *Found, isUnacked bool) error) error {
	var f Found
	among := func(states Filter) (isFound bool, err error) {
		states.Only = &id
		walk := s.Walk(states, Position{})
		defer walk.Close()
		if walk.Next(&f) {
			return true, visit(&f, false)
		}
		return false, walk.Err()
	}
	// In the order of a message's life, so that one which moves on meanwhile is not missed.
	isFound, err := among(Filter{Live: lazyqueue.Ready | lazyqueue.Waiting})
	if isFound || err != nil {
		return err
	}
	reader := store.NewReader()
	defer reader.Close()
	if s.readUnsettled(reader, id, &f) {
		return visit(&f, true)
	}
	_, err = among(Filter{Outcomes: retention.Outcomes()})
	return err
}

func (s *Server) readUnsettled(reader *store.Reader, id MessageID, f *Found) bool {
	p, streams := id.Place(), s.core.Streams()
	if int(p.Lane) >= len(streams) || streams[p.Lane].CountLive(p.Seq, p.Seq+1) == 0 {
		return false
	}
	entry, err := reader.Read(streams[p.Lane], p.Seq)
	if err != nil {
		return false
	}
	*f = Found{Ref: p.Ref(len(entry.Body)), Arrived: entry.Time}
	f.Load(&entry.Message)
	return f.ID() == id
}

// Remove durably takes a ready or waiting message out of the queue. It returns
// false if a consumer has got to it first.
func (s *Server) Remove(ref lazyqueue.Ref) (bool, error) {
	isWithdrawn, err := s.core.Withdraw(ref)
	if !isWithdrawn {
		return false, err
	}
	var b store.Batch
	s.core.Answer(&b, nil, lazyqueue.Remove, []lazyqueue.Ref{ref})
	s.Commit(&b)
	err = s.AwaitFlush()
	if s.Context().Err() != nil { // a queue that is being replicated has ignored the commit
		err = cmp.Or(err, lazyqueue.ErrDeleted)
	}
	return err == nil, err
}
