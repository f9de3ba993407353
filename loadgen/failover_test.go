package loadgen

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/cluster/clustertest"
	"github.com/stowmq/stowmq/internal/server/servertest"
)

// disturb runs until act has returned and more has been completed since.
func disturb(t *testing.T, r *run, act func()) (*Result, error) {
	t.Helper()
	await := func(more uint64) {
		enough := r.counts().Completed + more
		require.Eventually(t, func() bool { return r.counts().Completed >= enough }, time.Minute, time.Millisecond)
	}
	r.options.Progress = func(s Sample) {
		if s.Elapsed > 0 {
			return
		}
		await(20)
		act()
		await(200)
		r.closes.Store(int64(r.now()))
		r.Duration = 1
	}
	return r.execute(t.Context())
}

func steady(w *Workload) { w.Publishers, w.Consumers, w.Rate, w.Duration = 3, 3, 1000, time.Hour }

func requireAllArrived(t *testing.T, result *Result) {
	t.Helper()
	require.NoError(t, result.Err())
	require.Equal(t, result.Counts.Sent, result.Counts.Confirmed+result.Nacked)
	require.Equal(t, result.Counts.Confirmed, result.Counts.Completed)
	require.Positive(t, result.Failover.ConfirmGap)
	require.Positive(t, result.Failover.DeliveryGap)
}

func TestRunOutlivesTheLeader(t *testing.T) {
	t.Parallel()
	for _, driver := range []Driver{DriverAMQP091, DriverLean} {
		t.Run(string(driver), func(t *testing.T) {
			t.Parallel()
			c := clustertest.Start(t, 3)
			options := Options{URL: c.Nodes[0].URL, MoreURLs: []string{c.Nodes[1].URL, c.Nodes[2].URL}, Reconnect: true, Driver: driver, Timeout: time.Minute}
			r := prepare(t, options, brief(func(w *Workload) { steady(w); w.Quorum = true }))
			result, err := disturb(t, r, func() {
				c.AwaitMembers(r.queues[0], c.Nodes...)
				c.Leader(r.queues[0]).Kill()
			})
			require.NoError(t, err)
			requireAllArrived(t, result)
			require.GreaterOrEqual(t, result.Failover.LostConnections, 2, "each node had a publisher and a consumer")
		})
	}
}

// relay is a way to a broker that can swallow what passes, and cut it.
type relay struct {
	url string
	// mute swallows what the broker sends.
	mute atomic.Bool

	mu      sync.Mutex
	sockets []net.Conn
}

func newRelay(t *testing.T, broker *servertest.Broker) *relay {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	r := &relay{url: "amqp://guest:guest@" + listener.Addr().String()}
	t.Cleanup(func() { listener.Close(); r.cut() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", broker.Addr)
			if err != nil {
				client.Close()
				continue
			}
			r.mu.Lock()
			r.sockets = append(r.sockets, client, server)
			r.mu.Unlock()
			go func() { _, _ = io.Copy(server, client); server.Close() }()
			go func() { _, _ = io.Copy(muted{client, &r.mute}, server); client.Close() }()
		}
	}()
	return r
}

type muted struct {
	to   io.Writer
	mute *atomic.Bool
}

func (m muted) Write(p []byte) (int, error) {
	if m.mute.Load() {
		return len(p), nil
	}
	return m.to.Write(p)
}

func (r *relay) cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, socket := range r.sockets {
		socket.Close()
	}
}

func TestSwallowedConfirmsAreSentAgainAndCountedAsDuplicates(t *testing.T) {
	t.Parallel()
	for _, driver := range []Driver{DriverAMQP091, DriverLean} {
		broker := servertest.Start(t)
		way := newRelay(t, broker)
		// The publisher takes the first URL and the consumer the second.
		options := Options{URL: way.url, MoreURLs: []string{broker.URL}, Reconnect: true, Driver: driver, Timeout: time.Minute}
		r := prepare(t, options, brief(func(w *Workload) { w.Rate, w.ConfirmWindow, w.Duration = 1000, 8, time.Hour }))
		result, err := disturb(t, r, func() {
			way.mute.Store(true)
			require.Eventually(t, func() bool { c := r.counts(); return c.Delivered == c.Confirmed+8 }, time.Minute, time.Millisecond)
			way.cut()
		})
		require.NoError(t, err)
		requireAllArrived(t, result)
		require.Equal(t, 1, result.Failover.LostConnections)
		require.Positive(t, result.Failover.Resent)
		require.Equal(t, Faults{Duplicated: result.Failover.Resent}, result.Faults)
		require.Zero(t, result.Failover.Redelivered)
	}
}

