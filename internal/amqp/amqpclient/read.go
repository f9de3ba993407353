package amqpclient

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/clientsock"
)

// partial is a message whose frames have not all arrived.
type partial struct {
	Content
	awaits  amqp.FrameType // 0 between messages
	missing uint64
}

func (c *Conn) read() {
	var err error
	for err == nil {
		var f amqp.Frame
		f, err = c.nextFrame()
		if err == nil {
			err = c.handle(f)
		}
	}
	c.socket.Fail(err)
	for _, ch := range c.openChannels() {
		ch.end(c.Err(), nil)
	}
}

func (c *Conn) nextFrame() (amqp.Frame, error) {
	for {
		f, size, err := amqp.ParseFrame(c.socket.Unread(), c.frameMax+amqp.FrameOverhead) // some servers bound only the payload
		if size > 0 || err != nil {
			c.socket.Consume(size)
			return f, err
		}
		for _, ch := range c.openChannels() {
			c.socket.Pause(ch.handler.EndRead())
		}
		if err := c.socket.Fill(); err != nil {
			return f, err
		}
	}
}

func (c *Conn) handle(f amqp.Frame) error {
	switch {
	case f.Type == amqp.FrameHeartbeat:
		return nil
	case f.Channel == 0 && f.Type == amqp.FrameMethod:
		return c.handleMethod(f.Payload)
	case c.lastRead != nil && c.lastRead.id == f.Channel:
		return c.lastRead.handle(f)
	}
	for _, ch := range c.openChannels() {
		if ch.id == f.Channel {
			c.lastRead = ch
			return ch.handle(f)
		}
	}
	return fmt.Errorf("the server has sent a frame on channel %d, which is not open", f.Channel)
}

func (c *Conn) handleMethod(payload []byte) error {
	m, err := amqp.DecodeMethod(payload)
	switch m := m.(type) {
	case nil:
		return err
	case *amqp.ConnectionBlocked:
		c.setBlocked(cmp.Or(m.Reason, "an alarm"))
	case *amqp.ConnectionUnblocked:
		c.setBlocked("")
	case *amqp.ConnectionCloseOk:
		return clientsock.ErrClosed
	case *amqp.ConnectionClose:
		// Output that waits is of no use now, and the answer is only a courtesy.
		_ = c.socket.Direct().SetWriteDeadline(time.Now().Add(time.Second))
		_, _ = c.socket.Direct().Write(amqp.AppendMethod(nil, 0, &amqp.ConnectionCloseOk{}))
		return refusal(amqp.CloseReason(*m))
	default:
		return fmt.Errorf("%w: %s", errUnasked, m.ID())
	}
	return nil
}

func (c *Conn) setBlocked(reason string) {
	c.mu.Lock()
	c.blocked = reason
	c.mu.Unlock()
	c.wakeChannels()
}

func (ch *Channel) handle(f amqp.Frame) error {
	p := &ch.partial
	if f.Type != cmp.Or(p.awaits, amqp.FrameMethod) {
		return fmt.Errorf("the server has sent a frame of type %d out of turn", f.Type)
	}
	switch f.Type {
	case amqp.FrameMethod:
		return ch.handleMethod(f.Payload)
	case amqp.FrameHeader:
		var header amqp.ContentHeader
		err := header.Parse(f.Payload)
		if err != nil {
			return err
		}
		p.Props, p.Size, p.missing, p.awaits = header.Properties, header.BodySize, header.BodySize, amqp.FrameBody
	default:
		if err := p.addBody(f.Payload, ch.conn.maxBody); err != nil {
			return err
		}
	}
	if p.missing > 0 {
		return nil
	}
	err := ch.handler.Content(&p.Content)
	*p = partial{}
	return err
}

func (p *partial) addBody(piece []byte, maxBody int) error {
	size := uint64(len(piece))
	switch {
	case size > p.missing:
		return errors.New("the server has sent a body that is longer than its header says")
	case p.Size > uint64(maxBody):
	case size == p.Size:
		p.Body = piece
	case p.Body == nil:
		p.Body = append(make([]byte, 0, p.Size), piece...)
	default:
		p.Body = append(p.Body, piece...)
	}
	p.missing -= size
	return nil
}

func (ch *Channel) handleMethod(payload []byte) error {
	switch amqp.PeekMethod(payload) {
	case amqp.IDBasicDeliver:
		var d amqp.Deliver
		err := d.Parse(payload)
		ch.partial = partial{Content: Content{DeliveryTag: d.DeliveryTag, Redelivered: d.Redelivered, Route: d.Route}, awaits: amqp.FrameHeader}
		return err
	case amqp.IDBasicAck, amqp.IDBasicNack:
		s, err := amqp.ParseSettlement(payload)
		if err != nil {
			return err
		}
		return ch.handler.Confirm(s)
	}
	m, err := amqp.DecodeMethod(payload)
	switch m := m.(type) {
	case nil:
		return err
	case *amqp.BasicReturn:
		ch.partial = partial{Content: Content{IsReturn: true, Route: amqp.AppendRoute(nil, m.Exchange, m.RoutingKey)}, awaits: amqp.FrameHeader}
	case *amqp.ChannelClose:
		ch.conn.lastRead = nil
		ch.end(refusal(amqp.CloseReason(*m)), &amqp.ChannelCloseOk{})
	default:
		if !ch.awaited.CompareAndSwap(uint32(m.ID()), 0) {
			return ch.handler.Method(m)
		}
		ch.replies <- m
	}
	return nil
}
