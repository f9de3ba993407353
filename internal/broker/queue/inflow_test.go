package queue

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

type everyExchange struct{ VHost }

func (everyExchange) HasExchange(string) bool { return true }

func TestPublishesAreCountedByExchangeHoweverManyTakeTurns(t *testing.T) {
	for _, exchanges := range []int{1, 3, fewExchanges + 1, 40} {
		q, want := &Queue{vhost: everyExchange{}}, map[string]uint64{}
		for i := range 500 {
			name := strconv.Itoa((i + i*i/7) % exchanges)
			q.countPublished(name, 2)
			want[name] += 2
		}
		require.Equal(t, want, q.PublishedByExchange())
	}
}
