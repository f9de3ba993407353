package replica

import (
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/stowmq/stowmq/internal/consensus"
	"github.com/stowmq/stowmq/internal/link"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

// A snapshot is link frames of operations that build the streams from nothing.
// It has the messages that were live at its index, less any that are settled
// while it is sent: committed entries did that, so the receiver will too.

var errReplaced = errors.New("the queue's streams were replaced while a snapshot was sent")

func (m *machine) Snapshot() func(io.Writer) error {
	streams := m.streams.Load()
	states := make([]store.State, len(streams.list))
	for i, stream := range streams.list {
		states[i] = stream.State()
	}
	return func(out io.Writer) error {
		w := snapshotWriter{out: out, reader: lazyqueue.NewReader()}
		defer w.reader.Close()
		w.frame, _ = link.BeginFrame(nil)
		var err error
		for i := 0; i < len(states) && err == nil; i++ {
			err = w.writeStream(i, streams.list[i], &states[i])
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
	out    io.Writer
	reader *lazyqueue.Reader
	frame  []byte
}

func (w *snapshotWriter) writeStream(priority int, stream *store.Stream, state *store.State) error {
	var next uint64
	for seqs := range state.Live.All() {
		for seq := seqs.First; seq < seqs.End; seq++ {
			e, err := w.reader.Read(stream, seq)
			switch {
			case errors.Is(err, store.ErrClosed):
				return err
			case err != nil && stream.CountLive(seq, seq+1) == 0:
				continue
			case err != nil:
				return fmt.Errorf("%w: %w", consensus.ErrDamaged, err)
			case seq != next:
				w.frame = appendOp(w.frame, opSkip, priority, seq)
			}
			w.frame, next = appendMessage(w.frame, priority, &e.Message, e.Time), seq+1
			if attempts := state.Attempts[seq]; attempts > 0 {
				w.frame = appendOp(w.frame, opAttempts, priority, seq, uint64(attempts))
			}
			if err := w.flush(copyBytes); err != nil {
				return err
			}
		}
	}
	w.frame = appendOp(w.frame, opSkip, priority, state.Tail.End)
	w.frame = appendOp(w.frame, opDelivered, priority, state.Delivered)
	return nil
}

// flush sends the frame if it has reached a size.
func (w *snapshotWriter) flush(size int) error {
	if len(w.frame) < size {
		return nil
	}
	link.EndFrame(w.frame, 0)
	_, err := w.out.Write(w.frame)
	w.frame, _ = link.BeginFrame(w.frame[:0])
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
	s.key = stagedPrefix + strconv.FormatUint(s.streams.list[0].ID(), 10)
	b.Put(s.key, s.streams.encode())
	err := commitPaced(m.store, &b)
	for frame := []byte(nil); err == nil; {
		frame, err = link.ReadFrame(in, frame, consensus.MaxProposal)
		if errors.Is(err, io.EOF) {
			return s, nil
		}
		if err == nil {
			err = s.streams.apply(&b, frame)
		}
		if err == nil {
			err = commitPaced(m.store, &b)
		}
	}
	s.Discard()
	return nil, err
}

func (s *staged) Install(b *store.Batch) {
	old := s.machine.streams.Swap(s.streams)
	old.drop(b)
	b.Put(streamsKey(s.machine.id), s.streams.encode())
	b.Delete(s.key)
	s.machine.store.Commit(b)
	old.release()
}

func (s *staged) Discard() { s.streams.discard(s.machine.store, s.key) }
