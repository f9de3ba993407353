package amqp091

import (
	"log/slog"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
)

// closeTimeout is how long a client has to answer a close and to read the last output.
const closeTimeout = 3 * time.Second

// evict closes the connection from any goroutine, once its publishes are answered.
func (c *connection) evict(reason *amqp.Error) {
	c.post(func() {
		if c.eviction == nil {
			c.eviction = reason
		}
	})
}

// fail closes the connection with an error.
func (c *connection) fail(err *amqp.Error) {
	if c.state >= leaving {
		return
	}
	if c.state == awaitingHeader {
		c.hangUp()
		return
	}
	level := slog.LevelWarn
	if err.Code == amqp.ConnectionForced {
		level = slog.LevelDebug
	}
	c.logAt(level, "Closing connection", "reason", err.Error())
	c.server.running.Go(c.leaveBroker())
	c.state = closing
	reason := amqp.ConnectionClose(err.Reason())
	c.send(0, &reason)
	c.pulse.timer.Reset(closeTimeout)
	c.resumeIfAble()
}

// closeAsAsked answers the client's connection.close when all that it has done
// is durable and its exclusive queues are gone.
func (c *connection) closeAsAsked() {
	if c.busy > 0 {
		c.stall(untilAllIdle, nil)
		return
	}
	c.commit()
	// Only a confirm that waits for the disk brings the wake that ends a stall.
	if c.sendConfirms(); len(c.confirming) > 0 {
		c.stall(untilAllIdle, nil)
		return
	}
	tidy := c.leaveBroker()
	ticket := c.ticket
	c.state = leaving
	c.server.running.Go(func() {
		tidy()
		err := c.store.Wait(ticket)
		c.post(func() {
			if c.state != leaving {
				return
			}
			if err == nil {
				c.send(0, &amqp.ConnectionCloseOk{})
			}
			c.hangUp()
		})
	})
}

// leaveBroker gives back all that the connection holds. It returns the part of
// that which has to wait for the disk.
func (c *connection) leaveBroker() (tidy func()) {
	client := c.client
	if c.client = nil; client != nil {
		c.server.Churn.ConnectionsClosed.Add(1)
	}
	// All consumers go first, or one channel's requeues would go to the next.
	var unused, touched []*broker.Subscription
	for _, ch := range c.channels {
		unused = append(unused, ch.cancelConsumers()...)
	}
	for _, ch := range c.channels {
		ch.release()
		c.removeChannel(ch)
		c.passAnswers()
		touched = append(touched, ch.forwarded.takeTouched()...)
	}
	c.commit()
	c.confirming = nil
	return func() {
		broker.Flush(touched)
		tidyAll(unused)
		if client != nil {
			client.Close()
		}
	}
}

func tidyAll(unused []*broker.Subscription) {
	for _, s := range unused {
		s.Tidy()
	}
}

// hangUp ends the conversation, and closes the socket once the output has gone.
func (c *connection) hangUp() {
	c.shut()
	c.socket.CloseAfterFlush(closeTimeout)
}

func (c *connection) shut() {
	if c.state == closed {
		return
	}
	if c.client != nil {
		c.server.running.Go(c.leaveBroker())
	}
	c.state = closed
	c.pulse.timer.Stop()
	// What is still in the mailbox sees that the connection has gone, and undoes itself.
	c.readMail(true)
}
