package simulation

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/store/schedule"
	"github.com/stowmq/stowmq/internal/test/soak"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

// The broker moves delayed messages by its own clock, at moments that a list of
// versions cannot name. So they have a simulation of their own, on the same
// faults, with a rule that holds at any moment: a confirmed message is either
// waiting or in both of its queues, once, and is never there early.

const delayedExchange = "delayed"

var delayedQueues = []string{"left", "right"}

type delayedSimulation struct {
	*simulation
	// sent are the messages by serial.
	sent []delayedLetter
}

type delayedLetter struct {
	label     string
	notBefore time.Time
	confirmed bool
	// lasting ones are not due until long after the test.
	lasting bool
}

func (sim *delayedSimulation) open(disk *memfs.FS) (*broker.Broker, *broker.Client, error) {
	seed := func(plan *topology.Plan) error {
		err := cmp.Or(plan.Put(&topology.VHost{Name: vhost}), plan.Put(&topology.Exchange{
			VHost: vhost, Name: delayedExchange, Type: "x-delayed-message", Durable: true,
			Arguments: topology.Arguments{{Name: "x-delayed-type", Value: amqp.String("fanout")}},
		}))
		for _, name := range delayedQueues {
			err = cmp.Or(err, plan.Put(&topology.Queue{VHost: vhost, Name: name, Durable: true}),
				plan.Put(&topology.Binding{VHost: vhost, Source: delayedExchange, Destination: name}))
		}
		return err
	}
	return sim.openWith(disk, broker.Options{Seed: seed, Schedule: schedule.Limits{ShortRuns: 4}})
}

func (sim *delayedSimulation) live() error {
	hasStruck := sim.planFault()
	b, client, err := sim.open(sim.disk)
	if err == nil {
		for steps := sim.rng.IntN(30); steps > 0 && err == nil && b.Store().Err() == nil; steps-- {
			err = sim.publish(b, client.NewPublisher())
		}
		sim.disk.CutPower()
		_ = b.Close() // reports the power cut
	} else if hasStruck() && !errors.Is(err, store.ErrNeedsRepair) {
		err = nil
	}
	sim.disk = sim.disk.Crash([]memfs.Survival{memfs.KeepRandom, memfs.KeepNone, memfs.KeepAll}[sim.rng.IntN(3)])
	return err
}

func (sim *delayedSimulation) publish(b *broker.Broker, publisher *broker.Publisher) error {
	batch, first := b.NewBatch(), len(sim.sent)
	var err error
	for range 1 + sim.rng.IntN(8) {
		delay, lasting := time.Duration(1+sim.rng.IntN(8))*time.Millisecond, sim.rng.IntN(4) == 0
		if lasting {
			delay += time.Hour
		}
		id, body := []byte(strconv.Itoa(len(sim.sent))), noise[sim.rng.IntN(len(noise)/2):][:sim.rng.IntN(2000)]
		var props amqp.Properties
		props.SetText(amqp.PropMessageID, id)
		props.SetDeliveryMode(amqp.Persistent)
		props.EditHeaders(amqp.Table{{Name: "x-delay", Value: amqp.Int64(delay.Milliseconds())}})
		sim.sent = append(sim.sent, delayedLetter{label: labelOf(id, body), notBefore: time.Now().Add(delay), lasting: lasting})
		m := &batch.Message
		err = cmp.Or(m.Parse(amqp.AppendRoute(nil, delayedExchange, ""), props.Append(nil), body), publisher.Route(m))
		if err != nil {
			break
		}
		publisher.Publish(batch, m, true)
	}
	// A publish that waits for no ticket is confirmed at once.
	ticket := confirmTicket(batch.Commit())
	if ticket == 0 || sim.rng.IntN(3) > 0 && b.Store().Wait(ticket) == nil {
		for i := first; i < len(sim.sent); i++ {
			sim.sent[i].confirmed = true
		}
	}
	if sim.rng.IntN(4) == 0 {
		time.Sleep(time.Millisecond) // lets releases fall between commits
	}
	return err
}

// check starts a broker without faults, and lets all but the lasting messages arrive.
func (sim *delayedSimulation) check() error {
	b, client, err := sim.open(sim.disk)
	if err != nil {
		return fmt.Errorf("restart: %w", err)
	}
	defer b.Close()
	// Messages leave in due order, so this one is the last.
	var props amqp.Properties
	props.SetText(amqp.PropMessageID, []byte("last"))
	props.EditHeaders(amqp.Table{{Name: "x-delay", Value: amqp.Int64(10)}})
	if _, err := client.Publish(amqp.AppendRoute(nil, delayedExchange, ""), props.Append(nil), nil); err != nil {
		return err
	}
	var arrived [2][]string
	for i, queue := range delayedQueues {
		for deadline := time.Now().Add(patience); !slices.Contains(arrived[i][max(len(arrived[i])-1, 0):], labelOf([]byte("last"), nil)); {
			f, ok, err := client.Get(queue)
			switch {
			case err != nil || time.Now().After(deadline):
				return errors.Join(errors.New("the last message did not arrive"), err)
			case ok:
				arrived[i] = append(arrived[i], consume(&f))
			default:
				time.Sleep(time.Millisecond)
			}
		}
	}
	if !slices.Equal(arrived[0], arrived[1]) {
		return fmt.Errorf("the queues differ: %v", arrived)
	}
	waiting, _ := b.Delayed(vhost, delayedExchange)
	return sim.judge(arrived[0][:len(arrived[0])-1], int(waiting))
}

func (sim *delayedSimulation) judge(arrived []string, waiting int) error {
	times := make(map[string]int)
	for _, label := range arrived {
		times[label]++
	}
	mustWait, mayWait := 0, 0
	for _, l := range sim.sent {
		switch n := times[l.label]; {
		case n > 1:
			return fmt.Errorf("%s arrived %d times", l.label, n)
		case n > 0 && time.Now().Before(l.notBefore):
			return fmt.Errorf("%s arrived early", l.label)
		case l.lasting && l.confirmed:
			mustWait++
		case l.lasting:
			mayWait++
		case n == 0 && l.confirmed:
			return fmt.Errorf("%s was confirmed, and is lost", l.label)
		}
		delete(times, l.label)
	}
	if len(times) > 0 || waiting < mustWait || waiting > mustWait+mayWait {
		return fmt.Errorf("%d are waiting, of %d confirmed and %d unconfirmed; never sent: %v", waiting, mustWait, mayWait, times)
	}
	return nil
}

func TestSimulationOfDelays(t *testing.T) {
	for _, seed := range soak.Seeds(t, 60, 5) {
		sim := &delayedSimulation{simulation: newSimulation(seed, unwrapped, new(tally))}
		for range livesPerSeed {
			require.NoError(t, sim.live(), "seed %d", seed)
		}
		require.NoError(t, sim.check(), "seed %d", seed)
	}
}
