package idindex

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

const (
	dir         = "/data"
	orderHeader = "order"
)

// rig is a store and its index. The test takes the indexer's steps itself, unless it calls Follow.
type rig struct {
	*require.Assertions
	t       testing.TB
	disk    *memfs.FS
	store   *store.Store
	index   *Index
	indexer *indexer
	// tableEntries is that of the next start.
	tableEntries int
}

func newRig(t testing.TB, seed uint64, tableEntries int) *rig {
	r := &rig{Assertions: require.New(t), t: t, disk: memfs.New(seed), tableEntries: tableEntries}
	r.start()
	t.Cleanup(r.stop)
	return r
}

func (r *rig) start() {
	quiet := slog.New(slog.DiscardHandler)
	var err error
	options := store.Options{FS: r.disk, Dir: dir, Logger: quiet, SegmentSize: 64 << 10, CacheSize: 64 << 10}
	r.store, err = store.Open(options)
	r.NoError(err)
	r.index = Open(r.store, options)
	r.index.Close() // or a goroutine would look after the tables that it has loaded
	r.index.ctx, r.index.stop = context.WithCancel(context.Background())
	r.index.isWorking, r.index.capacity = false, capacity{r.tableEntries, maxTableBytes}
	r.indexer = newIndexer(r.index)
}

func (r *rig) stop() {
	r.index.Close()
	_ = r.store.Close() // a test may have cut the power
}

func (r *rig) crash(survival memfs.Survival) {
	r.disk.CutPower()
	r.stop()
	r.disk = r.disk.Crash(survival)
	r.start()
}

func (r *rig) sync() { r.NoError(r.store.Wait(r.store.Flush())) }

func (r *rig) newStream() *store.Stream {
	var b store.Batch
	st := r.store.NewStream(true)
	b.Create(st)
	r.NoError(r.store.Wait(r.store.Commit(&b)))
	return st
}

// order returns a message whose message_id is m-N, whose correlation_id is c-N/10, and whose header is N.
func order(n int) *codec.Message {
	var p amqp.Properties
	p.SetText(amqp.PropMessageID, fmt.Appendf(nil, "m-%d", n))
	p.SetText(amqp.PropCorrelationID, fmt.Appendf(nil, "c-%d", n/10))
	p.SetHeaders(amqp.Table{{Name: orderHeader, Value: amqp.Int32(int32(n))}}.AppendRaw(nil))
	body := make([]byte, 64)
	_, _ = rand.NewChaCha8([32]byte{byte(n), byte(n >> 8)}).Read(body) // it cannot fail
	return &codec.Message{Route: amqp.AppendRoute(nil, "", "q"), Props: p.Append(nil), Body: body, TTL: codec.NoTTL}
}

// append adds the orders from first up to end, and does not wait for a sync.
func (r *rig) append(st *store.Stream, first, end int) {
	var b store.Batch
	for n := first; n < end; n++ {
		b.Append([]*store.Stream{st}, order(n))
	}
	b.RideAlong()
	r.store.Commit(&b)
}

func (r *rig) settle(st *store.Stream, first, end uint64) {
	var b store.Batch
	b.Settle(st, first, end-first, 64*int64(st.CountLive(first, end)))
	r.store.Commit(&b)
}

type streams []*store.Stream

func (s *streams) Streams() []*store.Stream { return *s }

func (r *rig) catchUp(header string, list ...*store.Stream) {
	r.indexer.sources = []namedSource{{new(streams(list)), header}}
	for isBehind := true; isBehind; {
		_, isBehind = r.indexer.pass()
	}
}

// find returns the seqs that have an id, in order.
func (r *rig) find(st *store.Stream, header, id string) (seqs []uint64) {
	targets := []Target{{Stream: st, Header: header}}
	r.NoError(r.index.Search(r.t.Context(), id, targets, func(m *Match) bool {
		seqs = append(seqs, m.Seq)
		return true
	}))
	r.Zero(targets[0].Unread + targets[0].Damaged)
	slices.Sort(seqs)
	return seqs
}

