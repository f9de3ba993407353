package replica

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/lazyqueue"
)

func TestSettlesRideAlongOrLeaveSoon(t *testing.T) {
	inCluster(t, 3, func(t *testing.T, c *cluster) {
		l := c.declare(0, 1, 2, 3).awaitLeader(t)
		publish(t, l, 0, 3, 16)
		held := mustGet(t, l, 3)
		require.NoError(t, flush(l))
		synctest.Wait()
		before := l.replica.group.Status().Applied
		requireApplied := func(entries uint64, backlog int64) {
			t.Helper()
			synctest.Wait()
			require.Equal(t, before+entries, l.replica.group.Status().Applied)
			require.Equal(t, backlog, l.replica.Backlog().Count)
		}

		answer(l, lazyqueue.Ack, held[0])
		time.Sleep(settleDelay / 2)
		require.True(t, l.HasUnproposed())
		publish(t, l, 3, 1, 16)
		require.False(t, l.HasUnproposed())
		requireApplied(1, 3)

		for i, d := range held[1:] {
			answer(l, lazyqueue.Ack, d)
			time.Sleep(4 * settleDelay)
			requireApplied(uint64(2+i), int64(2-i))
		}
	})
}
