package lazyqueue

import (
	"cmp"
	"encoding/binary"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

// rig is a store so small that most reads are cold, and one connection's outlet.
// It lives in a synctest bubble, so time is exact and a lost wake is a deadlock.
type rig struct {
	t         *testing.T
	disk      *memfs.FS
	store     *store.Store
	cacheSize int64
	outlet    *Outlet
	woken     store.Signal
	received  []receipt
	diskReads atomic.Int64

	mu      sync.Mutex
	dropped [Reasons]int
}

type receipt struct {
	by          *taker
	id          int
	ref         Ref
	redelivered bool
	attempts    uint32
}

// taker is a consumer's far end.
type taker struct {
	rig       *rig
	consumer  *Consumer
	cancelled bool
}

func withRig(t *testing.T, test func(*rig)) {
	t.Helper()
	withCache(t, 40<<10, test)
}

func withCache(t *testing.T, cacheSize int64, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, disk: memfs.New(1), woken: store.NewSignal(), cacheSize: cacheSize}
		r.outlet = NewOutlet(r.woken)
		r.disk.SetHook(func(op memfs.Op) error {
			if op.Kind == memfs.OpRead {
				r.diskReads.Add(1)
			}
			return nil
		})
		r.openStore()
		defer func() { _ = r.store.Close() }() // some tests break it
		test(r)
	})
}

func (r *rig) openStore() {
	var err error
	r.store, err = store.Open(store.Options{
		FS: r.disk, Dir: "/data", Logger: slog.New(slog.DiscardHandler),
		SegmentSize: 128 << 10, CheckpointEvery: 256 << 10, CacheSize: r.cacheSize, MaxPinned: 1,
	})
	require.NoError(r.t, err)
}

func (r *rig) Dying() {}

func (r *rig) Dropped(reason Reason, count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dropped[reason] += count
}

func (r *rig) drops() [Reasons]int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.dropped
}

// newQueue takes over the given durable streams, and makes those that it lacks.
func (r *rig) newQueue(maxPriority uint8, s Settings, durable ...*store.Stream) *Queue {
	var b store.Batch
	streams := make([]*store.Stream, StreamCount(maxPriority))
	for i := range streams {
		if IsPersistentStream(i) && len(durable) > 0 {
			streams[i], durable = durable[0], durable[1:]
			continue
		}
		streams[i] = r.store.NewStream(IsPersistentStream(i))
		b.Create(streams[i])
	}
	r.store.Commit(&b)
	q := New(r.store, streams, r)
	q.Configure(s)
	require.NoError(r.t, r.store.Wait(q.AnnounceReader()))
	return q
}

// noise does not compress, so that messages take up blocks.
var noise = func() []byte {
	data := make([]byte, 2<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // never fails
	return data
}()

func messageOf(id, size int, ttl int64) *codec.Message {
	return &codec.Message{Route: binary.AppendUvarint(nil, uint64(id)), Body: noise[id*4099%(len(noise)-size):][:size], TTL: ttl}
}

func (r *rig) identify(route, body []byte) int {
	id, _ := binary.Uvarint(route)
	require.Equal(r.t, messageOf(int(id), len(body), 0).Body, body)
	return int(id)
}

// fill publishes persistent messages with the ids from 0 up to count.
func (r *rig) fill(q *Queue, count, size int) {
	var b store.Batch
	for id := range count {
		b.Append([]*store.Stream{q.Stream(0, true)}, messageOf(id, size, codec.NoTTL))
	}
	require.NoError(r.t, r.store.Wait(r.store.Commit(&b)))
	q.Arrived(Amount{})
}

func (r *rig) receiptFor(d *Delivery, by *taker) receipt {
	return receipt{by, r.identify(d.Route, d.Body), d.Ref, d.Redelivered, d.Attempts}
}

func (k *taker) Receive(d *Delivery) { k.rig.received = append(k.rig.received, k.rig.receiptFor(d, k)) }

func (k *taker) Cancelled() { k.cancelled = true }

func (r *rig) consume(q *Queue, o ConsumerOptions) *taker {
	k := &taker{rig: r}
	o.Receiver, o.Outlet = k, cmp.Or(o.Outlet, r.outlet)
	var err error
	k.consumer, err = q.Consume(o)
	require.NoError(r.t, err)
	k.consumer.Start()
	return k
}

// deliveries plays the event loop until all is quiet, and returns what came.
func (r *rig) deliveries() []receipt {
	for {
		r.outlet.Refill()
		synctest.Wait()
		if len(r.woken) == 0 {
			received := r.received
			r.received = nil
			return received
		}
		<-r.woken
		r.outlet.Drain()
	}
}

func (r *rig) get(q *Queue) (receipt, error) {
	for atHand := store.NewSignal(); ; <-atHand {
		var d Delivery
		if _, err := q.Get(&d, atHand); err == nil {
			defer d.Block.Release()
			return r.receiptFor(&d, nil), nil
		} else if !errors.Is(err, ErrBusy) {
			return receipt{}, err
		}
	}
}

// answer takes receipts of one taker, or of gets.
func (r *rig) answer(q *Queue, answer Answer, receipts ...receipt) {
	var c *Consumer
	if k := receipts[0].by; k != nil {
		c = k.consumer
	}
	var refs []Ref
	for _, got := range receipts {
		refs = append(refs, got.ref)
	}
	var b store.Batch
	q.Answer(&b, c, answer, refs)
	r.store.Commit(&b)
}

type death struct {
	id     int
	reason Reason
}

func (r *rig) drainOnce(q *Queue) (deaths []death, more bool) {
	var b store.Batch
	more = q.DrainDying(&b, func(reason Reason, m *store.Message) bool {
		deaths = append(deaths, death{r.identify(m.Route, m.Body), reason})
		return true
	})
	r.store.Commit(&b)
	synctest.Wait()
	return deaths, more
}

func (r *rig) drainDying(q *Queue) (all []death) {
	for {
		deaths, more := r.drainOnce(q)
		all = append(all, deaths...)
		if !more && len(deaths) == 0 {
			return all
		}
	}
}

func idsOf(receipts []receipt) []int {
	ids := make([]int, len(receipts))
	for i, got := range receipts {
		ids[i] = got.id
	}
	return ids
}

func settingsWith(edit func(*Settings)) Settings {
	s := DefaultSettings()
	edit(&s)
	return s
}
