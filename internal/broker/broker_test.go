package broker

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
	"github.com/stowmq/stowmq/lazyqueue"
)

type fixture struct {
	*Client
	t *testing.T
}

func open(t *testing.T, disk *memfs.FS) fixture {
	t.Helper()
	quiet := slog.New(slog.DiscardHandler)
	b, err := Open(Options{
		Store:  store.Options{FS: disk, Dir: "/data", Logger: quiet, SegmentSize: 128 << 10, CheckpointEvery: 256 << 10, CacheSize: 64 << 10},
		Logger: quiet,
		Seed:   func(plan *topology.Plan) error { return plan.Put(&topology.VHost{Name: "/"}) },
	})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, b.Close()) })
	client, err := b.AsOperator(event.Actor{}, "/")
	require.NoError(t, err)
	return fixture{client, t}
}

func text(name, value string) amqp.Field { return amqp.Field{Name: name, Value: amqp.String(value)} }

func number(name string, n int32) amqp.Field { return amqp.Field{Name: name, Value: amqp.Int32(n)} }

// queue declares a durable queue, bound to an exchange unless that is empty.
func (f fixture) queue(name, exchange string, args ...amqp.Field) {
	_, err := f.DeclareQueue(topology.Queue{Name: name, Durable: true, Arguments: args}, false)
	require.NoError(f.t, err)
	if exchange != "" {
		require.NoError(f.t, f.Bind(topology.Binding{Source: exchange, Destination: name}))
	}
}

var persistent = func() []byte {
	var p amqp.Properties
	p.SetDeliveryMode(amqp.Persistent)
	return p.Append(nil)
}()

func (f fixture) send(exchange, key string, n uint64) queue.Result {
	outcome, err := f.Publish(amqp.AppendRoute(nil, exchange, key), persistent, binary.BigEndian.AppendUint64(nil, n))
	assert.NoError(f.t, err)
	return outcome
}

// take answers up to limit messages of a queue, and returns their numbers.
func (f fixture) take(queue string, limit int, answer lazyqueue.Answer) (numbers []uint64) {
	for range limit {
		got, ok, _ := f.Get(queue)
		if !ok {
			break
		}
		numbers = append(numbers, binary.BigEndian.Uint64(got.Body))
		got.Block.Release()
		batch := f.broker.NewBatch()
		got.Subscription.Answer(batch, answer, []lazyqueue.Ref{got.Ref})
		batch.Commit()
	}
	return numbers
}

func (f fixture) drain(queue string) []uint64 { return f.take(queue, 1<<30, lazyqueue.Ack) }

func TestFullQueuesThatDeadLetterToEachOtherComeToAnEnd(t *testing.T) {
	const queues = 20
	f := open(t, memfs.New(1))
	for i := range queues {
		f.queue(fmt.Sprint(i), "amq.fanout", number("x-max-length", 0), text("x-overflow", "reject-publish-dlx"), text("x-dead-letter-exchange", "amq.fanout"))
	}
	require.Equal(t, queue.Refused, f.send("", "0", 1))
	require.LessOrEqual(t, f.broker.Counters.Refused.Load(), uint64(queues*1024))
}

func TestHeldDeadLettersWaitForRoomAndOutliveARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := memfs.New(1)
		f := open(t, disk)
		f.queue("target", "amq.fanout", number("x-max-length", 2), text("x-overflow", "reject-publish"))
		f.queue("source", "", number("x-message-ttl", 10), text("x-dead-letter-exchange", "amq.fanout"), text("x-dead-letter-strategy", "at-least-once"))
		for n := range uint64(6) {
			f.send("", "source", n)
		}
		time.Sleep(time.Second)
		require.Equal(t, []uint64{0, 1}, f.drain("target"))
		time.Sleep(time.Second)
		require.NoError(t, f.broker.Close())

		f = open(t, disk)
		time.Sleep(time.Second)
		require.Equal(t, []uint64{2, 3}, f.drain("target"))
		time.Sleep(time.Second)
		require.Equal(t, []uint64{4, 5}, f.drain("target"))
	})
}

func TestDeferredPublishWhoseQueuesAreGoneIsCountedAsDropped(t *testing.T) {
	f := open(t, memfs.New(1))
	f.queue("a", "amq.fanout")
	f.queue("b", "amq.fanout")
	var m message.Message
	require.NoError(t, m.Parse(amqp.AppendRoute(nil, "amq.fanout", ""), persistent, nil))
	p := f.NewPublisher()
	require.NoError(t, p.Route(&m))
	held, _ := p.Defer(nil)
	for dropped, name := range []string{"a", "b"} {
		_, err := f.DeleteQueue(name, false, false)
		require.NoError(t, err)
		batch := f.broker.NewBatch()
		held.Publish(batch, &m, false)
		batch.Commit()
		require.EqualValues(t, dropped, f.broker.Counters.Unroutable())
	}
}

func TestHistoryMeetsLiveMessagesWithoutGapOrRepeat(t *testing.T) {
	const queues = 30
	f := open(t, memfs.New(1))
	_, err := f.DeclareExchange(topology.Exchange{Name: "news", Type: "x-recent-history"})
	require.NoError(t, err)
	f.send("news", "", 0)
	var last uint64
	var stop atomic.Bool
	var publisher sync.WaitGroup
	publisher.Go(func() {
		for !stop.Load() && last < 3000 {
			last++
			f.send("news", "", last)
		}
	})
	for i := range queues {
		f.queue(fmt.Sprint(i), "news")
	}
	stop.Store(true)
	publisher.Wait()
	for i := range queues {
		got := f.drain(fmt.Sprint(i))
		require.NotEmpty(t, got)
		for j, n := range got {
			require.Equal(t, last+1-uint64(len(got)-j), n, "queue %d", i)
		}
	}
}

