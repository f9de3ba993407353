package amqp091

import (
	"log/slog"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/front/amqpport"
)

// Fail implements endpoint.ChannelProtocol.
func (ch *channel) Fail(reason *amqp.Error) { ch.conn.raise(ch, reason) }

// Evict implements endpoint.Protocol.
func (c *connection) Evict(reason *amqp.Error) { c.fail(reason) }

// raise closes the channel, if there is one and that is enough, or else the connection.
func (c *connection) raise(ch *channel, err *amqp.Error) {
	if ch == nil || err.ClosesConnection() {
		c.fail(err)
	} else {
		ch.fail(err)
	}
}

// fail closes the channel with an error.
func (ch *channel) fail(err *amqp.Error) {
	ch.conn.port.Log(slog.LevelInfo, "Closing channel", "channel", ch.id, "reason", err.Error())
	ch.Abort()
	ch.closing, ch.partial = true, nil
	reason := amqp.ChannelClose(err.Reason())
	ch.send(&reason)
}

func (ch *channel) handleClose() {
	ch.Close(func(err error) {
		if ch.answer(amqp.IDChannelClose, err, false, &amqp.ChannelCloseOk{}) {
			ch.conn.removeChannel(ch)
		}
	})
}

// handleWhileClosing takes the frames that follow our channel.close.
func (ch *channel) handleWhileClosing(f amqp.Frame) {
	if f.Type != amqp.FrameMethod {
		return
	}
	if id := amqp.PeekMethod(f.Payload); id == amqp.IDChannelClose {
		ch.send(&amqp.ChannelCloseOk{})
	} else if id == amqp.IDChannelCloseOk {
		ch.conn.removeChannel(ch)
	}
}

// fail closes the connection with an error.
func (c *connection) fail(err *amqp.Error) {
	if err.Code == amqp.ConnectionForced {
		c.closeWith(slog.LevelDebug, err)
	} else {
		c.closeWith(slog.LevelWarn, err)
	}
}

// refuse is fail for a login, whose refusal is an event. A second line would escape the limit on those.
func (c *connection) refuse(err *amqp.Error) { c.closeWith(slog.LevelDebug, err) }

func (c *connection) closeWith(level slog.Level, err *amqp.Error) {
	if c.state >= leaving {
		return
	}
	c.port.Log(level, "Closing connection", "reason", err.Error())
	c.endpoint.Abort()
	c.state, c.channels, c.recent = closing, nil, nil
	reason := amqp.ConnectionClose(err.Reason())
	c.send(0, &reason)
	c.port.Timer.Reset(amqpport.CloseTimeout)
}

// handleClose takes the client's connection.close. Its close-ok is a promise, so
// a connection whose acks may not be durable is hung up on without one.
func (c *connection) handleClose() {
	begun := c.endpoint.Close(func(err error) {
		if c.state != leaving {
			return
		}
		if err == nil {
			c.send(0, &amqp.ConnectionCloseOk{})
		} else {
			c.port.Log(slog.LevelWarn, "Closing connection without close-ok: what it acked may be delivered again", "reason", err)
		}
		c.hangUp()
	})
	if begun {
		c.state = leaving
	}
}

// handleWhileClosing takes the frames that follow either side's connection.close.
func (c *connection) handleWhileClosing(f amqp.Frame) {
	if c.state != closing || f.Channel != 0 || f.Type != amqp.FrameMethod {
		return
	}
	id := amqp.PeekMethod(f.Payload)
	if id == amqp.IDConnectionClose {
		c.send(0, &amqp.ConnectionCloseOk{})
	}
	if id == amqp.IDConnectionClose || id == amqp.IDConnectionCloseOk {
		c.hangUp()
	}
}

func (c *connection) hangUp() {
	c.state = closed
	c.port.HangUp()
}
