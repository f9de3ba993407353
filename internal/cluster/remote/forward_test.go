package remote

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

func TestMessagesArriveInOrder(t *testing.T) {
	r := newRig(t)
	for _, node := range []uint32{1, 2} {
		q := r.declare(node, true)
		s := newConnection(t).subscribe(q, lazyqueue.ConsumerOptions{Prefetch: 300})
		var outcomes []<-chan outcome
		for i := range 200 {
			outcomes = append(outcomes, q.forward(numbered(i*25, 25, 4+i*i%700*(1+i%2*40))))
		}
		s.consume(5000)
		for _, o := range outcomes {
			require.Equal(t, outcome{}, <-o)
		}
		require.Equal(t, upTo(5000), s.numbers)
		require.NoError(t, q.Flush(t.Context()))
		require.Zero(t, q.streams[0].State().LiveBytes)
	}
}

func TestLargeMessagePassesWhole(t *testing.T) { passWhole(t, 2*forwardWindow) }

func BenchmarkLargestMessage(b *testing.B) {
	for b.Loop() {
		passWhole(b, 128<<20)
	}
}

func passWhole(t testing.TB, size int) {
	r := newRig(t)
	q := r.declare(2, false)
	sent := numbered(7, 1, size)
	copy(sent[0].Body[size-4:], "tail")
	require.Equal(t, outcome{}, <-q.forward(sent))

	f, err := q.Get(t.Context())
	require.NoError(t, err)
	require.True(t, bytes.Equal(sent[0].Body, f.Body))
	f.Block.Release()
	f.Hold.Answer(lazyqueue.Requeue, []lazyqueue.Ref{f.Ref}, nil)

	s := newConnection(t).subscribe(q, lazyqueue.ConsumerOptions{})
	s.inspect = func(d *lazyqueue.Delivery) {
		require.True(t, bytes.Equal(sent[0].Body, d.Body))
		require.Equal(t, "route props", fmt.Sprintf("%s %s", d.Route, d.Props))
	}
	s.consume(1)
	q.publish(8, 1, 4)
	s.inspect = nil
	s.consume(2) // the window has come back
}

func TestFullQueueRefuses(t *testing.T) {
	q := newRig(t).declare(2, false, func(s *lazyqueue.Settings) { s.MaxLength, s.Overflow = 2, lazyqueue.RejectPublish })
	require.Equal(t, outcome{refused: []int{2, 3}}, <-q.forward(numbered(0, 4, 8)))
}

func TestSlowServerCongestsAndWakes(t *testing.T) {
	r := newRig(t)
	q, other := r.declare(2, false), r.declare(3, false)
	q.gate.Lock()
	relieved := store.NewSignal()
	batches := 0
	for ; !q.Congested(relieved); batches++ {
		q.forward(numbered(0, 60, 1024))
	}
	require.LessOrEqual(t, batches*60*1024, forwardWindow)
	require.Greater(t, batches*60*1024, forwardWindow/2)
	require.False(t, other.Congested(relieved))
	other.publish(0, 1, 8)
	require.Zero(t, q.stats().Ready.Count, "requests pass the publishes that are held up")
	require.Empty(t, relieved)

	q.gate.Unlock()
	<-relieved
	require.False(t, q.Congested(relieved))
}

func TestSentBatchFailsWithTheConnectionAndLaterOnesPass(t *testing.T) {
	r := newRig(t)
	q := r.declare(2, true)
	q.gate.Lock()
	sent := q.forward(numbered(0, 1, 8))
	eventually(t, func() bool { return q.arrived.Load() == 1 })
	r.relays[2].Cut()
	require.ErrorIs(t, (<-sent).err, ErrLost)
	q.gate.Unlock()
	q.publish(1, 1, 8)
}

func TestUnsentBatchesWaitThroughAnElection(t *testing.T) {
	r := newRig(t)
	q := r.declare(2, true)
	q.publish(0, 1, 8)
	q.moveTo(0)
	var outcomes []<-chan outcome
	for i := 1; i < 50; i++ {
		outcomes = append(outcomes, q.forward(numbered(i, 1, 8)))
		time.Sleep(time.Millisecond)
		if i == 25 {
			q.moveTo(3)
		}
	}
	for _, o := range outcomes {
		require.Equal(t, outcome{}, <-o)
	}
	s := newConnection(t).subscribe(q, lazyqueue.ConsumerOptions{})
	s.consume(50)
	require.Equal(t, upTo(50), s.numbers)
}

func TestPatienceEnds(t *testing.T) {
	r := newRig(t)
	r.client.patience = 50 * time.Millisecond
	q := r.declare(0, true)
	require.ErrorIs(t, (<-q.forward(numbered(0, 1, 8))).err, ErrUnavailable)
	_, err := q.Get(t.Context())
	require.ErrorIs(t, err, ErrUnavailable)
}

func TestClassicQueueOnADeadNodeFailsAtOnce(t *testing.T) {
	r := newRig(t)
	r.client.patience = time.Hour
	q := r.declare(2, false)
	q.publish(0, 1, 8)
	r.nodes[2].Close()
	eventually(t, func() bool { return !r.nodes[1].Up(2) })
	require.Error(t, (<-q.forward(numbered(1, 1, 8))).err)
	require.ErrorIs(t, (<-q.forward(numbered(2, 1, 8))).err, ErrUnavailable)
	_, err := q.Purge(t.Context())
	require.ErrorIs(t, err, ErrUnavailable)
}