// unindexed returns how many messages a search would have to read one by one.
func (r *rig) unindexed(st *store.Stream, header string) (count uint64) {
	s := search{Index: r.index, targets: []Target{{Stream: st, Header: header}}}
	s.begin()
	for _, rest := range s.uncovered() {
		count += rest.count
	}
	return count
}

func (r *rig) files() (paths []string) {
	names, err := r.disk.List(dir)
	r.NoError(err)
	for _, name := range names {
		if strings.Contains(name, ".ids") {
			paths = append(paths, dir+"/"+name)
		}
	}
	return paths
}

func seqs(first, end uint64) (all []uint64) {
	for seq := first; seq < end; seq++ {
		all = append(all, seq)
	}
	return all
}

func TestTheAnswerIsTheSameWithAndWithoutTables(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, 4000)
	st := r.newStream()
	r.append(st, 0, 5000)
	check := func() {
		r.Equal([]uint64{42}, r.find(st, orderHeader, "m-42"))
		r.Equal(seqs(4990, 5000), r.find(st, orderHeader, "c-499"))
		r.Equal([]uint64{1042}, r.find(st, orderHeader, "1042"))
		r.Empty(r.find(st, orderHeader, "m-5000"))
		r.Empty(r.find(st, "", "1042"), "only a header that is named is an id")
	}
	check()
	r.Empty(r.files())
	r.catchUp(orderHeader, st)
	r.Len(r.files(), 2)
	r.Zero(r.unindexed(st, orderHeader))
	check()

	r.stop()
	r.start()
	st = r.store.Stream(st.ID())
	r.EqualValues(5000-4096, r.unindexed(st, orderHeader), "only the open table is lost")
	check()
}

func TestASearchOfAnIndexedStreamReadsLittle(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, 3000)
	st := r.newStream()
	r.append(st, 0, 10*batchMessages)
	r.catchUp(orderHeader, st)
	r.NoError(r.store.Maintain())
	var read int
	r.disk.SetHook(func(op memfs.Op) error {
		if op.Kind == memfs.OpRead {
			read += op.Len
		}
		return nil
	})
	r.Empty(r.find(st, orderHeader, "absent"))
	r.disk.SetHook(nil)
	r.Len(r.files(), 10)
	r.Less(read, 10*(4<<10), "one bucket of each table, and no message")
}

func TestAnotherHeaderReplacesTheTables(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, 100)
	st := r.newStream()
	r.append(st, 0, 200)
	r.catchUp("other", st)
	before := r.files()
	r.Equal([]uint64{7}, r.find(st, orderHeader, "7"))
	r.catchUp(orderHeader, st)
	r.indexer.sweep()
	r.Zero(r.unindexed(st, orderHeader))
	r.Equal([]uint64{7}, r.find(st, orderHeader, "7"))
	r.NotContains(r.files(), before[0])
}

func TestTablesOutliveCompactionAndGoWithTheirMessages(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, 1000)
	st := r.newStream()
	for first := 0; first < 4000; first += 500 {
		r.append(st, first, first+500)
		r.sync()
		r.catchUp("", st)
	}
	for first := uint64(0); first < 4000; first += 10 {
		r.settle(st, first+1, first+10)
	}
	r.NoError(r.store.Maintain())
	r.Positive(r.store.Stats().Compactions)
	r.indexer.sweep()
	r.Len(r.files(), 8)
	r.Equal([]uint64{1230}, r.find(st, "", "c-123"))

	r.settle(st, 1, 4000)
	r.indexer.sweep()
	r.catchUp("", st)
	r.Empty(r.files(), "one message keeps no file")
	r.Zero(r.unindexed(st, ""))
	r.Equal([]uint64{0}, r.find(st, "", "m-0"))

	r.settle(st, 0, 1)
	r.indexer.sweep()
	r.Empty(r.index.coverages)
	r.indexer.sources = nil
	r.False(r.indexer.refreshSources(), "nothing is left for a goroutine to do")
}