func TestMessagesOfALostQueueAreAdopted(t *testing.T) {
	disk := memfs.New(1)
	f := open(t, disk)
	f.queue("lost", "amq.fanout")
	f.send("", "lost", 7)
	lost := f.broker.Queue("/", "lost")
	var batch store.Batch
	batch.Delete(recordPrefix + lost.Definition().Key())
	f.broker.store.Commit(&batch)
	require.NoError(t, f.broker.Close())

	require.NoError(t, open(t, disk).broker.Close())
	f = open(t, disk)
	require.Equal(t, 1, topology.Count(f.broker.State().Queues()))
	require.Equal(t, []uint64{7}, f.drain(fmt.Sprint("stowmq.recovered.", lost.Streams()[0].ID())))
}

// discarder is a consumer that remembers what it has to answer.
type discarder struct{ refs []lazyqueue.Ref }

func (d *discarder) Receive(delivery *lazyqueue.Delivery) { d.refs = append(d.refs, delivery.Ref) }

func (d *discarder) Cancelled() {}

func (f fixture) consumeBriefly(queue string, answer lazyqueue.Answer) {
	var d discarder
	outlet := lazyqueue.NewOutlet(store.NewSignal())
	s, err := f.Consume(queue, nil, lazyqueue.ConsumerOptions{Receiver: &d, Outlet: outlet, Prefetch: 5})
	if err != nil {
		return
	}
	s.Start()
	f.send("", queue, 0)
	s.Cancel()
	outlet.Drain()
	batch := f.broker.NewBatch()
	s.Answer(batch, answer, d.refs)
	batch.Commit()
}

func TestChurnAgainstTrafficHarmsNoBystanderAndLeavesNothing(t *testing.T) {
	const messages = 1000
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	f := open(t, memfs.New(1))
	_, err := f.DeclareExchange(topology.Exchange{Name: "graveyard", Type: "x-recent-history"})
	require.NoError(t, err)
	f.queue("bystander", "amq.fanout")
	catalog := maps.Collect(f.broker.store.Catalog(""))
	rule := func(definition ...amqp.Field) *topology.Policy {
		return &topology.Policy{VHost: "/", Name: "p", Pattern: "", Definition: definition}
	}

	var stop atomic.Bool
	var churners sync.WaitGroup
	for seed := range uint64(4) {
		churners.Go(func() {
			for rng := rand.New(rand.NewPCG(seed, 0)); !stop.Load(); {
				name, answer := fmt.Sprint(rng.IntN(3)), lazyqueue.Answer(rng.IntN(int(lazyqueue.Restore)+1))
				// Errors are those of a queue that another churner has deleted.
				switch rng.IntN(8) {
				case 0, 1:
					_, _ = f.DeclareQueue(topology.Queue{Name: name, Durable: name != "0", Arguments: []amqp.Field{
						number("x-max-length", 4), number("x-message-ttl", 3), text("x-dead-letter-exchange", "graveyard"),
					}}, false)
					_ = f.Bind(topology.Binding{Source: []string{"amq.fanout", "graveyard"}[rng.IntN(2)], Destination: name})
				case 2:
					_, _ = f.DeleteQueue(name, false, false)
				case 3:
					_, _ = f.Purge(name)
				case 4:
					// This changes nothing for the bystander, which has no limit.
					overflow := []string{"drop-head", "reject-publish", "reject-publish-dlx"}[rng.IntN(3)]
					assert.NoError(t, f.broker.Change(event.Actor{}, func(plan *topology.Plan) error { return plan.Put(rule(text("overflow", overflow))) }))
				case 5:
					f.take(name, 3, answer)
				default:
					f.consumeBriefly(name, answer)
				}
			}
		})
	}
	var sent, received []uint64
	for n := range uint64(messages) {
		f.send("amq.fanout", "", n)
		sent, received = append(sent, n), append(received, f.take("bystander", int(n%2), lazyqueue.Ack)...)
	}
	stop.Store(true)
	churners.Wait()
	require.Equal(t, sent, append(received, f.drain("bystander")...))

	for i := range 3 {
		_, deleteErr := f.DeleteQueue(fmt.Sprint(i), false, false)
		err = cmp.Or(err, deleteErr)
	}
	require.NoError(t, cmp.Or(err, f.broker.Change(event.Actor{}, func(plan *topology.Plan) error {
		plan.Delete(rule())
		return nil
	})))
	require.Equal(t, catalog, maps.Collect(f.broker.store.Catalog("")))
	require.Eventually(t, func() bool { return f.broker.store.Stats().LiveBytes == 0 }, time.Minute, time.Millisecond)
	require.NoError(t, f.broker.Close())
}

func TestAPublishAllocatesNothing(t *testing.T) {
	const count = 500
	f := open(t, memfs.New(1))
	f.queue("q", "")
	publisher, route := f.NewPublisher(), amqp.AppendRoute(nil, "", "q")
	perBatch := testing.AllocsPerRun(20, func() {
		batch := f.broker.NewBatch()
		for range count {
			if m := &batch.Message; m.Parse(route, persistent, nil) == nil && publisher.Route(m) == nil {
				publisher.Publish(batch, m, false)
			}
		}
		batch.Commit()
	})
	require.EqualValues(t, 21*count, f.broker.Queue("/", "q").Stats().Ready.Count)
	// The fake disk allocates for each commit.
	require.Less(t, perBatch, float64(count)/4)
}
