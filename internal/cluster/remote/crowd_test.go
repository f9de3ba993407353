package remote

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestACrowdAsksLessOften(t *testing.T) {
	var c crowd
	require.Zero(t, c.join(1), "the first miss brings word of the leader")
	for range 10_000 {
		c.join(2)
	}
	require.Equal(t, firstRetryDelay+time.Second, c.join(2))
}

func TestAPublishInACrowdOutwaitsItsPatienceOnlyWithAMajority(t *testing.T) {
	r := newRig(t)
	const others = 1 << 40 // so many that the grace is for ever
	r.client.patience = crowdShare * time.Nanosecond
	q := r.declare(0, true)
	f := &q.forwarder
	r.client.crowd.pausing.Store(others)
	require.Equal(t, time.Duration(others), f.grace())
	r.client.crowd.pausing.Store(0)

	f.misses = 1 // it has seen that crowd, which has since found its leaders
	published := q.forward(numbered(0, 1, 8))
	eventually(t, func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		return f.misses > 3
	})
	require.Empty(t, published)

	r.nodes[1].SetMembers(nil)
	require.ErrorIs(t, (<-published).err, ErrUnavailable)
	require.Zero(t, r.client.crowd.pausing.Load())
}
