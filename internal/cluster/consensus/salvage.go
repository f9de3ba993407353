package consensus

import (
	"fmt"

	"github.com/stowmq/stowmq/internal/store"
)

// ApplyRest applies all that is left in the log of a stored replica, which is not open,
// as it would if it were elected. A replica learns late what is committed, so any of
// those entries may have been confirmed. Others never were, and so the replica must
// not take part in its group again.
//
// The carrier is nil unless the entries carry messages. apply is as in Machine. After
// an error, or a crash, the entries before some point have been applied, each once.
func ApplyRest(st *store.Store, id GroupID, carrier Carrier, apply func(b *store.Batch, data []byte) error) error {
	l := &raftLog{host: &Host{store: st}, keys: keysOf(id), carrier: carrier}
	value, _ := st.Get(l.keys.record)
	if err := l.load(value); err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return catchFault(func() {
		l.rewriteUnapplied()
		var b store.Batch
		for index := l.applied + 1; index <= l.last(); index++ {
			data, _, _ := cutTag(l.between(index-1, index)[0])
			l.setApplied(&b, index)
			if len(data) > 0 {
				if err := apply(&b, data); haltsReplica(err) {
					panic(fault{fmt.Errorf("entry %d: %w", index, err)})
				}
			}
			if err := st.CommitPaced(&b); err != nil {
				panic(fault{err})
			}
		}
	})
}
