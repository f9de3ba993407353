package loadgen

import (
	"context"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/server/servertest"
)

func brief(change func(*Workload)) Workload {
	w := DefaultWorkload()
	w.Warmup, w.Duration = 0, 200*time.Millisecond
	change(&w)
	return w
}

// eachDriver runs test with a broker of its own for each driver.
func eachDriver(t *testing.T, test func(t *testing.T, options Options)) {
	for _, driver := range []Driver{DriverAMQP091, DriverLean, DriverAMQP10} {
		t.Run(string(driver), func(t *testing.T) {
			t.Parallel()
			test(t, Options{URL: servertest.Start(t).URL, Driver: driver, Timeout: time.Minute})
		})
	}
}

func prepare(t *testing.T, options Options, w Workload) *run {
	t.Helper()
	r, err := newRun(options, w)
	require.NoError(t, err)
	return r
}

// outsider is another client of r's broker.
func outsider(t *testing.T, r *run) *libraryConn {
	t.Helper()
	conn, err := r.nodes[0].openLibrary(t.Context())
	require.NoError(t, err)
	t.Cleanup(conn.close)
	return conn
}

func requireRemoved(t *testing.T, r *run) {
	t.Helper()
	for _, queue := range r.queues {
		_, err := outsider(t, r).channel.QueueDeclarePassive(queue, true, false, false, false, nil)
		require.ErrorContains(t, err, "NOT_FOUND")
	}
	err := outsider(t, r).channel.ExchangeDeclarePassive(r.prefix, "direct", true, false, false, false, nil)
	require.ErrorContains(t, err, "NOT_FOUND")
}

func TestEveryShapeDeliversWhatWasConfirmed(t *testing.T) {
	t.Parallel()
	eachDriver(t, func(t *testing.T, options Options) {
		for name, change := range map[string]func(*Workload){
			"more publishers":   func(w *Workload) { w.Publishers, w.Queues, w.Size, w.Exchange = 3, 2, 16, ExchangeDirect },
			"topic":             func(w *Workload) { w.Publishers, w.Queues, w.Exchange, w.Bindings = 2, 3, ExchangeTopic, 31 },
			"fanout":            func(w *Workload) { w.Publishers, w.Queues, w.Exchange, w.Body = 2, 2, ExchangeFanout, BodyJSON },
			"competing":         func(w *Workload) { w.Consumers, w.AckBatch, w.Prefetch = 3, 1, 10 },
			"large batches":     func(w *Workload) { w.Size, w.ConfirmWindow, w.ConfirmBatch = 300_000, 0, 3 },
			"retained with ids": func(w *Workload) { w.Queues, w.MessageIDs, w.RetentionBytes = 2, true, 1<<20 },
			"fixed rate":        func(w *Workload) { w.Publishers, w.Rate = 2, 500 },
		} {
			t.Run(name, func(t *testing.T) {
				w := brief(change)
				r := prepare(t, options, w)
				result, err := r.execute(t.Context())
				require.NoError(t, err)
				sent, copies := result.Counts.Sent, uint64(1)
				if w.Exchange == ExchangeFanout {
					copies = uint64(w.Queues)
				}
				require.Positive(t, sent)
				require.Equal(t, Counts{sent, sent, sent * copies, sent}, result.Counts)
				require.Zero(t, result.Faults)
				require.EqualValues(t, sent, result.Confirm.Samples)
				require.EqualValues(t, sent*copies, result.EndToEnd.Samples)
				if w.Rate > 0 {
					require.LessOrEqual(t, sent, uint64(100))
				}
				requireRemoved(t, r)
			})
		}
	})
}

func TestRunWithoutConfirmsEnds(t *testing.T) {
	t.Parallel()
	eachDriver(t, func(t *testing.T, options Options) {
		r := prepare(t, options, brief(func(w *Workload) { w.Size = 16 }).FireAndForget())
		result, err := r.execute(t.Context())
		require.NoError(t, err)
		require.Positive(t, result.Counts.Completed)
		require.Zero(t, result.Faults)
		requireRemoved(t, r)
	})
}

