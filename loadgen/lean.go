package loadgen

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
)

// leanWriteSize is about how many bytes a publisher hands to one write.
const leanWriteSize = 256 << 10

// leanDriver works on whole socket buffers with the broker's own codec.
type leanDriver struct{ endpoint }

// appendHeader appends the content header frame that every message has. A message id is last in it, before the frame's end.
func (p *plan) appendHeader(dst []byte) []byte {
	var properties amqp.Properties
	properties.SetDeliveryMode(p.deliveryMode())
	if p.MessageIDs {
		properties.SetText(amqp.PropMessageID, []byte(blankID))
	}
	return amqp.AppendContentHeader(dst, leanChannel, uint64(p.Size), properties.Append(nil))
}

type leanSender struct {
	*leanConn
	publisher *publisher
	// heads holds, for each routing key, the publish and content header frames.
	heads [][]byte
	out   []byte // as long as the longest batch so far
}

func (d leanDriver) openSender(ctx context.Context, p *publisher) (sender, error) {
	var requests []amqp.Method
	if p.maxUnconfirmed() > 0 {
		requests = append(requests, &amqp.ConfirmSelect{})
	}
	conn, err := d.openLean(ctx, requests...)
	if err != nil {
		return nil, err
	}
	return newLeanSender(conn, p), nil
}

func newLeanSender(conn *leanConn, p *publisher) *leanSender {
	s := &leanSender{leanConn: conn, publisher: p}
	for _, key := range p.keys {
		head := amqp.AppendPublish(nil, leanChannel, amqp.AppendRoute(nil, p.exchange, key), false)
		s.heads = append(s.heads, p.appendHeader(head))
	}
	return s
}

func (s *leanSender) batchLimit() int {
	return 1 + leanWriteSize/(len(s.heads[0])+amqp.FrameOverhead+s.publisher.Size)
}

func (s *leanSender) send(from, to uint64) error { return s.write(s.encode(from, to)) }

// encode returns frames that are valid until the next call.
func (s *leanSender) encode(from, to uint64) []byte {
	p, out, turn := s.publisher, s.out[:0], int(from%uint64(len(s.heads)))
	seq := from
	if len(s.heads) == 1 && p.Size <= s.frameMax-amqp.FrameOverhead {
		// Messages differ only in their ids and bodies, so the frames that earlier batches
		// left in the buffer serve again.
		bodyAt := len(s.heads[0]) + amqp.FrameHeaderSize
		for size := bodyAt + p.Size + 1; seq < to && len(out) < len(s.out); seq++ {
			body := s.out[len(out)+bodyAt:]
			if p.Size > stampSize {
				copy(body, p.bodies.template(p.id, seq))
			}
			p.stamp(body, seq)
			if p.MessageIDs {
				p.putID(s.out[:len(out)+len(s.heads[0])-1], seq)
			}
			out = out[:len(out)+size]
		}
	}
	for ; seq < to; seq++ {
		out = append(out, s.heads[turn]...)
		if p.MessageIDs {
			p.putID(out[:len(out)-1], seq)
		}
		bodyAt := len(out) + amqp.FrameHeaderSize
		out = amqp.AppendBody(out, leanChannel, p.bodies.template(p.id, seq), s.frameMax)
		p.stamp(out[bodyAt:], seq) // the smallest frame still holds the whole stamp
		turn++
		if turn == len(s.heads) {
			turn = 0
		}
	}
	if len(out) > len(s.out) {
		s.out = out
	}
	return out
}

func (s *leanSender) receive(wait time.Duration) error {
	if err := s.readWithin(wait); err != nil {
		return err
	}
	s.publisher.beginConfirms()
	for {
		frame, size, err := amqp.ParseFrame(s.unread, s.frameMax)
		if size == 0 {
			return err
		}
		s.unread = s.unread[size:]
		if frame.Type != amqp.FrameMethod {
			continue
		}
		if err := s.method(frame.Payload); err != nil {
			return err
		}
	}
}

func (s *leanSender) method(payload []byte) error {
	if id := amqp.PeekMethod(payload); id != amqp.IDBasicAck && id != amqp.IDBasicNack {
		_, err := decodeControl(payload)
		return err
	}
	confirm, err := amqp.ParseSettlement(payload)
	if err != nil {
		return err
	}
	return s.publisher.confirm(confirm.DeliveryTag, confirm.Multiple, !confirm.Rejected)
}

type leanReceiver struct {
	*leanConn
	consumer *consumer
	acks     []byte
	// usual is the frames of a first delivery whose body fits one frame, or nil
	// if none does. Only the tag, the id and the body differ between such deliveries.
	usual []byte

	// The delivery under way, which may span reads.
	expect      amqp.FrameType
	tag         uint64
	redelivered bool
	bodySize    uint64
	body        []byte // gathered only if it takes several frames
}

func (d leanDriver) openReceiver(ctx context.Context, c *consumer) (receiver, error) {
	consume := &amqp.BasicConsume{Queue: c.ledger.queue, ConsumerTag: consumerTag, NoAck: c.AckBatch == 0}
	if c.Stream {
		consume.Arguments = amqp.Table{{Name: streamOffset, Value: amqp.String("first")}}
	}
	conn, err := d.openLean(ctx, &amqp.BasicQos{PrefetchCount: uint16(c.Prefetch)}, consume)
	if err != nil {
		return nil, err
	}
	return newLeanReceiver(conn, c), nil
}

