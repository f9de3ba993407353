package replica

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"

	"github.com/stowmq/stowmq/internal/cluster/consensus"
	"github.com/stowmq/stowmq/internal/cluster/peer"
	"github.com/stowmq/stowmq/internal/rangeset"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/dedup"
)

// A snapshot is frames of operations that build the streams from nothing.
// It has the messages that were live at its index, less any that are settled
// while it is sent: committed entries did that, so the receiver will too. The
// deduplication ids follow, likewise less any that are trimmed meanwhile. The
// forwarders are exactly as they were at its index. Retained messages are sent among
// the live ones, and then ended.

var errReplaced = errors.New("the queue's streams were replaced while a snapshot was sent")

func (m *machine) Snapshot() func(io.Writer) error {
	streams := m.streams.Load()
	var sources []*snapshotSource
	limits := streams.list[0].Retention()
	retains := limits.IsSet() && (*Replica)(m).mayRetain()
	for i, stream := range streams.list {
		// A priority that was never used goes unmentioned: see Config.AllKnowHighPriority.
		if state := stream.State(); i == 0 || state.Tail.End > 0 {
			s := &snapshotSource{priority: i, stream: stream, state: state, left: state.Live.Clone(), reader: store.NewReader()}
			if retains {
				s.endings = stream.Endings()
				for seqs := range s.endings.Seqs.All() {
					s.left.Add(seqs.First, seqs.End)
				}
			}
			sources = append(sources, s)
		}
	}
	ids, isClosed := streams.ids.View(), (*Replica)(m).isClosed()
	forwarded := streams.forwarders.appendAll(nil)
	return func(out io.Writer) error {
		w := snapshotWriter{out: out}
		w.frame, _ = peer.BeginFrame(nil)
		w.frame = append(w.frame, forwarded...)
		if retains {
			w.frame = appendRetain(w.frame, limits)
		}
		if isClosed {
			w.frame = appendOp(w.frame, opClose, 0)
		}
		err := w.writeAll(sources)
		if err == nil {
			err = w.writeIDs(ids)
		}
		switch {
		case streams.replaced.Load():
			return errReplaced
		case m.store.Err() != nil:
			return m.store.Err()
		case err != nil:
			return err
		}
		return w.flush(0)
	}
}

type snapshotWriter struct {
	out   io.Writer
	frame []byte
}

// snapshotSource is what is left to send of one stream.
type snapshotSource struct {
	priority  int
	stream    *store.Stream
	state     store.State
	endings   *store.Endings // nil unless the queue retains
	left      rangeset.Set
	liveBytes int64 // that have been sent
	reader    *store.Reader
	next      uint64 // the seq that the receiver would give the next message
	order     uint64 // no message that is left has a lower one
}

// writeAll merges the streams by their order in the log, so that the receiver
// too knows which of two priorities' messages was published first.
func (w *snapshotWriter) writeAll(sources []*snapshotSource) error {
	for len(sources) > 0 {
		slices.SortFunc(sources, func(a, b *snapshotSource) int { return cmp.Compare(a.order, b.order) })
		s, limit := sources[0], uint64(math.MaxUint64)
		if len(sources) > 1 {
			limit = sources[1].order
		}
		if err := w.writeUpTo(s, limit); err != nil {
			return err
		}
		if s.left.Len() > 0 {
			continue
		}
		w.frame = appendOp(w.frame, opSkip, s.priority, s.state.Tail.End)
		w.frame = appendOp(w.frame, opDelivered, s.priority, s.state.Delivered)
		sources = sources[1:]
		if s.endings != nil {
			if err := w.writeEndings(s); err != nil {
				return err
			}
		}
	}
	return nil
}

// writeUpTo sends a stream's messages as far as an order in the log.
func (w *snapshotWriter) writeUpTo(s *snapshotSource, limit uint64) error {
	defer s.reader.Close()
	for left := &s.left; left.Len() > 0; {
		seq, _ := left.First()
		e, err := s.reader.Read(s.stream, seq)
		switch {
		case errors.Is(err, store.ErrClosed):
			return err
		case err != nil && s.stream.CountLive(seq, seq+1) == 0:
			left.Remove(seq, seq+1)
			continue
		case err != nil:
			return fmt.Errorf("%w: %w", consensus.ErrDamaged, err)
		case e.Order > limit:
			s.order = e.Order
			return nil
		case seq != s.next:
			w.frame = appendOp(w.frame, opSkip, s.priority, seq)
		}
		left.Remove(seq, seq+1)
		w.frame, s.next = appendMessage(w.frame, s.priority, &e.Message, e.Time), seq+1
		if s.state.Live.Contains(seq) {
			s.liveBytes += int64(len(e.Body))
		}
		if a, ok := s.state.Attempts[seq]; ok {
			w.frame = appendAttempts(w.frame, s.priority, seq, a)
		}
		if err := w.flush(copyBytes); err != nil {
			return err
		}
	}
	return nil
}

func (w *snapshotWriter) writeIDs(ids dedup.View) error {
	for record, err := range ids.All() {
		switch {
		case errors.Is(err, store.ErrClosed):
			return err
		case err != nil:
			return fmt.Errorf("%w: %w", consensus.ErrDamaged, err)
		}
		w.frame = appendID(w.frame, record)
		if err := w.flush(copyBytes); err != nil {
			return err
		}
	}
	return nil
}

// flush sends the frame if it has reached a size.
func (w *snapshotWriter) flush(size int) error {
	if len(w.frame) < size {
		return nil
	}
	peer.EndFrame(w.frame, 0)
	_, err := w.out.Write(w.frame)
	w.frame, _ = peer.BeginFrame(w.frame[:0])
	return err
}

// staged is a snapshot in streams of its own.
type staged struct {
	machine *machine
	streams *streamSet
	key     string
}

func (m *machine) Restore(in io.Reader) (consensus.Staged, error) {
	var b store.Batch
	s := &staged{machine: m, streams: createStreams(m.store, &b, len(m.streams.Load().list))}
	s.streams.isStaged = true
	// This is not staged. The closing is committed, so it holds even if the snapshot is discarded.
	s.streams.closedKey = m.streams.Load().closedKey
	s.key = stagedPrefix + strconv.FormatUint(s.streams.list[0].ID(), 10)
	b.Put(s.key, s.streams.encode())
	err := m.store.CommitPaced(&b)
	for frame := []byte(nil); err == nil; {
		frame, err = peer.ReadFrame(in, frame, consensus.MaxProposal)
		if errors.Is(err, io.EOF) {
			return s, nil
		}
		if err == nil {
			err = s.streams.apply(&b, frame)
		}
		if err == nil {
			err = m.store.CommitPaced(&b)
		}
	}
	s.Discard()
	return nil, err
}

func (s *staged) Install(b *store.Batch) {
	old := s.machine.streams.Swap(s.streams)
	old.drop(b)
	s.streams.hideAppends(b)
	s.streams.ids.GiveTo(b, uint64(s.machine.id))
	s.streams.forwarders.install(s.machine.store, b, s.machine.id)
	b.Put(streamsKey(s.machine.id), s.streams.encode())
	b.Delete(s.key)
	s.machine.store.Commit(b)
	old.release()
}

func (s *staged) Discard() { s.streams.discard(s.machine.store, s.key) }
