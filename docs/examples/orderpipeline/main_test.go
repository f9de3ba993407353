package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/server/servertest"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func TestPipelinePrintsWhatItsPageShows(t *testing.T) {
	page, err := os.ReadFile("../../order-pipeline.md")
	require.NoError(t, err)
	_, shown, found := strings.Cut(string(page), "```text\n")
	require.True(t, found)
	shown, _, _ = strings.Cut(shown, "```")

	broker := servertest.Start(t)
	client := amqptest.Dial(t, broker.URL)
	for range 2 { // the second run finds the queues declared
		var out strings.Builder
		require.NoError(t, run(t.Context(), broker.URL, &out))
		require.ElementsMatch(t, strings.Split(shown, "\n"), strings.Split(out.String(), "\n"))
		require.Zero(t, client.Depth(orderQueue))
		require.Zero(t, client.Depth(deadQueue))
	}
}
