package amqp10

import (
	"bytes"
	"encoding/binary"

	"github.com/stowmq/stowmq/internal/amqp"
	wire "github.com/stowmq/stowmq/internal/amqp10"
	"github.com/stowmq/stowmq/lazyqueue"
)

// deliveryID returns the id of the delivery with an endpoint's tag.
func deliveryID(tag uint64) uint32 { return uint32(tag - 1) }

// Receive implements part of lazyqueue.Receiver. Only direct replies come this way. They wait
// in no queue, so one that the link cannot take is dropped.
func (l *outgoingLink) Receive(d *lazyqueue.Delivery) {
	run := []lazyqueue.Delivery{*d}
	if l.credit == 0 || l.session.dropsReplies() {
		l.Refuse(run)
	} else {
		l.ReceiveRun(run)
	}
}

var _ lazyqueue.RunReceiver = (*outgoingLink)(nil)

// ReceiveRun implements part of lazyqueue.RunReceiver.
func (l *outgoingLink) ReceiveRun(run []lazyqueue.Delivery) {
	if l.maxMessageSize > 0 {
		run = l.refuseOversize(run)
	}
	if len(run) == 0 {
		return
	}
	first, ok := l.Take(run)
	if !ok {
		return
	}
	l.spendCredit(len(run))
	s := l.session
	out := s.conn.socket.Out()
	// lastHead lies in the output, and is all that came before the body of the last message.
	var lastHead []byte
	for i := range run {
		d, tag, start := &run[i], first+uint64(i), len(*out)
		frame := l.appendTransfer(*out, tag, true)
		headAt := len(frame)
		body, tail := d.Body, []byte(nil)
		if lastHead != nil && !l.readsStream && haveSameHead(d, &run[i-1]) {
			frame = append(frame, lastHead...)
		} else {
			frame, body, tail = amqp.AppendSections(frame, l.outgoing(d))
		}
		lastHead = nil
		if size := len(frame) - start + len(body) + len(tail); size > s.conn.maxOutgoingFrame || s.remoteIncomingWindow == 0 || !s.backlog.isEmpty() {
			s.send(&outgoingMessage{link: l, tag: tag, parts: parts{bytes.Clone(frame[headAt:]), body, tail}, block: d.Block})
			out = s.conn.socket.Out()
			continue
		}
		if len(body) == len(d.Body) && len(tail) == 0 && !amqp.MayInspectBody(d.Props) {
			lastHead = frame[headAt:]
		}
		*out = wire.EndFrame(append(append(frame, body...), tail...), start)
		s.countSent(tag, 1)
	}
}

func (l *outgoingLink) outgoing(d *lazyqueue.Delivery) amqp.Outgoing {
	return amqp.Outgoing{
		Route: d.Route, Props: d.Props, Body: d.Body, Redelivered: d.Redelivered, Attempts: d.Attempts,
		Offset: d.Offset, HasOffset: l.readsStream,
	}
}

// haveSameHead tells whether two deliveries differ only in the content of their bodies.
func haveSameHead(a, b *lazyqueue.Delivery) bool {
	return len(a.Body) == len(b.Body) && a.Redelivered == b.Redelivered && a.Attempts == b.Attempts &&
		bytes.Equal(a.Props, b.Props) && bytes.Equal(a.Route, b.Route)
}

// spendCredit allows for messages that were on their way when the client lowered its credit.
func (l *outgoingLink) spendCredit(count int) {
	l.deliveryCount += uint32(count)
	l.credit -= min(l.credit, uint32(count))
}

// appendTransfer begins a frame of the delivery with a tag.
func (l *outgoingLink) appendTransfer(dst []byte, tag uint64, isFirst bool) []byte {
	var deliveryTag [4]byte
	binary.BigEndian.PutUint32(deliveryTag[:], deliveryID(tag))
	t := wire.Transfer{Handle: l.handle, DeliveryID: wire.Optional{Value: deliveryID(tag), Set: isFirst}, DeliveryTag: deliveryTag[:], Settled: l.NoAck}
	return t.AppendFrame(dst, l.session.channel)
}

// refuseOversize returns the deliveries before the first that is too large for the client.
// That one ends the link, and goes back to its queue with all that follow.
func (l *outgoingLink) refuseOversize(run []lazyqueue.Delivery) []lazyqueue.Delivery {
	c, fitting := l.session.conn, 0
	for ; fitting < len(run) && !l.hasMetOversize; fitting++ {
		out := c.socket.Out() // whose spare room serves for measuring
		head, body, tail := amqp.AppendSections((*out)[len(*out):], l.outgoing(&run[fitting]))
		if size := len(head) + len(body) + len(tail); uint64(size) > l.maxMessageSize {
			l.hasMetOversize = true
			// Not at once, since closing drains the outlet that is being drained.
			c.endpoint.Post(func() {
				l.fail(wire.Errorf(wire.MessageSizeExceeded, "a message of %d bytes exceeds the link's max-message-size of %d", size, l.maxMessageSize))
			})
			break
		}
	}
	if fitting < len(run) {
		l.Refuse(run[fitting:])
	}
	return run[:fitting]
}
