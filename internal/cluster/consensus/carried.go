package consensus

import (
	"errors"
	"fmt"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/store"
)

// An entry is one message of the log's stream, with its type as the route and its
// data as the body. The messages that it carries are cut out of that data, and are
// written once for two streams: the machine's, where they wait hidden for the entry
// to be applied, and the log's own, which keeps them for a member that is behind
// even after the machine has settled them. What is left is the entry's outline:
//
//	route: type u8 | the seq of its first message in the log's stream of them
//	body:  the data around the messages, as one byte string more than there are messages

// Carrier is a Machine whose entries carry messages for streams that hide their
// appends. The log appends an entry's messages when it stores the entry, so that
// Apply has only to reveal them. The hidden messages are always exactly those of
// the entries that have not been applied, in order.
type Carrier interface {
	Machine
	// Streams returns the streams that messages go to.
	Streams() []*store.Stream
	// EachMessage passes visit the messages in an entry's data, up to anything that Apply would refuse.
	EachMessage(data []byte, visit func(*Carried))
}

// Carried is a message in an entry. It is valid during the visit.
type Carried struct {
	codec.Message
	Stream *store.Stream
	Time   int64 // in Unix ms
	// From and To bound what codec.AppendMessage makes of it, in the entry's data.
	From, To int
}

// entryWriter adds entries to a batch.
type entryWriter struct {
	log   *raftLog
	batch *store.Batch
	next  uint64 // the seq of the next carried message

	// Of the entry in hand:
	data      []byte
	outline   []byte // its route, and then its body
	routeSize int
	cutUpTo   int
}

func (l *raftLog) newEntryWriter(b *store.Batch) *entryWriter {
	return &entryWriter{log: l, batch: b, next: l.carriedEnd()}
}

func (l *raftLog) carriedEnd() uint64 {
	if l.carried == nil {
		return 0
	}
	return l.carried.Tail().End
}

func (w *entryWriter) write(e *pb.Entry) {
	m, first := codec.Message{Body: e.GetData(), TTL: codec.NoTTL}, w.next
	if data, _, isProposal := cutTag(e); isProposal && w.log.carrier != nil {
		w.data, w.outline, w.cutUpTo = m.Body, nil, 0
		w.log.carrier.EachMessage(data, w.cutOut)
	}
	switch {
	case w.next > first:
		outline := codec.AppendBytes(w.outline, w.data[w.cutUpTo:])
		m.Route, m.Body = outline[:w.routeSize], outline[w.routeSize:]
	case e.GetType() != pb.EntryNormal:
		m.Route = []byte{byte(e.GetType())}
	}
	w.batch.Append([]*store.Stream{w.log.stream}, &m)
}

func (w *entryWriter) cutOut(c *Carried) {
	l := w.log
	if l.carried == nil {
		l.carried = l.host.store.NewStream(true)
		l.Carried = l.carried.ID()
		w.batch.Create(l.carried)
		l.saveRecord(w.batch)
	}
	if w.outline == nil {
		const usualSize = 128
		w.outline = codec.AppendUvarints(append(make([]byte, 0, usualSize), byte(pb.EntryNormal)), w.next)
		w.routeSize = len(w.outline)
	}
	w.outline, w.cutUpTo = codec.AppendBytes(w.outline, w.data[w.cutUpTo:c.From]), c.To
	w.batch.AppendAt([]*store.Stream{c.Stream, l.carried}, &c.Message, c.Time)
	w.next++
}

// entryReader reads entries back. It waits for the disk if it has to, and must be closed.
type entryReader struct {
	log              *raftLog
	entries, carried *store.Reader
}

func (l *raftLog) newEntryReader() *entryReader {
	return &entryReader{log: l, entries: store.NewReader(), carried: store.NewReader()}
}

func (r *entryReader) close() {
	r.entries.Close()
	r.carried.Close()
}

func (r *entryReader) read(index uint64) *pb.Entry {
	l := r.log
	e := &pb.Entry{Index: new(index), Term: new(l.Terms[l.termAt(index)].Term)}
	m, err := r.entries.Read(l.stream, l.slot(index).seq)
	switch {
	case err != nil:
	case len(m.Route) > 1:
		e.Data, err = r.fillIn(m.Route[1:], m.Body)
	default:
		e.Data = slices.Clone(m.Body)
	}
	switch {
	case errors.Is(err, store.ErrClosed) || err != nil && l.host.store.Err() != nil:
		panic(fault{ErrStopped})
	case err != nil:
		panic(fault{fmt.Errorf("%w: entry %d: %w", ErrDamaged, index, err)})
	}
	if len(m.Route) > 0 && pb.EntryType(m.Route[0]) != pb.EntryNormal {
		e.Type = pb.EntryType(m.Route[0]).Enum()
	}
	return e
}

// fillIn returns the data of an entry that was stored as an outline.
func (r *entryReader) fillIn(firstSeq, outline []byte) ([]byte, error) {
	route, around := codec.NewDecoder(firstSeq), codec.NewDecoder(outline)
	seq := route.Uvarint()
	if !route.Complete() || r.log.carried == nil {
		return nil, codec.ErrMalformed
	}
	data := slices.Clone(around.Bytes())
	for ; around.More(); seq++ {
		m, err := r.carried.Read(r.log.carried, seq)
		if err != nil {
			return nil, err
		}
		next := around.Bytes()
		data = slices.Grow(data, codec.MessageSize(&m.Message)+len(next))
		data = append(codec.AppendMessage(data, &m.Message), next...)
	}
	return data, around.Err()
}

// rewriteUnapplied stores the unapplied entries anew if a start finds some of their messages
// missing from the machine's streams. Format 1 kept them in the entries, and an older release
// stops looking for them at the first operation that it does not know.
func (l *raftLog) rewriteUnapplied() {
	if l.carrier == nil {
		return
	}
	carried := map[*store.Stream]uint64{}
	for index := l.applied; index < l.last(); index++ {
		if data, _, isProposal := cutTag(l.between(index, index+1)[0]); isProposal {
			l.carrier.EachMessage(data, func(c *Carried) { carried[c.Stream]++ })
		}
	}
	if l.hidesAll(carried) {
		return
	}
	var b store.Batch
	l.append(&b, l.between(l.applied, l.last()))
	b.RideAlong() // until this is durable, the entries are where they were
	l.host.store.Commit(&b)
}

// hidesAll tells whether each stream hides as many messages as the unapplied entries carry
// for it. One that hides more halts the replica: each entry would reveal an earlier one's
// messages, and the newest, though confirmed, would go with the next withdrawal.
func (l *raftLog) hidesAll(carried map[*store.Stream]uint64) bool {
	all := true
	for _, stream := range l.carrier.Streams() {
		first, end := stream.Hidden()
		if end-first > carried[stream] {
			panic(fault{fmt.Errorf("%w: stream %d hides messages that no entry carries", ErrDamaged, stream.ID())})
		}
		all = all && end-first == carried[stream]
	}
	return all
}

// makeWayFor prepares the machine's streams for entries, and returns all that must be written.
// If they replace others, the hidden messages are withdrawn, and so the unapplied entries
// that stay have to be written again too.
func (l *raftLog) makeWayFor(b *store.Batch, entries []*pb.Entry) []*pb.Entry {
	kept := entries[0].GetIndex() - 1
	if l.applied == l.last() {
		l.hidesAll(nil)
	}
	if kept == l.last() {
		return entries
	}
	for _, stream := range l.carrier.Streams() {
		b.Withdraw(stream)
	}
	return append(l.between(l.applied, kept), entries...)
}
