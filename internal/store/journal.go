package store

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/retention"
	"github.com/stowmq/stowmq/internal/rangeset"
)

// A journal lists the endings of a stream's retained messages, in the order in which they
// ended. Its newest page is in memory and in checkpoints. A full one becomes a message in a
// stream of the journal's own. A page is a series of entries:
//
//	first-previous end, signed | count | body bytes | retention.Ending's code | time-previous time, signed

const (
	defaultJournalPage = 4 << 10
	// maxChapters bounds a journal's memory. Past it, chapters grow instead of their number.
	maxChapters = 1024
	// coverRanges is enough to keep messages that end late, after retries, apart from the main flow.
	coverRanges = 8
)

// Ended is consecutive messages that have had the same ending.
type Ended struct {
	First, Count uint64
	// Bytes is the size of their bodies.
	Bytes int64
	retention.Ending
}

func (e *Ended) end() uint64 { return e.First + e.Count }

// part returns some of the messages. It takes them to be of one size, in such a way that all parts add up.
func (e *Ended) part(seqs rangeset.Range) Ended {
	before := func(seq uint64) int64 { return shareOf(e.Bytes, seq-e.First, e.Count) }
	return Ended{First: seqs.First, Count: seqs.End - seqs.First, Bytes: before(seqs.End) - before(seqs.First), Ending: e.Ending}
}

// shareOf returns what part of some bytes falls to so many of all messages.
func shareOf(bytes int64, some, all uint64) int64 {
	if some >= all {
		return bytes
	}
	return int64(float64(bytes) * float64(some) / float64(all))
}

// appendAfter encodes e as the entry that follows previous.
func (e *Ended) appendAfter(b []byte, previous *Ended) []byte {
	b = codec.AppendUvarints(binary.AppendVarint(b, int64(e.First-previous.end())), e.Count, uint64(e.Bytes), e.Code())
	return binary.AppendVarint(b, e.Time-previous.Time)
}

// eachEntry passes a page's entries to visit, for as long as that returns true.
func eachEntry(page []byte, visit func(*Ended) bool) error {
	d := codec.NewDecoder(page)
	signed := func() int64 { n := d.Uvarint(); return int64(n>>1) ^ -int64(n&1) }
	for e := (Ended{}); d.More(); {
		e.First = e.end() + uint64(signed())
		e.Count, e.Bytes = d.UpTo(math.MaxUint64-e.First), d.Int64()
		var ok bool
		e.Ending, ok = retention.DecodeEnding(d.Uvarint(), e.Time+signed())
		if !ok || e.Count == 0 || d.Failed() {
			return errMalformed
		}
		if !visit(&e) {
			break
		}
	}
	return nil
}

// chapter says what some consecutive pages may hold, so that a search can pass over them.
type chapter struct {
	firstPage, endPage uint64 // seqs of the journal's stream
	earliest, latest   int64
	// cover is at most coverRanges ascending ranges, which have all the seqs that the pages name, and maybe more.
	cover []rangeset.Range
}

func (c *chapter) include(seqs rangeset.Range, earliest, latest int64) {
	if len(c.cover) == 0 {
		c.earliest, c.latest = earliest, latest
	}
	c.earliest, c.latest = min(c.earliest, earliest), max(c.latest, latest)

	to := len(c.cover)
	for to > 0 && c.cover[to-1].First > seqs.End {
		to--
	}
	from := to
	for ; from > 0 && c.cover[from-1].End >= seqs.First; from-- {
		seqs = rangeset.Range{First: min(seqs.First, c.cover[from-1].First), End: max(seqs.End, c.cover[from-1].End)}
	}
	c.cover = slices.Replace(c.cover, from, to, seqs)
	if len(c.cover) > coverRanges {
		i := leastOf(len(c.cover)-1, func(i int) uint64 { return c.cover[i+1].First - c.cover[i].End })
		c.cover[i].End = c.cover[i+1].End
		c.cover = slices.Delete(c.cover, i+1, i+2)
	}
}

// leastOf returns the number under n that has the least cost.
func leastOf(n int, cost func(int) uint64) (best int) {
	for i := 1; i < n; i++ {
		if cost(i) < cost(best) {
			best = i
		}
	}
	return best
}

// firstWithin returns the least seq from first up to end that the chapter may have.
func (c *chapter) firstWithin(first, end uint64) (uint64, bool) {
	for _, seqs := range c.cover {
		if seq := max(first, seqs.First); seq < min(end, seqs.End) {
			return seq, true
		}
	}
	return 0, false
}

// journal is guarded like the stream whose endings it has.
type journal struct {
	pages    *Stream   // nil until one is full
	chapters []chapter // of those pages. Their covers never change, so a view may share them.

	// The open page is encoded up to its entry previous. Its last entry can still grow, and has no Count if there is none.
	encoded        []byte
	previous, last Ended
	open           chapter
}

