package dedup

import (
	"encoding/binary"
	"log/slog"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

func newMessage(t *testing.T, messageID string, header ...amqp.Value) *message.Message {
	t.Helper()
	var props amqp.Properties
	props.SetText(amqp.PropMessageID, []byte(messageID))
	for _, value := range header {
		props.EditHeaders(amqp.Table{{Name: idHeader, Value: value}})
	}
	m := new(message.Message)
	require.NoError(t, m.Parse(amqp.AppendRoute(nil, "", "q"), props.Append(nil), nil))
	return m
}

func TestWhatCountsAsTheSameID(t *testing.T) {
	alike := [][]*message.Message{
		{newMessage(t, "7"), newMessage(t, "other", amqp.String("7")), newMessage(t, "7", amqp.String("")), newMessage(t, "7", amqp.Value{})},
		{newMessage(t, "", amqp.Int32(7)), newMessage(t, "7", amqp.Int64(7))},
		{newMessage(t, "l\x00\x00\x00\x00\x00\x00\x00\x07")},
		{newMessage(t, "7", amqp.Bool(true))},
		{newMessage(t, "7", amqp.Array(amqp.Int32(7)))},
	}
	groups := map[ID]int{}
	for group, messages := range alike {
		for _, m := range messages {
			id, ok := Of(m)
			require.True(t, ok)
			groups[id] = group
		}
		require.Len(t, groups, group+1)
	}

	moved := newMessage(t, "7")
	moved.MarkMoved()
	dead, _ := newMessage(t, "7").DeadLetter(message.Death{Queue: "q", Reason: "expired"})
	for _, m := range []*message.Message{newMessage(t, ""), newMessage(t, "", amqp.String("")), moved, dead} {
		_, ok := Of(m)
		require.False(t, ok)
	}
}

func numbered(n int) (id ID) {
	binary.BigEndian.PutUint64(id[:], uint64(n))
	return id
}

type seen struct {
	id      ID
	durable bool
	at      time.Time
}

// TestAgainstAList restarts, reconfigures and waits, and expects every verdict of a plain list.
func TestAgainstAList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rng := rand.New(rand.NewPCG(1, 0))
		st, err := store.Open(store.Options{FS: memfs.New(1), Dir: "/data", SegmentSize: 64 << 10, Logger: slog.New(slog.DiscardHandler)})
		require.NoError(t, err)
		defer st.Close()
		var total atomic.Uint64
		var list []seen
		var dedupBatch Batch
		var batch store.Batch
		var duplicates uint64
		settings := Settings{TTL: time.Minute, Size: 50}
		ids, streams := OpenLocal(OpenJournal(st, 1), settings, &total), map[bool]*store.Stream{true: st.NewStream(true), false: st.NewStream(false)}
		evict := func() {
			list = slices.DeleteFunc(list[max(0, len(list)-settings.Size):], func(s seen) bool { return time.Since(s.at) >= settings.TTL })
		}
		for range 5000 {
			evict()
			switch rng.IntN(50) {
			case 0:
				settings = Settings{TTL: time.Duration(1+rng.IntN(200)) * time.Second, Size: 1 + rng.IntN(200)}
				ids.Table().Configure(settings)
			case 1:
				ids.Table().Configure(settings) // sweeps
				ids.Table().Close()
				ids = OpenLocal(OpenJournal(st, 1), settings, &total)
				list = slices.DeleteFunc(list, func(s seen) bool { return !s.durable })
			case 2, 3, 4:
				time.Sleep(time.Duration(rng.IntN(20_000)) * time.Millisecond)
			default:
				want := map[bool]uint64{true: streams[true].Tail().End, false: streams[false].Tail().End}
				for range 1 + rng.IntN(4) {
					id, durable := numbered(rng.IntN(200)), rng.IntN(3) > 0
					dedupBatch.Check(ids, 0)
					dedupBatch.Append([]*store.Stream{streams[durable]}, &codec.Message{TTL: codec.NoTTL}, id)
					if slices.ContainsFunc(list, func(s seen) bool { return s.id == id && (s.durable || !durable) }) {
						duplicates++
						continue
					}
					list = append(list, seen{id, durable, time.Now()})
					want[durable]++
					evict()
				}
				dedupBatch.Commit(st, &batch)
				require.Equal(t, want, map[bool]uint64{true: streams[true].Tail().End, false: streams[false].Tail().End})
				require.LessOrEqual(t, ids.journal.View().Len(), uint64(settings.Size))
			}
		}
		require.Equal(t, duplicates, total.Load())
		time.Sleep(time.Hour)
		require.Zero(t, ids.Table().Stats().Memory)
		require.Zero(t, ids.journal.View().Len())
		ids.Erase()
		require.Len(t, st.Streams(), 1)
	})
}

func TestWindowOutlastsItsNumbersAndShrinks(t *testing.T) {
	w := window{first: math.MaxUint32 - 500, end: math.MaxUint32 - 500}
	for n := range 1000 {
		w.push(numbered(n), true, 0)
	}
	for range 990 {
		w.pop()
	}
	w.shrink()
	require.Len(t, w.ring, 32)
	for n := range 1000 {
		require.Equal(t, n >= 990, w.covers(numbered(n), true), n)
	}
}

// BenchmarkFullTable adds ids to a table of the default size that has to drop one for each.
func BenchmarkFullTable(b *testing.B) {
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	table := NewTable(Settings{TTL: time.Hour, Size: policy.DefaultDedupSize}, new(atomic.Uint64), func(int) {})
	defer table.Close()
	table.Lock()
	defer table.Unlock()
	n := 0
	for ; n < policy.DefaultDedupSize; n++ {
		table.Add(numbered(n), true)
	}
	for ; b.Loop(); n++ {
		if id := numbered(n); !table.Drops(id, true) {
			table.Add(id, true)
		}
	}
	runtime.GC()
	runtime.ReadMemStats(&after)
	b.ReportMetric(float64(after.HeapAlloc-before.HeapAlloc)/policy.DefaultDedupSize, "bytes/id")
}
