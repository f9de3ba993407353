package simulation

import (
	"encoding/binary"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/server/servertest"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/soak"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

func serveFrom(t *testing.T, disk *memfs.FS) *servertest.Broker {
	t.Helper()
	return servertest.Start(t, func(s *server.Server) {
		s.Config.DataDir, s.Logger = "/var/data", slog.New(slog.DiscardHandler)
		s.Store = store.Options{FS: disk, SegmentSize: 256 << 10, CheckpointEvery: 512 << 10, CacheSize: 256 << 10}
	})
}

func isSync(op memfs.Op) bool { return op.Kind == memfs.OpSync || op.Kind == memfs.OpSyncDir }

func numbered(n int64) amqp.Publishing {
	body := append(binary.BigEndian.AppendUint64(nil, uint64(n)), noise[n%1000:][:n*37%1500]...)
	return amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body}
}

// drainNumbered checks that a queue holds the messages from 0 on, and returns how many.
func drainNumbered(t *testing.T, c *amqptest.Client, queue string) int64 {
	t.Helper()
	depth := int64(c.Depth(queue))
	deliveries, err := c.Consume(queue, "", true, false, false, false, nil)
	require.NoError(t, err)
	for n := range depth {
		require.Equal(t, numbered(n).Body, amqptest.Next(t, deliveries).Body, "message %d of %s", n, queue)
	}
	return depth
}

// workload is a client that does numbered things until the broker goes away.
type workload struct {
	// run calls promised with how many of them the broker has vouched for.
	run   func(c *amqptest.Client, promised func(int64))
	check func(t *testing.T, c *amqptest.Client, promised int64)
}

const transactionSize = 3

var workloads = []workload{
	{
		run: func(c *amqptest.Client, promised func(int64)) {
			var window []*amqp.DeferredConfirmation
			for n, err := int64(0), c.Confirm(false); err == nil; n++ {
				if len(window) == 20 {
					if !window[0].Wait() {
						return
					}
					promised(int64(window[0].DeliveryTag))
					window = window[1:]
				}
				var confirm *amqp.DeferredConfirmation
				confirm, err = c.PublishWithDeferredConfirm("", "confirmed", false, false, numbered(n))
				window = append(window, confirm)
			}
		},
		check: func(t *testing.T, c *amqptest.Client, promised int64) {
			require.GreaterOrEqual(t, drainNumbered(t, c, "confirmed"), promised)
		},
	},
	{
		run: func(c *amqptest.Client, promised func(int64)) {
			for n, err := int64(0), c.Tx(); err == nil; err = c.TxCommit() {
				promised(n)
				for range transactionSize {
					_ = c.Publish("", "committed", false, false, numbered(n)) // the commit fails too
					n++
				}
			}
		},
		check: func(t *testing.T, c *amqptest.Client, promised int64) {
			count := drainNumbered(t, c, "committed")
			require.GreaterOrEqual(t, count, promised)
			require.Zero(t, count%transactionSize, "part of a transaction")
		},
	},
	{
		// Step 2n declares queue n+1, and step 2n+1 deletes queue n.
		run: func(c *amqptest.Client, promised func(int64)) {
			var err error
			for step := int64(0); err == nil; step++ {
				promised(step)
				if step%2 == 0 {
					_, err = c.QueueDeclare(fmt.Sprint(step/2+1), true, false, false, false, nil)
				} else {
					_, err = c.QueueDelete(fmt.Sprint(step/2), false, false, false)
				}
			}
		},
		check: func(t *testing.T, c *amqptest.Client, promised int64) {
			newest := (promised + 1) / 2
			require.True(t, c.HasQueue(fmt.Sprint(newest)), "declared queue %d is gone", newest)
			require.False(t, c.HasQueue(fmt.Sprint(promised/2-1)), "a deleted queue is back")
		},
	},
}

// The broker's own simulation waits for tickets itself. This one shows that the session does.
func TestSimulationThroughSockets(t *testing.T) {
	for _, seed := range soak.Seeds(t, 8, 100) {
		t.Run("seed"+strconv.FormatUint(seed, 10), func(t *testing.T) {
			rng, disk := rand.New(rand.NewPCG(seed, 0)), memfs.New(seed)
			first := serveFrom(t, disk)
			setup := amqptest.Dial(t, first.URL)
			setup.DurableQueue("confirmed", nil)
			setup.DurableQueue("committed", nil)
			// A slow sync gives an answer that does not wait for it the time to get ahead.
			disk.SetHook(func(op memfs.Op) error {
				if isSync(op) {
					time.Sleep(2 * time.Millisecond)
				}
				return nil
			})

			promised := make([]atomic.Int64, len(workloads))
			var clients sync.WaitGroup
			for i, w := range workloads {
				c := amqptest.Dial(t, first.URL)
				clients.Go(func() { w.run(c, promised[i].Store) })
			}
			for i := range promised {
				require.True(t, amqptest.Eventually(func() bool { return promised[i].Load() >= 3 }), "workload %d is stuck", i)
			}
			disk.CutPowerAt(1 + rng.IntN(150))
			clients.Wait()
			require.Error(t, first.Stop())

			c := amqptest.Dial(t, serveFrom(t, disk.Crash([]memfs.Survival{memfs.KeepNone, memfs.KeepRandom}[seed%2])).URL)
			for i, w := range workloads {
				w.check(t, c, promised[i].Load())
			}
		})
	}
}

