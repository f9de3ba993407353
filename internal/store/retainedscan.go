package store

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/stowmq/stowmq/internal/model/retention"
	"github.com/stowmq/stowmq/internal/rangeset"
)

const (
	// A scan sorts the endings of one window of seqs at a time. Each is twice as wide as the one
	// before, so that a short scan reads little and a long one reads few pages twice.
	firstWindow = 512
	// widestWindows bounds those of all its streams together.
	widestWindows = 128 << 10
)

// RetainedMessage is one that a scan has found.
type RetainedMessage struct {
	// Stream is an index of those that are scanned.
	Stream int
	Seq    uint64
	*Entry
	Ending retention.Ending
}

// RetainedScan reads the retained messages of some streams in the order of their arrival,
// and changes nothing. It waits for the disk, and belongs to one goroutine.
type RetainedScan struct {
	// Damaged counts the unreadable messages and pages of endings that it has passed over.
	Damaged int64

	filter  retention.Filter
	sources []retainedSource
	widest  uint64
	reading *Reader // the one that may hold a block
	found   RetainedMessage
}

type retainedSource struct {
	stream *Stream
	reader *Reader
	left   rangeset.Range
	// window has the endings that the filter takes, by seq, from left.First up to windowEnd.
	window           []Ended
	windowEnd, width uint64
	order            uint64 // of the message at left.First, or 0 if that is not known
}

// ScanRetained starts a scan of what a bookmark has left, or with nil of all that has
// arrived so far. A bookmark means the same to every replica. The scan must be closed.
func ScanRetained(streams []*Stream, filter retention.Filter, from []rangeset.Range) *RetainedScan {
	s := &RetainedScan{filter: filter, sources: make([]retainedSource, len(streams))}
	var busy uint64
	for i, st := range streams {
		s.sources[i] = retainedSource{stream: st, width: firstWindow}
		if from == nil {
			s.sources[i].left.End = st.Tail().End
		} else if i < len(from) {
			s.sources[i].left = from[i]
		}
		if st.Retained().Count > 0 {
			busy++
		}
	}
	s.widest = max(widestWindows/max(busy, 1), firstWindow)
	return s
}

// Bookmark returns what is left, stream by stream.
func (s *RetainedScan) Bookmark() []rangeset.Range {
	left := make([]rangeset.Range, len(s.sources))
	for i := range s.sources {
		left[i] = s.sources[i].left
	}
	return left
}

// Close lets go of the last message.
func (s *RetainedScan) Close() {
	if s.reading != nil {
		s.reading.Close()
	}
}

// Next returns the next message, which is valid until the next call, or io.EOF at the end. After a
// stretch with nothing to return, it returns nil and no error, so that the caller can stop.
func (s *RetainedScan) Next() (*RetainedMessage, error) {
	next := -1
	for i := range s.sources {
		source := &s.sources[i]
		if len(source.window) == 0 && source.left.First < source.left.End {
			if err := s.loadWindow(source); err != nil {
				return nil, err
			}
			if len(source.window) == 0 && source.left.First < source.left.End {
				return nil, nil
			}
		}
		if len(source.window) > 0 && (next < 0 || s.orderOf(source) < s.orderOf(&s.sources[next])) {
			next = i
		}
	}
	if next < 0 {
		return nil, io.EOF
	}

	source := &s.sources[next]
	entry, err := s.read(source)
	switch {
	case isDamage(err):
		s.Damaged++
	case err != nil && !errors.Is(err, ErrGone):
		return nil, err
	}
	s.found = RetainedMessage{Stream: next, Seq: source.left.First, Entry: entry, Ending: source.window[0].Ending}
	source.moveTo(source.left.First + 1)
	if entry == nil {
		return nil, nil
	}
	return &s.found, nil
}

func (s *RetainedScan) loadWindow(source *retainedSource) error {
	first := source.stream.firstRetained(source.left, &s.filter)
	source.windowEnd = first + min(source.width, source.left.End-first)
	source.width = min(2*source.width, s.widest)

	s.Close() // a page does not load while a large block is held
	view := source.stream.endings(first, source.windowEnd, s.filter)
	var window []Ended
	if err := view.Each(func(e Ended) bool { window = append(window, e); return true }); err != nil {
		return err
	}
	s.Damaged += view.Damaged
	slices.SortFunc(window, func(a, b Ended) int { return cmp.Compare(a.First, b.First) })
	source.window = window
	source.moveTo(first)
	return nil
}

// moveTo makes the first message of the window from a seq on the next one.
func (source *retainedSource) moveTo(seq uint64) {
	for len(source.window) > 0 && source.window[0].end() <= seq {
		source.window = source.window[1:]
	}
	source.left.First, source.order = source.windowEnd, 0
	if len(source.window) > 0 {
		source.left.First = max(seq, source.window[0].First)
	}
}

// orderOf puts a message that cannot be read first, which gets it out of the way.
func (s *RetainedScan) orderOf(source *retainedSource) uint64 {
	if source.order == 0 {
		if entry, err := s.read(source); err == nil {
			source.order = entry.Order
		}
	}
	return source.order
}

func (s *RetainedScan) read(source *retainedSource) (*Entry, error) {
	if source.reader == nil {
		source.reader = NewReader()
	}
	if s.reading != source.reader {
		s.Close() // a large block does not load while others are held
		s.reading = source.reader
	}
	return source.reader.Read(source.stream, source.left.First)
}

// firstRetained returns the least of some seqs that may be retained and within a filter's times, or else their end.
func (st *Stream) firstRetained(within rangeset.Range, filter *retention.Filter) uint64 {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.retention == nil {
		return within.End
	}
	least := within.End
	consider := func(c *chapter) {
		if seq, ok := c.firstWithin(within.First, least); ok && filter.Overlaps(c.earliest, c.latest) {
			least = seq
		}
	}
	j := &st.retention.journal
	for i := range j.chapters {
		consider(&j.chapters[i])
	}
	consider(&j.open)
	for seqs := range st.retention.seqs.Within(least, within.End) {
		return seqs.First
	}
	return within.End
}

// CountRetained describes the retained messages of some streams that a filter takes.
// It waits for the disk, but reads only their endings.
func CountRetained(ctx context.Context, streams []*Stream, filter retention.Filter) (total Retained, err error) {
	for _, st := range streams {
		err := st.endings(0, math.MaxUint64, filter).Each(func(e Ended) bool {
			total.Add(Retained{Count: int64(e.Count), Bytes: e.Bytes, Oldest: e.Time})
			return ctx.Err() == nil
		})
		if err != nil {
			return total, err
		}
	}
	return total, ctx.Err()
}
