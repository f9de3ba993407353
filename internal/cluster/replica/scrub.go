package replica

import (
	"errors"
	"slices"

	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/dedup"
)

// Scrub reads every message and id of this copy, and returns the first damage that
// it finds as a *store.DamageError. The replica carries on all the same.
//
// After each few blocks it calls pace with their size, and ends with any error of that.
func (r *Replica) Scrub(pace func(bytes int) error) error {
	reader := store.NewReader()
	defer reader.Close()
	streams := r.streams.Load()
	list := streams.list
	if ids := dedup.StreamOf(r.store, uint64(r.id)); ids != nil {
		list = append(slices.Clip(list), ids)
	}
	var block *store.Block
	unpaced := 0
	for _, stream := range list {
		state := stream.State()
		for seqs := range state.Live.All() {
			for seq := seqs.First; seq < seqs.End && !streams.replaced.Load(); seq++ {
				switch e, err := reader.Read(stream, seq); {
				case errors.Is(err, store.ErrGone): // settled meanwhile
					unpaced += messageOverhead
				case err != nil:
					return err
				case e.Block != block:
					block, unpaced = e.Block, unpaced+cap(e.Block.Data)
				}
				if unpaced >= copyBytes {
					reader.Close() // a large block that stayed pinned would hold up other readers
					if err := pace(unpaced); err != nil {
						return err
					}
					unpaced = 0
				}
			}
		}
	}
	return pace(unpaced)
}
