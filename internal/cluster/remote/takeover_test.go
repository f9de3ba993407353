package remote

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/lazyqueue"
)

// The active consumer's outlet is never drained, so it leaves deliveries there,
// in its inbox, on the wire and in the server's outlet.
func TestStandbyGetsWhatNeverReachedTheActiveConsumerFirst(t *testing.T) {
	const count, size = 400, 16 << 10
	for name, serverPauses := range map[string]bool{"this release": true, "a server that cannot pause": false} {
		t.Run(name, func(t *testing.T) {
			q := newRig(t).declare(2, false, func(s *lazyqueue.Settings) { s.SingleActive = true })
			active := newConnection(t).subscribe(q, lazyqueue.ConsumerOptions{})
			standby := newConnection(t).subscribe(q, lazyqueue.ConsumerOptions{})
			active.mu.Lock()
			active.serverPauses = serverPauses
			active.mu.Unlock()
			q.publish(0, count, size)
			eventually(t, func() bool { return active.inboxSize() > 0 })

			active.Pause()
			active.conn.outlet.Drain()
			active.Answer(lazyqueue.Fail, active.unacked, nil)
			require.Equal(t, 2, q.stats().Consumers)
			active.Cancel()
			require.Equal(t, 1, q.stats().Consumers, "a request sees the cancels before it")
			standby.consume(count)
			require.Equal(t, upTo(count), standby.numbers)
		})
	}
}

func TestStandbyGetsWhatACancelLeftOnItsWayFirst(t *testing.T) {
	q := newRig(t).declare(2, false, func(s *lazyqueue.Settings) { s.SingleActive = true })
	conn := newConnection(t)
	conn.outlet.Shut()
	active := conn.subscribe(q, lazyqueue.ConsumerOptions{Prefetch: 10})
	standby := newConnection(t).subscribe(q, lazyqueue.ConsumerOptions{})
	q.publish(0, 30, 8)
	eventually(t, func() bool { return active.inboxSize() == 10 })
	active.Cancel()
	standby.consume(30)
	require.Equal(t, upTo(30), standby.numbers)
}