func TestADamagedTableCostsNoAnswer(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, 100)
	st := r.newStream()
	r.append(st, 0, 60)
	r.catchUp("", st)
	size, err := r.disk.Size(r.files()[0])
	r.NoError(err)
	for offset := int64(0); offset < size; offset += 1 + offset/8 {
		damaged := r.files()[0]
		r.NoError(r.disk.FlipBit(damaged, offset, uint(offset%8)))
		r.stop()
		r.start()
		st = r.store.Stream(st.ID())
		r.Equal([]uint64{59}, r.find(st, "", "m-59"), "offset %d", offset)
		r.indexer.sweep()
		r.Empty(r.files(), "offset %d", offset)
		r.catchUp("", st)
		r.Zero(r.unindexed(st, ""))
	}
}

func TestATableOfALaterVersionIsLeftAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, 100)
	st := r.newStream()
	r.append(st, 0, 60)
	r.catchUp("", st)
	path, file, summed := r.files()[0], r.indexer.file, r.index.tables[0].layout.locatorsAt-checksumSize
	file[len(magic)]++
	binary.LittleEndian.PutUint32(file[summed:], crc32.Checksum(file[:summed], castagnoli))
	r.stop()
	r.NoError(r.index.write(1, file))

	r.start()
	st = r.store.Stream(st.ID())
	r.EqualValues(60, r.unindexed(st, ""))
	r.catchUp("", st)
	r.indexer.sweep()
	r.Equal([]uint64{59}, r.find(st, "", "m-59"))
	r.Equal([]string{path, r.index.path(2)}, r.files())
}

func TestATableThatIsAheadOfTheLogIsDiscarded(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, 100)
	st := r.newStream()
	r.append(st, 0, 10)
	r.sync()
	earlier := r.disk.CrashCopy(memfs.KeepAll)
	r.append(st, 10, 60)
	r.catchUp("", st)
	f, err := earlier.Create(r.files()[0])
	r.NoError(err)
	_, err = f.WriteAt(r.indexer.file, 0)
	r.NoError(errors.Join(err, f.Close()))

	r.stop()
	r.disk = earlier
	r.start()
	st = r.store.Stream(st.ID())
	r.append(st, 100, 150)
	r.Equal([]uint64{10}, r.find(st, "", "m-100"))
}

func TestIndexingWaitsOutAFullDisk(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, 100)
	st := r.newStream()
	r.disk.SetHook(func(op memfs.Op) error {
		if op.Kind == memfs.OpWrite && strings.Contains(op.Path, ".ids") {
			return syscall.ENOSPC
		}
		return nil
	})
	r.append(st, 0, 3*batchMessages)
	r.catchUp("", st)
	r.Empty(r.files())
	r.EqualValues(2*batchMessages, r.unindexed(st, ""), "the open table does not grow")
	r.Equal([]uint64{3000}, r.find(st, "", "m-3000"))

	r.disk.SetHook(nil)
	r.indexer.saveErr = r.indexer.retrySave()
	r.catchUp("", st)
	r.Len(r.files(), 3)
}

func TestASearchCountsWhatItHasNotRead(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, 100)
	indexed, long, short := r.newStream(), r.newStream(), r.newStream()
	r.append(indexed, 1000, 1060)
	r.catchUp("", indexed)
	r.append(long, 0, 500)
	r.append(short, 0, 20)
	search := func(ctx context.Context, visit func(*Match) bool) (unread []uint64) {
		targets := []Target{{Stream: indexed}, {Stream: long}, {Stream: short}}
		r.NoError(r.index.Search(ctx, "m-9", targets, visit))
		for _, t := range targets {
			unread = append(unread, t.Unread)
		}
		return unread
	}
	ctx, cancel := context.WithCancel(t.Context())
	r.Equal([]uint64{0, 490, 0}, search(ctx, func(m *Match) bool {
		if m.Target == 1 {
			cancel()
		}
		return true
	}), "the short stream is read first")
	r.Equal([]uint64{60, 500, 20}, search(ctx, nil))
	r.Equal([]uint64{0, 500, 10}, search(t.Context(), func(*Match) bool { return false }))
}

