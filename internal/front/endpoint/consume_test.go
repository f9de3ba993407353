package endpoint

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/lazyqueue"
)

var singleActive = topology.Arguments{{Name: "x-single-active-consumer", Value: amqp.Bool(true)}}

func TestPrefetchAnswersAndRecover(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.queue("q", nil, "a", "b", "c", "d")
		c, ch := f.connect()
		ch.SetPrefetch(3)
		ch.SetSharedPrefetch(2)
		c.consume(ch, "q", Consumer{Tag: "k"})
		c.expect("consume ok", "k#1 a", "k#2 b")
		c.consume(ch, "q", Consumer{Tag: "k"})
		c.consume(c.open(2), "missing", Consumer{Tag: "k"})
		c.expect("consume failed 530", "consume failed 404")
		require.NoError(t, ch.Settle(2, false, lazyqueue.Ack))
		require.Error(t, ch.Settle(2, false, lazyqueue.Ack))
		c.expect("k#3 c")
		ch.Recover()
		c.expect("k#4 a", "k#5 c")
		require.Equal(t, []ConsumerInfo{{Tag: "k", Queue: "q", Active: true, Prefetch: 3, Unacked: 2, Acked: 1}}, c.conn.Channels()[0].Consumers)
		ch.Cancel("k", c.done("cancel"))
		require.NoError(t, ch.Settle(0, true, lazyqueue.Ack))
		c.expect("cancel ok")
		f.requireCounts("q", 1, 0)
	})
}

// The active consumer holds a, and b is in its outlet. A standby on its own
// channel must not get anything either.
func TestStandbyStartsAtTheHeadHoweverTheActiveConsumerGoes(t *testing.T) {
	for name, leave := range map[string]func(*client, *Channel){
		"channel close":    func(_ *client, ch *Channel) { ch.Close(func(error) {}) },
		"channel abort":    func(_ *client, ch *Channel) { ch.Abort() },
		"connection close": func(c *client, _ *Channel) { c.conn.Close(func(error) {}) },
		"cut socket":       func(c *client, _ *Channel) { c.cutSocket() },
	} {
		t.Run(name, func(t *testing.T) {
			withFixture(t, func(_ *testing.T, f *fixture) {
				f.queue("q", singleActive, "a")
				active, ch := f.connect()
				ch.SetPrefetch(2)
				active.consume(ch, "q", Consumer{Tag: "first"})
				active.expect("consume ok", "first#1 a")
				active.consume(ch, "q", Consumer{Tag: "second"})
				active.expect("consume ok")
				standby, standbyChannel := f.connect()
				standby.consume(standbyChannel, "q", Consumer{Tag: "k", NoAck: true})
				standby.expect("consume ok")
				f.fill("q", "b", "c")
				f.requireCounts("q", 1, 2)
				leave(active, ch)
				active.expect()
				standby.expect("k#1 a", "k#2 b", "k#3 c")
				f.requireCounts("q", 0, 0)
			})
		})
	}
}

func TestAckTimeoutFailsTheChannelAtTheEarliestUnansweredDeadline(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.server.options.ConsumerTimeout = time.Minute
		f.queue("q", nil, "a")
		c, ch := f.connect()
		c.consume(ch, "q", Consumer{Tag: "k"})
		c.expect("consume ok", "k#1 a")
		time.Sleep(30 * time.Second)
		f.fill("q", "b")
		require.NoError(t, ch.Settle(1, false, lazyqueue.Ack))
		c.expect("k#2 b")
		time.Sleep(59 * time.Second)
		c.expect()
		time.Sleep(2 * time.Second)
		c.expect("channel failed 406")
		f.requireCounts("q", 1, 0)
	})
}

func TestRevokedConsumerGetsNothingMoreAndMayAnswerWhatItHolds(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.queue("q", nil, "held")
		c, ch := f.connect()
		c.consume(ch, "q", Consumer{Tag: "k"})
		c.expect("consume ok", "k#1 held")
		f.permit(".*", "^other$")
		f.fill("q", "later")
		c.expect("cancelled k") // a read ends before the wake that brings the cancel
		require.NoError(t, ch.Settle(1, false, lazyqueue.Ack))
		c.expect()
		f.requireCounts("q", 1, 0)
	})
}

