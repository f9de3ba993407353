package scenario

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"strconv"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/server/servertest"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// Drops are the values of stowmq_messages_dropped_total, by reason.
type Drops map[string]int

var dropLine = regexp.MustCompile(`(?m)^stowmq_messages_dropped_total\{reason="(\w+)"\} (\S+)$`)

// Dropped adds up what all nodes have counted since the site was made.
func (s *Site) Dropped() Drops {
	s.t.Helper()
	return s.droppedOnFirst(len(s.Nodes))
}

func (s *Site) droppedOnFirst(nodes int) Drops {
	s.t.Helper()
	drops := Drops{}
	for i, node := range s.Nodes[:nodes] {
		for reason, count := range s.readDrops(node) {
			if count != s.before[i][reason] {
				drops[reason] += count - s.before[i][reason]
			}
		}
	}
	return drops
}

func (s *Site) readDrops(node *servertest.Broker) Drops {
	s.t.Helper()
	_, text := amqptest.Request(s.t, http.MethodGet, node.HTTPURL+"/metrics", "")
	drops := Drops{}
	for _, line := range dropLine.FindAllStringSubmatch(string(text), -1) {
		count, err := strconv.ParseFloat(line[2], 64)
		require.NoError(s.t, err)
		drops[line[1]] = int(count)
	}
	require.NotEmpty(s.t, drops, "/metrics has no counters of dropped messages")
	return drops
}

// awaitDropped waits until exactly that has been dropped, and nothing else.
func (s *Site) awaitDropped(want Drops) {
	s.t.Helper()
	s.Await(func() error {
		if got := s.Dropped(); !maps.Equal(got, want) {
			return fmt.Errorf("the dropped messages are counted as %v, want %v", got, want)
		}
		return nil
	})
}
