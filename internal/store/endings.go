package store

import (
	"errors"
	"math"
	"slices"

	"github.com/stowmq/stowmq/internal/model/retention"
	"github.com/stowmq/stowmq/internal/rangeset"
	"github.com/stowmq/stowmq/wal"
)

// Endings is a view of a stream's journal as it was at one instant. It belongs to one goroutine at a time.
type Endings struct {
	// Seqs are the retained messages that the view is about.
	Seqs rangeset.Set
	// Limits are those of the stream, if there are any Seqs.
	Limits retention.Limits
	// Damaged counts the pages that could not be read, whose endings have been left out.
	Damaged int64

	filter   retention.Filter
	pages    *Stream
	chapters []chapter
	openPage []byte
	open     chapter
	// page is the one being read. Those before it are done with.
	page uint64
}

// Endings returns a view of all of the stream's retained messages. It reads nothing.
func (st *Stream) Endings() *Endings { return st.endings(0, math.MaxUint64, retention.Filter{}) }

// endings returns a view of the seqs from first up to end that a filter takes.
func (st *Stream) endings(first, end uint64, filter retention.Filter) *Endings {
	st.mu.Lock()
	defer st.mu.Unlock()
	v := &Endings{filter: filter, Seqs: *clip(st.retained(), first, end)}
	if v.Seqs.Len() == 0 {
		return v
	}
	isWanted := func(c *chapter) bool {
		_, ok := c.firstWithin(first, end)
		return ok && filter.Overlaps(c.earliest, c.latest)
	}
	j := &st.retention.journal
	v.pages, v.Limits = j.pages, st.retention.limits
	for i := range j.chapters {
		if isWanted(&j.chapters[i]) {
			v.chapters = append(v.chapters, j.chapters[i])
		}
	}
	if isWanted(&j.open) {
		v.openPage, v.open.cover = j.openPage(), slices.Clone(j.open.cover)
	}
	return v
}

// Each passes the endings to visit in the order in which they happened, for as long as that
// returns true. It waits for the disk, and may leave out messages that have been forgotten since.
func (v *Endings) Each(visit func(Ended) bool) error {
	goOn := true
	read := func(page []byte) {
		err := eachEntry(page, func(e *Ended) bool {
			if v.filter.Takes(e.Ending) {
				for seqs := range v.Seqs.Within(e.First, e.end()) {
					goOn = goOn && visit(e.part(seqs))
				}
			}
			return goOn
		})
		if err != nil {
			v.Damaged++
		}
	}
	reader := NewReader()
	defer reader.Close()
	for _, c := range v.chapters {
		for v.page = c.firstPage; v.page < c.endPage; v.page++ {
			switch page, err := reader.Read(v.pages, v.page); {
			case err == nil:
				read(page.Body)
			case isDamage(err):
				v.Damaged++
			case !errors.Is(err, ErrGone):
				return err
			}
			if !goOn {
				return nil
			}
		}
	}
	read(v.openPage)
	return nil
}

func isDamage(err error) bool {
	_, is := errors.AsType[*DamageError](err)
	return is
}

// EndingOf returns how a retained message has ended, or else ErrGone. It waits for the disk.
func (st *Stream) EndingOf(seq uint64) (ending retention.Ending, err error) {
	v := st.endings(seq, seq+1, retention.Filter{})
	err = v.Each(func(e Ended) bool {
		ending = e.Ending
		return false
	})
	switch {
	case err != nil || ending.Outcome != 0:
		return ending, err
	case v.Damaged > 0:
		return ending, errors.Join(ErrGone, wal.ErrDamaged)
	}
	return ending, ErrGone
}
