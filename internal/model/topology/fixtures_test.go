package topology_test

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/archive"
	"github.com/stowmq/stowmq/internal/test/fixtures"
)

func kindsOf(records []topology.Record) (letters string) {
	for _, r := range records {
		if letter := r.Key()[:1]; !strings.Contains(letters, letter) {
			letters += letter
		}
	}
	return letters
}

func TestFixturesHoldEveryKindOfRecord(t *testing.T) {
	st, err := store.Open(store.Options{Dir: fixtures.Latest.Directory(t, fixtures.Node0), Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	state := broker.StoredState(st)
	require.NoError(t, st.Close())
	var stored []topology.Record
	for r := range state.All() {
		stored = append(stored, r)
	}
	var known []byte
	for letter := range 256 {
		if _, err := topology.Decode([]byte{byte(letter), '{', '}'}); err == nil {
			known = append(known, byte(letter))
		}
	}
	require.Equal(t, string(known), kindsOf(stored), "the kinds in a node's directory")

	backup, err := archive.NewReader(bytes.NewReader(fixtures.Latest.Backup(t)))
	require.NoError(t, err)
	require.Equal(t, kindsOf(state.Portable()), kindsOf(backup.Definitions), "the kinds in the backup")
}
