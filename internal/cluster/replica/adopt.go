package replica

import (
	"errors"
	"slices"

	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

// adopt keeps a local queue's persistent streams, and empties its transient ones into them.
func adopt(st *store.Store, local []*store.Stream) (*streamSet, error) {
	var list []*store.Stream
	for pair := range slices.Chunk(local, lazyqueue.StreamCount(0)) {
		persistent, transient := pair[0], pair[1]
		if !persistent.Durable() {
			return nil, errors.New("only a durable queue can be replicated")
		}
		if err := moveRetained(st, transient, persistent); err != nil {
			return nil, err
		}
		if err := moveMessages(st, transient, persistent); err != nil {
			return nil, err
		}
		// An open-ended mark would differ on a replica that restarts.
		var b store.Batch
		b.SetDelivered(persistent, min(persistent.State().Delivered, persistent.Tail().End))
		st.Commit(&b)
		list = append(list, persistent)
	}
	for i, stream := range local {
		if !lazyqueue.IsPersistentStream(i) {
			stream.Release()
		}
	}
	return newStreamSet(st, list), nil
}

func moveMessages(st *store.Store, from, to *store.Stream) error {
	reader := store.NewReader()
	defer reader.Close()
	state, target := from.State(), []*store.Stream{to}
	var b store.Batch
	for seqs := range state.Live.All() {
		for seq := seqs.First; seq < seqs.End; seq++ {
			e, err := reader.Read(from, seq)
			if err != nil {
				return err
			}
			b.AppendAt(target, &e.Message, e.Time)
			if attempts, ok := state.Attempts[seq]; ok {
				b.SetAttempts(to, to.Tail().End, attempts)
			}
			b.Settle(from, seq, 1, int64(len(e.Body)))
			if err := st.CommitPaced(&b); err != nil {
				return err
			}
		}
	}
	return nil
}
