package confirm_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/confirm"
)

func answers(t *confirm.Tracker, durable uint64) []confirm.Confirm {
	var all []confirm.Confirm
	for c, ok := t.Next(durable); ok; c, ok = t.Next(durable) {
		all = append(all, c)
	}
	return all
}

func TestAnswersAreBatchedInTagOrder(t *testing.T) {
	var tracker confirm.Tracker
	tracker.Publish(3, 1, true)
	tracker.Publish(2, 2, true)
	tracker.Publish(1, 0, false)
	tracker.Publish(1, 3, true)

	require.Empty(t, answers(&tracker, 0))
	require.Equal(t, []confirm.Confirm{
		{Tag: 5, Count: 5, Multiple: true, Ack: true},
		{Tag: 6, Count: 1},
	}, answers(&tracker, 2))
	ticket, waiting := tracker.Waiting()
	require.True(t, waiting)
	require.Equal(t, uint64(3), ticket)
}

func TestMemoryFollowsTickets(t *testing.T) {
	var tracker confirm.Tracker
	for i := range uint64(10_000) {
		tracker.Publish(1, 1+i/1000, true)
		tracker.Publish(1, 0, true)
	}
	require.Equal(t, 20_000, tracker.Pending())
	require.Equal(t, 10, tracker.Runs())
}

func TestFailNacksOnlyWhatIsNotDurable(t *testing.T) {
	var tracker confirm.Tracker
	tracker.Publish(2, 1, true)
	tracker.Publish(2, 2, true)
	tracker.Publish(1, 3, true)
	tracker.Fail(1)
	require.Equal(t, []confirm.Confirm{
		{Tag: 2, Count: 2, Multiple: true, Ack: true},
		{Tag: 5, Count: 3, Multiple: true},
	}, answers(&tracker, 1))
}

// The model keeps one entry for each publish.
func TestAgainstModel(t *testing.T) {
	type publish struct {
		ticket  uint64
		ack     bool
		mayNack bool // it was behind a failed publish
	}
	for seed := range uint64(200) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var tracker confirm.Tracker
		var model []publish
		var durable, tag uint64
		for range 300 {
			switch op := rng.IntN(40); {
			case op < 24:
				n, p := rng.IntN(4), publish{ack: rng.IntN(6) > 0}
				if rng.IntN(4) > 0 {
					p.ticket = durable + rng.Uint64N(5)
				}
				tracker.Publish(n, p.ticket, p.ack)
				for range n {
					model = append(model, p)
				}
			case op < 39:
				durable += rng.Uint64N(3)
				for _, c := range answers(&tracker, durable) {
					tag += uint64(c.Count)
					require.Equal(t, tag, c.Tag, "seed %d", seed)
					require.Equal(t, c.Count > 1, c.Multiple, "seed %d", seed)
					for _, p := range model[:c.Count] {
						require.LessOrEqual(t, p.ticket, durable, "seed %d: answered early", seed)
						require.True(t, c.Ack == p.ack || (!c.Ack && p.mayNack), "seed %d: wrong answer", seed)
					}
					model = model[c.Count:]
				}
				ticket, waiting := tracker.Waiting()
				require.Equal(t, len(model) > 0, waiting, "seed %d", seed)
				if waiting {
					require.Equal(t, model[0].ticket, ticket, "seed %d", seed)
					require.Greater(t, ticket, durable, "seed %d: an answer was held back", seed)
				}
			default:
				tracker.Fail(durable)
				failed := false
				for i := range model {
					if model[i].ticket > durable {
						model[i], failed = publish{}, true
					} else if failed && model[i].ack {
						model[i].mayNack = true
					}
				}
			}
			require.Equal(t, len(model), tracker.Pending(), "seed %d", seed)
		}
	}
}

func TestSteadyStateDoesNotAllocate(t *testing.T) {
	var tracker confirm.Tracker
	ticket := uint64(3)
	require.Zero(t, testing.AllocsPerRun(5, func() {
		for range 1000 { // three tickets are always in flight
			ticket++
			tracker.Publish(10, ticket, true)
			tracker.Next(ticket - 3)
		}
	}))
	require.Equal(t, 30, tracker.Pending())
}
