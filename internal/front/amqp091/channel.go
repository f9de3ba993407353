package amqp091

import (
	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/front/endpoint"
)

// channel is one AMQP channel.
type channel struct {
	*endpoint.Channel
	conn *connection
	id   uint16
	// closing: our channel.close awaits its answer.
	closing   bool
	partial   *partialPublish
	lastQueue string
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
	case len(c.channels) >= c.port.ChannelMax:
		return amqp.Errorf(amqp.NotAllowed, "number of channels opened (%d) has reached the negotiated channel_max (%d)",
			len(c.channels), c.port.ChannelMax).In(id)
	}
	ch := &channel{conn: c, id: f.Channel}
	opened, err := c.endpoint.OpenChannel(f.Channel, ch)
	if err != nil {
		return withMethod(id, err)
	}
	if c.channels == nil {
		c.channels = make(map[uint16]*channel)
	}
	ch.Channel, c.channels[f.Channel] = opened, ch
	c.send(f.Channel, &amqp.ChannelOpenOk{})
	return nil
}

func (c *connection) removeChannel(ch *channel) {
	delete(c.channels, ch.id)
	c.recent = nil
}

// handleFrame takes the frame of the given size at the start of input. It
// returns the bytes used, which for a publish may span its content as well.
func (ch *channel) handleFrame(f amqp.Frame, input []byte, size int) (int, error) {
	switch {
	case ch.closing:
		ch.handleWhileClosing(f)
		return size, nil
	case ch.StallIfBusy():
		return 0, nil
	case ch.partial != nil:
		return size, ch.continuePublish(f, input[size:])
	case f.Type != amqp.FrameMethod:
		return size, amqp.Errorf(amqp.UnexpectedFrame, "expected method frame, got non method frame instead")
	}
	switch id := amqp.PeekMethod(f.Payload); id {
	case amqp.IDBasicPublish:
		used, err := ch.beginPublish(f.Payload, input, size)
		return used, withMethod(id, err)
	case amqp.IDBasicAck, amqp.IDBasicNack, amqp.IDBasicReject:
		return size, withMethod(id, ch.handleSettlement(f.Payload))
	default:
		m, err := amqp.DecodeMethod(f.Payload)
		if err != nil {
			return size, err
		}
		return size, withMethod(id, ch.handleMethod(m))
	}
}

func (ch *channel) handleMethod(method amqp.Method) error {
	if err := ch.fillInQueue(method); err != nil {
		return err
	}
	switch m := method.(type) {
	case *amqp.ChannelOpen:
		return amqp.Errorf(amqp.ChannelError, "second 'channel.open' seen")
	case *amqp.ChannelClose:
		ch.handleClose()
	case *amqp.ChannelFlow:
		if !m.Active {
			return amqp.Errorf(amqp.NotImplemented, "active=false")
		}
		ch.send(&amqp.ChannelFlowOk{Active: true})
	case *amqp.AccessRequest:
		ch.send(&amqp.AccessRequestOk{Ticket: 1})
	case *amqp.ConfirmSelect:
		ch.answer(m.ID(), ch.SelectConfirms(), m.NoWait, &amqp.ConfirmSelectOk{})
	case *amqp.TxSelect:
		ch.answer(m.ID(), ch.SelectTransactions(), false, &amqp.TxSelectOk{})
	case *amqp.TxCommit:
		ch.Commit(ch.answerWhenDone(m.ID(), false, &amqp.TxCommitOk{}))
	case *amqp.TxRollback:
		ch.answer(m.ID(), ch.Rollback(), false, &amqp.TxRollbackOk{})
	case *amqp.BasicQos:
		return ch.handleQos(m)
	case *amqp.BasicConsume:
		ch.handleConsume(m)
	case *amqp.BasicCancel:
		ch.Cancel(m.ConsumerTag, ch.answerWhenDone(m.ID(), m.NoWait, &amqp.BasicCancelOk{ConsumerTag: m.ConsumerTag}))
	case *amqp.BasicCancelOk:
		// Some clients answer our basic.cancel, though it asks for no answer.
	case *amqp.BasicGet:
		ch.handleGet(m)
	case *amqp.BasicRecover:
		return ch.handleRecover(m.Requeue, false)
	case *amqp.BasicRecoverAsync:
		return ch.handleRecover(m.Requeue, true)
	default:
		return ch.handleTopology(method)
	}
	return nil
}

func (ch *channel) send(m amqp.Method) { ch.conn.send(ch.id, m) }

// answer raises the error of a method, or else sends its reply and returns true.
func (ch *channel) answer(id amqp.MethodID, err error, noWait bool, reply amqp.Method) bool {
	if err != nil {
		ch.conn.raise(ch, amqp.AsError(err).In(id))
		return false
	}
	if !noWait {
		ch.send(reply)
	}
	return true
}

// answerWhenDone is answer as the done function of an operation.
func (ch *channel) answerWhenDone(id amqp.MethodID, noWait bool, reply amqp.Method) func(error) {
	return func(err error) { ch.answer(id, err, noWait, reply) }
}
