package backup

import (
	"fmt"
	"io"

	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/archive"
)

// A restore commits after batchBytes of messages, or batchSteps changes.
const batchBytes, batchSteps = 256 << 10, 4096

// Restore makes a lone broker's data directory out of an archive, which it
// verifies on the way. The directory must be missing or empty, and nothing can
// start from it unless all is there.
func Restore(in io.Reader, into store.Options, progress archive.Progress) (archive.Summary, error) {
	r, err := archive.NewReader(in)
	if err != nil {
		return archive.Summary{}, err
	}
	return r.Summary(), store.Build(into, func(st *store.Store) error {
		w := restorer{store: st, manifest: &r.Manifest, bytes: make([]byte, 0, batchBytes)}
		if err := w.define(); err != nil {
			return err
		}
		if err := r.Visit(archive.Visitor{Message: r.WithProgress(progress, w.add), Ended: w.end}); err != nil {
			return err
		}
		return w.finish()
	})
}

type restorer struct {
	store     *store.Store
	manifest  *archive.Manifest
	streams   []*store.Stream
	next      []uint64 // each stream's end, once the batch is committed
	liveBytes []int64  // by stream

	batch   store.Batch
	steps   int
	bytes   []byte // of the batch's messages
	targets []*store.Stream
}

func (w *restorer) define() error {
	m := w.manifest
	for _, r := range m.Definitions {
		broker.StoreDefinition(&w.batch, r)
		if err := w.advance(1); err != nil {
			return err
		}
	}
	w.next, w.liveBytes = make([]uint64, len(m.Streams)), make([]int64, len(m.Streams))
	first := 0 // of the streams of one owner and role
	for i, s := range m.Streams {
		w.streams = append(w.streams, w.store.NewStream(true))
		if i+1 < len(m.Streams) && m.Streams[i+1].Owner == s.Owner && m.Streams[i+1].Role == s.Role {
			continue
		}
		if err := broker.StoreStreams(&w.batch, m.Find(s.Owner), broker.Role(s.Role), w.streams[first:]); err != nil {
			return fmt.Errorf("%w: %w", archive.ErrVersion, err)
		}
		for j, s := range m.Streams[first : i+1] {
			if s.Retained != nil {
				w.batch.Retain(s.Retained.Limits, w.streams[first+j])
			}
		}
		if err := w.advance(i + 1 - first); err != nil {
			return err
		}
		first = i + 1
	}
	return nil
}

// add stores a message once for all its streams, under the seqs that it had.
func (w *restorer) add(m *archive.Message) error {
	w.targets = w.targets[:0]
	for _, p := range m.Places {
		if p.Seq != w.next[p.Stream] {
			w.batch.Skip(w.streams[p.Stream], p.Seq)
		}
		w.targets, w.next[p.Stream] = append(w.targets, w.streams[p.Stream]), p.Seq+1
		if !w.manifest.IsRetained(p) {
			w.liveBytes[p.Stream] += int64(len(m.Body))
		}
	}
	// The reader's bytes last only for this call.
	fits := len(w.bytes)+len(m.Route)+len(m.Props)+len(m.Body) <= batchBytes
	if fits {
		m.Route, m.Props, m.Body = w.keep(m.Route), w.keep(m.Props), w.keep(m.Body)
	}
	w.batch.AppendAt(w.targets, &m.Message, m.Time)
	for _, p := range m.Places {
		if p.Attempts > 0 || p.NotBefore > 0 {
			w.batch.SetAttempts(w.streams[p.Stream], p.Seq, store.Attempts{Count: p.Attempts, BodySize: uint32(len(m.Body)), NotBefore: p.NotBefore})
		}
	}
	if !fits {
		return w.commit()
	}
	return w.advance(len(m.Places))
}

func (w *restorer) keep(b []byte) []byte {
	w.bytes = append(w.bytes, b...)
	return w.bytes[len(w.bytes)-len(b):]
}

func (w *restorer) end(e archive.Ended) error {
	w.batch.End(w.streams[e.Stream], e.First, e.Count, e.BodyBytes, e.Ending)
	return w.advance(1)
}

func (w *restorer) finish() error {
	for i, s := range w.manifest.Streams {
		if s.Retained != nil {
			// A message whose ending the archive lacks must not be delivered again.
			for seqs := range s.Retained.Seqs.All() {
				w.batch.Settle(w.streams[i], seqs.First, seqs.End-seqs.First, 0)
			}
			w.batch.Recount(w.streams[i], w.liveBytes[i])
		}
		w.batch.Skip(w.streams[i], s.End)
		w.batch.SetDelivered(w.streams[i], s.Delivered)
		if err := w.advance(1); err != nil {
			return err
		}
	}
	return w.commit()
}

// advance counts changes, and commits when there are enough.
func (w *restorer) advance(steps int) error {
	w.steps += steps
	if w.steps < batchSteps {
		return nil
	}
	return w.commit()
}

func (w *restorer) commit() error {
	w.steps, w.bytes = 0, w.bytes[:0]
	return w.store.CommitPaced(&w.batch)
}
