package endpoint

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
	"github.com/stowmq/stowmq/lazyqueue"
)

var holdsOne = topology.Arguments{{Name: "x-max-length", Value: amqp.Int32(1)}, {Name: "x-overflow", Value: amqp.String("reject-publish")}}

func TestConfirmsWaitForTheSyncAndKeepTheirOrder(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.queue("q", holdsOne)
		c, ch := f.connect()
		require.NoError(t, ch.SelectConfirms())
		f.holdSyncs()
		c.publish(ch, "q", false, "stored")
		c.publish(ch, "nowhere", true, "unroutable")
		c.expect("return unroutable")
		c.publish(ch, "q", false, "refused")
		c.expect()
		require.Equal(t, 3, c.conn.Channels()[0].Unconfirmed)
		f.release()
		c.expect("ack 2", "nack 3")
		require.Equal(t, Totals{Published: 3, Confirmed: 2, Returned: 1}, c.conn.Channels()[0].Totals)
	})
}

func TestPublishesBeforeConfirmModeAreNotNumbered(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.queue("q", nil)
		c, ch := f.connect()
		c.publish(ch, "q", false, "a", "b")
		require.NoError(t, ch.SelectConfirms())
		require.Error(t, ch.SelectTransactions())
		c.publish(ch, "q", false, "c")
		c.expect("ack 1")
	})
}

func TestFailedSyncNacksAndFailsTheClose(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.queue("q", nil)
		c, ch := f.connect()
		require.NoError(t, ch.SelectConfirms())
		f.hold(memfs.OpSync, errors.New("the disk has failed"))
		c.publish(ch, "q", false, "a")
		c.expect()
		f.release()
		c.expect("nack 1")
		require.True(t, c.conn.Close(c.done("close")))
		c.expect("close failed 541")
	})
}

func TestOperationSeesTheSameReadsPublishesAndHoldsOnlyItsChannel(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.queue("q", nil)
		c, ch := f.connect()
		other, client := c.open(2), c.conn.Client()
		f.holdSyncs()
		c.publish(ch, "q", false, "a", "b")
		var purged int64
		ch.Run(func() (err error) {
			purged, err = client.Purge("q")
			return err
		}, c.done("purge"))
		require.False(t, other.StallIfBusy())
		require.True(t, ch.StallIfBusy())
		c.expect()
		require.True(t, c.paused)
		f.release()
		c.expect("purge ok")
		require.False(t, c.paused)
		require.EqualValues(t, 2, purged)
	})
}

func TestCommitTakesPublishesAndAcksTogetherAndWaitsForTheSync(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.queue("in", nil, "job")
		f.queue("out", nil)
		c, ch := f.connect()
		require.Error(t, ch.Rollback())
		ch.Commit(c.done("commit"))
		require.NoError(t, ch.SelectTransactions())
		require.Error(t, ch.SelectConfirms())
		c.get(ch, "in", false)
		c.expect("commit failed 406", "got#1 job")

		for _, commit := range []bool{false, true} {
			require.NoError(t, ch.Settle(1, false, lazyqueue.Ack))
			c.publish(ch, "out", false, "result")
			c.publish(ch, "nowhere", true, "unroutable")
			c.expect()
			f.requireCounts("in", 0, 1)
			f.requireCounts("out", 0, 0)
			if !commit {
				require.NoError(t, ch.Rollback())
			}
		}
		f.holdSyncs()
		ch.Commit(c.done("commit"))
		c.expect("return unroutable")
		f.release()
		c.expect("commit ok")
		f.requireCounts("in", 0, 0)
		f.requireCounts("out", 1, 0)
	})
}

func TestTransactionsThatAreRefusedOrTooLarge(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.queue("q", holdsOne)
		c, ch := f.connect()
		require.NoError(t, ch.SelectTransactions())
		c.publish(ch, "q", false, "stored", "refused")
		ch.Commit(c.done("commit"))
		c.expect("commit failed 406")

		route := amqp.AppendRoute(nil, "", "q")
		require.ErrorContains(t, ch.Publish(route, persistent, make([]byte, 4096), false), "transaction is larger")
		other := c.open(2)
		require.NoError(t, other.Reserve(8000))
		require.ErrorContains(t, ch.Publish(route, persistent, nil, false), "unfinished messages")
		other.Abort()
		c.publish(ch, "q", false, "fits now")
	})
}

