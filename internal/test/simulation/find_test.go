package simulation

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/backup"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/test/soak"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
	"github.com/stowmq/stowmq/lazyqueue"
)

// The index of ids is written by its own clock, so it has a simulation of its own, on the same
// faults. After a crash or a restore a search must find each message that a reading of the
// queues finds, once, and no other. That includes all that were confirmed and not taken.

var indexedQueues = map[string]topology.Arguments{
	"retaining": {{Name: "x-retention-bytes", Value: amqp.Int32(300 << 10)}},
	"naming":    {{Name: "x-id-header", Value: amqp.String("order")}},
}

type findSimulation struct {
	*simulation
	// promised has the queue of each message that was confirmed and has not been taken, by id.
	promised map[string]string
	tables   int
}

func (sim *findSimulation) open(disk *memfs.FS) (*broker.Broker, *broker.Client, error) {
	return sim.openWith(disk, broker.Options{Seed: func(plan *topology.Plan) error {
		err := plan.Put(&topology.VHost{Name: vhost})
		for name, args := range indexedQueues {
			err = cmp.Or(err, plan.Put(&topology.Queue{VHost: vhost, Name: name, Durable: true, Arguments: args}))
		}
		return err
	}})
}

func (sim *findSimulation) live() error {
	hasStruck := sim.planFault()
	b, client, err := sim.open(sim.disk)
	if err == nil {
		for steps := sim.rng.IntN(60); steps > 0 && err == nil; steps-- {
			err = sim.step(b, client)
		}
		if hasStruck() {
			err = nil
		}
		sim.disk.CutPower()
		_ = b.Close() // reports the power cut
	} else if hasStruck() && !errors.Is(err, store.ErrNeedsRepair) {
		err = nil
	}
	sim.disk = sim.disk.Crash([]memfs.Survival{memfs.KeepRandom, memfs.KeepNone, memfs.KeepAll}[sim.rng.IntN(3)])
	names, _ := sim.disk.List("/var/data") // the first life may not have got so far as to make it
	sim.tables += len(slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, ".ids") }))
	return err
}

func (sim *findSimulation) step(b *broker.Broker, client *broker.Client) error {
	name := anyOf(sim.rng, indexedQueues)
	switch n := sim.rng.IntN(40); {
	case n == 0:
		time.Sleep(15 * time.Millisecond) // for the indexer to come by
		return nil
	case n < 3:
		return b.Store().Maintain()
	case n < 12:
		return sim.ack(b, client, name)
	}
	return sim.publish(b, client.NewPublisher(), name)
}

func (sim *findSimulation) publish(b *broker.Broker, publisher *broker.Publisher, name string) (err error) {
	batch := b.NewBatch()
	var ids []string
	for range 1 + sim.rng.IntN(8) {
		sim.serial++
		id := strconv.Itoa(sim.serial)
		var props amqp.Properties
		props.SetText(amqp.PropMessageID, []byte(id))
		props.SetDeliveryMode(amqp.Persistent)
		m := &batch.Message
		err = cmp.Or(m.Parse(amqp.AppendRoute(nil, "", name), props.Append(nil), noise[sim.rng.IntN(len(noise)/2):][:sim.rng.IntN(8000)]), publisher.Route(m))
		if err != nil {
			break
		}
		publisher.Publish(batch, m, true)
		ids = append(ids, id)
	}
	if ticket := confirmTicket(batch.Commit()); sim.rng.IntN(3) == 0 && b.Store().Wait(ticket) == nil {
		for _, id := range ids {
			sim.promised[id] = name
		}
	}
	return err
}

func (sim *findSimulation) ack(b *broker.Broker, client *broker.Client, name string) error {
	for range 1 + sim.rng.IntN(12) {
		f, ok, err := client.Get(name)
		if !ok {
			return err
		}
		id, _, _ := strings.Cut(consume(&f), "/")
		delete(sim.promised, id)
		batch := b.NewBatch()
		f.Subscription.Answer(batch, lazyqueue.Ack, []lazyqueue.Ref{f.Ref})
		batch.Commit()
	}
	return nil
}

