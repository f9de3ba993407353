package simulation

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/test/soak"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
	"github.com/stowmq/stowmq/lazyqueue"
)

// A stream queue promises more than a list of versions can say: once a message has been
// confirmed, or any consumer has seen it, its offset means that message for good.

const streamName = "log"

type streamSimulation struct {
	*simulation
	// log has the labels that the stream may have, by offset. The first promised of them it must have.
	log      []string
	promised int
	// seenEarly counts the promises that only a delivery has made, and lost what crashes have taken.
	seenEarly, lost int
}

// streamReader is a consumer from the first offset, on the simulation's own goroutine.
type streamReader struct {
	sim    *streamSimulation
	outlet *lazyqueue.Outlet
	woken  store.Signal
	next   int
	err    error
}

func (r *streamReader) Receive(d *lazyqueue.Delivery) {
	var props amqp.Properties
	err := props.Parse(d.Props)
	if r.sim.disk.PowerIsOff() { // what cannot be read is passed over, as damage is
		r.next = max(r.next, int(d.Offset))
	}
	label, log := labelOf(props.Text(amqp.PropMessageID), d.Body), r.sim.log
	if err == nil && (d.Offset != uint64(r.next) || r.next >= len(log) || log[r.next] != label) {
		err = fmt.Errorf("%s came at offset %d, where %d of %v was due", label, d.Offset, r.next, log)
	}
	r.err, r.next = cmp.Or(r.err, err), r.next+1
	if r.next > r.sim.promised {
		r.sim.promised = r.next
		r.sim.seenEarly++
	}
}

func (*streamReader) Cancelled() {}

func (r *streamReader) poll() error {
	r.outlet.Drain()
	r.outlet.Refill()
	return r.err
}

// start opens the broker, checks its promises, and subscribes.
func (sim *streamSimulation) start() (*broker.Broker, *broker.Client, *streamReader, error) {
	b, client, err := sim.openWith(sim.disk, broker.Options{Seed: func(plan *topology.Plan) error {
		return cmp.Or(plan.Put(&topology.VHost{Name: vhost}), plan.Put(&topology.Queue{
			VHost: vhost, Name: streamName, Durable: true, Arguments: topology.Arguments{{Name: "x-queue-type", Value: amqp.String("stream")}},
		}))
	}})
	if err != nil {
		return nil, nil, nil, err
	}
	r := &streamReader{sim: sim, woken: store.NewSignal()}
	r.outlet = lazyqueue.NewOutlet(r.woken)
	kept := b.Queue(vhost, streamName).Stats().Stream
	if end := int(kept.Next); kept.First != 0 || end < sim.promised || end > len(sim.log) {
		r.err = fmt.Errorf("a restart found offsets %d up to %d, with %d promised of %d", kept.First, end, sim.promised, len(sim.log))
		return b, client, r, nil
	}
	sim.lost += len(sim.log) - int(kept.Next)
	sim.log = sim.log[:kept.Next]
	s, err := client.Consume(streamName, amqp.Table{{Name: "x-stream-offset", Value: amqp.String("first")}}, lazyqueue.ConsumerOptions{Receiver: r, Outlet: r.outlet})
	if err != nil {
		_ = b.Close() // reports the same fault
		return nil, nil, nil, err
	}
	s.Start()
	return b, client, r, nil
}

func (sim *streamSimulation) live() error {
	hasStruck := sim.planFault()
	b, client, r, err := sim.start()
	if err == nil {
		for steps := sim.rng.IntN(30); steps > 0 && err == nil && b.Store().Err() == nil; steps-- {
			err = cmp.Or(r.poll(), sim.publish(b, client.NewPublisher()))
		}
		sim.disk.CutPower()
		time.Sleep(200 * time.Microsecond) // lets a reader that is too eager deliver what is lost
		err = cmp.Or(err, r.poll())
		_ = b.Close() // reports the power cut
	} else if hasStruck() && !errors.Is(err, store.ErrNeedsRepair) {
		err = nil
	}
	sim.disk = sim.disk.Crash([]memfs.Survival{memfs.KeepRandom, memfs.KeepNone, memfs.KeepAll}[sim.rng.IntN(3)])
	return err
}

// publish sends transient messages too, which a stream must keep like any other.
func (sim *streamSimulation) publish(b *broker.Broker, publisher *broker.Publisher) (err error) {
	batch := b.NewBatch()
	for range 1 + sim.rng.IntN(8) {
		sim.serial++
		id, body := []byte(strconv.Itoa(sim.serial)), noise[sim.rng.IntN(len(noise)/2):][:sim.rng.IntN(2000)]
		var props amqp.Properties
		props.SetText(amqp.PropMessageID, id)
		props.SetDeliveryMode([]uint8{amqp.Transient, amqp.Persistent}[sim.rng.IntN(2)])
		m := &batch.Message
		err = cmp.Or(m.Parse(amqp.AppendRoute(nil, "", streamName), props.Append(nil), body), publisher.Route(m))
		if err != nil {
			break
		}
		publisher.Publish(batch, m, true)
		sim.log = append(sim.log, labelOf(id, body))
	}
	// A publish that waits for no ticket is confirmed at once.
	if ticket := confirmTicket(batch.Commit()); ticket == 0 || sim.rng.IntN(3) == 0 && b.Store().Wait(ticket) == nil {
		sim.promised = len(sim.log)
	} else if sim.rng.IntN(4) == 0 {
		time.Sleep(100 * time.Microsecond) // lets the reader get ahead of the confirms
	}
	return err
}

// check starts a broker without faults, and reads the whole stream.
func (sim *streamSimulation) check() error {
	b, _, r, err := sim.start()
	if err != nil {
		return fmt.Errorf("restart: %w", err)
	}
	defer b.Close()
	for r.poll() == nil && r.next < len(sim.log) {
		select {
		case <-r.woken:
		case <-time.After(patience):
			return fmt.Errorf("offset %d of %d did not come", r.next, len(sim.log))
		}
	}
	return r.err
}

func TestSimulationOfStreams(t *testing.T) {
	t.Parallel()
	seeds, seenEarly, lost := soak.Seeds(t, 60, 5), 0, 0
	for _, seed := range seeds {
		sim := &streamSimulation{simulation: newSimulation(seed, unwrapped, new(tally))}
		for range livesPerSeed {
			require.NoError(t, sim.live(), "seed %d", seed)
		}
		seenEarly += sim.seenEarly
		require.NoError(t, sim.check(), "seed %d", seed)
		lost += sim.lost
	}
	require.GreaterOrEqual(t, min(seenEarly, lost), len(seeds)/10, "the workload no longer reaches all that it should")
}
