package remote

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/lazyqueue"
)

// withBackoff makes a nacked message wait an hour, and one that failed not at all.
func withBackoff(s *lazyqueue.Settings) {
	s.Backoff = lazyqueue.Backoff{Min: time.Hour.Milliseconds(), Max: time.Hour.Milliseconds(), Returned: true}
}

func (s *subscriber) answerAll(answer lazyqueue.Answer) {
	s.Answer(answer, s.unacked, nil)
	s.unacked = nil
}

func (q *testQueue) pendingRequeues() int {
	q.requeues.mu.Lock()
	defer q.requeues.mu.Unlock()
	return q.requeues.messages
}

func (q *testQueue) awaitNoPendingRequeues() {
	eventually(q.rig.t, func() bool { return q.pendingRequeues() == 0 })
}

func TestRequeueCountsOnceWheneverTheLeaderChanges(t *testing.T) {
	for name, race := range map[string]func(r *rig, q *testQueue, s *subscriber, answer func()){
		"after it is durable": func(_ *rig, q *testQueue, _ *subscriber, answer func()) {
			answer()
			q.awaitNoPendingRequeues()
			q.moveTo(3)
		},
		"after the leader has applied it, and no majority": func(r *rig, q *testQueue, _ *subscriber, answer func()) {
			old := q.term
			old.cutOff.Store(true)
			answer()
			eventually(r.t, func() bool {
				old.mu.Lock()
				defer old.mu.Unlock()
				return len(old.flushes) > 0
			})
			q.moveTo(3)
		},
		"after it is stored, and before the client hears so": func(_ *rig, q *testQueue, _ *subscriber, answer func()) {
			q.term.deposed.Store(true)
			answer()
		},
		"while it is on the wire": func(r *rig, q *testQueue, _ *subscriber, answer func()) {
			r.relays[2].Silence()
			answer()
			q.moveTo(3)
			r.relays[2].Heal()
		},
		"before it is made, with no leader yet": func(_ *rig, q *testQueue, s *subscriber, answer func()) {
			q.moveTo(0)
			s.conn.until(func() bool {
				s.mu.Lock()
				defer s.mu.Unlock()
				return !s.attached
			})
			answer()
			q.moveTo(3)
		},
		"before it is made, with the consumer attached again": func(_ *rig, q *testQueue, s *subscriber, answer func()) {
			q.moveTo(3)
			s.conn.until(s.isReattached)
			answer()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			q := r.declare(2, true, withBackoff)
			q.publish(0, 3, 8)
			s := newConnection(t).subscribe(q, lazyqueue.ConsumerOptions{Prefetch: 2})
			s.await(2)
			var attempts []uint32
			s.inspect = func(d *lazyqueue.Delivery) { attempts = append(attempts, d.Attempts) }
			race(r, q, s, func() {
				s.Answer(lazyqueue.Requeue, s.unacked[:1], nil)
				s.unacked = s.unacked[1:]
			})
			q.awaitNoPendingRequeues()
			stored := q.streams[0].State().Attempts
			require.Len(t, stored, 1)
			require.EqualValues(t, 1, stored[0].Count)

			s.conn.until(func() bool {
				s.ackAll()
				return q.streams[0].State().LiveBytes == 8
			})
			require.NotContains(t, s.numbers[1:], 0, "the message must wait")
			require.NotContains(t, attempts, uint32(1), "the others were not requeued")
			require.EqualValues(t, 1, q.stats().Waiting.Count)
		})
	}
}

// With no wait the message is ready again, so only its count shows that the first try has worked.
func TestRequeueThatIsSentTwiceUsesOneAttempt(t *testing.T) {
	q := newRig(t).declare(2, true, func(s *lazyqueue.Settings) { s.DeliveryLimit = 5 })
	q.publish(0, 1, 8)
	f, err := q.Get(t.Context())
	require.NoError(t, err)
	f.Block.Release()
	q.term.deposed.Store(true)
	outcome := make(chan error, 1)
	f.Hold.Answer(lazyqueue.Requeue, []lazyqueue.Ref{f.Ref}, func(err error) { outcome <- err })
	require.ErrorIs(t, <-outcome, ErrLost)
	q.awaitNoPendingRequeues()
	require.EqualValues(t, 1, q.streams[0].State().Attempts[0].Count)
}