func TestClientsLeaveASilentNode(t *testing.T) {
	t.Parallel()
	for _, driver := range []Driver{DriverAMQP091, DriverLean} {
		t.Run(string(driver), func(t *testing.T) {
			t.Parallel()
			broker := servertest.Start(t)
			way := newRelay(t, broker)
			options := Options{URL: broker.URL, MoreURLs: []string{way.url}, Reconnect: true, Driver: driver, Timeout: time.Minute}
			r := prepare(t, options, brief(func(w *Workload) { w.Rate, w.Duration = 1000, time.Hour }))
			r.nodes[1].timeout = 3 * time.Second
			result, err := disturb(t, r, func() { way.mute.Store(true) })
			require.NoError(t, err)
			requireAllArrived(t, result)
			require.Contains(t, result.Failover.LastLoss, r.nodes[1].address()+": no answer for 1s")
			require.Equal(t, result.Faults.Duplicated, result.Failover.Redelivered)
		})
	}
}

// The consumer ends with part of an ack batch, which goes back to the queue and
// must not pass for the messages that are missing.
func TestLossIsToldFromWhatConsumersGaveBack(t *testing.T) {
	t.Parallel()
	options := Options{URL: servertest.Start(t).URL, Driver: DriverLean, Timeout: time.Minute}
	r := prepare(t, options, brief(func(w *Workload) { w.Backlog, w.Duration = 50, time.Hour }))
	r.options.Progress = func(s Sample) {
		if s.Completed == 50 {
			// Ten more count as confirmed, which the broker never had.
			require.Eventually(t, func() bool { return r.publishing.Load() == 0 }, time.Minute, time.Millisecond)
			p := r.publishers[0]
			p.floor, p.acks = 60, 60
			r.options.Timeout = 0
		}
	}
	result, err := r.execute(t.Context())
	require.NoError(t, err)
	require.Equal(t, Faults{Lost: 10}, result.Faults)
}

func TestReconnectingGivesUp(t *testing.T) {
	t.Parallel()
	broker := servertest.Start(t)
	r := prepare(t, Options{URL: broker.URL, Reconnect: true, Driver: DriverLean, Timeout: time.Minute}, brief(steady))
	c := &client{role: r.publishers[0], nodes: r.nodes}
	require.NoError(t, broker.Stop())
	r.nodes[0].timeout = 100 * time.Millisecond
	require.ErrorContains(t, c.reconnect(t.Context()), "could not reconnect for 100ms: cannot reach a broker")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, c.reconnect(ctx), context.Canceled)
}

func TestURLsOfDifferentBrokersAreRefused(t *testing.T) {
	t.Parallel()
	options := Options{URL: servertest.Start(t).URL, MoreURLs: []string{servertest.Start(t).URL}, Driver: DriverLean, Timeout: time.Minute}
	r := prepare(t, options, brief(steady))
	_, err := r.execute(t.Context())
	require.ErrorContains(t, err, "all URLs must lead to one vhost of one cluster")
	requireRemoved(t, r)
}

// recording is a connection that keeps what it is given to send.
type recording struct {
	sender
	sent []uint64
}

func (r *recording) send(from, _ uint64) error { r.sent = append(r.sent, from); return nil }
func (*recording) receive(time.Duration) error { return nil }

func TestConfirmsAfterAReconnectReachTheRightMessages(t *testing.T) {
	r := offline(t, func(*Workload) {})
	p, c := r.publishers[0], r.consumers[0]
	m := publishBodies(p, 5)
	require.NoError(t, p.confirm(1, false, true))
	require.NoError(t, p.confirm(3, false, true))

	var conn recording
	require.NoError(t, p.resume(&conn))
	require.Equal(t, []uint64{1, 3, 4}, conn.sent)
	m = append(m, publishBodies(p, 2)...)
	require.NoError(t, p.confirm(2, false, false)) // m[3]
	require.NoError(t, p.confirm(4, true, true))   // up to m[5]
	require.EqualValues(t, 6, p.floor)
	require.Error(t, p.confirm(6, false, true))
	require.NoError(t, p.confirm(5, false, true))

	// m[1] was sent again and may be late. m[5] may not, and m[4] never comes.
	deliverBodies(c, false, m[0], m[2], m[1], m[6], m[5])
	faults, _ := r.audit()
	require.Equal(t, Faults{Lost: 1, Reordered: 1}, faults)
}

func TestNacksDoNotEndAGap(t *testing.T) {
	p := offline(t, func(*Workload) {}).publishers[0]
	publishBodies(p, 4)
	for i, ack := range []bool{true, false, false, true} {
		p.latency.arrive(time.Duration(i+1) * time.Second)
		require.NoError(t, p.confirm(uint64(i+1), false, ack))
	}
	require.Equal(t, 3*time.Second, p.gap.longest)
}
