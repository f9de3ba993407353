package schedule

import (
	"bytes"
	"encoding/binary"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a stream and its Holder.
type rig struct {
	*Schedule
	t     *testing.T
	disk  *memfs.FS
	store *store.Store
	sent  []int64 // due times

	mu       sync.Mutex
	room     int // for releases
	released []int64
	sorts    int
}

func newRig(t *testing.T, limits Limits) *rig {
	disk := memfs.New(1)
	st, err := store.Open(store.Options{FS: disk, Dir: "/data", Logger: slog.New(slog.DiscardHandler), SegmentSize: 1 << 20, CacheSize: 128 << 10})
	require.NoError(t, err)
	stream := st.NewStream(true)
	var b store.Batch
	b.Create(stream)
	st.Commit(&b)
	r := &rig{t: t, disk: disk, store: st}
	r.Schedule = NewPool(limits).New(stream, r)
	t.Cleanup(func() {
		r.halt()
		assert.Zero(t, r.pool.readAhead.Load())
		assert.NoError(t, st.Close())
	})
	return r
}

func (r *rig) halt() {
	r.Stop()
	r.pool.Wait()
}

// restart forgets all but the stream.
func (r *rig) restart() {
	r.halt()
	r.Schedule = r.pool.New(r.stream, r)
	r.Wake()
}

func bodyOf(due int64) []byte {
	return bytes.Repeat(binary.BigEndian.AppendUint64(nil, uint64(due)), 1+int(due%7))
}

// hold appends messages without waking the schedule.
func (r *rig) hold(dues ...int64) {
	var b store.Batch
	for _, due := range dues {
		var m message.Message
		require.NoError(r.t, m.Parse(amqp.AppendRoute(nil, "x", "k"), []byte{0, 0}, bodyOf(due)))
		b.Append([]*store.Stream{r.stream}, new(m.Delayed(due)))
	}
	r.store.Commit(&b)
	r.sent = append(r.sent, dues...)
}

func (r *rig) Release(due []Message) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	due = due[:min(len(due), r.room)]
	var b store.Batch
	for _, m := range due {
		assert.LessOrEqual(r.t, m.due, time.Now().UnixNano(), "released early")
		assert.True(r.t, bytes.Equal(bodyOf(m.due), m.Body))
		b.Settle(r.stream, m.Seq, 1, int64(len(m.Body)))
		r.released = append(r.released, m.due)
	}
	r.store.Commit(&b)
	r.room -= len(due)
	return len(due)
}

func (r *rig) Replace(sorted []codec.Message, originals []Span) bool {
	var b store.Batch
	for i := range sorted {
		b.Append([]*store.Stream{r.stream}, &sorted[i])
	}
	for _, span := range originals {
		b.Settle(r.stream, span.First, span.Count, span.BodyBytes)
	}
	r.store.Commit(&b)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sorts++
	return true
}

func (r *rig) Unreadable(seq uint64, err error) bool {
	var damage *store.DamageError
	return assert.ErrorAs(r.t, err, &damage, "message %d", seq)
}

// let allows more releases, and waits for them.
func (r *rig) let(count int) {
	r.t.Helper()
	r.mu.Lock()
	r.room += count
	r.mu.Unlock()
	r.Wake()
	require.Eventually(r.t, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.room == 0
	}, time.Minute, time.Millisecond)
}

// scanAll runs rounds here until there is nothing left to scan.
func (r *rig) scanAll() {
	for wait := r.round(); wait <= 0; {
		wait = r.round()
	}
	r.reader.Close()
}

