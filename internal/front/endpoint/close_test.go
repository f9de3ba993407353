package endpoint

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/lazyqueue"
)

var forced = amqp.Errorf(amqp.ConnectionForced, "go away")

func TestCloseWaitsForTheSyncOfAnAck(t *testing.T) {
	for name, begin := range map[string]func(*client, *Channel){
		"channel":    func(c *client, ch *Channel) { ch.Close(c.done("close")) },
		"connection": func(c *client, _ *Channel) { c.conn.Close(c.done("close")) },
	} {
		t.Run(name, func(t *testing.T) {
			withFixture(t, func(t *testing.T, f *fixture) {
				f.queue("q", nil, "a", "b")
				c, ch := f.connect()
				ch.SetPrefetch(2)
				c.consume(ch, "q", Consumer{Tag: "k"})
				c.expect("consume ok", "k#1 a", "k#2 b")
				f.holdSyncs()
				require.NoError(t, ch.Settle(1, false, lazyqueue.Ack))
				begin(c, ch)
				c.expect()
				f.release()
				c.expect("close ok")
				f.requireCounts("q", 1, 0)
			})
		})
	}
}

func TestConfirmsComeBeforeACloseOrAnEvictionAndNeverAfterAnAbort(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.queue("q", nil)
		var clients [4]*client
		for i := range clients {
			clients[i], _ = f.connect()
		}
		f.holdSyncs()
		for _, c := range clients {
			require.NoError(t, c.channels[1].SelectConfirms())
			c.publish(c.channels[1], "q", false, "a")
			c.expect()
		}
		closesChannel, closes, evicted, aborts := clients[0], clients[1], clients[2], clients[3]
		closesChannel.channels[1].Close(closesChannel.done("close"))
		require.False(t, closes.conn.Close(closes.done("close")))
		evicted.conn.Evict(forced)
		aborts.channels[1].Abort()
		for _, c := range clients {
			c.expect()
		}
		require.True(t, evicted.conn.Evicting())

		f.release()
		closesChannel.expect("ack 1", "close ok")
		evicted.expect("ack 1", "evicted 320")
		aborts.expect()
		require.False(t, closes.paused)
		require.True(t, closes.conn.Close(closes.done("close")))
		closes.expect("ack 1", "close ok")
	})
}

// Either the operation ends first and its result waits among the tasks, or the
// socket goes first and the result cannot be posted.
func TestOperationsAreUndoneWhenTheirClientHasGone(t *testing.T) {
	for name, socketGoesFirst := range map[string]bool{"result first": false, "socket first": true} {
		t.Run(name, func(t *testing.T) {
			withFixture(t, func(t *testing.T, f *fixture) {
				f.queue("got", nil, "a")
				f.queue("consumed", nil, "b")
				c, ch := f.connect()
				if socketGoesFirst {
					f.holdSyncs()
				}
				c.get(ch, "got", false)
				c.consume(c.open(2), "consumed", Consumer{Tag: "k"})
				synctest.Wait()
				c.cutSocket()
				f.release()
				c.expect()
				f.requireCounts("got", 1, 0)
				require.Zero(t, f.broker.Queue("/", "consumed").Stats().Consumers)
			})
		})
	}
}

func TestAbandonedLoginFreesItsPlace(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		f.put(&topology.UserLimit{User: "ann", Name: topology.MaxConnections, Value: 1})
		abandoned := f.accept()
		abandoned.conn.Login(auth.InternalUser("ann"), "/", abandoned.done("login"))
		synctest.Wait()
		abandoned.cutSocket()
		abandoned.expect()
		f.connect()
		extra := f.accept()
		extra.conn.Login(auth.InternalUser("ann"), "/", extra.done("login"))
		extra.expect("login failed 530")
	})
}

func TestRefusalAndTheConnectionLimit(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		f.server.options.MaxConnections = 2
		c, _ := f.connect()
		f.server.Refuse(forced)
		c.expect("evicted 320")
		late := f.accept()
		late.conn.Login(auth.InternalUser("ann"), "/", late.done("login"))
		late.expect("login failed 320")
		f.server.Refuse(nil)
		third := f.accept()
		third.conn.Login(auth.InternalUser("ann"), "/", third.done("login"))
		third.expect("login failed 530")
	})
}

func TestShutdownEvictsAndWaitsForExclusiveQueuesToGo(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		c, _ := f.connect()
		_, err := c.conn.Client().DeclareQueue(topology.Queue{Name: "own"}, true)
		require.NoError(t, err)
		ended := make(chan struct{})
		go func() {
			defer close(ended)
			f.server.Shutdown(context.Background(), forced, func() {})
		}()
		c.expect("evicted 320")
		c.cutSocket()
		<-ended
		require.Nil(t, f.broker.Queue("/", "own"))
	})
}

func TestVisitSkipsConnectionsThatHaveNotLoggedIn(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		c, _ := f.connect()
		f.accept()
		f.accept().conn.HangUp()
		visited := make(chan []Protocol)
		go func() {
			var protocols []Protocol
			f.server.Visit(func(_ *Conn, p Protocol) { protocols = append(protocols, p) })
			visited <- protocols
		}()
		f.runLoop()
		require.Equal(t, []Protocol{c}, <-visited)
	})
}
