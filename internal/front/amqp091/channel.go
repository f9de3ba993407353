package amqp091

import (
	"log/slog"

	"github.com/stowmq/stowmq/confirm"
	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/lazyqueue"
)

// channel is one AMQP channel.
type channel struct {
	conn   *connection
	client *broker.Client
	id     uint16
	// busy: an operation is with the broker, and further frames must wait.
	busy bool
	// released: it holds nothing any more, and takes no deliveries.
	released bool
	// closing: our channel.close awaits its answer.
	closing bool

	publisher  *broker.Publisher
	partial    *partialPublish
	confirming bool
	confirms   confirm.Tracker
	forwarded  forwarded
	tx         *transaction // nil unless the channel is transactional

	consumers map[string]*consumer
	replies   *replyConsumer
	lastTag   uint64
	unacked   unacked
	ackTimer  ackTimer
	// prefetch is for each later consumer, and sharedPrefetch for all together.
	prefetch, sharedPrefetch int
	credit                   lazyqueue.Credit

	lastQueue string
	totals    Totals
}

func (c *connection) openChannel(f amqp.Frame) error {
	id := amqp.PeekMethod(f.Payload)
	switch {
	case f.Type == amqp.FrameMethod && id == amqp.IDChannelCloseOk:
		return nil // two closes have crossed
	case f.Type == amqp.FrameMethod && (id == amqp.IDBasicAck || id == amqp.IDBasicNack || id == amqp.IDBasicReject):
		return nil // a client's thread has lost a race with its close, which requeued the message
	case f.Type != amqp.FrameMethod:
		return amqp.Errorf(amqp.UnexpectedFrame, "expected method frame, got non method frame instead")
	case id != amqp.IDChannelOpen:
		return amqp.Errorf(amqp.ChannelError, "expected 'channel.open'").In(id)
	case len(c.channels) >= c.channelMax:
		return amqp.Errorf(amqp.NotAllowed, "number of channels opened (%d) has reached the negotiated channel_max (%d)",
			len(c.channels), c.channelMax).In(id)
	}
	if err := c.client.OpenChannel(); err != nil {
		return blame(id, err)
	}
	if c.channels == nil {
		c.channels = make(map[uint16]*channel)
	}
	c.channels[f.Channel] = &channel{conn: c, client: c.client, id: f.Channel}
	c.server.Churn.ChannelsOpened.Add(1)
	c.send(f.Channel, &amqp.ChannelOpenOk{})
	return nil
}

func (c *connection) removeChannel(ch *channel) {
	delete(c.channels, ch.id)
	c.recent = nil
	ch.client.CloseChannel()
	c.server.Churn.ChannelsClosed.Add(1)
}

// handleFrame takes the frame of the given size at the start of input. It
// returns the bytes used, which for a publish may span its content as well.
func (ch *channel) handleFrame(f amqp.Frame, input []byte, size int) (int, error) {
	switch {
	case ch.closing:
		ch.handleWhileClosing(f)
		return size, nil
	case ch.busy:
		ch.conn.stall(untilChannelIdle, ch)
		return 0, nil
	case ch.partial != nil:
		return size, ch.continuePublish(f)
	case f.Type != amqp.FrameMethod:
		return size, amqp.Errorf(amqp.UnexpectedFrame, "expected method frame, got non method frame instead")
	}
	switch id := amqp.PeekMethod(f.Payload); id {
	case amqp.IDBasicPublish:
		used, err := ch.beginPublish(f.Payload, input, size)
		return used, blame(id, err)
	case amqp.IDBasicAck, amqp.IDBasicNack, amqp.IDBasicReject:
		return size, blame(id, ch.settle(f.Payload))
	default:
		m, err := amqp.DecodeMethod(f.Payload)
		if err != nil {
			return size, err
		}
		ch.conn.commit()
		return size, blame(id, ch.handleMethod(m))
	}
}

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

