package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestALogAsJSONEndsWithItsReasonAsJSON(t *testing.T) {
	var out strings.Builder
	root := newRoot()
	root.SetErr(&out)
	root.SetArgs([]string{"serve", "--data-dir", t.TempDir(), "--log-format", "json", "--heartbeat", "soon"})
	require.ErrorIs(t, root.Execute(), exitError(1))
	assert.Regexp(t, `^\{"time":"[^"]+","level":"error","msg":"The broker has stopped","error":".*--heartbeat.*"\}\n$`, out.String())
}
