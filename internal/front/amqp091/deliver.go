package amqp091

import (
	"bytes"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker/methods"
	"github.com/stowmq/stowmq/internal/front/endpoint"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/model/streamread"
	"github.com/stowmq/stowmq/lazyqueue"
)

// consumer is a basic.consume. It implements endpoint.Receiver.
type consumer struct {
	endpoint.Consumer
	channel *channel
}

// Receive implements part of lazyqueue.Receiver.
func (k *consumer) Receive(d *lazyqueue.Delivery) { k.ReceiveRun([]lazyqueue.Delivery{*d}) }

var _ lazyqueue.RunReceiver = (*consumer)(nil)

// ReceiveRun implements part of lazyqueue.RunReceiver.
func (k *consumer) ReceiveRun(run []lazyqueue.Delivery) {
	first, ok := k.Take(run)
	if !ok {
		return
	}
	ch := k.channel
	out := ch.conn.socket.Out()
	var offsets *streamread.HeaderWriter
	if k.ReadsStream() {
		offsets = offsetWriters.Get().(*streamread.HeaderWriter)
		defer offsetWriters.Put(offsets)
	}
	for i := 0; i < len(run); {
		d := &run[i]
		if offsets != nil {
			d.Props = offsets.WithOffset(d.Props, d.Offset)
		}
		from := len(*out)
		*out = amqp.AppendDeliver(*out, ch.id, k.Tag, first+uint64(i), d.Redelivered, message.PublicRoute(d.Route))
		ch.sendContent(d)
		i++
		if offsets != nil || len(d.Body) == 0 || len(d.Body) > maxRepeatedBody {
			continue
		}
		frames, size := *out, len(*out)-from
		for ; i < len(run) && differOnlyInBody(d, &run[i]); i++ {
			frames = amqp.AppendDeliveryAgain(frames, size, first+uint64(i), run[i].Body)
		}
		*out = frames
	}
}

// maxRepeatedBody fits one frame on every connection. Copying a larger body costs more than its frames do.
const maxRepeatedBody = amqp.MinFrameMax - amqp.FrameOverhead

func differOnlyInBody(a, b *lazyqueue.Delivery) bool {
	return len(a.Body) == len(b.Body) && a.Redelivered == b.Redelivered && bytes.Equal(a.Props, b.Props) && bytes.Equal(a.Route, b.Route)
}

func (ch *channel) handleGet(m *amqp.BasicGet) {
	ch.Get(m.Queue, m.NoAck, func(f *endpoint.Fetched, err error) {
		if f == nil {
			ch.answer(m.ID(), err, false, &amqp.BasicGetEmpty{})
			return
		}
		exchange, key := amqp.SplitRoute(f.Route)
		ch.send(&amqp.BasicGetOk{
			DeliveryTag: f.Tag, Redelivered: f.Redelivered,
			Exchange: string(exchange), RoutingKey: string(key), MessageCount: methods.WireCount(f.Remaining),
		})
		ch.sendContent(f.Delivery)
	})
}

func (ch *channel) sendContent(d *lazyqueue.Delivery) {
	c := ch.conn
	out := c.socket.Out()
	if len(d.Body) <= bodyPiece || d.Block == nil {
		*out = amqp.AppendContent(*out, ch.id, d.Props, d.Body, c.port.FrameMax)
		return
	}
	*out = amqp.AppendContentHeader(*out, ch.id, uint64(len(d.Body)), d.Props)
	d.Block.Retain()
	c.socket.Stream(&bodySource{release: d.Block.Release, rest: d.Body, channel: ch.id, frameMax: c.port.FrameMax})
}

// bodyPiece is the most of a body that is framed at a time.
const bodyPiece = 256 << 10

// bodySource sends a large body from the store's own copy as the socket takes
// it, so that many slow consumers of one message do not each buffer it.
type bodySource struct {
	rest     []byte
	release  func() // ends the life of rest
	channel  uint16
	frameMax int
}

func (s *bodySource) Next(dst []byte) ([]byte, bool) {
	n := min(len(s.rest), bodyPiece)
	dst = amqp.AppendBody(dst, s.channel, s.rest[:n], s.frameMax)
	s.rest = s.rest[n:]
	return dst, len(s.rest) == 0
}

func (s *bodySource) Close() { s.release() }
