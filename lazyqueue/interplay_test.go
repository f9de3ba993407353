package lazyqueue

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/store"
)

// jumble uses order per key together with everything else, and commits answers
// late. The model cannot foretell the outcome of that, so this checks only what
// must always hold.
type jumble struct {
	*rig
	rng   *rand.Rand
	queue *Queue
	// regroups lets the header come and go, after which no order is promised.
	regroups bool
	// adjust, unless nil, has the last word on each change of settings.
	adjust func(*Settings)

	keyOf           []int // by id
	latest          map[int]int
	held, withdrawn []receipt
	// uncommitted settles the messages in answered.
	uncommitted store.Batch
	answered    []receipt
}

func (j *jumble) publish() {
	id, key := len(j.keyOf), j.rng.IntN(4)
	j.keyOf = append(j.keyOf, key)
	m := messageOf(id, j.rng.IntN(oneOf(j.rng, 10, 20000)), oneOf[int64](j.rng, codec.NoTTL, codec.NoTTL, codec.NoTTL, 0, 40))
	m.Props = keyed(amqp.Int64(int64(key)))
	var b store.Batch
	b.Append([]*store.Stream{j.queue.Stream(oneOf[uint8](j.rng, 0, 0, 1, 9), j.rng.IntN(3) > 0)}, m)
	require.NoError(j.t, j.store.Wait(j.store.Commit(&b)))
	j.queue.Arrived(Amount{})
}

func (j *jumble) receive(receipts ...receipt) {
	for _, got := range receipts {
		key := j.keyOf[got.id]
		if !j.regroups {
			require.GreaterOrEqual(j.t, got.id, j.latest[key], "out of order")
			for _, other := range slices.Concat(j.held, j.answered) {
				require.NotEqual(j.t, key, j.keyOf[other.id], "%d went out beside %d", got.id, other.id)
			}
			j.latest[key] = got.id
		}
		j.held = append(j.held, got)
	}
}

func (j *jumble) getOne() {
	if got, err := j.get(j.queue); err == nil {
		j.receive(j.deliveries()...)
		j.receive(got)
	} else {
		require.ErrorIs(j.t, err, ErrEmpty)
	}
}

func (j *jumble) withdrawOne() {
	for _, seen := range j.scan(j.queue, j.rng.Uint64N(6), 1) {
		wasReady, err := j.queue.Withdraw(seen.ref)
		require.NoError(j.t, err)
		require.True(j.t, wasReady)
		j.withdrawn = append(j.withdrawn, seen)
	}
}

func (j *jumble) answerOne(from *[]receipt, answers ...Answer) {
	if len(*from) == 0 {
		return
	}
	i, answer := j.rng.IntN(len(*from)), oneOf(j.rng, answers...)
	got := (*from)[i]
	*from = slices.Delete(*from, i, i+1)
	var c *Consumer
	if got.by != nil {
		c = got.by.consumer
	}
	j.queue.Answer(&j.uncommitted, c, answer, []Ref{got.ref})
	if answer == Ack {
		j.answered = append(j.answered, got)
	}
}

func (j *jumble) commit() {
	j.store.Commit(&j.uncommitted)
	j.answered = nil
}

func (j *jumble) configure() {
	s := grouped()
	s.MessageTTL, s.MaxLength = oneOf[int64](j.rng, Unlimited, Unlimited, 100), oneOf[int64](j.rng, Unlimited, Unlimited, 8)
	s.DeliveryLimit, s.DeadLetter = oneOf[int64](j.rng, Unlimited, 1), j.rng.IntN(2) == 0
	s.Backoff = oneOf(j.rng, Backoff{}, Backoff{Min: 30, Max: 90, Failed: true, Returned: true})
	if j.regroups {
		s.GroupHeader = oneOf(j.rng, keyHeader, keyHeader, "another", "")
	}
	if j.adjust != nil {
		j.adjust(&s)
	}
	j.queue.Configure(s)
}

