package broker

import (
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
	"github.com/stowmq/stowmq/lazyqueue"
)

// openForAnn opens a broker with a user who may do everything.
func openForAnn(t *testing.T) *Broker {
	t.Helper()
	quiet := slog.New(slog.DiscardHandler)
	b, err := Open(Options{
		Store: store.Options{FS: memfs.New(1), Dir: "/data", Logger: quiet, SegmentSize: 1 << 20}, Logger: quiet,
		Seed: func(plan *topology.Plan) error {
			require.NoError(t, plan.Put(&topology.VHost{Name: "/"}))
			return plan.Put(&topology.User{Name: "ann", HashingAlgorithm: auth.SHA256})
		},
	})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, b.Close()) })
	letAnnRead(t, b, ".*")
	return b
}

func letAnnRead(t *testing.T, b *Broker, read string) {
	assert.NoError(t, b.Change(event.Actor{}, func(plan *topology.Plan) error {
		return plan.Put(&topology.Permission{VHost: "/", User: "ann", Configure: ".*", Write: ".*", Read: read})
	}))
}

func connectAnn(t *testing.T, b *Broker) *Client {
	c, err := b.Connect(auth.InternalUser("ann"), "/", func(*amqp.Error) {})
	assert.NoError(t, err)
	return c
}

func TestLoginAndLogoutDoNotWaitForTopology(t *testing.T) {
	b := openForAnn(t)
	require.NoError(t, b.Change(event.Actor{}, func(*topology.Plan) error {
		done := make(chan struct{})
		go func() {
			defer close(done)
			connectAnn(t, b).Close()
		}()
		select {
		case <-done:
		case <-time.After(20 * time.Second):
			t.Error("the client waits for the change")
		}
		return nil
	}))
}

func TestLoginThatAReviewHasMissedIsMadeAgain(t *testing.T) {
	b := openForAnn(t)
	reviews := b.clients.reviews.Load()
	stale, err := b.As(auth.InternalUser("ann"), "/")
	require.NoError(t, err)
	letAnnRead(t, b, "")
	require.ErrorIs(t, b.clients.add(stale, b.State(), reviews), errMissedReview)
}

func TestExclusiveQueueThatRacesTheCloseIsDeleted(t *testing.T) {
	b := openForAnn(t)
	for i := range 500 {
		c, name := connectAnn(t, b), fmt.Sprint(i)
		var racing sync.WaitGroup
		racing.Go(func() { _, _ = c.DeclareQueue(topology.Queue{Name: name}, true) }) // refused if the close wins
		racing.Go(func() {
			time.Sleep(time.Duration(i%50) * time.Microsecond)
			c.Close()
		})
		racing.Wait()
		require.Nil(t, b.Queue("/", name))
	}
}

type cancelWatcher struct{ cancelled atomic.Bool }

func (*cancelWatcher) Receive(*lazyqueue.Delivery) {}
func (w *cancelWatcher) Cancelled()                { w.cancelled.Store(true) }

// A queue's first consumer waits for a sync, after its permission is checked.
func TestConsumeThatRacesTheRevocationIsRefusedOrCancelled(t *testing.T) {
	b := openForAnn(t)
	c := connectAnn(t, b)
	defer c.Close()
	for i := range 200 {
		letAnnRead(t, b, ".*")
		name := fmt.Sprint(i)
		_, err := c.DeclareQueue(topology.Queue{Name: name, Durable: true}, false)
		require.NoError(t, err)
		var revoking sync.WaitGroup
		revoking.Go(func() { letAnnRead(t, b, "") })
		var watcher cancelWatcher
		s, err := c.Consume(name, nil, lazyqueue.ConsumerOptions{Receiver: &watcher, Outlet: lazyqueue.NewOutlet(store.NewSignal())})
		revoking.Wait()
		if err == nil {
			require.True(t, watcher.cancelled.Load())
			s.Cancel()
		}
	}
}
