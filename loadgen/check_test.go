package loadgen

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
)

// offline returns a run that is never connected, to be driven by the test.
func offline(tb testing.TB, change func(*Workload)) *run {
	tb.Helper()
	w := DefaultWorkload()
	w.Warmup = 0
	change(&w)
	r, err := newRun(Options{URL: DefaultURL, Driver: DriverLean, Timeout: time.Second}, w)
	require.NoError(tb, err)
	r.start = time.Now()
	return r
}

// publishBodies returns p's next count bodies as if it had sent them.
func publishBodies(p *publisher, count int) (sent [][]byte) {
	for range count {
		body := slices.Clone(p.bodies.template(p.id, p.next))
		p.stamp(body, p.next)
		p.next++
		sent = append(sent, body)
	}
	return sent
}

func deliverBodies(c *consumer, redelivered bool, bodies ...[]byte) {
	c.begin()
	defer c.end()
	for _, body := range bodies {
		c.deliver(body, redelivered)
	}
}

func TestEachFaultIsCounted(t *testing.T) {
	r := offline(t, func(w *Workload) { w.Queues = 2 })
	p, even, odd := r.publishers[0], r.consumers[0], r.consumers[1]
	m := publishBodies(p, 12)
	require.NoError(t, p.confirm(10, false, false)) // m[9] is nacked, so it may be missing
	require.NoError(t, p.confirm(12, true, true))
	require.Error(t, p.confirm(13, false, true))

	m[8][500] ^= 1
	deliverBodies(even, false, m[0], m[4], m[2], m[4], m[8], m[10], m[3])
	deliverBodies(odd, false, m[1], m[5], m[7])
	deliverBodies(odd, true, m[3])

	faults, exact := r.audit()
	require.True(t, exact)
	// Lost are m[6], the damaged m[8], and m[11] at the very end.
	require.Equal(t, Faults{Lost: 3, Damaged: 1, Misrouted: 1, Reordered: 1, Duplicated: 1}, faults)
	require.Error(t, (&Result{Faults: faults}).Err())
	require.NoError(t, (&Result{Faults: Faults{Duplicated: 1}}).Err())
}

func TestAnyFlippedBitIsDamage(t *testing.T) {
	for _, size := range []int{16, 17, 100} {
		r := offline(t, func(w *Workload) { w.Size = size })
		body := publishBodies(r.publishers[0], 1)[0]
		for bit := range 8 * size {
			damaged := slices.Clone(body)
			damaged[bit/8] ^= 1 << (bit % 8)
			deliverBodies(r.consumers[0], false, damaged)
		}
		deliverBodies(r.consumers[0], false, body[1:], body)
		require.Equal(t, Faults{Damaged: uint64(8*size + 1)}, r.ledgers[0].faults)
	}
}

func TestRandomBodiesDoNotCompress(t *testing.T) {
	for _, size := range []int{16, 1024} {
		r := offline(t, func(w *Workload) { w.Size, w.Publishers = size, 4 })
		var block []byte
		for _, p := range r.publishers {
			block = append(block, bytes.Join(publishBodies(p, 64<<10/size), nil)...)
		}
		require.Greater(t, len(s2.EncodeBetter(nil, block)), len(block)*99/100)
	}
}

func TestJSONBodiesAreValidAtEverySize(t *testing.T) {
	for _, size := range []int{minJSONSize, 130, 200, 1024} {
		r := offline(t, func(w *Workload) { w.Size, w.Body = size, BodyJSON })
		for _, body := range publishBodies(r.publishers[0], 20) {
			require.Len(t, body, size)
			require.True(t, json.Valid(body), string(body))
			deliverBodies(r.consumers[0], false, body)
		}
		require.EqualValues(t, 20, r.counts().Delivered)
	}
}

func TestSeqSetAgainstAMap(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	var set seqSet
	model := map[uint64]bool{}
	for range 600 {
		n := rng.Uint64N(100)
		require.Equal(t, !model[n], set.add(n))
		model[n] = true
		var missing []uint64
		for i := range uint64(90) {
			require.Equal(t, model[i], set.contains(i))
			if !model[i] {
				missing = append(missing, i)
			}
		}
		require.Equal(t, missing, slices.Collect(set.missing(90)))
	}
}

