package endpoint

import (
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/lazyqueue"
)

// maxUnflushedQueues is how many queues a channel gathers for its close before
// its next operation flushes them. It is also how many are asked at once.
const maxUnflushedQueues = 1024

var errAcksInDoubt = errors.New("a queue on another node has not said that its acks are stored")

// unflushedQueues are those on other nodes that answers or cancels have been sent
// to. The value is true if an answer settled a message. On a lone broker it is nil.
type unflushedQueues map[*queue.Queue]bool

func (u *unflushedQueues) add(q *queue.Queue, settled bool) {
	if *u == nil {
		*u = make(unflushedQueues)
	}
	(*u)[q] = (*u)[q] || settled
}

// flush waits until the queues have stored what was sent to them, or have no server.
func (c *Conn) flush(queues unflushedQueues) {
	if len(queues) == 0 {
		return
	}
	var flushes errgroup.Group
	flushes.SetLimit(maxUnflushedQueues)
	for q, settled := range queues {
		flushes.Go(func() error {
			err := q.Backend().Flush(c.server.ctx)
			if err != nil && settled {
				c.acksInDoubt.Store(true)
			}
			return nil
		})
	}
	_ = flushes.Wait() // none fails
}

// closeChannels is the one order of closing, whoever closes and for whatever
// reason. Their links close with them. It returns the part that has to wait.
func (c *Conn) closeChannels(channels ...*Channel) (finish func()) {
	channels = withLinks(channels...)
	// All consumers pause first, or what one gives back would go to the next of them.
	for _, ch := range channels {
		ch.closed = true
		if ch.parent == nil {
			ch.announce(event.ChannelClosed)
		}
		ch.stopReplies()
		for _, k := range ch.consumers {
			k.subscription.Pause()
		}
	}
	// What the client has had goes back, and then what was on its way to it.
	for _, ch := range channels {
		ch.abortTransaction()
		ch.requeueAll(lazyqueue.Fail)
		ch.ackTimer.stop()
		ch.Unreserve(ch.reserved)
	}
	c.outlet.Drain()
	c.commit()
	// Only now are they cancelled. Had a single active consumer gone while it held
	// messages 0 to 9, its standby would have been given message 10 at once.
	var unused []*broker.Subscription
	var unflushed unflushedQueues
	var cleanUps []func()
	for _, ch := range channels {
		for _, k := range ch.consumers {
			if k.cancel() {
				unused = append(unused, k.subscription)
			}
		}
		for q, settled := range ch.unflushed {
			unflushed.add(q, settled)
		}
		if ch.cleanUp != nil {
			cleanUps = append(cleanUps, ch.cleanUp)
		}
		ch.uncount()
	}
	c.channels = slices.DeleteFunc(c.channels, isClosed)
	return func() {
		c.flush(unflushed)
		for _, s := range unused {
			s.DeleteIfUnused()
		}
		for _, cleanUp := range cleanUps {
			cleanUp()
		}
	}
}

func isClosed(ch *Channel) bool { return ch.closed }

// uncount takes a closed channel out of the limits and figures.
func (ch *Channel) uncount() {
	s := ch.conn.server
	if ch.hasPublished {
		s.Usage.Publishers.Add(-1)
	}
	if parent := ch.parent; parent == nil {
		ch.client.CloseChannel()
		s.Churn.ChannelsClosed.Add(1)
	} else if !parent.closed {
		parent.totals.add(ch.totals)
		parent.links = slices.DeleteFunc(parent.links, isClosed)
	}
}

// Close closes the channel as its client has asked. It is done when the channel's
// publishes are confirmed and its acks durable. It fails if the disk has.
func (ch *Channel) Close(done func(error)) {
	c := ch.conn
	finish := c.closeChannels(ch)
	awaitDurable := c.writes.all.Wait
	ch.Run(func() error {
		finish()
		return awaitDurable()
	}, func(err error) {
		c.sendConfirms()
		done(err)
	})
}

// Abort closes the channel at once. Its publishes that cannot be confirmed now never are.
func (ch *Channel) Abort() {
	c := ch.conn
	if !ch.closed {
		// As an operation, so that the connection's close waits for this channel's acks too.
		finish := c.closeChannels(ch)
		c.start(nil, operation{work: func() error {
			finish()
			return nil
		}})
	}
	c.sendConfirms()
	ch.aborted = true
}

// Close closes the connection as its client has asked, or stalls and returns false
// while anything is unanswered. It is done when the exclusive queues are gone, and
// fails unless all that the connection has published and acked is durable.
func (c *Conn) Close(done func(error)) bool {
	if c.stallUntilAnswered() {
		return false
	}
	finish := c.close()
	awaitDurable := c.writes.all.Wait
	c.start(nil, operation{done: done, work: func() error {
		finish()
		if c.acksInDoubt.Load() {
			return errAcksInDoubt
		}
		return awaitDurable()
	}})
	return true
}

// Abort closes the connection at once, unless it is closed. Input is read again,
// so that the protocol can take its leave.
func (c *Conn) Abort() {
	if !c.closed {
		c.server.running.Go(c.close())
		c.resumeIfAble()
	}
}

// HangUp is Abort for a protocol that has nothing more to say, and is not woken again.
func (c *Conn) HangUp() {
	c.Abort()
	c.runTasks(true) // which see that the connection is closed, and undo themselves
}

func (c *Conn) close() (finish func()) {
	client := c.client
	c.client, c.closed = nil, true
	if client == nil {
		return func() {}
	}
	finishChannels := c.closeChannels(c.channels...)
	c.writes.confirming = nil
	c.server.Churn.ConnectionsClosed.Add(1)
	c.announceClosed(client)
	return func() {
		finishChannels()
		client.Close()
	}
}

// Evict has the Protocol close the connection once its publishes are answered.
// Any goroutine may call it.
func (c *Conn) Evict(reason *amqp.Error) {
	c.Post(func() {
		if c.eviction == nil {
			c.eviction = reason
		}
	})
}

// Evicting tells whether the connection is about to be evicted. The protocol then
// begins nothing new, so that what is outstanding can be answered.
func (c *Conn) Evicting() bool { return c.eviction != nil }
