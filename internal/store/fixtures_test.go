package store

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/fixtures"
	"github.com/stowmq/stowmq/internal/vfs"
)

func TestFixturesReplayEveryKindOfRecord(t *testing.T) {
	replayed := map[recordKind]bool{}
	for _, name := range []string{fixtures.Lone, fixtures.Node0, fixtures.Node1} {
		_, err := audited(vfs.OS, fixtures.Latest.Directory(t, name), func(a *audit) error {
			for _, seg := range a.checked {
				if seg.Number < a.saved.next {
					continue
				}
				require.NoError(t, a.eachBlock(&seg, func(b *Block) error {
					return eachRecord(b.Data, func(r record, _ int) error {
						replayed[r.kind] = true
						return nil
					})
				}))
			}
			return nil
		})
		require.NoError(t, err)
	}
	for kind := kindRun; kind < kindLimit; kind++ {
		require.True(t, replayed[kind], "no fixture has a record of kind %d after its checkpoint", kind)
	}
}
