package loadgen

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/version"
)

// libraryDriver uses amqp091-go as an application would: one call, one write and
// one clock reading for each message.
type libraryDriver struct{ endpoint }

// libraryConn is a connection with one channel.
type libraryConn struct {
	socket      *net.TCPConn
	conn        *amqp091.Connection
	channel     *amqp091.Channel
	closed      chan *amqp091.Error
	interrupted chan struct{}
}

func (e endpoint) openLibrary(ctx context.Context) (_ *libraryConn, err error) {
	c := &libraryConn{interrupted: make(chan struct{})}
	c.socket, err = e.dial(ctx)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, c.abort)
	c.conn, err = amqp091.DialConfig(e.url, amqp091.Config{
		Dial:       func(string, string) (net.Conn, error) { return c.socket, nil },
		Heartbeat:  max(e.timeout, minHeartbeat),
		Properties: amqp091.Table{"product": clientName},
	})
	if err == nil {
		c.channel, err = c.conn.Channel()
	}
	if !stop() && err == nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		c.abort()
		return nil, e.explainHandshake(err)
	}
	c.closed = c.channel.NotifyClose(make(chan *amqp091.Error, 1))
	return c, nil
}

// minHeartbeat keeps a short timeout from dropping busy connections.
const minHeartbeat = 10 * time.Second

func (e endpoint) explainHandshake(err error) error {
	refusal, answered := errors.AsType[*amqp091.Error](err)
	switch {
	case errors.Is(err, amqp091.ErrVhost), answered && refusal.Code == amqp091.NotAllowed:
		return fmt.Errorf("the broker at %s refused user %q access to vhost %q: %s", e.address(), e.uri.Username, e.uri.Vhost, refusal.Reason)
	case answered && refusal.Code == amqp091.AccessRefused:
		return fmt.Errorf("the broker at %s refused the login of user %q", e.address(), e.uri.Username)
	default:
		return fmt.Errorf("no AMQP 0-9-1 handshake with %s: %w", e.address(), err)
	}
}

// product returns the broker's name and release, as it states them.
func (c *libraryConn) product() string {
	name, _ := c.conn.Properties["product"].(string)
	release, _ := c.conn.Properties["version"].(string)
	// StowMQ's version property is the RabbitMQ release that it follows.
	information, _ := c.conn.Properties["information"].(string)
	if name == version.Product && strings.HasPrefix(information, name) {
		return Printable(information)
	}
	return Printable(name + " " + release)
}

// explain prefers the broker's reason for closing to the error that followed.
func (c *libraryConn) explain(err error) error {
	select {
	case reason := <-c.closed:
		if reason != nil {
			return errConnectionEnded(reason)
		}
	default:
	}
	return lostError{err}
}

func (c *libraryConn) interrupt() {
	close(c.interrupted)
	_ = c.socket.SetWriteDeadline(time.Now().Add(closeGrace)) // frees a publish that the broker is not reading
}

func (c *libraryConn) abort() { abort(c.socket) }

func (c *libraryConn) close() {
	defer time.AfterFunc(closeGrace, c.abort).Stop()
	_ = c.conn.Close() // the outcome of the run is settled by now
	c.abort()
}

type librarySender struct {
	*libraryConn
	publisher *publisher
	confirms  chan amqp091.Confirmation // nil without confirms
	message   amqp091.Publishing
}

func (d libraryDriver) openSender(ctx context.Context, p *publisher) (sender, error) {
	conn, err := d.openLibrary(ctx)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, conn.abort)()
	s := &librarySender{libraryConn: conn, publisher: p}
	s.message = amqp091.Publishing{DeliveryMode: p.deliveryMode(), Body: make([]byte, p.Size)}
	if n := p.maxUnconfirmed(); n > 0 {
		s.confirms = conn.channel.NotifyPublish(make(chan amqp091.Confirmation, n))
		if err := conn.channel.Confirm(false); err != nil {
			conn.close()
			return nil, fmt.Errorf("turn confirms on: %w", err)
		}
	}
	return s, nil
}

func (*librarySender) batchLimit() int { return 1 }

func (s *librarySender) send(from, to uint64) error {
	p := s.publisher
	for seq := from; seq < to; seq++ {
		copy(s.message.Body, p.bodies.template(p.id, seq))
		p.stamp(s.message.Body, seq)
		if p.MessageIDs {
			id := []byte(blankID)
			p.putID(id, seq)
			s.message.MessageId = string(id)
		}
		if err := s.channel.Publish(p.exchange, p.keys[seq%uint64(len(p.keys))], false, false, s.message); err != nil {
			return s.explain(err)
		}
	}
	return nil
}

func (s *librarySender) receive(wait time.Duration) error {
	if wait == 0 && len(s.confirms) == 0 {
		select {
		case <-s.interrupted:
			return errInterrupted
		default:
			return nil
		}
	}
	var timeout <-chan time.Time
	if wait > 0 {
		timeout = time.After(wait)
	}
	select {
	case <-s.interrupted:
		return errInterrupted
	case <-timeout:
		return nil
	case confirm, open := <-s.confirms:
		if !open {
			return s.explain(amqp091.ErrClosed)
		}
		s.publisher.beginConfirms()
		err := s.publisher.confirm(confirm.DeliveryTag, false, confirm.Ack)
		for waiting := len(s.confirms); waiting > 0 && err == nil; waiting-- {
			confirm = <-s.confirms
			err = s.publisher.confirm(confirm.DeliveryTag, false, confirm.Ack)
		}
		return err
	}
}

type libraryReceiver struct {
	*libraryConn
	consumer   *consumer
	deliveries <-chan amqp091.Delivery
}

func (d libraryDriver) openReceiver(ctx context.Context, c *consumer) (receiver, error) {
	conn, err := d.openLibrary(ctx)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, conn.abort)()
	r := &libraryReceiver{libraryConn: conn, consumer: c}
	var arguments amqp091.Table
	if c.Stream {
		arguments = amqp091.Table{streamOffset: "first"}
	}
	err = conn.channel.Qos(c.Prefetch, 0, false)
	if err == nil {
		r.deliveries, err = conn.channel.Consume(c.ledger.queue, consumerTag, c.AckBatch == 0, false, false, false, arguments)
	}
	if err != nil {
		conn.close()
		return nil, fmt.Errorf("consume from %s: %w", c.ledger.queue, err)
	}
	return r, nil
}

func (r *libraryReceiver) consume(ctx context.Context) error {
	for {
		select {
		case <-r.interrupted:
			return errInterrupted
		case delivery, open := <-r.deliveries:
			if !open {
				return r.explain(errCancelled)
			}
			r.consumer.begin()
			ack := r.consumer.deliver(delivery.Body, delivery.Redelivered)
			r.consumer.end()
			if r.consumer.slow() {
				if err := r.consumer.work(ctx); err != nil {
					return err
				}
			}
			if !ack {
				continue
			}
			if err := delivery.Ack(r.consumer.AckBatch > 1); err != nil {
				return r.explain(err)
			}
		}
	}
}
