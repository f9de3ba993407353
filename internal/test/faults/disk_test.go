package faults

import (
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/test/faults/rawclient"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

const storageFailure = "cannot write to the data directory"

// failing makes each operation of a kind fail.
func failing(kind memfs.OpKind, err error) memfs.Hook {
	return func(op memfs.Op) error {
		if op.Kind == kind {
			return err
		}
		return nil
	}
}

// requireSurvivors drains a queue that must hold the messages below count, in
// order. Those whose confirm never came may be there too, or twice.
func requireSurvivors(r *rig, queue string, count int) {
	r.t.Helper()
	next := 0
	stored := depth(r.t, r.dial(), queue)
	require.NoError(r.t, r.subscribe(queue, 1000, true).Consume(stored, func(number int) {
		if number == next {
			next++
		}
	}))
	require.GreaterOrEqual(r.t, next, count, "a confirmed message is missing")
}

func TestFailedWriteOrSyncIsNackedAndTheBrokerComesBack(t *testing.T) {
	for name, fault := range map[string]struct {
		kind memfs.OpKind
		err  error
	}{
		"sync fails": {memfs.OpSync, syscall.EIO},
		"read-only":  {memfs.OpWrite, syscall.EROFS},
		"torn write": {memfs.OpWrite, &memfs.PartialWriteError{Bytes: memfs.SectorSize, Err: syscall.EIO}},
	} {
		t.Run(name, func(t *testing.T) {
			disk := memfs.New(1)
			r := start(t, on(disk))
			r.fill("orders", 1000, kiB)
			idle, publisher := r.dial(), r.dial()

			// Only a write with the messages in it may fail first: idle ones come at any time.
			var struck atomic.Bool
			fail := failing(fault.kind, fault.err)
			disk.SetHook(func(op memfs.Op) error {
				if op.Kind == memfs.OpWrite && op.Len >= 32*kiB && strings.HasSuffix(op.Path, ".log") {
					struck.Store(true)
				}
				if !struck.Load() {
					return nil
				}
				return fail(op)
			})
			doomed := load("orders", 1, 40*kiB)
			doomed.First = 1000
			require.NoError(t, publisher.Publish(doomed))
			require.EqualValues(t, 1, publisher.Nacked.Load())
			for _, c := range []*rawclient.Conn{publisher, idle} {
				_, err := c.Next()
				require.True(t, requireClosed(t, err, amqp.InternalError, storageFailure))
				require.ErrorContains(t, err, fault.err.Error())
			}

			await(t, "a recovery has failed too", func() bool { return r.log.count("will try again") > 0 })
			disk.SetHook(nil)
			await(t, "the broker is back", func() bool { return r.starts() == 2 })
			again := load("orders", 1000, kiB)
			again.First = 1000
			publisher = r.dial()
			require.NoError(t, publisher.Publish(again))
			require.EqualValues(t, 1000, publisher.Acked.Load())

			afterPowerCut := disk.CrashCopy(memfs.KeepNone)
			requireSurvivors(r, "orders", 2000)
			requireSurvivors(start(t, on(afterPowerCut)), "orders", 2000)
		})
	}
}

func TestFailedSyncIsNeverAnsweredWithOk(t *testing.T) {
	for _, request := range []amqp.Method{
		durable("new"),
		&amqp.ExchangeDeclare{Exchange: "new", Type: "direct", Durable: true},
		&amqp.QueueBind{Queue: "orders", Exchange: "amq.direct"},
		&amqp.QueuePurge{Queue: "orders"},
		&amqp.QueueDelete{Queue: "orders"},
		&amqp.TxCommit{},
	} {
		t.Run(request.ID().String(), func(t *testing.T) {
			disk := memfs.New(1)
			r := start(t, on(disk))
			r.fill("orders", 10, kiB)
			c := r.dial(&amqp.TxSelect{})
			require.NoError(t, c.Publish(rawclient.Load{Keys: []string{"orders"}, Count: 1, Size: kiB}))
			disk.SetHook(failing(memfs.OpSync, syscall.EIO))
			_, err := c.Call(request)
			requireClosed(t, err, amqp.InternalError, storageFailure)
			require.Error(t, r.Stop())
		})
	}
}

// fillsUp is a disk that runs out of room at one operation, and has room again a moment later.
type fillsUp struct {
	countdown atomic.Int64
	full      atomic.Bool
}

func (d *fillsUp) hook(op memfs.Op) error {
	switch op.Kind {
	case memfs.OpWrite, memfs.OpCreate, memfs.OpMkdir:
	default:
		return nil
	}
	if d.countdown.Add(-1) == 0 {
		d.full.Store(true)
		time.AfterFunc(20*time.Millisecond, func() { d.full.Store(false) })
	}
	if d.full.Load() {
		return &memfs.PartialWriteError{Bytes: op.Len / 2, Err: syscall.ENOSPC}
	}
	return nil
}

// Each run is a first start, traffic, a shutdown, a recovery, more traffic and
// another shutdown. The disk fills one operation later than in the run before.
func TestDiskFullAtEachWrite(t *testing.T) {
	t.Parallel()
	const lanes, perLife = 8, 12
	run := func(t *testing.T, operation int) (struck bool) {
		disk, room := memfs.New(uint64(operation)), new(fillsUp)
		room.countdown.Store(int64(operation))
		disk.SetHook(room.hook)
		for life := range 2 {
			r := start(t, on(disk))
			publishUntilConfirmed(r, life*perLife, perLife)
			if err := r.Stop(); err != nil {
				require.LessOrEqual(t, room.countdown.Load(), int64(0), "shutdown failed with room on the disk: %v", err)
			}
			require.Zero(t, disk.OpenFiles())
		}
		requireSurvivors(start(t, on(disk.Crash(memfs.KeepRandom))), "orders", 2*perLife)
		return room.countdown.Load() <= 0
	}
	// A run mostly waits for the broker's next attempt, so several share the time.
	var struck atomic.Int64
	var waits []func() error
	for lane := range lanes {
		waits = append(waits, inBackground(func() error {
			for operation, more := 1+lane, true; more; operation += lanes {
				more = false
				t.Run(strconv.Itoa(operation), func(t *testing.T) { more = run(t, operation) })
				if more {
					struck.Add(1)
				}
			}
			return nil
		}))
	}
	for _, wait := range waits {
		require.NoError(t, wait())
	}
	require.Greater(t, struck.Load(), int64(30))
}

// publishUntilConfirmed does what an application should: it reconnects, and
// sends again what was not acked.
func publishUntilConfirmed(r *rig, first, count int) {
	r.t.Helper()
	l := rawclient.Load{Keys: []string{"orders"}, First: first, Count: count, Size: 30 * kiB, Window: 4}
	attempt := func() error {
		c, err := r.open()
		if err != nil {
			return err
		}
		defer c.Close()
		err = c.Do(durable("orders"))
		if err == nil {
			err = c.Publish(l)
		}
		l.First, l.Count = l.First+int(c.Acked.Load()), l.Count-int(c.Acked.Load())
		if err == nil && l.Count > 0 {
			err = fmt.Errorf("%d messages were nacked", l.Count)
		}
		return err
	}
	for {
		starts := r.starts()
		err := attempt()
		if err == nil {
			return
		}
		await(r.t, "the broker is back after: "+err.Error(), func() bool { return r.starts() > starts })
	}
}

func TestEveryPublishGetsOneAnswer(t *testing.T) {
	t.Parallel()
	r := start(t, on(memfs.New(1)))
	exchange, key := strings.Repeat("x", amqp.MaxShortString), strings.Repeat("k", amqp.MaxShortString)
	full := durable("full")
	full.Arguments = amqp.Table{{Name: "x-max-length", Value: amqp.Int32(0)}, {Name: "x-overflow", Value: amqp.String("reject-publish")}}
	c := r.dial(&amqp.ExchangeDeclare{Exchange: exchange, Type: "direct", Durable: true},
		durable("durable"), &amqp.QueueDeclare{Queue: "transient"}, full,
		&amqp.QueueBind{Queue: "durable", Exchange: exchange, RoutingKey: key},
		&amqp.QueueBind{Queue: "transient", Exchange: exchange, RoutingKey: "transient"},
		&amqp.QueueBind{Queue: "full", Exchange: exchange, RoutingKey: "full"})
	for _, size := range []int{8, 4 * kiB, 32 * kiB, 128*kiB - amqp.FrameOverhead, 128 * kiB, miB + 1} {
		for _, transient := range []bool{false, true} {
			require.NoError(t, c.Publish(rawclient.Load{
				Exchange: exchange, Keys: []string{key, "full", "transient", "nowhere"}, Count: 8, Size: size, Transient: transient, Window: 8,
			}))
		}
	}
	require.Equal(t, c.Sent.Load()/4, c.Nacked.Load())
	require.EqualValues(t, c.Sent.Load()/4, depth(t, c, "durable"), "and no further answer came first")
}