func TestAlarmStallsAtTheNextPublish(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		c, ch := f.connect()
		f.alarms.SetElsewhere("low on disk")
		require.Equal(t, "blocking", c.conn.State())
		require.False(t, ch.MayPublish(1))
		c.expect(`blocked "low on disk"`)
		require.Equal(t, "blocked", c.conn.State())
		f.alarms.SetElsewhere("")
		c.expect(`blocked ""`)
		require.Equal(t, "running", c.conn.State())
		require.False(t, c.paused)
	})
}

func TestLogThatIsBehindStallsAFloodButNotATrickle(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.queue("q", nil)
		flood, floodChannel := f.connect()
		late, lateChannel := f.connect()
		f.hold(memfs.OpWrite, nil)
		for range 16 {
			if !flood.paused {
				flood.publish(floodChannel, "q", false, strings.Repeat("x", 512<<10))
				flood.expect()
			}
		}
		require.Equal(t, "flow", flood.conn.State())
		require.True(t, lateChannel.MayPublish(lightRead))
		late.expect()
		require.False(t, lateChannel.MayPublish(lightRead+1))
		late.expect()
		f.release()
		flood.expect()
		require.False(t, flood.paused || late.paused)
	})
}

func TestPatternsAreMatchedOffTheLoopForAWholeRead(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.queue("q", nil)
		require.NoError(t, f.admin.Bind(topology.Binding{Source: "amq.topic", Destination: "q", RoutingKey: "#"}))
		f.put(&topology.TopicPermission{VHost: "/", User: "ann", Exchange: "amq.topic", Write: "^ann"})
		c, ch := f.connect()
		var routes []amqp.Route
		for i := range 100 {
			routes = append(routes, amqp.AppendRoute(nil, "amq.topic", fmt.Sprint("ann.", i)))
		}
		check := func(route amqp.Route, props []byte, upcoming ...amqp.Route) {
			require.ErrorIs(t, ch.Publish(route, props, nil, false), broker.ErrUnchecked)
			ch.CheckPermissions(upcoming)
			require.True(t, c.paused)
			c.expect()
			require.False(t, c.paused)
		}
		forbidden := amqp.AppendRoute(nil, "amq.topic", "bob")
		check(routes[0], persistent, append(routes[1:], forbidden)...)
		for _, route := range routes {
			require.NoError(t, ch.Publish(route, persistent, nil, false))
		}
		require.ErrorContains(t, ch.Publish(forbidden, persistent, nil, false), "access to topic 'bob'")

		var copied amqp.Properties
		copied.EditHeaders(amqp.Table{{Name: "CC", Value: amqp.Array(amqp.String("eve"))}})
		check(routes[99], copied.Append(nil))
		require.ErrorContains(t, ch.Publish(routes[99], copied.Append(nil), nil, false), "access to topic 'eve'")
		c.expect()

		f.permit("^$", ".*")
		check(routes[99], persistent)
		require.ErrorContains(t, ch.Publish(routes[99], persistent, nil, false), "access to exchange 'amq.topic'")
		f.requireCounts("q", 100, 0)
	})
}

func TestPublishThatWasCheckedInATransactionKeepsItsOwnRoute(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.permit("^amq", ".*")
		c, ch := f.connect()
		require.NoError(t, ch.SelectTransactions())
		for _, name := range []string{"amq.direct", "amq.fanout"} {
			f.queue("of "+name, nil)
			require.NoError(t, f.admin.Bind(topology.Binding{Source: name, Destination: "of " + name}))
			route := amqp.AppendRoute(nil, name, "")
			require.ErrorIs(t, ch.Publish(route, persistent, nil, false), broker.ErrUnchecked)
			ch.CheckPermissions(nil)
			c.expect()
			require.NoError(t, ch.Publish(route, persistent, nil, false))
		}
		ch.Commit(c.done("commit"))
		c.expect("commit ok")
		f.requireCounts("of amq.direct", 1, 0)
		f.requireCounts("of amq.fanout", 1, 0)
	})
}
