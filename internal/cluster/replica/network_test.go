package replica

import (
	"fmt"
	"io"
	"log/slog"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/cluster/consensus"
	"github.com/stowmq/stowmq/internal/cluster/peer"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

// These run on real sockets and the real disk.

const patience = time.Minute

var (
	quiet      = slog.New(slog.DiscardHandler)
	clusterKey = sync.OnceValues(func() (*peer.Key, error) { return peer.DeriveKey([]byte("a secret for the tests")) })
)

type realNode struct {
	host *consensus.Host
	stop func()
}

func startRealNodes(t testing.TB, count int, cacheSize int64) (nodes []realNode) {
	t.Helper()
	key, err := clusterKey()
	require.NoError(t, err)
	var members []peer.Member
	var networks []*peer.Node
	for i := range uint32(count) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		st, err := store.Open(store.Options{Dir: t.TempDir(), Logger: quiet, CacheSize: cacheSize})
		require.NoError(t, err)
		member := peer.Member{Number: i + 1, Name: fmt.Sprint("n", i), Addr: listener.Addr().String()}
		l := peer.New(peer.Config{Key: key, Cluster: "test", Name: member.Name, Number: member.Number, Logger: quiet})
		host := consensus.Connect(st, l, quiet)
		stop := sync.OnceFunc(func() {
			host.Close()
			l.Close()
			assert.NoError(t, st.Close())
		})
		t.Cleanup(stop)
		l.Serve(listener)
		members, networks, nodes = append(members, member), append(networks, l), append(nodes, realNode{host, stop})
	}
	for _, l := range networks {
		l.SetMembers(members)
	}
	return nodes
}

type plainOwner struct{}

func (plainOwner) Lead(*Leader)                  {}
func (plainOwner) Dying(*Leader)                 {}
func (plainOwner) Dropped(lazyqueue.Reason, int) {}

// found starts a queue on the first founders of the nodes. The others wait to join.
func found(t testing.TB, nodes []realNode, id consensus.GroupID, founders int) (replicas []*Replica) {
	t.Helper()
	for i, n := range nodes {
		cfg := Config{Group: id, Replica: consensus.ReplicaID(i + 1), Owner: plainOwner{}}
		if i < founders {
			cfg.Voters = []consensus.ReplicaID{1, 2, 3}[:founders]
		}
		r, err := Open(n.host, cfg)
		require.NoError(t, err)
		r.Group().Start()
		replicas = append(replicas, r)
	}
	return replicas
}

func leaderAmong(t testing.TB, replicas []*Replica) (l *Leader) {
	t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		for _, r := range replicas {
			l = r.Serving()
			if l != nil {
				return l
			}
		}
	}
	t.Fatal("no leader")
	return nil
}

func TestQueueOutlivesItsFirstNodeOverRealSockets(t *testing.T) {
	nodes := startRealNodes(t, 3, 0)
	replicas := found(t, nodes, 1, 1)
	publish(t, leaderAmong(t, replicas), 0, 3, 1<<20)
	replicas[0].Group().SetMembers([]consensus.ReplicaID{1, 2, 3})
	require.Eventually(t, func() bool {
		for _, r := range replicas {
			if m := r.Group().Status().Members; len(m) < 3 || !m[1].Voter || !m[2].Voter {
				return false
			}
		}
		return true
	}, patience, 10*time.Millisecond)

	nodes[0].stop()
	require.Eventually(t, func() bool {
		taken, _ := get(leaderAmong(t, replicas), 3)
		return len(taken) == 3 && taken[2].id == 2 && taken[2].intact
	}, patience, 10*time.Millisecond)
}

func liveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// heapWatcher notes the largest heap that it sees as a snapshot passes.
type heapWatcher struct {
	io.Reader
	passed, next, peak int64
}

func (w *heapWatcher) Read(b []byte) (int, error) {
	n, err := w.Reader.Read(b)
	w.passed += int64(n)
	if w.passed >= w.next {
		w.next, w.peak = w.passed+8<<20, max(w.peak, liveHeap())
	}
	return n, err
}