func TestRequeueNeedsNoConsumerToReachTheNextLeader(t *testing.T) {
	q := newRig(t).declare(2, true, withBackoff)
	q.publish(0, 2, 8)
	f, err := q.Get(t.Context())
	require.NoError(t, err)
	f.Block.Release()
	s := newConnection(t).subscribe(q, lazyqueue.ConsumerOptions{})
	s.await(1)
	s.Cancel()

	q.moveTo(3)
	f.Hold.Answer(lazyqueue.Requeue, []lazyqueue.Ref{f.Ref}, nil)
	s.answerAll(lazyqueue.Requeue)
	q.awaitNoPendingRequeues()
	require.EqualValues(t, 2, q.stats().Waiting.Count)
	require.Empty(t, s.attempts)
}

// The old leader has not failed the requeue yet, so nothing is resending it.
func TestGetDoesNotOvertakeARequeueThatTheOldLeaderStillHas(t *testing.T) {
	r := newRig(t)
	q := r.declare(2, true, withBackoff)
	q.publish(0, 1, 8)
	f, err := q.Get(t.Context())
	require.NoError(t, err)
	f.Block.Release()
	r.relays[2].Silence()
	f.Hold.Answer(lazyqueue.Requeue, []lazyqueue.Ref{f.Ref}, nil)
	q.moveTo(3)
	q.finder.missed(2, &NotHereError{Try: 3})

	_, err = q.Get(t.Context())
	require.ErrorIs(t, err, lazyqueue.ErrEmpty)
	r.relays[2].Heal()
	q.awaitNoPendingRequeues()
	require.EqualValues(t, 1, q.streams[0].State().Attempts[0].Count)
}

func TestNewLeaderLeavesOtherNodesTimeToBringRequeues(t *testing.T) {
	q := newRig(t).declare(2, true, withBackoff)
	q.publish(0, 1, 8)
	require.Zero(t, q.term.core.InheritedAt(), "nothing has been delivered")
	newConnection(t).subscribe(q, lazyqueue.ConsumerOptions{Prefetch: 1}).await(1)

	moved := time.Now()
	q.moveTo(3)
	newConnection(t).subscribe(q, lazyqueue.ConsumerOptions{}).await(1)
	require.GreaterOrEqual(t, time.Since(moved), requeueGrace)

	q.settings.Backoff = lazyqueue.Backoff{}
	q.moveTo(2)
	require.Zero(t, q.term.core.InheritedAt(), "no backoff is at stake")
}

func TestLateRequeueLeavesALaterDeliveryAlone(t *testing.T) {
	q := newRig(t).declare(2, true, withBackoff)
	q.publish(0, 1, 8)
	s := newConnection(t).subscribe(q, lazyqueue.ConsumerOptions{})
	s.await(1)
	q.moveTo(3)
	s.await(2)
	s.Answer(lazyqueue.Requeue, s.unacked[:1], nil)
	q.awaitNoPendingRequeues()
	require.EqualValues(t, 1, q.stats().Held.Count)
	require.Empty(t, q.streams[0].State().Attempts)
}

// A restart may give the place of an unconfirmed message to another.
func TestRequeueOfAnUnreplicatedQueueIsNotSentAgain(t *testing.T) {
	q := newRig(t).declare(2, false, withBackoff)
	q.publish(0, 1, 8)
	s := newConnection(t).subscribe(q, lazyqueue.ConsumerOptions{Prefetch: 1})
	s.await(1)
	q.moveTo(2)
	s.answerAll(lazyqueue.Requeue)
	require.Zero(t, q.pendingRequeues())
	s.await(2)
}

func TestPendingRequeuesAreBounded(t *testing.T) {
	q := newRig(t).declare(2, true, withBackoff)
	q.publish(0, 1, 8)
	s := newConnection(t).subscribe(q, lazyqueue.ConsumerOptions{Prefetch: 1})
	s.await(1)
	_, kept := q.requeues.keep(&pendingRequeue{requeue: requeue{lazyqueue.Fail, make([]attempt, maxPendingRequeues)}}, nil)
	require.True(t, kept)
	q.moveTo(3)
	s.answerAll(lazyqueue.Requeue)
	require.Equal(t, maxPendingRequeues, q.pendingRequeues())
	s.await(2)
}

// A client of the first release does not ask for places, and could not read them.
func TestDeliveriesHaveNoPlacesUnlessAsked(t *testing.T) {
	r := newRig(t)
	q := r.declare(2, true)
	q.publish(0, 1, 8)
	got, err := r.client.newCall(2).roundTrip(t.Context(), request{Op: opGet, Queue: q.queue})
	require.NoError(t, err)
	got.fetched.Block.Release()
	require.False(t, got.WithPlaces)
}