func TestClosingEndsWhatWaits(t *testing.T) {
	r := newRig(t)
	deleted, other := r.declare(0, true), r.declare(0, true)
	first, second := deleted.forward(numbered(0, 1, 8)), other.forward(numbered(0, 1, 8))
	deleted.Close()
	require.ErrorIs(t, (<-first).err, lazyqueue.ErrDeleted)
	r.client.Close()
	require.Error(t, (<-second).err)
	require.ErrorIs(t, (<-other.forward(numbered(0, 1, 8))).err, ErrUnavailable)
}

func TestSendReachesAnAddressInOrder(t *testing.T) {
	r := newRig(t)
	done := make(chan error, 2)
	report := func(_ []int, err error) { done <- err }
	r.client.Send(2, Address{Exchange, "/", "history"}, numbered(0, 2, 8), report)
	r.client.Send(2, Address{Reply, "/", "caller"}, numbered(2, 1, 8), report)
	require.NoError(t, <-done)
	require.NoError(t, <-done)
	require.False(t, r.client.Congested(2, store.NewSignal()))
	r.mu.Lock()
	defer r.mu.Unlock()
	require.Equal(t, []string{"2 {1 / history} 0", "2 {1 / history} 1", "2 {2 / caller} 2"}, r.sent)
}

func TestNothingConfirmedIsLostOrStoredTwiceUnderFaults(t *testing.T) {
	const batches, perBatch = 1500, 4
	random := rand.New(rand.NewPCG(1, 2))
	r := newRig(t)
	q := r.declare(2, true)
	conn := newConnection(t)
	s := conn.subscribe(q, lazyqueue.ConsumerOptions{Prefetch: 50})
	var outcomes []<-chan outcome
	for i := range batches {
		outcomes = append(outcomes, q.forward(numbered(i*perBatch, perBatch, 100)))
		switch random.IntN(100) {
		case 0:
			r.relays[2+random.Uint32N(2)].Cut()
		case 1, 2:
			q.moveTo(random.Uint32N(4))
		case 3, 4, 5, 6, 7, 8, 9, 10, 11, 12:
			time.Sleep(2 * time.Millisecond)
			s.consume(0)
		}
	}
	q.moveTo(3)
	var confirmed []int
	for i, o := range outcomes {
		if err := (<-o).err; err == nil {
			for j := range perBatch {
				confirmed = append(confirmed, i*perBatch+j)
			}
		} else {
			require.ErrorIs(t, err, ErrLost)
		}
	}
	require.NotEmpty(t, confirmed)
	conn.until(func() bool {
		s.ackAll()
		return q.streams[0].State().LiveBytes == 0
	})

	stored := map[int]bool{}
	for _, n := range s.numbers {
		stored[n] = true
	}
	require.Len(t, stored, int(q.streams[0].Tail().End), "nothing was stored twice")
	require.False(t, slices.ContainsFunc(confirmed, func(n int) bool { return !stored[n] }))
	require.Zero(t, s.cancels.Load())
}

func TestBouncedBatchesAreNeverOvertaken(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	q := newRig(t).declare(2, true)
	var outcomes []<-chan outcome
	for i := range 3000 {
		outcomes = append(outcomes, q.forward(numbered(i, 1, 8)))
		if random.IntN(20) == 0 {
			// The same term comes and goes, so that no batch has a reason to fail.
			q.rig.mu.Lock()
			q.node = 2 - q.node
			q.rig.mu.Unlock()
			time.Sleep(time.Duration(random.IntN(500)) * time.Microsecond)
		}
	}
	q.rig.mu.Lock()
	q.node = 2
	q.rig.mu.Unlock()
	for _, o := range outcomes {
		require.Equal(t, outcome{}, <-o)
	}
	s := newConnection(t).subscribe(q, lazyqueue.ConsumerOptions{})
	s.consume(3000)
	require.Equal(t, upTo(3000), s.numbers)
}

func TestBatchThatFindsItsServiceEndedKeepsItsPlace(t *testing.T) {
	q := newRig(t).declare(2, true)
	q.gate.Lock()
	first := q.forward(numbered(0, 1, 8))
	eventually(t, func() bool { return q.arrived.Load() == 1 })
	second := q.forward(numbered(1, 1, 8))
	q.moveTo(2)
	q.gate.Unlock()
	require.Equal(t, []outcome{{}, {}}, []outcome{<-first, <-second})
	s := newConnection(t).subscribe(q, lazyqueue.ConsumerOptions{})
	s.consume(2)
	require.Equal(t, upTo(2), s.numbers)
}

// BenchmarkPipeline publishes 1 KiB messages to another node and consumes them
// from it. Both nodes, the store and a relay run in this process.
func BenchmarkPipeline(b *testing.B) {
	const perBatch = 50
	q := newRig(b).declare(2, false)
	s := newConnection(b).subscribe(q, lazyqueue.ConsumerOptions{Prefetch: 1000})
	s.numbers = make([]int, 0, b.N+perBatch)
	messages, relieved := numbered(0, perBatch, 1024), store.NewSignal()
	b.ReportAllocs()
	b.ResetTimer()
	go func() {
		for sent := 0; sent < b.N; sent += perBatch {
			for q.Congested(relieved) {
				<-relieved
			}
			q.Forward(messages, func([]int, error) {})
		}
	}()
	s.consume(b.N)
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msg/s")
}
