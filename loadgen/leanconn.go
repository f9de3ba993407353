package loadgen

import (
	"context"
	"fmt"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
)

const (
	leanChannel  = 1
	leanFrameMax = 128 << 10
)

// leanConn is an AMQP 0-9-1 connection with one channel. It turns heartbeats
// off: the run itself notices a silent broker.
type leanConn struct {
	*leanSocket
	frameMax int
}

// openLean connects and sends requests on the new channel, awaiting a reply to
// each.
func (e endpoint) openLean(ctx context.Context, requests ...amqp.Method) (*leanConn, error) {
	c := &leanConn{frameMax: leanFrameMax}
	return c, e.connectLean(ctx, func(socket *leanSocket) error {
		c.leanSocket = socket
		return c.handshake(e, requests)
	})
}

func (c *leanConn) handshake(e endpoint, requests []amqp.Method) error {
	if _, err := c.exchange([]byte(amqp.ProtocolHeader)); err != nil {
		return err
	}
	reply, err := c.call(0, &amqp.ConnectionStartOk{
		ClientProperties: amqp.Table{
			{Name: "product", Value: amqp.String(clientName)},
			{Name: "capabilities", Value: amqp.TableValue(amqp.Table{
				{Name: "authentication_failure_close", Value: amqp.Bool(true)},
				{Name: "consumer_cancel_notify", Value: amqp.Bool(true)},
			})},
		},
		Mechanism: "PLAIN", Response: "\x00" + e.uri.Username + "\x00" + e.uri.Password, Locale: "en_US",
	})
	if err != nil {
		return err
	}
	tune, ok := reply.(*amqp.ConnectionTune)
	if !ok {
		return fmt.Errorf("the broker answered the login with %v", reply.ID())
	}
	if tune.FrameMax != 0 {
		c.frameMax = int(max(amqp.MinFrameMax, min(tune.FrameMax, leanFrameMax)))
	}
	tuneOk := amqp.AppendMethod(nil, 0, &amqp.ConnectionTuneOk{ChannelMax: leanChannel, FrameMax: uint32(c.frameMax)})
	if _, err := c.exchange(amqp.AppendMethod(tuneOk, 0, &amqp.ConnectionOpen{VirtualHost: e.uri.Vhost})); err != nil {
		return err
	}
	for _, request := range append([]amqp.Method{&amqp.ChannelOpen{}}, requests...) {
		if _, err := c.call(leanChannel, request); err != nil {
			return err
		}
	}
	return nil
}

func (c *leanConn) call(channel uint16, request amqp.Method) (amqp.Method, error) {
	return c.exchange(amqp.AppendMethod(nil, channel, request))
}

// exchange writes frames and returns the next method.
func (c *leanConn) exchange(frames []byte) (amqp.Method, error) {
	if err := c.write(frames); err != nil {
		return nil, err
	}
	payload, err := c.awaitMethod()
	if err != nil {
		return nil, err
	}
	return decodeControl(payload)
}

// awaitMethod skips to the next method frame and returns its payload, which is
// valid until the next read.
func (c *leanConn) awaitMethod() ([]byte, error) {
	for {
		frame, size, err := amqp.ParseFrame(c.unread, c.frameMax)
		if err == nil && size == 0 {
			err = c.read()
		}
		if err != nil {
			return nil, err
		}
		c.unread = c.unread[size:]
		if frame.Type == amqp.FrameMethod {
			return frame.Payload, nil
		}
	}
}

// decodeControl decodes a method, and turns those that end the session into errors.
func decodeControl(payload []byte) (amqp.Method, error) {
	method, err := amqp.DecodeMethod(payload)
	switch m := method.(type) {
	case *amqp.ConnectionClose:
		err = lostError{fmt.Errorf("the broker closed the connection: %d %s", m.ReplyCode, m.ReplyText)}
	case *amqp.ChannelClose:
		err = lostError{fmt.Errorf("the broker closed the channel: %d %s", m.ReplyCode, m.ReplyText)}
	case *amqp.BasicCancel:
		err = errCancelled
	}
	return method, err
}

func (c *leanConn) close() {
	defer c.abort()
	_ = c.socket.SetDeadline(time.Now().Add(closeGrace))
	if c.broken || c.write(amqp.AppendMethod(nil, 0, &amqp.ConnectionClose{ReplyCode: amqp.ReplySuccess})) != nil {
		return
	}
	for {
		if payload, err := c.awaitMethod(); err != nil || amqp.PeekMethod(payload) == amqp.IDConnectionCloseOk {
			return
		}
	}
}