func TestASearchCountsDamagedMessages(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, 100)
	st := r.newStream()
	r.append(st, 0, 50)
	r.sync()
	r.append(st, 50, 60)
	r.stop()
	r.NoError(r.disk.FlipBit(dir+"/000000000001.log", 9000, 0))
	r.start()
	st = r.store.Stream(st.ID())
	r.catchUp("", st)
	targets := []Target{{Stream: st}}
	r.NoError(r.index.Search(t.Context(), "m-5", targets, nil))
	r.EqualValues(50, targets[0].Damaged)
}

// TestCrashes has orders take the seqs of others that a crash has erased. Whatever
// survives of the tables, a search must agree with a reading of the stream.
func TestCrashes(t *testing.T) {
	t.Parallel()
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 0))
		r := newRig(t, seed, 150)
		ids := []uint64{r.newStream().ID(), r.newStream().ID()}
		var next int
		for range 4 {
			list := []*store.Stream{r.store.Stream(ids[0]), r.store.Stream(ids[1])}
			r.disk.CutPowerAt(r.disk.Ops() + 1 + random.IntN(60))
			for step := 0; step < 30 && !r.disk.PowerIsOff(); step++ {
				st, count := list[random.IntN(2)], 1+random.IntN(40)
				r.append(st, next, next+count)
				next += count
				first := random.Uint64N(st.Tail().End + 1)
				r.settle(st, first, first+random.Uint64N(60))
				r.catchUp(orderHeader, list...)
				r.indexer.sweep()
			}
			r.crash([]memfs.Survival{memfs.KeepRandom, memfs.KeepAll}[seed%2])
			for _, id := range ids {
				st := r.store.Stream(id)
				r.append(st, next, next+40)
				next += 40
				r.requireAllFound(st, fmt.Sprint("seed ", seed))
			}
			for _, table := range r.index.tables {
				r.False(table.isDamaged.Load(), "seed %d: a table that has its name is whole", seed)
			}
		}
	}
}

func (r *rig) requireAllFound(st *store.Stream, what string) {
	reader := store.NewReader()
	defer reader.Close()
	live := st.State().Live
	for kept := range live.All() {
		for _, seq := range []uint64{kept.First, (kept.First + kept.End) / 2, kept.End - 1} {
			e, err := reader.Read(st, seq)
			r.NoError(err, what)
			id := string(r.indexer.ids.Read(&e.Message, "")[0])
			r.Equal([]uint64{seq}, r.find(st, orderHeader, id), "%s: %s", what, id)
		}
	}
}

func TestFollowingNeedsNoMoreThanACall(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, 100)
	st := r.newStream()
	r.append(st, 0, 100)
	r.index.Follow(&streams{st}, "")
	for n := 100; n < 2000; n += 100 {
		r.append(st, n, n+100)
		r.Equal([]uint64{uint64(n - 1)}, r.find(st, "", "m-"+strconv.Itoa(n-1)))
	}
	r.Eventually(func() bool { return r.unindexed(st, "") == 0 }, time.Minute, time.Millisecond)
}

func TestIndexingAllocatesNothingForAMessage(t *testing.T) {
	var b batch
	x, m := new(indexer), order(1042)
	require.Zero(t, testing.AllocsPerRun(100, func() {
		b.entries = b.entries[:0]
		b.add(x.ids.Read(m, orderHeader))
	}))
	require.Len(t, b.entries, 3)
}

// BenchmarkIndexing reads from the store's cache, as an indexer does that keeps up.
func BenchmarkIndexing(b *testing.B) {
	const count = 50_000
	disk, quiet := memfs.New(1), slog.New(slog.DiscardHandler)
	s, err := store.Open(store.Options{FS: disk, Dir: dir, Logger: quiet})
	require.NoError(b, err)
	defer s.Close()
	r := &rig{Assertions: require.New(b), t: b, store: s}
	st := r.newStream()
	r.append(st, 0, count)
	for b.Loop() {
		r.indexer = newIndexer(Open(s, store.Options{FS: disk, Dir: "/absent", Logger: quiet}))
		r.catchUp("", st)
		encode(r.indexer.open, nil)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*count), "ns/message")
}
