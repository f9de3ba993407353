package archive

import (
	"bufio"
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/fixtures"
)

func TestFixtureHoldsEveryKindOfRecord(t *testing.T) {
	r := &Reader{in: bufio.NewReader(bytes.NewReader(unpack(t, fixtures.Latest.Backup(t))))}
	require.NoError(t, r.readVersion())
	found := map[recordKind]bool{}
	for !found[kindEnd] {
		kind, _, err := r.record()
		require.NoError(t, err)
		found[kind] = true
	}
	for kind := kindHeader; kind < kindLimit; kind++ {
		require.True(t, found[kind], "the fixture has no record of kind %d", kind)
	}
}
