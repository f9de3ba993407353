package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/retention"
)

// model is the plainest possible store.
type model struct {
	catalog map[string]string
	streams map[uint64]*modelStream
}

type modelStream struct {
	outlivesRestart bool
	dropped         bool
	end             uint64
	expiringEnd     uint64
	delivered       uint64
	hiding          bool
	hidden          []*modelMessage // from end on
	live            map[uint64]*modelMessage
	attempts        map[uint64]Attempts
	limits          retention.Limits
	retained        map[uint64]modelEnded
}

type modelEnded struct {
	*modelMessage
	ending retention.Ending
}

type modelMessage struct {
	codec.Message
	order uint64 // once it has been read
	time  int64
}

// durablePart returns a copy of what a restart would find.
func (m *model) durablePart() *model {
	part := &model{catalog: maps.Clone(m.catalog), streams: map[uint64]*modelStream{}}
	for id, st := range m.streams {
		if st.outlivesRestart {
			c := *st
			c.live, c.attempts, c.delivered = maps.Clone(st.live), maps.Clone(st.attempts), min(st.delivered, st.end)
			c.hidden, c.retained = slices.Clone(st.hidden), maps.Clone(st.retained)
			part.streams[id] = &c
		}
	}
	return part
}

func (st *modelStream) append(m *modelMessage) {
	st.hidden = append(st.hidden, m)
	if m.TTL != codec.NoTTL {
		st.expiringEnd = st.end + uint64(len(st.hidden))
	}
	if !st.hiding {
		st.reveal(1)
	}
}

// reveal returns the size of the bodies.
func (st *modelStream) reveal(count int) (bodyBytes int64) {
	for _, m := range st.hidden[:count] {
		st.live[st.end] = m
		st.end++
		bodyBytes += int64(len(m.Body))
	}
	st.hidden = st.hidden[count:]
	return bodyBytes
}

func (st *modelStream) setHiding(hiding bool) {
	st.hiding = hiding
	if !hiding {
		st.reveal(len(st.hidden))
	}
}

func (st *modelStream) liveSeqs() []uint64 { return slices.Sorted(maps.Keys(st.live)) }

// differs says how a recovered store differs from the model, apart from the messages' contents.
func (m *model) differs(s *Store) error {
	catalog := map[string]string{}
	for key, value := range s.Catalog("") {
		catalog[key] = string(value)
	}
	if !maps.Equal(catalog, m.catalog) {
		return fmt.Errorf("catalog is %v, not %v", catalog, m.catalog)
	}
	streams := s.Streams()
	if len(streams) != len(m.streams) {
		return fmt.Errorf("%d streams, not %d", len(streams), len(m.streams))
	}
	for _, st := range streams {
		want := m.streams[st.ID()]
		if want == nil {
			return fmt.Errorf("stream %d should not exist", st.ID())
		}
		if err := want.differs(st); err != nil {
			return err
		}
	}
	return nil
}

func (st *modelStream) differs(actual *Stream) error {
	got := actual.State()
	var live []uint64
	for seqs := range got.Live.All() {
		for seq := seqs.First; seq < seqs.End; seq++ {
			live = append(live, seq)
		}
	}
	var liveBytes int64
	for _, m := range st.live {
		liveBytes += int64(len(m.Body))
	}
	if first, end := actual.Hidden(); first != st.end || end-first != uint64(len(st.hidden)) || st.hiding != (actual.hidden != nil) {
		return fmt.Errorf("stream %d hides %d to %d, not %d from %d on", actual.ID(), first, end, len(st.hidden), st.end)
	}
	if got.Tail.End != st.end || got.Tail.ExpiringEnd != min(st.expiringEnd, st.end) || got.Delivered != st.delivered ||
		got.LiveBytes != liveBytes || !slices.Equal(live, st.liveSeqs()) || !maps.Equal(got.Attempts, st.attempts) {
		return fmt.Errorf("stream %d has live %v in %+v, not %v (%d bytes) in %+v",
			actual.ID(), live, got, st.liveSeqs(), liveBytes, st)
	}
	var retained Retained
	for _, m := range st.retained {
		retained.Add(Retained{Count: 1, Bytes: int64(len(m.Body)), Oldest: m.ending.Time})
	}
	count, _ := actual.Backlog()
	if actual.Retained() != retained || actual.Retention() != st.limits || count != uint64(len(st.live)) {
		return fmt.Errorf("stream %d retains %+v within %+v, not %+v within %+v", actual.ID(), actual.Retained(), actual.Retention(), retained, st.limits)
	}
	return nil
}

// checkRetained scans the retained messages that have ended since a time, and looks each one up.
func (st *modelStream) checkRetained(actual *Stream, since int64) error {
	scan := ScanRetained([]*Stream{actual}, retention.Filter{Since: since}, nil)
	defer scan.Close()
	seqs := slices.DeleteFunc(slices.Sorted(maps.Keys(st.retained)), func(seq uint64) bool { return st.retained[seq].ending.Time < since })
	for {
		m, err := scan.Next()
		switch {
		case errors.Is(err, io.EOF) && len(seqs) == 0:
			return nil
		case err != nil:
			return fmt.Errorf("stream %d, with the retained seqs %v to go: %w", actual.ID(), seqs, err)
		case m == nil:
			continue
		}
		want := st.retained[m.Seq]
		if len(seqs) == 0 || m.Seq != seqs[0] || m.Ending != want.ending || !bytes.Equal(m.Body, want.Body) || !bytes.Equal(m.Route, want.Route) {
			return fmt.Errorf("stream %d has retained seq %d as %+v, where %v were left", actual.ID(), m.Seq, m.Ending, seqs)
		}
		if ending, err := actual.EndingOf(m.Seq); ending != want.ending {
			return errors.Join(fmt.Errorf("stream %d, seq %d has ended as %+v, not %+v", actual.ID(), m.Seq, ending, want.ending), err)
		}
		seqs = seqs[1:]
	}
}

// checkMessages reads the given live seqs.
func (st *modelStream) checkMessages(c *Cursor, actual *Stream, seqs []uint64) error {
	var lastOrder uint64
	for _, seq := range seqs {
		e, err := read(c, actual, seq)
		if err != nil {
			return fmt.Errorf("stream %d, seq %d: %w", actual.ID(), seq, err)
		}
		want := st.live[seq]
		if want.order == 0 {
			want.order, want.time = e.Order, e.Time
		}
		if !bytes.Equal(e.Route, want.Route) || !bytes.Equal(e.Props, want.Props) || !bytes.Equal(e.Body, want.Body) ||
			e.TTL != want.TTL || e.Order != want.order || e.Time != want.time || e.Order < lastOrder {
			return fmt.Errorf("stream %d, seq %d: got message %s of order %d, not %s of order %d",
				actual.ID(), seq, e.Route, e.Order, want.Route, want.order)
		}
		lastOrder = e.Order
	}
	return nil
}