func TestReleasesInDueOrderAcrossRestarts(t *testing.T) {
	shapes := map[string]func(rng *rand.Rand, i int64) int64{
		"random":     func(rng *rand.Rand, _ int64) int64 { return rng.Int64N(1e9) },
		"descending": func(_ *rand.Rand, i int64) int64 { return 1e9 - i },
		"two delays": func(rng *rand.Rand, i int64) int64 { return i + 1e6*rng.Int64N(2) },
		"ties":       func(rng *rand.Rand, _ int64) int64 { return rng.Int64N(5) },
	}
	for name, shape := range shapes {
		t.Run(name, func(t *testing.T) {
			rng := rand.New(rand.NewPCG(1, 2))
			r := newRig(t, Limits{ShortRuns: 32, ChunkBytes: 64 << 10})
			const count = 6000
			for i := range int64(count) {
				r.hold(shape(rng, i))
			}
			for range 6 {
				r.let(count / 6)
				r.restart()
			}
			r.halt()
			require.True(t, slices.Equal(slices.Sorted(slices.Values(r.sent)), r.released))
			require.Positive(t, r.sorts)
			left, leftBytes := r.stream.Backlog()
			require.Zero(t, int64(left)+leftBytes)
		})
	}
}

func TestReleasesOnTimeWhileMoreArrive(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	r := newRig(t, Limits{ShortRuns: 8, ChunkBytes: 16 << 10})
	const count = 3000
	r.room = count
	r.hold(time.Now().Add(time.Hour).UnixNano())
	for range count / 10 {
		for range 10 {
			r.hold(time.Now().UnixNano() + rng.Int64N(int64(100*time.Millisecond)))
		}
		r.Wake()
	}
	r.let(0)
	r.halt()
	require.True(t, slices.Equal(slices.Sorted(slices.Values(r.sent[1:])), slices.Sorted(slices.Values(r.released))))
}

func TestRunsStayFew(t *testing.T) {
	later := time.Now().Add(time.Hour).UnixNano()
	const count = 100_000
	rng, dues := rand.New(rand.NewPCG(5, 6)), make([]int64, count)
	for i := range dues {
		dues[i] = later + rng.Int64N(1e12)
	}

	random := newRig(t, Limits{ShortRuns: 1000, ChunkBytes: 1 << 20})
	random.hold(dues...)
	random.scanAll()
	live := random.stream.State().Live
	require.EqualValues(t, count, live.Len())
	require.LessOrEqual(t, max(len(random.runs.heap), live.Ranges()), 1000+count/1000)
	require.LessOrEqual(t, random.stream.Tail().End, uint64(2*count), "a message is sorted at most once")

	constant := newRig(t, Limits{})
	slices.Sort(dues)
	constant.hold(dues...)
	constant.scanAll()
	require.Len(t, constant.runs.heap, 1)
	require.Zero(t, constant.sorts)
}

func TestFlowsPastDamage(t *testing.T) {
	for name, scansFirst := range map[string]bool{"found by the scan": false, "found when due": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, Limits{})
			const count = 20_000
			dues := make([]int64, count)
			for i := range dues {
				dues[i] = int64(i)
			}
			r.hold(dues...)
			require.NoError(t, r.store.Wait(r.store.Flush()))
			if scansFirst {
				r.scan()
			}
			for offset := int64(5000); offset < 60_000; offset += 50_000 {
				require.NoError(t, r.disk.FlipBit("/data/000000000001.log", offset, 0))
			}
			r.room = count
			r.scanAll()
			unsettled, _ := r.stream.Backlog()
			require.Positive(t, unsettled)
			require.Less(t, unsettled, uint64(count/10))
			require.Len(t, r.released, count-int(unsettled))
			require.True(t, slices.IsSorted(r.released))
			require.True(t, r.runs.isEmpty())
		})
	}
}

func TestIdleScheduleHasNoGoroutine(t *testing.T) {
	r := newRig(t, Limits{})
	r.hold(1, time.Now().Add(time.Hour).UnixNano())
	r.let(1)
	require.Eventually(t, func() bool {
		r.Schedule.mu.Lock()
		defer r.Schedule.mu.Unlock()
		return !r.running
	}, time.Minute, time.Millisecond)
}