func (ch *channel) handleMethod(method amqp.Method) error {
	switch m := method.(type) {
	case *amqp.ChannelOpen:
		return amqp.Errorf(amqp.ChannelError, "second 'channel.open' seen")
	case *amqp.ChannelClose:
		ch.closeAsAsked()
	case *amqp.ChannelFlow:
		if !m.Active {
			return amqp.Errorf(amqp.NotImplemented, "active=false")
		}
		ch.send(&amqp.ChannelFlowOk{Active: true})
	case *amqp.AccessRequest:
		ch.send(&amqp.AccessRequestOk{Ticket: 1})
	case *amqp.ConfirmSelect:
		if ch.tx != nil {
			return amqp.Errorf(amqp.PreconditionFailed, "cannot switch from tx to confirm mode")
		}
		ch.confirming = true
		ch.reply(m.NoWait, &amqp.ConfirmSelectOk{})
	case *amqp.TxSelect:
		return ch.selectTransactions()
	case *amqp.TxCommit:
		return ch.commitTransaction()
	case *amqp.TxRollback:
		return ch.rollBackTransaction()
	case *amqp.BasicQos:
		return ch.setPrefetch(m)
	case *amqp.BasicConsume:
		return ch.consume(m)
	case *amqp.BasicCancel:
		ch.cancel(m)
	case *amqp.BasicCancelOk:
		// Some clients answer our basic.cancel, though it asks for no answer.
	case *amqp.BasicGet:
		return ch.get(m)
	case *amqp.BasicRecover:
		return ch.recover(m.Requeue, false)
	case *amqp.BasicRecoverAsync:
		return ch.recover(m.Requeue, true)
	default:
		return ch.handleTopology(method)
	}
	return nil
}

func (ch *channel) send(m amqp.Method) { ch.conn.send(ch.id, m) }

func (ch *channel) reply(noWait bool, m amqp.Method) {
	if !noWait {
		ch.send(m)
	}
}

// result is the outcome of an operation that ran off the loop.
type result struct {
	err error
	// done runs on the loop if there is no error. If the channel has gone by
	// then, undo runs in its place, on any goroutine. Either may be nil.
	done, undo func()
}

// replied returns the result of an operation that only needs an answer.
func (ch *channel) replied(err error, noWait bool, m amqp.Method) result {
	return result{err: err, done: func() { ch.reply(noWait, m) }}
}

// await runs an operation that may wait, and holds the channel's frames back
// until it is over. The operation sees the channel's earlier publishes, and must
// not touch its state.
func (ch *channel) await(id amqp.MethodID, operation func() result) {
	c, wasReleased, receipts := ch.conn, ch.released, ch.forwarded.receipts()
	ch.busy = true
	c.busy++
	c.server.running.Go(func() {
		for _, receipt := range receipts {
			receipt.Wait()
		}
		r := operation()
		undo := func() {
			if r.err == nil && r.undo != nil {
				c.server.running.Go(r.undo)
			}
		}
		posted := c.post(func() {
			ch.busy = false
			c.busy--
			switch {
			case c.state != running || ch.released && !wasReleased:
				undo()
			case r.err != nil:
				c.raise(ch, asProtocolError(r.err).In(id))
			case r.done != nil:
				r.done()
			}
		})
		if !posted {
			undo()
		}
	})
}

// closeAsAsked answers channel.close once all that was published is durable and confirmed.
func (ch *channel) closeAsAsked() {
	c := ch.conn
	unused := ch.cancelConsumers()
	ch.release()
	c.commit()
	ticket, touched := c.ticket, ch.forwarded.takeTouched()
	ch.await(amqp.IDChannelClose, func() result {
		broker.Flush(touched)
		tidyAll(unused)
		if err := c.store.Wait(ticket); err != nil {
			return result{err: broker.StorageFailure(err)}
		}
		return result{done: func() {
			c.sendConfirms()
			ch.send(&amqp.ChannelCloseOk{})
			c.removeChannel(ch)
		}}
	})
}

// fail closes the channel with an error.
func (ch *channel) fail(err *amqp.Error) {
	c := ch.conn
	c.logAt(slog.LevelInfo, "Closing channel", "channel", ch.id, "reason", err.Error())
	if unused := ch.cancelConsumers(); len(unused) > 0 {
		c.server.running.Go(func() { tidyAll(unused) })
	}
	ch.release()
	c.commit()
	c.sendConfirms()
	ch.closing = true
	reason := amqp.ChannelClose(err.Reason())
	ch.send(&reason)
}

// release gives back all that the channel holds. Its consumers have been cancelled.
func (ch *channel) release() {
	if ch.released {
		return
	}
	ch.released = true
	ch.conn.outlet.Drain()
	ch.dropPartial()
	if ch.tx != nil {
		ch.abortTransaction()
	}
	ch.requeueAll(lazyqueue.Fail)
	ch.ackTimer.stop()
}