func TestConsumerThatIsLostBeforeItsAnswerHearsOfBothInOrder(t *testing.T) {
	for name, lose := range map[string]func(*fixture){
		"revoked": func(f *fixture) { f.permit(".*", "") },
		"deleted": func(f *fixture) {
			_, err := f.admin.DeleteQueue("q", false, false)
			require.NoError(f.t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			withFixture(t, func(_ *testing.T, f *fixture) {
				f.queue("q", nil)
				c, ch := f.connect()
				c.consume(ch, "q", Consumer{Tag: "k"})
				synctest.Wait()
				lose(f)
				c.expect("consume ok", "cancelled k")
			})
		})
	}
}

// The consume has passed its check and waits for a sync when the review comes.
func TestRevocationThatMissesAConsumeInProgressStillCancelsIt(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		f.queue("q", nil, "secret")
		c, ch := f.connect()
		f.holdSyncs()
		c.consume(ch, "q", Consumer{Tag: "k"})
		c.expect()
		go f.permit(".*", "")
		c.expect()
		f.release()
		c.expect("consume ok", "cancelled k")
		f.requireCounts("q", 1, 0)
	})
}

func TestAutoDeleteQueueGoesWithItsLastConsumer(t *testing.T) {
	for want, end := range map[string]func(*fixture, *client, *Channel){
		"cancel ok":   func(_ *fixture, c *client, ch *Channel) { ch.Cancel("k", c.done("cancel")) },
		"close ok":    func(_ *fixture, c *client, ch *Channel) { ch.Close(c.done("close")) },
		"cancelled k": func(f *fixture, _ *client, _ *Channel) { f.permit(".*", "") },
	} {
		t.Run(want, func(t *testing.T) {
			withFixture(t, func(t *testing.T, f *fixture) {
				_, err := f.admin.DeclareQueue(topology.Queue{Name: "q", AutoDelete: true}, false)
				require.NoError(t, err)
				c, ch := f.connect()
				c.consume(ch, "q", Consumer{Tag: "k"})
				c.expect("consume ok")
				end(f, c, ch)
				c.expect(want)
				require.Nil(t, f.broker.Queue("/", "q"))
			})
		})
	}
}

func TestUnreadOutputStopsDeliveriesThenGetsThenReading(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.queue("q", nil)
		c, ch := f.connect()
		c.get(ch, "q", true)
		c.expect("empty get ok")
		c.consume(ch, "q", Consumer{Tag: "k", NoAck: true})
		c.congested = true
		c.expect("consume ok")
		f.fill("q", "a")
		c.conn.BeginRead()
		require.False(t, c.paused)
		c.get(ch, "q", true)
		c.expect()
		require.Equal(t, UntilOutputDrains, c.conn.Stall())
		f.requireCounts("q", 1, 0)

		c.congested = false
		c.Wake()
		c.expect("k#1 a")
		require.False(t, c.paused)
		c.unsent = maxUnsent + 1
		c.conn.BeginRead()
		require.True(t, c.paused)
	})
}

func TestDirectReplies(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.queue("requests", nil)
		var props amqp.Properties
		props.SetText(amqp.PropReplyTo, []byte(broker.ReplyQueue))
		route := amqp.AppendRoute(nil, "", "requests")
		c, ch := f.connect()
		require.ErrorContains(t, ch.Publish(route, props.Append(nil), nil, false), "fast reply consumer does not exist")
		c.consume(ch, broker.ReplyQueue, Consumer{Tag: "acking"})
		c.consume(ch, broker.ReplyQueue, Consumer{Tag: "r", NoAck: true})
		c.consume(ch, broker.ReplyQueue, Consumer{Tag: "second", NoAck: true})
		require.NoError(t, ch.Publish(route, props.Append(nil), []byte("question"), false))
		responder := c.consume(c.open(2), "requests", Consumer{Tag: "k", NoAck: true})
		c.expect("consume failed 406", "consume ok", "consume failed 406", "consume ok", "k#1 question")

		require.NoError(t, props.Parse(responder.props))
		address := string(props.Text(amqp.PropReplyTo))
		f.fill(address, "answer")
		c.expect("r#1 answer")
		c.unsent = maxUnsent + 1
		c.expect()
		f.fill(address, "dropped, since the client does not read")
		c.unsent = 0
		c.expect()
		f.fill(address, "overtaken by the cancel")
		ch.Cancel("r", c.done("cancel"))
		c.expect("cancel ok")
	})
}