func TestNothingIsPromisedWhileTheSyncIsStuck(t *testing.T) {
	disk := memfs.New(1)
	url := serveFrom(t, disk).URL
	setup := amqptest.Dial(t, url)
	for _, name := range []string{"orders", "purged", "deleted", "acked", "rejected", "unread"} {
		setup.DurableQueue(name, nil)
		setup.Must(setup.Publish("", name, false, false, numbered(0)))
	}
	setup.DurableExchange("doomed", "fanout", nil)
	setup.Bind("orders", "old", "amq.direct")

	type request func(c *amqptest.Client) (send func() error)
	now := func(send func(*amqptest.Client) error) request {
		return func(c *amqptest.Client) func() error { return func() error { return send(c) } }
	}
	declare := now(func(c *amqptest.Client) error {
		_, err := c.QueueDeclare("new", true, false, false, false, nil)
		return err
	})
	commit := func(work func(*amqptest.Client) error) request {
		return func(c *amqptest.Client) func() error {
			c.Must(c.Tx())
			c.Must(work(c))
			return c.TxCommit
		}
	}
	take := func(c *amqptest.Client, queue string) amqp.Delivery {
		d, _, err := c.Get(queue, false)
		c.Must(err)
		return d
	}
	requests := map[string]request{
		"confirm": func(c *amqptest.Client) func() error {
			c.Must(c.Confirm(false))
			return func() error {
				confirm, err := c.PublishWithDeferredConfirm("", "orders", false, false, numbered(1))
				if err == nil && !confirm.Wait() {
					return amqp.ErrClosed
				}
				return err
			}
		},
		"accepted": func(*amqptest.Client) func() error {
			c := amqptest.Dial10(t, url)
			sender := c.Sender("/queues/orders")
			return func() error {
				receipt, err := sender.SendWithReceipt(c.Context, numbered10(1), nil)
				if err != nil {
					return err
				}
				return c.Accepted(receipt)
			}
		},
		"declare over AMQP 1.0": func(*amqptest.Client) func() error {
			manage := amqptest.Dial10(t, url).Manager()
			return func() error { return manage("PUT", "/queues/managed", map[string]any{}) }
		},
		"commit of a publish": commit(func(c *amqptest.Client) error { return c.Publish("", "orders", false, false, numbered(2)) }),
		"commit of an ack":    commit(func(c *amqptest.Client) error { return take(c, "acked").Ack(false) }),
		"commit of a reject":  commit(func(c *amqptest.Client) error { return take(c, "rejected").Reject(false) }),
		"redeclare":           declare,
		"exchange declare":    now(func(c *amqptest.Client) error { return c.ExchangeDeclare("x", "topic", true, false, false, false, nil) }),
		"exchange delete":     now(func(c *amqptest.Client) error { return c.ExchangeDelete("doomed", false, false) }),
		"exchange bind":       now(func(c *amqptest.Client) error { return c.ExchangeBind("amq.topic", "", "amq.direct", false, nil) }),
		"bind":                now(func(c *amqptest.Client) error { return c.QueueBind("orders", "new", "amq.direct", false, nil) }),
		"unbind":              now(func(c *amqptest.Client) error { return c.QueueUnbind("orders", "old", "amq.direct", nil) }),
		"purge": now(func(c *amqptest.Client) error {
			_, err := c.QueuePurge("purged", false)
			return err
		}),
		"delete": now(func(c *amqptest.Client) error {
			_, err := c.QueueDelete("deleted", false, false, false)
			return err
		}),
		"first delivery": now(func(c *amqptest.Client) error {
			_, _, err := c.Get("unread", false)
			return err
		}),
	}
	sends := map[string]func() error{}
	for name, prepare := range requests {
		sends[name] = prepare(amqptest.Dial(t, url))
	}

	stuck, returns := make(chan struct{}, 1), make(chan struct{})
	release := sync.OnceFunc(func() { close(returns) })
	defer release()
	disk.SetHook(func(op memfs.Op) error {
		if isSync(op) {
			select {
			case stuck <- struct{}{}:
			default:
			}
			<-returns
		}
		return nil
	})

	var mu sync.Mutex
	var answered []string
	results := make(chan error, len(sends)+1)
	start := func(name string, send func() error) {
		go func() {
			err := send()
			mu.Lock()
			defer mu.Unlock()
			answered = append(answered, name)
			results <- err
		}()
	}
	start("declare", declare(setup))
	amqptest.Next(t, stuck)
	for name, send := range sends {
		start(name, send)
	}
	// Too short a wait could only hide a fault, never fail a sound broker.
	time.Sleep(500 * time.Millisecond)
	mu.Lock()
	early := slices.Clone(answered)
	mu.Unlock()
	require.Empty(t, early, "answered before the sync returned")

	release()
	for range cap(results) {
		require.NoError(t, amqptest.Next(t, results))
	}
}
