package replica

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/cluster/consensus"
	"github.com/stowmq/stowmq/internal/cluster/remote"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// noise does not compress.
var noise = func() []byte {
	b := make([]byte, 2<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // never fails
	return b
}()

func filler(id uint64, size int) []byte { return noise[id*uint64(size)%(1<<20):][:size] }

// newMessage returns a message of 8+size bytes, which depend on its id, as its message_id does.
func newMessage(id uint64, size int, priority uint8) codec.Message {
	var properties amqp.Properties
	properties.SetPriority(priority)
	properties.SetText(amqp.PropMessageID, strconv.AppendUint(nil, id, 10))
	body := append(binary.LittleEndian.AppendUint64(make([]byte, 0, 8+size), id), filler(id, size)...)
	return codec.Message{Route: amqp.AppendRoute(nil, "", "route"), Props: properties.Append(nil), Body: body, TTL: codec.NoTTL}
}

func idOf(body []byte) (id uint64, intact bool) {
	if len(body) < 8 {
		return 0, false
	}
	id = binary.LittleEndian.Uint64(body)
	return id, bytes.Equal(body[8:], filler(id, len(body)-8))
}

// publish waits for the confirm of count messages with ids from first on.
func publish(t *testing.T, l *Leader, first uint64, count, size int) {
	t.Helper()
	messages := make([]codec.Message, count)
	for i := range messages {
		messages[i] = newMessage(first+uint64(i), size, 0)
	}
	refused, err := tryPublish(l, messages...)
	require.NoError(t, err)
	require.Empty(t, refused)
}

func tryPublish(l *Leader, messages ...codec.Message) (refused []int, err error) {
	done := make(chan struct{})
	taken := l.Publish(remote.Stamp{}, messages, func(r []int, e error) {
		refused, err = r, e
		close(done)
	})
	if !taken {
		return nil, consensus.ErrNotLeader
	}
	<-done
	return refused, err
}

func flush(l *Leader) error {
	done := make(chan error, 1)
	l.Flush(func(err error) { done <- err })
	return <-done
}

type delivery struct {
	id          uint64
	intact      bool
	redelivered bool
	ref         lazyqueue.Ref
}

func tryGet(l *Leader, w store.Waiter) (delivery, error) {
	var d lazyqueue.Delivery
	if _, err := l.Core().Get(&d, w); err != nil {
		return delivery{}, err
	}
	defer d.Block.Release()
	id, intact := idOf(d.Body)
	return delivery{id, intact, d.Redelivered, d.Ref}, nil
}

// get takes up to limit messages, and returns the error that stopped it, if any.
func get(l *Leader, limit int) (taken []delivery, err error) {
	l.Core().AnnounceReader()
	err = flush(l)
	for signal := store.NewSignal(); err == nil && len(taken) < limit; {
		var d delivery
		d, err = tryGet(l, signal)
		if errors.Is(err, lazyqueue.ErrBusy) {
			<-signal
			err = nil
		} else if err == nil {
			taken = append(taken, d)
		}
	}
	return taken, err
}

func mustGet(t *testing.T, l *Leader, count int) []delivery {
	t.Helper()
	taken, err := get(l, count)
	require.NoError(t, err)
	return taken
}

func answer(l *Leader, how lazyqueue.Answer, deliveries ...delivery) {
	var b store.Batch
	for _, d := range deliveries {
		l.Core().Answer(&b, nil, how, []lazyqueue.Ref{d.ref})
	}
	l.Commit(&b)
}
