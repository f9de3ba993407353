package lazyqueue

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/vfs"
)

const keyHeader = "key"

// keyed returns the properties of a message with a key.
func keyed(key amqp.Value) []byte {
	var p amqp.Properties
	p.EditHeaders(amqp.Table{{Name: keyHeader, Value: key}})
	return p.Append(nil)
}

// acker is a consumer that keeps what it must answer.
type acker struct{ refs []Ref }

func (a *acker) Receive(d *Delivery) { a.refs = append(a.refs, d.Ref) }

func (*acker) Cancelled() {}

// BenchmarkFlow publishes, delivers and acknowledges small messages, 256 at a time.
func BenchmarkFlow(b *testing.B) {
	b.Run("plain", func(b *testing.B) { benchmarkFlow(b, "", 1) })
	b.Run("one key", func(b *testing.B) { benchmarkFlow(b, keyHeader, 1) })
	b.Run("16 keys", func(b *testing.B) { benchmarkFlow(b, keyHeader, 16) })
	b.Run("many keys", func(b *testing.B) { benchmarkFlow(b, keyHeader, 4096) })
}

func benchmarkFlow(b *testing.B, header string, keys int) {
	const perTurn = 256
	st, err := store.Open(store.Options{FS: vfs.OS, Dir: b.TempDir(), Logger: slog.New(slog.DiscardHandler)})
	require.NoError(b, err)
	defer func() { require.NoError(b, st.Close()) }()
	q := New(st, []*store.Stream{st.NewStream(false), st.NewStream(false)}, new(rig))
	q.Configure(settingsWith(func(s *Settings) { s.GroupHeader = header }))
	woken, far := store.NewSignal(), new(acker)
	outlet := NewOutlet(woken)
	consumer, err := q.Consume(ConsumerOptions{Receiver: far, Outlet: outlet})
	require.NoError(b, err)
	consumer.Start()
	messages := make([]codec.Message, keys)
	for i := range messages {
		messages[i] = codec.Message{Props: keyed(amqp.Int64(int64(i))), Body: noise[:16], TTL: codec.NoTTL}
	}
	var batch store.Batch
	targets := []*store.Stream{q.Stream(0, true)}
	b.ReportAllocs()
	b.ResetTimer()
	for sent := 0; sent < b.N; sent += perTurn {
		for i := range perTurn {
			batch.Append(targets, &messages[(sent+i)%keys])
		}
		st.Commit(&batch)
		q.Arrived(Amount{})
		for left := perTurn; left > 0; {
			<-woken
			outlet.Drain()
			q.Answer(&batch, consumer, Ack, far.refs)
			st.Commit(&batch)
			left, far.refs = left-len(far.refs), far.refs[:0]
			outlet.Refill()
		}
	}
}