func TestSnapshotTakesBoundedMemory(t *testing.T) {
	const backlog = 64 << 20
	replicas := found(t, startRealNodes(t, 2, 1<<20), 1, 1)
	l := leaderAmong(t, replicas)
	for round := range uint64(backlog >> 20) {
		publish(t, l, round*64, 64, 16<<10)
	}
	in, out := io.Pipe()
	write := (*machine)(replicas[0]).Snapshot()
	watcher, before := heapWatcher{Reader: in}, liveHeap()
	go func() { out.CloseWithError(write(out)) }()
	received, err := (*machine)(replicas[1]).Restore(&watcher)
	require.NoError(t, err)
	count, _ := received.(*staged).streams.list[0].Backlog()
	require.EqualValues(t, backlog>>14, count)
	require.Less(t, watcher.peak-before, int64(backlog/2))
}

// drain is a consumer that acks all that it gets.
type drain struct {
	refs []lazyqueue.Ref
}

func (d *drain) Receive(delivery *lazyqueue.Delivery) { d.refs = append(d.refs, delivery.Ref) }
func (*drain) Cancelled()                             {}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkThreeNodes publishes, confirms, delivers and acks messages of 1 KiB that do not compress.
func BenchmarkThreeNodes(b *testing.B) {
	const batchSize, window = 32, 2048
	l := leaderAmong(b, found(b, startRealNodes(b, 3, 0), 1, 3))
	messages := make([]codec.Message, 1024)
	for i := range messages {
		messages[i] = newMessage(uint64(i), 1016, 0)
	}
	var sink drain
	arrived := store.NewSignal()
	outlet := lazyqueue.NewOutlet(arrived)
	l.Core().AnnounceReader()
	require.NoError(b, flush(l))
	consumer, err := l.Core().Consume(lazyqueue.ConsumerOptions{Receiver: &sink, Outlet: outlet})
	require.NoError(b, err)
	consumer.Start()

	var failed atomic.Bool
	slots := make(chan struct{}, window/batchSize)
	confirmed := func(_ []int, err error) {
		<-slots
		if err != nil {
			failed.Store(true)
			arrived.Wake()
		}
	}
	b.ReportAllocs()
	b.ResetTimer()
	before := cpuTime(b)
	go func() {
		for sent := 0; sent < b.N; sent += batchSize {
			slots <- struct{}{}
			stamp := stampOf(uint64(sent), uint64(max(sent-window, 0)))
			if !l.Publish(stamp, messages[sent%len(messages):][:min(batchSize, b.N-sent)], confirmed) {
				confirmed(nil, consensus.ErrNotLeader)
			}
		}
	}()
	var batch store.Batch
	for acked := 0; acked < b.N && !failed.Load(); sink.refs = sink.refs[:0] {
		<-arrived
		outlet.Drain()
		outlet.Refill()
		l.Core().Answer(&batch, consumer, lazyqueue.Ack, sink.refs)
		l.Commit(&batch)
		acked += len(sink.refs)
	}
	require.NoError(b, flush(l))
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msg/s")
	b.ReportMetric(float64(cpuTime(b)-before)/float64(b.N), "cpu-ns/msg")
}

// BenchmarkIdleQueues reports the share of a core that three nodes with 1,000 idle queues use. An operation is a second.
func BenchmarkIdleQueues(b *testing.B) {
	nodes := startRealNodes(b, 3, 0)
	var queues [][]*Replica
	for id := range consensus.GroupID(1000) {
		queues = append(queues, found(b, nodes, id, 3))
	}
	for _, replicas := range queues {
		for group := leaderAmong(b, replicas).replica.Group(); !group.Status().Resting; {
			time.Sleep(10 * time.Millisecond)
		}
	}
	before := cpuTime(b)
	for b.Loop() {
		time.Sleep(time.Second)
	}
	b.ReportMetric(100*float64(cpuTime(b)-before)/float64(b.Elapsed()), "%core")
}
