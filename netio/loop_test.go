package netio

import (
	"io"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWakesAreMerged(t *testing.T) {
	var wakes atomic.Uint64
	_, p := newRig(t, false, Options{}).connect(script{wake: func(*Conn) { wakes.Add(1) }})
	p.do(func() {
		for range 100 {
			p.Wake()
		}
	})
	require.Eventually(t, func() bool { return wakes.Load() >= 2 }, patience, patience/10_000)
	require.EqualValues(t, 2, settle(wakes.Load))
}

func TestNoWakeIsLost(t *testing.T) {
	r := newRig(t, false, Options{})
	var wg sync.WaitGroup
	for range 8 {
		woken := make(chan struct{}, 1)
		_, p := r.connect(script{wake: func(*Conn) { woken <- struct{}{} }})
		wg.Go(func() {
			for range 500 {
				p.Wake()
				<-woken
			}
		})
	}
	done := make(chan struct{})
	go func() { wg.Wait(); close(done) }()
	await(t, done)
}

func TestSelfWakerDoesNotStarveItsLoop(t *testing.T) {
	r := newRig(t, false, Options{})
	r.connect(script{open: (*Conn).Wake, wake: (*Conn).Wake})
	client, _ := r.connect(script{data: echo})
	for range 20 {
		send(client, []byte("ping"))
		expect(t, client, []byte("ping"))
	}
}

// wakeRoundTrip returns a function that wakes n connections from outside their
// loop and reads the byte that each one answers with.
func wakeRoundTrip(tb testing.TB, n int) func() {
	r := newRig(tb, false, Options{})
	clients, peers := make([]net.Conn, n), make([]*peer, n)
	for i := range n {
		clients[i], peers[i] = r.connect(script{wake: func(c *Conn) { *c.Out() = append(*c.Out(), 1) }})
	}
	buf := make([]byte, 1)
	return func() {
		for _, p := range peers {
			p.Wake()
		}
		for _, client := range clients {
			if _, err := client.Read(buf); err != nil {
				tb.Fatal(err)
			}
		}
	}
}

func TestWakeAndWriteDoNotAllocate(t *testing.T) {
	require.Zero(t, testing.AllocsPerRun(100, wakeRoundTrip(t, 4)))
}

func BenchmarkWakeOne(b *testing.B)  { repeat(b, wakeRoundTrip(b, 1)) }
func BenchmarkWakeMany(b *testing.B) { repeat(b, wakeRoundTrip(b, 64)) }

func repeat(b *testing.B, step func()) {
	b.ReportAllocs()
	for b.Loop() {
		step()
	}
}

func BenchmarkStreamOut(b *testing.B) {
	piece := pattern(1 << 10)
	client, _ := newRig(b, false, Options{}).connect(script{open: (*Conn).Wake, wake: func(c *Conn) {
		for !c.Congested() {
			echo(c, piece)
		}
	}})
	buf := make([]byte, 1<<20)
	b.SetBytes(int64(len(buf)))
	repeat(b, func() {
		if _, err := io.ReadFull(client, buf); err != nil {
			b.Fatal(err)
		}
	})
}

// The figure includes the client's end and the test's bookkeeping.
func BenchmarkIdleConnection(b *testing.B) {
	const conns = 2000
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc + stats.StackInuse)
	}
	for b.Loop() {
		r := newRig(b, false, Options{})
		before := heap()
		clients := make([]net.Conn, conns)
		for i := range clients {
			clients[i], _ = r.connect(script{data: echo})
			send(clients[i], chime)
			expect(b, clients[i], chime)
		}
		b.ReportMetric((heap()-before)/conns, "B/conn")
		for _, client := range clients {
			client.Close()
		}
		r.Close()
	}
}