func newLeanReceiver(conn *leanConn, c *consumer) *leanReceiver {
	r := &leanReceiver{leanConn: conn, consumer: c, expect: amqp.FrameMethod}
	if c.Size <= conn.frameMax-amqp.FrameOverhead && !c.Stream { // whose deliveries differ by their offsets too
		key := c.ledger.queue
		if c.Exchange == ExchangeFanout {
			key = ""
		}
		head := amqp.AppendDeliver(nil, leanChannel, consumerTag, 0, false, amqp.AppendRoute(nil, c.exchange, key))
		r.usual = amqp.AppendBody(c.appendHeader(head), leanChannel, make([]byte, c.Size), conn.frameMax)
	}
	return r
}

// takeUsual takes deliveries from the front of unread for as long as they look
// as expected, which a comparison shows faster than parsing three frames does.
func (r *leanReceiver) takeUsual(unread []byte) (rest []byte) {
	const tagAt = amqp.FrameHeaderSize + 4 + 1 + len(consumerTag) // after the method id and the consumer tag
	if r.usual == nil {
		return unread
	}
	usual, end := r.usual, len(r.usual)-1
	bodyAt := end - r.consumer.Size
	sameTo := bodyAt
	if r.consumer.MessageIDs {
		sameTo -= idDigits + amqp.FrameOverhead // what follows the id is the end of one frame and the start of the next
	}
	for len(unread) > end && unread[end] == usual[end] &&
		[tagAt]byte(unread) == [tagAt]byte(usual) && bytes.Equal(unread[tagAt+8:sameTo], usual[tagAt+8:sameTo]) &&
		[amqp.FrameOverhead]byte(unread[bodyAt-amqp.FrameOverhead:]) == [amqp.FrameOverhead]byte(usual[bodyAt-amqp.FrameOverhead:]) {
		if r.consumer.deliver(unread[bodyAt:end], false) {
			r.ack(binary.BigEndian.Uint64(unread[tagAt:]))
		}
		unread = unread[end+1:]
	}
	return unread
}

func (r *leanReceiver) ack(tag uint64) {
	r.acks = amqp.AppendAck(r.acks, leanChannel, tag, r.consumer.AckBatch > 1)
}

func (r *leanReceiver) consume(ctx context.Context) error {
	for r.consumer.slow() {
		if err := r.stepSlowly(ctx); err != nil {
			return err
		}
	}
	for {
		if err := r.parse(); err != nil {
			return err
		}
		if err := r.sendAcks(); err != nil {
			return err
		}
		if err := r.read(); err != nil {
			return err
		}
	}
}

// stepSlowly parses a single frame, so that the consumer can take its time
// between a delivery and its ack.
func (r *leanReceiver) stepSlowly(ctx context.Context) error {
	frame, size, err := amqp.ParseFrame(r.unread, r.frameMax)
	if err != nil {
		return err
	}
	if size == 0 {
		return r.read()
	}
	rest := r.unread[size:]
	r.unread = r.unread[:size]
	err = r.parse()
	r.unread = rest
	if err == nil && frame.Type == amqp.FrameBody && r.expect == amqp.FrameMethod {
		err = r.consumer.work(ctx)
	}
	if err != nil {
		return err
	}
	return r.sendAcks()
}

func (r *leanReceiver) sendAcks() error {
	if len(r.acks) == 0 {
		return nil
	}
	return r.write(r.acks)
}

// parse takes every whole frame that has been read, and leaves the acks that
// fell due in r.acks.
func (r *leanReceiver) parse() error {
	r.acks = r.acks[:0]
	r.consumer.begin()
	defer r.consumer.end()
	for unread := r.unread; ; {
		if r.expect == amqp.FrameMethod {
			unread = r.takeUsual(unread)
		}
		frame, size, err := amqp.ParseFrame(unread, r.frameMax)
		unread = unread[size:]
		switch {
		case size == 0, frame.Type == amqp.FrameHeartbeat:
		case frame.Type == amqp.FrameMethod:
			err = r.method(frame.Payload)
		case frame.Type != r.expect:
			err = errOutOfTurn(frame.Type)
		case frame.Type == amqp.FrameHeader:
			err = r.header(frame.Payload)
		default:
			r.content(frame.Payload)
		}
		if size == 0 || err != nil {
			r.unread = unread
			return err
		}
	}
}

func errOutOfTurn(kind amqp.FrameType) error {
	return fmt.Errorf("the broker sent a frame of type %d out of turn", kind)
}

func (r *leanReceiver) method(payload []byte) error {
	if amqp.PeekMethod(payload) != amqp.IDBasicDeliver {
		_, err := decodeControl(payload)
		return err
	}
	if r.expect != amqp.FrameMethod {
		return errOutOfTurn(amqp.FrameMethod)
	}
	var deliver amqp.Deliver
	err := deliver.Parse(payload)
	r.expect, r.tag, r.redelivered = amqp.FrameHeader, deliver.DeliveryTag, deliver.Redelivered
	return err
}

func (r *leanReceiver) header(payload []byte) error {
	var header amqp.ContentHeader
	err := header.Parse(payload)
	if err != nil {
		return err
	}
	if header.BodySize > maxSize {
		return fmt.Errorf("the broker announced a body of %d bytes", header.BodySize)
	}
	r.expect, r.bodySize = amqp.FrameBody, header.BodySize
	if r.bodySize == 0 {
		r.content(nil)
	}
	return nil
}

func (r *leanReceiver) content(body []byte) {
	if len(r.body) > 0 || uint64(len(body)) < r.bodySize {
		r.body = append(r.body, body...)
		if uint64(len(r.body)) < r.bodySize {
			return
		}
		body, r.body = r.body, r.body[:0]
	}
	r.expect = amqp.FrameMethod
	if r.consumer.deliver(body, r.redelivered) {
		r.ack(r.tag)
	}
}
