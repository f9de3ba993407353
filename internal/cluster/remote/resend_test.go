package remote

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/lazyqueue"
)

func TestEveryStampedBatchIsStoredOnceAndInOrderUnderFaults(t *testing.T) {
	const batches, perBatch = 1500, 4
	random := rand.New(rand.NewPCG(1, 2))
	r := newRig(t)
	q := r.declare(2, true)
	var outcomes []<-chan outcome
	for i := range batches {
		outcomes = append(outcomes, q.forwardStamped(numbered(i*perBatch, perBatch, 100)))
		switch random.IntN(100) {
		case 0, 1:
			r.relays[2+random.Uint32N(2)].Cut()
		case 2:
			q.moveTo(random.Uint32N(4))
		case 3:
			q.currentTerm().cutOff.Store(true)
			time.Sleep(time.Millisecond)
			q.moveTo(1 + random.Uint32N(3))
		case 4, 5, 6, 7, 8, 9, 10, 11, 12:
			time.Sleep(2 * time.Millisecond)
		}
	}
	q.moveTo(3)
	for _, o := range outcomes {
		require.Equal(t, outcome{}, <-o)
	}
	require.EqualValues(t, batches*perBatch, q.streams[0].Tail().End)
	s := newConnection(t).subscribe(q, lazyqueue.ConsumerOptions{})
	s.consume(batches * perBatch)
	require.Equal(t, upTo(batches*perBatch), s.numbers)
	require.Empty(t, q.forwarder.numbers.open)
}

// sendUnanswered returns once a stamped batch is stored, by a server that will not answer.
func (q *testQueue) sendUnanswered() <-chan outcome {
	term := q.currentTerm()
	term.cutOff.Store(true)
	sent := q.forwardStamped(numbered(0, 1, 8))
	eventually(q.rig.t, func() bool {
		term.mu.Lock()
		defer term.mu.Unlock()
		return len(term.flushes) == 1
	})
	return sent
}

func TestUnansweredBatchIsLostWhenNoServerComes(t *testing.T) {
	r := newRig(t)
	q := r.declare(2, true)
	q.publish(0, 1, 8) // finds the server, which can take longer than the patience below
	r.client.patience = 50 * time.Millisecond
	sent := q.sendUnanswered()
	q.moveTo(0)
	require.ErrorIs(t, (<-sent).err, ErrLost)
	require.ErrorIs(t, (<-q.forwardStamped(numbered(1, 1, 8))).err, ErrUnavailable)

	r.client.patience = patience
	q.moveTo(3)
	require.Equal(t, outcome{}, <-q.forwardStamped(numbered(2, 1, 8)), "it waits for a batch that was given up")
}

func TestSlowBatchOutlastsItsPatienceAndAnElection(t *testing.T) {
	q := newRig(t).declare(2, true)
	sent := q.sendUnanswered()
	line := q.rig.client.connTo(2, publishService)
	line.mu.Lock()
	for _, k := range line.calls {
		k.(*batch).deadline = time.Now()
	}
	line.mu.Unlock()
	q.moveTo(3)
	require.Equal(t, outcome{}, <-sent)
}

// It would be returned to its publisher, although a consumer may have had it.
func TestUnansweredBatchOfADeletedQueueIsNotUnroutable(t *testing.T) {
	q := newRig(t).declare(2, true)
	sent := q.sendUnanswered()
	q.moveTo(0)
	unsent := q.forwardStamped(numbered(1, 1, 8))
	q.Close()
	require.Equal(t, outcome{err: ErrLost}, <-sent)
	require.Equal(t, outcome{err: &DeletedError{numbered(1, 1, 8)}}, <-unsent)
}