// readStates returns "QUEUE STATE" for each message that a queue has or retains, by id.
func readStates(b *broker.Broker) (map[string]string, error) {
	states, reader := map[string]string{}, store.NewReader()
	defer reader.Close()
	for name := range indexedQueues {
		stream := b.Queue(vhost, name).Server().Core().Stream(0, true)
		for seq := range stream.Tail().End {
			if stream.CountKept(seq, seq+1) == 0 {
				continue
			}
			e, err := reader.Read(stream, seq)
			if errors.Is(err, store.ErrGone) {
				continue
			}
			var props amqp.Properties
			if err != nil || props.Parse(e.Props) != nil {
				return nil, errors.Join(fmt.Errorf("cannot read message %d of %s", seq, name), err)
			}
			states[string(props.Text(amqp.PropMessageID))] = name + []string{" acked", " ready"}[stream.CountLive(seq, seq+1)]
		}
	}
	return states, nil
}

// check searches for some of the ids that were ever sent.
func (sim *findSimulation) check(b *broker.Broker) error {
	before, err := readStates(b)
	if err != nil {
		return err
	}
	names := map[uint64]string{}
	var queueIDs []uint64
	for name := range indexedQueues {
		id := b.Queue(vhost, name).Definition().ID
		names[id], queueIDs = name, append(queueIDs, id)
	}
	found := map[string]string{}
	for range 20 {
		id := strconv.Itoa(sim.rng.IntN(sim.serial + 1))
		all, err := b.Find(context.Background(), id, queueIDs, 10)
		if err != nil {
			return err
		}
		found[id] = ""
		for queueID, findings := range all {
			for _, c := range findings.Copies {
				found[id] += names[queueID] + " " + c.State
			}
		}
	}
	after, err := readStates(b) // retention may have let go of some meanwhile
	for id, state := range found {
		if name, ok := sim.promised[id]; ok && state != name+" ready" || state != before[id] && state != after[id] {
			return fmt.Errorf("a search for %s found %q, and a reading %q", id, state, before[id])
		}
	}
	return err
}

// checkCopy starts a broker on a copy of the disk, and then on a restore of its backup if that is asked for.
func (sim *findSimulation) checkCopy(disk *memfs.FS, restores bool) error {
	b, _, err := sim.open(disk.CrashCopy(memfs.KeepAll))
	if err != nil {
		return fmt.Errorf("restart: %w", err)
	}
	defer b.Close()
	if err := sim.check(b); err != nil || !restores {
		return err
	}
	quiet := slog.New(slog.DiscardHandler)
	captured, err := backup.New(backup.Options{Broker: b, Logger: quiet, Name: func() string { return "simulated" }}).Capture(context.Background())
	if err != nil {
		return err
	}
	defer captured.Close()
	var file bytes.Buffer
	if err := captured.Write(&file); err != nil {
		return err
	}
	restored := memfs.New(0)
	if _, err := backup.Restore(&file, store.Options{FS: restored, Dir: "/var/data", Logger: quiet}, func(uint64, uint64) {}); err != nil {
		return err
	}
	return sim.checkCopy(restored, false)
}

func TestSimulationOfFinding(t *testing.T) {
	seeds, tables := soak.Seeds(t, 10, 30), 0
	for _, seed := range seeds {
		sim := &findSimulation{simulation: newSimulation(seed, unwrapped, new(tally)), promised: map[string]string{}}
		for life := range livesPerSeed {
			require.NoError(t, sim.live(), "seed %d", seed)
			require.NoError(t, sim.checkCopy(sim.disk, life == livesPerSeed-1), "seed %d", seed)
		}
		tables += sim.tables
	}
	require.GreaterOrEqual(t, tables, len(seeds)/5, "the workload no longer writes tables")
}
