package dedup

import (
	"encoding/binary"
	"errors"
	"iter"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/rangeset"
	"github.com/stowmq/stowmq/internal/store"
)

const journalPrefix = "ids/"

var errNoID = errors.New("a record of the journal is not an id")

// Journal is a queue's durable ids, in the store. A queue has one at a time that
// writes. Any goroutine may call View; the rest belongs to one at a time, which
// must commit each batch before it fills another.
type Journal struct {
	store *store.Store
	key   string
	// stream is nil while there is none.
	stream  atomic.Pointer[store.Stream]
	end     uint64 // of the stream, with the appends that await their commit
	dropped *store.Stream
}

// OpenJournal returns the journal of the queue with an id. It reads and writes nothing.
func OpenJournal(st *store.Store, queue uint64) *Journal {
	j := &Journal{store: st, key: journalKey(queue)}
	if stream := StreamOf(st, queue); stream != nil {
		j.stream.Store(stream)
		j.end = stream.Tail().End
	}
	return j
}

// StreamOf returns the stream of a queue's journal, or nil while it has none.
func StreamOf(st store.Lookup, queue uint64) *store.Stream {
	value, _ := st.Get(journalKey(queue))
	return st.Stream(streamID(value))
}

// SetStream makes a copy of what StreamOf returned the journal of a queue that has none.
func SetStream(b *store.Batch, queue uint64, stream *store.Stream) {
	(&Journal{key: journalKey(queue)}).list(b, stream)
}

// NewJournal returns an empty journal that is no queue's until GiveTo. If a crash
// comes first, Sweep removes it.
func NewJournal(st *store.Store) *Journal {
	return &Journal{store: st, key: journalKey(rand.Uint64())} //nolint:gosec // It need only be unused.
}

func journalKey(queue uint64) string { return journalPrefix + strconv.FormatUint(queue, 10) }

// streamID reads a catalog entry. No stream has the id 0.
func streamID(value []byte) uint64 {
	if len(value) != 8 {
		return 0
	}
	return binary.BigEndian.Uint64(value)
}

func (j *Journal) list(b *store.Batch, stream *store.Stream) {
	b.Put(j.key, binary.BigEndian.AppendUint64(nil, stream.ID()))
}

// GiveTo makes the journal that of a queue, whose own must have been dropped.
func (j *Journal) GiveTo(b *store.Batch, queue uint64) {
	old := j.key
	j.key = journalKey(queue)
	if stream := j.stream.Load(); stream != nil {
		b.Delete(old)
		j.list(b, stream)
	}
}

// Append adds an id that was published at a time in Unix ms, or 0 for that of the
// commit. b refers to *id until it is committed.
func (j *Journal) Append(b *store.Batch, id *ID, time int64) {
	stream := j.stream.Load()
	if stream == nil {
		stream = j.store.NewStream(true)
		b.Create(stream)
		j.list(b, stream)
		j.stream.Store(stream)
	}
	b.AppendAt([]*store.Stream{stream}, &codec.Message{Props: id[:], TTL: codec.NoTTL}, time)
	j.end++
}

// Trim removes all but the newest keep ids.
func (j *Journal) Trim(b *store.Batch, keep uint64) {
	if j.end > keep {
		b.Settle(j.stream.Load(), 0, j.end-keep, 0)
	}
}

// Drop removes the journal's stream. Call Release once b is committed.
func (j *Journal) Drop(b *store.Batch) {
	j.dropped, j.end = j.stream.Swap(nil), 0
	if j.dropped != nil {
		b.Drop(j.dropped)
		b.Delete(j.key)
	}
}

// Release frees what Drop has removed.
func (j *Journal) Release() {
	if j.dropped != nil {
		j.dropped.Release()
		j.dropped = nil
	}
}

// Erase is Drop and Release, with a commit of its own.
func (j *Journal) Erase() {
	var b store.Batch
	j.Drop(&b)
	j.store.Commit(&b)
	j.Release()
}

// View is the ids that a journal held at one moment.
type View struct {
	stream *store.Stream
	live   rangeset.Set
}

// Record is one id in a journal.
type Record struct {
	ID   ID
	Time int64 // of its publish, in Unix ms
}

// View returns what has been committed so far.
func (j *Journal) View() View { return viewOf(j.stream.Load()) }

func viewOf(stream *store.Stream) View {
	if stream == nil {
		return View{}
	}
	return View{stream, stream.State().Live}
}

// Len returns the number of ids.
func (v View) Len() uint64 { return v.live.Len() }

// All yields the records, oldest first, and an error in place of each that cannot
// be read. It leaves out those that have been removed meanwhile, and waits for the disk.
func (v View) All() iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		reader := store.NewReader()
		defer reader.Close()
		for seqs := range v.live.All() {
			for seq := seqs.First; seq < seqs.End; seq++ {
				record, err := decode(reader.Read(v.stream, seq))
				if err != nil && v.stream.CountLive(seq, seq+1) == 0 {
					continue
				}
				if !yield(record, err) || errors.Is(err, store.ErrClosed) {
					return
				}
			}
		}
	}
}

func decode(e *store.Entry, err error) (Record, error) {
	switch {
	case err != nil:
		return Record{}, err
	case len(e.Route) > 0 || len(e.Props) != IDSize:
		return Record{}, errNoID
	}
	return Record{ID(e.Props), e.Time}, nil
}

// IsJournal tells by its contents whether a stream that nothing lists was a
// journal: any real message has a route. It waits for the disk.
func IsJournal(stream *store.Stream) bool {
	for _, err := range viewOf(stream).All() {
		return err == nil
	}
	return false
}

// Listed returns the queue and the stream that a catalog entry joins, or false
// if it is not a journal's.
func Listed(key string, value []byte) (queue, stream uint64, ok bool) {
	number, ok := strings.CutPrefix(key, journalPrefix)
	queue, err := strconv.ParseUint(number, 10, 64)
	return queue, streamID(value), ok && err == nil
}

// Sweep erases the journals of the queues that keep does not want, and returns
// the ids of the others' streams. It comes before any journal is opened.
func Sweep(st *store.Store, keep func(queue uint64) bool) (kept []uint64) {
	for key, value := range st.Catalog(journalPrefix) {
		if queue, stream, _ := Listed(key, value); keep(queue) {
			kept = append(kept, stream)
		} else {
			OpenJournal(st, queue).Erase()
		}
	}
	return kept
}

// ForgetAll erases every journal. That follows a repair, which may have given up
// messages and kept their ids, so that sending them again would not bring them back.
func ForgetAll(st *store.Store) { Sweep(st, func(uint64) bool { return false }) }
