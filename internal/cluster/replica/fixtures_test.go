package replica

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/cluster/consensus"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/test/fixtures"
)

func TestFixtureLogsHoldEveryOperation(t *testing.T) {
	st, err := store.Open(store.Options{Dir: fixtures.Latest.Directory(t, fixtures.Node0), Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, st.Close()) })
	reader := store.NewReader()
	defer reader.Close()
	// consume takes an operation's operands, with no effect on the store.
	consume := func(op opcode, o *codec.Decoder) bool {
		var discarded store.Batch
		return createStreams(st, &discarded, 1).applyOne(&discarded, op, 0, o)
	}

	groups, err := consensus.Stored(st)
	require.NoError(t, err)
	// Only snapshots have opSkip, and they are not stored. The release that wrote the fixture had no opClose or opForwarded.
	logged := map[opcode]bool{opSkip: true, opClose: true, opForwarded: true}
	for _, g := range groups {
		if _, isQueue := st.Get(streamsKey(g.Group)); !isQueue {
			continue
		}
		log := st.Stream(g.Stream)
		state := log.State()
		for seqs := range state.Live.All() {
			for seq := seqs.First; seq < seqs.End; seq++ {
				e, err := reader.Read(log, seq)
				require.NoError(t, err)
				if len(e.Route) > 0 { // a change of members
					continue
				}
				for o := codec.NewDecoder(e.Body); len(o.Rest()) > consensus.TagSize; {
					op := opcode(o.Take(2)[0])
					require.True(t, consume(op, &o))
					logged[op] = true
				}
			}
		}
	}
	for op := range 256 {
		known := consume(opcode(op), new(codec.NewDecoder(make([]byte, 64))))
		require.Equal(t, known, logged[opcode(op)], "operation %d", op)
	}
}
