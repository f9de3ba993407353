package replica

import (
	"log/slog"
	"slices"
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
	groups, err := consensus.Stored(st)
	require.NoError(t, err)
	// Only snapshots have opSkip and opRecount, and they are not stored. An opClose is erased with its queue.
	logged := map[opcode]bool{opSkip: true, opRecount: true, opClose: true}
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
				if len(e.Route) == 1 { // a change of members
					continue
				}
				data := e.Body
				if len(e.Route) > 1 {
					data = withEmptyMessages(e.Body)
				}
				var r opReader
				for r.reset(data[:max(len(data)-consensus.TagSize, 0)]); r.next(); {
					logged[r.code] = true
				}
				require.True(t, r.rest.Complete())
			}
		}
	}
	for op := opMessage; int(op) < len(operandCounts); op++ {
		require.True(t, logged[op], "operation %d", op)
	}
}

// withEmptyMessages returns the data of an entry that is stored as an outline.
func withEmptyMessages(outline []byte) []byte {
	d := codec.NewDecoder(outline)
	data := slices.Clone(d.Bytes())
	for d.More() {
		data = append(codec.AppendMessage(data, new(codec.Message)), d.Bytes()...)
	}
	return data
}