func (j *jumble) step() {
	switch n := j.rng.IntN(100); {
	case n < 30:
		j.publish()
	case n < 52:
		j.answerOne(&j.held, Ack, Ack, Reject, Requeue, Fail, Restore)
	case n < 64:
		j.commit()
	case n < 70:
		j.getOne()
	case n < 74:
		j.withdrawOne()
	case n < 82:
		j.answerOne(&j.withdrawn, Remove, Restore)
	case n < 89:
		j.drainOnce(j.queue)
	case n < 95:
		time.Sleep(20 * time.Millisecond)
	case n < 99:
		j.configure()
	default:
		j.queue.Purge()
	}
	j.receive(j.deliveries()...)
}

// drain answers all that comes, and nudges the queue in no other way.
func (j *jumble) drain() {
	for range 3 * len(j.keyOf) {
		j.answerOne(&j.held, Ack)
		j.answerOne(&j.withdrawn, Restore)
		j.commit()
		if len(j.held) == 0 {
			time.Sleep(100 * time.Millisecond)
		}
		j.receive(j.deliveries()...)
		if j.queue.hasDying() {
			j.drainDying(j.queue)
			j.receive(j.deliveries()...)
		}
	}
}

func (q *Queue) hasDying() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.dead.orNone().untaken) > 0
}

func TestKeysKeepTheirOrderAndNoneSticksWhateverElseHappens(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			withRig(t, func(r *rig) {
				j := &jumble{rig: r, rng: rand.New(rand.NewPCG(seed, 1)), queue: r.newQueue(2, grouped()), regroups: seed%3 == 0, latest: map[int]int{}}
				for i := range 400 {
					if i == int(seed)*5 { // until then only gets sort the messages
						r.consume(j.queue, ConsumerOptions{Prefetch: 1 + j.rng.IntN(3)})
						j.receive(r.deliveries()...)
					}
					j.step()
				}
				j.drain()
				stats := j.queue.Stats()
				require.Zero(t, stats.Total())
				require.Zero(t, stats.BusyKeys)
				for i := range j.queue.lanes {
					live, _ := j.queue.lanes[i].stream.Backlog()
					require.Zero(t, live)
				}
			})
		})
	}
}

func TestManyConsumersSucceedEachOtherInOrder(t *testing.T) {
	withRig(t, func(r *rig) {
		const count = 50_000
		q := r.newQueue(0, settingsWith(func(s *Settings) { s.SingleActive = true }))
		r.fill(q, 1, 10)
		r.outlet.Shut() // so that each is turned away in its turn
		takers := make([]*taker, count)
		for i := range takers {
			takers[i] = r.consume(q, ConsumerOptions{})
		}
		for i, k := range takers[:count-1] {
			require.True(t, k.consumer.Active() && !takers[i+1].consumer.Active())
			require.Equal(t, count-1-i, k.consumer.Cancel())
		}
		require.Equal(t, 1, takers[0].consumer.Cancel(), "a second cancel does nothing")
		got := r.deliveries()
		require.Len(t, got, 1)
		require.Same(t, takers[count-1], got[0].by)
	})
}

func TestCancelledConsumersKeepNoPlaceInTheOutlet(t *testing.T) {
	withRig(t, func(r *rig) {
		q := r.newQueue(0, DefaultSettings())
		r.fill(q, 4, 10)
		r.outlet.Shut()
		var takers []*taker
		for range 10 {
			takers = append(takers, r.consume(q, ConsumerOptions{Prefetch: 1}))
		}
		for _, k := range takers[:7] {
			k.consumer.Cancel()
		}
		require.Len(t, r.outlet.starved, 4, "swept once")
		var served []*taker
		for _, got := range r.deliveries() {
			served = append(served, got.by)
		}
		require.True(t, slices.Equal(takers[7:], served))
		require.Empty(t, r.outlet.starved)
	})
}