func (j *journal) add(e Ended) {
	j.open.include(rangeset.Range{First: e.First, End: e.end()}, e.Time, e.Time)
	if j.last.Count > 0 && j.last.end() == e.First && j.last.Ending == e.Ending {
		j.last.Count += e.Count
		j.last.Bytes += e.Bytes
		return
	}
	if j.last.Count > 0 {
		j.encoded, j.previous = j.last.appendAfter(j.encoded, &j.previous), j.last
	}
	j.last = e
}

// openPage returns a copy of the open page.
func (j *journal) openPage() []byte {
	if j.last.Count == 0 {
		return nil
	}
	return j.last.appendAfter(slices.Clip(j.encoded), &j.previous)
}

// turnPage notes that the open page has become a message of j.pages.
func (j *journal) turnPage(seq uint64) {
	j.open.firstPage, j.open.endPage = seq, seq+1
	*j = journal{pages: j.pages, chapters: append(j.chapters, j.open), encoded: j.encoded[:0]}
	if len(j.chapters) <= maxChapters {
		return
	}
	i := leastOf(len(j.chapters)-1, func(i int) uint64 { return j.chapters[i+1].endPage - j.chapters[i].firstPage })
	merged, next := &j.chapters[i], &j.chapters[i+1]
	merged.cover, merged.endPage = slices.Clone(merged.cover), next.endPage
	for _, seqs := range next.cover {
		merged.include(seqs, next.earliest, next.latest)
	}
	j.chapters = slices.Delete(j.chapters, i+1, i+2)
}

// dropSettledPages needs the log lock, under which j.pages may be read.
func (j *journal) dropSettledPages() {
	if j.pages == nil {
		return
	}
	first, ok := j.pages.kept.First()
	j.chapters = slices.DeleteFunc(j.chapters, func(c chapter) bool { return !ok || c.endPage <= first })
	if len(j.chapters) > 0 {
		j.chapters[0].firstPage = max(j.chapters[0].firstPage, first)
	}
}

// append encodes
//
//	the id of the stream of pages, or 0 | chapter count | chapters | length of the open page | that page
//	chapter: first page | page count | earliest time | latest time | range count | ranges
func (j *journal) append(b []byte) []byte {
	var id uint64
	if j.pages != nil {
		id = j.pages.id
	}
	b = codec.AppendUvarints(b, id, uint64(len(j.chapters)))
	for _, c := range j.chapters {
		b = codec.AppendUvarints(b, c.firstPage, c.endPage-c.firstPage, uint64(c.earliest), uint64(c.latest))
		b = appendRanges(b, len(c.cover), slices.Values(c.cover))
	}
	return codec.AppendBytes(b, j.openPage())
}

func (s *state) decodeJournal(d *codec.Decoder, j *journal) {
	j.pages = s.streams[d.Uvarint()]
	for range d.Count() {
		c := chapter{firstPage: d.Uvarint()}
		c.endPage, c.earliest, c.latest = d.After(c.firstPage), int64(d.Uvarint()), int64(d.Uvarint())
		decodeRanges(d, func(first, end uint64) { c.cover = append(c.cover, rangeset.Range{First: first, End: end}) })
		j.chapters = append(j.chapters, c)
	}
	if j.pages != nil {
		j.pages.isJournal = true
	} else {
		j.chapters = nil // damage may have cost the record that made the stream
	}
	if eachEntry(d.Bytes(), func(e *Ended) bool { j.add(*e); return true }) != nil {
		d.Fail()
	}
}

// stageFullPage appends the open page of st's journal to the log, if it is full.
func (s *Store) stageFullPage(st *Stream, now int64) {
	j := &st.retention.journal
	if len(j.encoded) < s.opts.journalPage || st.dropped {
		return
	}
	if j.pages == nil {
		pages := s.NewStream(st.Durable())
		pages.isJournal = true
		st.mu.Lock()
		j.pages = pages
		st.mu.Unlock()
	}
	seq := j.pages.tail.End
	// This asks for no sync of its own: the settles that filled the page ride along, and so does it.
	s.stageAppends([]*Stream{j.pages}, []codec.Message{{Body: j.openPage(), TTL: codec.NoTTL}}, now)
	s.stageChange(st, &change{kind: kindPage, stream: st.id, seq: seq, count: j.pages.id})
}

// applyPage needs st.mu.
func (s *state) applyPage(j *journal, pagesID, seq uint64) bool {
	if pages := s.streams[pagesID]; pages != nil && pages != j.pages {
		pages.isJournal = true
		j.pages, j.chapters = pages, nil
	}
	if j.pages == nil {
		return false // damage has cost the record that made the stream
	}
	j.turnPage(seq)
	return true
}
