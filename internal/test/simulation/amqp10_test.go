package simulation

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	amqp10 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/soak"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

// numbered10 has each of the forms in which a body is stored, and now and then needs several frames.
func numbered10(n int64) *amqp10.Message {
	m := amqptest.Durable10(string(numbered(n).Body))
	m.Properties, m.ApplicationProperties = &amqp10.MessageProperties{MessageID: uint64(n), Subject: new("paid")}, map[string]any{"n": n}
	switch {
	case n%50 == 7:
		m.Data[0] = amqptest.Noise(uint64(n), 140<<10)
	case n%3 == 1:
		m.Data, m.Value = nil, m.Data[0]
	case n%3 == 2:
		m.Data, m.Footer = append(m.Data, []byte("more")), amqp10.Annotations{"x-n": n}
	}
	return m
}

// sendNumbered10 keeps a window of messages on their way, until one is not accepted.
func sendNumbered10(c *amqptest.Client10, sender *amqp10.Sender, window int, promised func(int64)) {
	var receipts []amqp10.SendReceipt
	for n := int64(0); ; n++ {
		receipt, err := sender.SendWithReceipt(c.Context, numbered10(n), nil)
		if err != nil {
			return
		}
		receipts = append(receipts, receipt)
		if len(receipts) == window {
			if c.Accepted(receipts[0]) != nil {
				return
			}
			receipts = receipts[1:]
			promised(n + 1 - int64(len(receipts)))
		}
	}
}

// restarted is a broker after the fault, through both protocols.
type restarted struct {
	*amqptest.Client
	over10 *amqptest.Client10
}

// expectNumbered checks that a queue holds the messages from first on, and returns the number after its last.
func (r restarted) expectNumbered(queue string, first int64) int64 {
	end := first + int64(r.Depth(queue))
	receiver := r.over10.Receiver(queue)
	for n := first; n < end; n++ {
		r.Must(receiver.AcceptMessage(r.over10.Context, r.over10.Receive(receiver, numbered10(n))[0]))
	}
	return end
}

// workload10 is a workload over AMQP 1.0. start attaches its links, and returns its run.
type workload10 struct {
	start func(c *amqptest.Client10, promised func(int64)) func()
	check func(t *testing.T, r restarted, promised int64)
}

var workloads10 = []workload10{
	{
		start: func(c *amqptest.Client10, promised func(int64)) func() {
			sender := c.Sender("/queues/accepted")
			return func() { sendNumbered10(c, sender, 20, promised) }
		},
		check: func(t *testing.T, r restarted, promised int64) {
			require.GreaterOrEqual(t, r.expectNumbered("accepted", 0), promised)
		},
	},
	{
		// Every message is rejected, and is then in just one of the two queues.
		start: func(c *amqptest.Client10, promised func(int64)) func() {
			sender, receiver := c.Sender("/queues/rejected"), c.Receiver("rejected")
			return func() {
				var both sync.WaitGroup
				both.Go(func() { sendNumbered10(c, sender, 5, promised) })
				for m, err := receiver.Receive(c.Context, nil); err == nil; m, err = receiver.Receive(c.Context, nil) {
					_ = receiver.RejectMessage(c.Context, m, nil) // the next Receive fails too
				}
				both.Wait()
			}
		},
		check: func(t *testing.T, r restarted, promised int64) {
			require.GreaterOrEqual(t, r.expectNumbered("rejected", r.expectNumbered("dead", 0)), promised)
		},
	},
	{
		start: func(c *amqptest.Client10, promised func(int64)) func() {
			request := c.Manager()
			return func() {
				for n := int64(1); request("PUT", fmt.Sprint("/queues/", n), map[string]any{}) == nil; n++ {
					promised(n)
				}
			}
		},
		check: func(t *testing.T, r restarted, promised int64) {
			require.True(t, r.HasQueue(fmt.Sprint(promised)), "declared queue %d is gone", promised)
		},
	},
}

// In one run of three the syncs fail before the power does, so that the broker lives to answer wrongly.
func TestSimulationThroughAMQP10(t *testing.T) {
	for _, seed := range soak.Seeds(t, 6, 100) {
		t.Run("seed"+strconv.FormatUint(seed, 10), func(t *testing.T) {
			rng, disk := rand.New(rand.NewPCG(seed, 0)), memfs.New(seed)
			first := serveFrom(t, disk)
			setup := amqptest.Dial(t, first.URL)
			setup.DurableQueue("accepted", nil)
			setup.DurableQueue("rejected", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": setup.DurableQueue("dead", nil)})
			var syncsFail atomic.Bool
			disk.SetHook(func(op memfs.Op) error {
				if !isSync(op) {
					return nil
				}
				time.Sleep(2 * time.Millisecond) // gives an outcome that does not wait for it the time to get ahead
				if syncsFail.Load() {
					return syscall.EIO
				}
				return nil
			})

			promised := make([]atomic.Int64, len(workloads10))
			var clients sync.WaitGroup
			for i, w := range workloads10 {
				clients.Go(w.start(amqptest.Dial10(t, first.URL), promised[i].Store))
			}
			for i := range promised {
				require.True(t, amqptest.Eventually(func() bool { return promised[i].Load() >= 3 }), "workload %d is stuck", i)
			}
			if seed%3 == 0 {
				syncsFail.Store(true)
			} else {
				disk.CutPowerAt(1 + rng.IntN(100))
			}
			clients.Wait()
			disk.CutPower()
			_ = first.Stop() // reports the fault

			url := serveFrom(t, disk.Crash([]memfs.Survival{memfs.KeepNone, memfs.KeepRandom}[seed%2])).URL
			for i, w := range workloads10 {
				w.check(t, restarted{amqptest.Dial(t, url), amqptest.Dial10(t, url)}, promised[i].Load())
			}
		})
	}
}
