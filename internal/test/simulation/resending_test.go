package simulation

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/test/soak"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
	"github.com/stowmq/stowmq/lazyqueue"
)

const (
	rivals     = 3
	idsPerLife = 40
)

var deduplicates = amqp.Field{Name: "x-message-deduplication", Value: amqp.Bool(true)}

// deduplicating are the queues of a resending, which all get every message.
var deduplicating = map[string]topology.Arguments{
	"classic": {deduplicates},
	"quorum":  {deduplicates, {Name: "x-queue-type", Value: amqp.String("quorum")}},
	"gated":   {deduplicates, {Name: "x-overflow", Value: amqp.String("reject-publish")}, {Name: "x-max-length", Value: amqp.Int32(1 << 20)}},
	// Each life empties this one, which must not make it forget.
	"consumed": {deduplicates},
}

// resending is rival publishers who send the same messages at once, and again
// after each of the simulation's faults. A restart must find each message that
// any of them has had confirmed, and none twice.
type resending struct {
	*simulation
	ids int // have been begun

	mu        sync.Mutex
	confirmed map[int]bool
	// consumed are those whose acks are known to be durable, and delivered all that were seen.
	consumed, delivered map[int]bool
	repeated            []int
}

func (r *resending) live(last bool) error {
	hasStruck := func() bool { return false }
	if !last {
		hasStruck = r.planFault()
	}
	b, client, err := r.open(r.disk)
	if err == nil {
		err = r.work(b, client, last)
		if hasStruck() {
			err = nil
		}
		r.disk.CutPower()
		_ = b.Close() // reports the power cut
	}
	if err != nil && (b != nil || !hasStruck()) {
		return err
	}
	r.disk = r.disk.Crash([]memfs.Survival{memfs.KeepRandom, memfs.KeepNone, memfs.KeepAll}[r.rng.IntN(3)])
	return r.check()
}

func (r *resending) work(b *broker.Broker, client *broker.Client, last bool) error {
	for name, arguments := range deduplicating {
		_, err := client.DeclareQueue(topology.Queue{Name: name, Durable: true, Arguments: arguments}, false)
		err = cmp.Or(err, client.Bind(topology.Binding{Source: "amq.fanout", Destination: name}))
		if err != nil {
			return err
		}
	}
	r.ids += idsPerLife
	var publishers sync.WaitGroup
	failures := make([]error, rivals)
	for i := range rivals {
		rng := rand.New(rand.NewPCG(r.rng.Uint64(), 0))
		publishers.Go(func() { failures[i] = r.publish(b, client.NewPublisher(), rng, last) })
	}
	publishers.Wait()
	if err := errors.Join(failures...); err != nil {
		return err
	}
	return cmp.Or(r.consume(b, client), b.Store().Maintain())
}

// publish sends all ids so far, a few to a batch. Unless it is thorough, some go
// as transient messages, which promise nothing and must not stand in for the rest.
func (r *resending) publish(b *broker.Broker, publisher *broker.Publisher, rng *rand.Rand, thorough bool) error {
	for next := 0; next < r.ids; {
		batch := b.NewBatch()
		batch.Atomic = rng.IntN(4) == 0
		var sent []int
		var err error
		for end := min(next+1+rng.IntN(8), r.ids); next < end && err == nil; next++ {
			var props amqp.Properties
			props.SetText(amqp.PropMessageID, []byte(strconv.Itoa(next)))
			if thorough || rng.IntN(4) > 0 {
				props.SetDeliveryMode(amqp.Persistent)
				sent = append(sent, next)
			}
			m := &batch.Message
			err = cmp.Or(m.Parse(amqp.AppendRoute(nil, "amq.fanout", ""), props.Append(nil), noise[:rng.IntN(2000)]), publisher.Route(m))
			if err != nil {
				break
			}
			if result := publisher.Publish(batch, m, true); result != queue.Stored {
				err = fmt.Errorf("message %d: result %d", next, result)
			}
		}
		err = cmp.Or(err, b.Store().Wait(confirmTicket(batch.Commit())))
		if err != nil {
			return err
		}
		r.mu.Lock()
		for _, id := range sent {
			r.confirmed[id] = true
		}
		r.mu.Unlock()
	}
	return nil
}

// drainIDs acks all of a queue, and returns the ids of what it stores durably.
func drainIDs(b *broker.Broker, client *broker.Client, queue string) (ids []int, err error) {
	for {
		f, ok, err := client.Get(queue)
		if !ok {
			return ids, err
		}
		var props amqp.Properties
		err = props.Parse(f.Props)
		id, malformed := strconv.Atoi(string(props.Text(amqp.PropMessageID)))
		if props.Persistent() || queue == "quorum" {
			ids = append(ids, id)
		}
		f.Block.Release()
		batch := b.NewBatch()
		f.Subscription.Answer(batch, lazyqueue.Ack, []lazyqueue.Ref{f.Ref})
		batch.Commit()
		if err != nil || malformed != nil {
			return ids, cmp.Or(err, malformed)
		}
	}
}

func (r *resending) consume(b *broker.Broker, client *broker.Client) error {
	ids, err := drainIDs(b, client, "consumed")
	durable := err == nil && b.Store().Wait(b.Store().Flush()) == nil
	for _, id := range ids {
		if r.consumed[id] {
			r.repeated = append(r.repeated, id)
		}
		r.delivered[id], r.consumed[id] = true, durable
	}
	return err
}

// check looks at a copy of the disk.
func (r *resending) check() error {
	if len(r.repeated) > 0 {
		return fmt.Errorf("messages %v came again after they were consumed", r.repeated)
	}
	disk := r.disk.CrashCopy(memfs.KeepAll)
	b, client, err := r.open(disk)
	if err != nil {
		return fmt.Errorf("restart: %w", err)
	}
	defer func() {
		disk.CutPower()
		_ = b.Close() // reports the power cut
	}()
	for queue := range deduplicating {
		if len(r.confirmed) == 0 && b.Queue(vhost, queue) == nil {
			continue
		}
		ids, err := drainIDs(b, client, queue)
		if err != nil {
			return err
		}
		found := map[int]bool{}
		for _, id := range ids {
			if found[id] {
				return fmt.Errorf("queue %s has message %d twice", queue, id)
			}
			found[id] = true
		}
		for id := range r.confirmed {
			if !found[id] && (queue != "consumed" || !r.delivered[id]) {
				return fmt.Errorf("queue %s has lost confirmed message %d", queue, id)
			}
		}
	}
	return nil
}

func TestSimulationOfResending(t *testing.T) {
	for _, seed := range soak.Seeds(t, 20, 15) {
		r := &resending{
			simulation: &simulation{
				rng: rand.New(rand.NewPCG(seed, 0)), disk: memfs.New(seed),
				storage: store.Options{SegmentSize: 32 << 10, CheckpointEvery: 64 << 10, CacheSize: 64 << 10},
			},
			confirmed: map[int]bool{}, consumed: map[int]bool{}, delivered: map[int]bool{},
		}
		for i := range livesPerSeed {
			require.NoError(t, r.live(i == livesPerSeed-1), "seed %d, life %d", seed, i)
		}
		require.Len(t, r.confirmed, r.ids)
	}
}