func TestFixedRateCountsFromTheIntendedTime(t *testing.T) {
	r := offline(t, func(w *Workload) { w.Rate, w.Publishers = 100, 2 })
	p := r.publishers[1]
	require.EqualValues(t, 0, p.due(9*time.Millisecond))
	require.EqualValues(t, 1, p.due(11*time.Millisecond))

	// A second's worth goes out late, and is confirmed at once.
	p.batchTime = time.Second
	publishBodies(p, int(p.due(time.Second)))
	p.latency.arrive(time.Second)
	require.NoError(t, p.confirm(p.next, true, true))
	latency := summarize([]*recorder{&p.latency})
	require.EqualValues(t, 50, latency.Samples)
	require.InEpsilon(t, 490*time.Millisecond, latency.P50, 0.01)
	require.InEpsilon(t, 990*time.Millisecond, latency.Max, 0.01)
}

func TestConfirmBatchWaitsForAll(t *testing.T) {
	p := offline(t, func(w *Workload) { *w = w.InBatches(3) }).publishers[0]
	publishBodies(p, 3)
	for _, tag := range []uint64{3, 1, 2} {
		require.EqualValues(t, 3, p.allowed())
		require.NoError(t, p.confirm(tag, false, true))
	}
	require.EqualValues(t, 6, p.allowed())
}

// leanLoop returns a function that takes a window of messages through the lean
// driver without sockets: encode, confirm, then parse and check as deliveries.
func leanLoop(tb testing.TB, size int) (loop func(), r *run) {
	tb.Helper()
	r = offline(tb, func(w *Workload) { w.Size = size })
	p := r.publishers[0]
	conn := &leanConn{leanSocket: new(leanSocket), frameMax: leanFrameMax}
	s, receiver := newLeanSender(conn, p), newLeanReceiver(conn, r.consumers[0])
	head := amqp.AppendDeliver(nil, leanChannel, consumerTag, 1, false, amqp.AppendRoute(nil, "", p.keys[0]))
	s.heads[0] = p.appendHeader(head)
	return func() {
		conn.unread = s.encode(p.next, p.allowed())
		p.next = p.allowed()
		p.beginConfirms()
		if p.confirm(p.next, true, true) != nil || receiver.parse() != nil {
			tb.Fatal("the lean driver refused its own frames")
		}
	}, r
}

func TestLeanDriverDoesNotAllocate(t *testing.T) {
	loop, r := leanLoop(t, 1024)
	require.Zero(t, testing.AllocsPerRun(10, loop))
	require.EqualValues(t, 11*256, r.counts().Completed)
}

func TestLeanReceiverTakesFramesCutAnywhere(t *testing.T) {
	for _, size := range []int{16, 2 * amqp.MinFrameMax} {
		r := offline(t, func(w *Workload) { w.Size, w.AckBatch = size, 50 })
		var wire []byte
		for i, body := range publishBodies(r.publishers[0], 100) {
			route := amqp.AppendRoute(nil, "", r.queues[0])
			wire = r.appendHeader(amqp.AppendDeliver(wire, leanChannel, consumerTag, uint64(i+1), i%7 == 0, route))
			if i%9 == 0 {
				wire = amqp.AppendHeartbeat(wire)
			}
			wire = amqp.AppendBody(wire, leanChannel, body, amqp.MinFrameMax)
		}
		receiver := newLeanReceiver(&leanConn{leanSocket: new(leanSocket), frameMax: amqp.MinFrameMax}, r.consumers[0])
		var acks []byte
		for chunk := range slices.Chunk(wire, 317) {
			receiver.unread = append(slices.Clone(receiver.unread), chunk...)
			require.NoError(t, receiver.parse())
			acks = append(acks, receiver.acks...)
		}
		require.EqualValues(t, 100, r.counts().Delivered)
		require.Zero(t, r.ledgers[0].faults)
		require.Equal(t, amqp.AppendAck(amqp.AppendAck(nil, leanChannel, 50, true), leanChannel, 100, true), acks)
	}
}

func BenchmarkLeanDriver(b *testing.B) {
	for name, size := range map[string]int{"16B": 16, "1KiB": 1024} {
		b.Run(name, func(b *testing.B) {
			loop, r := leanLoop(b, size)
			for b.Loop() {
				loop()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(r.counts().Completed), "ns/msg")
		})
	}
}