// meddle runs a workload whose consumer is held up while a backlog builds, and
// calls act on its queue meanwhile.
func meddle(t *testing.T, options Options, act func(ch *amqp091.Channel, queue string)) (*Result, error) {
	t.Helper()
	r := prepare(t, options, brief(func(w *Workload) { w.Prefetch, w.AckBatch, w.Rate, w.Duration = 1, 1, 200, time.Second }))
	ledger, other := r.ledgers[0], outsider(t, r)
	ledger.mu.Lock()
	r.options.Progress = func(s Sample) {
		if s.Elapsed > 0 {
			return
		}
		defer ledger.mu.Unlock()
		require.Eventually(t, func() bool { return r.counts().Confirmed > 10 }, time.Minute, time.Millisecond)
		act(other.channel, ledger.queue)
	}
	r.options.Timeout = 3 * time.Second // loss shows only once this has passed
	return r.execute(t.Context())
}

func TestPurgeIsReportedAsLoss(t *testing.T) {
	t.Parallel()
	eachDriver(t, func(t *testing.T, options Options) {
		var purged int
		result, err := meddle(t, options, func(ch *amqp091.Channel, queue string) {
			var err error
			purged, err = ch.QueuePurge(queue, false)
			require.NoError(t, err)
		})
		require.NoError(t, err)
		require.Equal(t, Faults{Lost: uint64(purged)}, result.Faults)
		require.Error(t, result.Err())
	})
}

func TestDeletedQueueEndsTheRun(t *testing.T) {
	t.Parallel()
	eachDriver(t, func(t *testing.T, options Options) {
		_, err := meddle(t, options, func(ch *amqp091.Channel, queue string) {
			_, err := ch.QueueDelete(queue, false, false, false)
			require.NoError(t, err)
		})
		require.ErrorIs(t, err, errCancelled)
	})
}

func TestInterruptedRunCleansUp(t *testing.T) {
	eachDriver(t, func(t *testing.T, options Options) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		options.Progress = func(Sample) { cancel() }
		r := prepare(t, options, brief(func(w *Workload) { w.Exchange, w.Duration = ExchangeDirect, time.Hour }))
		_, err := r.execute(ctx)
		require.ErrorIs(t, err, context.Canceled)
		requireRemoved(t, r)
	})
}

func TestRefusalsAreExplained(t *testing.T) {
	url := servertest.Start(t).URL
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	for want, options := range map[string]Options{
		`refused the login of user "guest"`: {URL: strings.Replace(url, ":guest@", ":s3cret@", 1), Timeout: time.Minute},
		`access to vhost "nope"`:            {URL: strings.TrimSuffix(url, "/") + "/nope", Timeout: time.Minute},
		"must look like amqp://":            {URL: "amqp://guest:s3cret@127.0.0.1:port/", Timeout: time.Minute},
		silent.Addr().String():              {URL: "amqp://guest:s3cret@" + silent.Addr().String(), Timeout: 100 * time.Millisecond},
	} {
		options.Driver = DriverLean
		_, err := Run(t.Context(), options, DefaultWorkload())
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "s3cret")
	}
}

func TestStoppedBrokerEndsTheRun(t *testing.T) {
	t.Parallel()
	for _, driver := range []Driver{DriverAMQP091, DriverLean, DriverAMQP10} {
		broker := servertest.Start(t)
		options := Options{URL: broker.URL, Driver: driver, Timeout: time.Minute}
		options.Progress = func(Sample) { require.NoError(t, broker.Stop()) }
		_, err := Run(t.Context(), options, brief(func(w *Workload) { w.Duration = time.Hour }))
		require.ErrorContains(t, err, "may be left on the broker")
	}
}

func TestStalledDeliveryIsNotCalledLoss(t *testing.T) {
	t.Parallel()
	options := Options{URL: servertest.Start(t).URL, Driver: DriverLean, Timeout: time.Minute}
	r := prepare(t, options, brief(func(w *Workload) { w.Prefetch, w.AckBatch, w.ConfirmWindow = 1, 1, 2 }))
	r.AckBatch, r.options.Timeout = 2, time.Second // the consumer never acks, so it gets one message
	_, err := r.execute(t.Context())
	require.ErrorContains(t, err, "made no progress")
}
