package amqp091

import (
	"bytes"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/message"
)

// firstBodyBuffer is the most that is allocated for a body on the strength of
// its header alone. The rest follows the bytes that really arrive.
const firstBodyBuffer = 1 << 20

// partialPublish is a message whose frames could not be taken in place.
type partialPublish struct {
	route, props, body []byte
	mandatory          bool
	hasHeader          bool
	size               int
	reserved           int64 // of the server's budget for unfinished messages
}

// beginPublish takes the basic.publish that is the first size bytes of input.
// The usual message has at most one body frame, and its frames follow each
// other. It is published where it lies, and if it is not all there yet it is
// left for the next read.
func (ch *channel) beginPublish(payload, input []byte, size int) (int, error) {
	c := ch.conn
	var publish amqp.Publish
	if err := publish.Parse(payload); err != nil {
		return size, err
	}
	if publish.Immediate {
		return size, amqp.Errorf(amqp.NotImplemented, "immediate=true")
	}
	if t := c.turn; !t.admitted || t.stage != nil && t.stage.Full() {
		c.commit()
		if t.admitted = ch.mayPublish(len(input)); !t.admitted {
			return 0, nil
		}
		t.published = true
	}

	frame, n, err := amqp.ParseFrame(input[size:], c.frameMax)
	if n == 0 && err == nil {
		return 0, nil
	}
	if err == nil && frame.Type == amqp.FrameHeader && frame.Channel == ch.id {
		header, err := amqp.ParseContentHeader(frame.Payload)
		used := size + n
		inOneFrame := header.BodySize <= uint64(min(int64(c.frameMax-amqp.FrameOverhead), c.server.options.MaxMessageSize))
		if err == nil && header.Class == amqp.ClassBasic && inOneFrame {
			if header.BodySize == 0 {
				return used, ch.publish(publish.Route, header.Properties, nil, publish.Mandatory)
			}
			frame, n, err = amqp.ParseFrame(input[used:], c.frameMax)
			if n == 0 && err == nil {
				return 0, nil
			}
			if err == nil && frame.Type == amqp.FrameBody && frame.Channel == ch.id && uint64(len(frame.Payload)) == header.BodySize {
				return used + n, ch.publish(publish.Route, header.Properties, frame.Payload, publish.Mandatory)
			}
		}
	}
	// Anything else, faults included, goes frame by frame.
	ch.partial = &partialPublish{route: bytes.Clone(publish.Route), mandatory: publish.Mandatory}
	return size, nil
}

func (ch *channel) continuePublish(f amqp.Frame) error {
	p := ch.partial
	take := ch.takeBody
	if !p.hasHeader {
		take = ch.takeHeader
	}
	if err := take(p, f); err != nil || len(p.body) < p.size {
		return err
	}
	ch.dropPartial()
	ch.conn.turn.published = true
	return blame(amqp.IDBasicPublish, ch.publish(p.route, p.props, p.body, p.mandatory))
}

func (ch *channel) takeHeader(p *partialPublish, f amqp.Frame) error {
	if f.Type != amqp.FrameHeader {
		return unexpected(f, "expected content header for class 60, got non content header frame instead")
	}
	header, err := amqp.ParseContentHeader(f.Payload)
	switch limit := ch.conn.server.options.MaxMessageSize; {
	case err != nil:
		return err
	case header.Class != amqp.ClassBasic:
		return amqp.Errorf(amqp.UnexpectedFrame, "expected content header for class 60, got one for class %d instead", header.Class).In(amqp.IDBasicPublish)
	case header.BodySize > uint64(limit):
		return amqp.Errorf(amqp.PreconditionFailed, "message size %d is larger than configured max size %d", header.BodySize, limit).In(amqp.IDBasicPublish)
	}
	p.hasHeader, p.size, p.props = true, int(header.BodySize), bytes.Clone(header.Properties)
	return ch.reserveFor(p, len(p.props))
}

func (ch *channel) takeBody(p *partialPublish, f amqp.Frame) error {
	needed := len(p.body) + len(f.Payload)
	switch {
	case f.Type != amqp.FrameBody:
		return unexpected(f, "expected content body, got non content body frame instead")
	case needed > p.size:
		return amqp.Errorf(amqp.UnexpectedFrame, "content body is longer than the %d bytes announced", p.size).In(amqp.IDBasicPublish)
	case needed > cap(p.body):
		grown := min(p.size, max(needed, firstBodyBuffer, 4*cap(p.body)))
		if err := ch.reserveFor(p, grown-cap(p.body)); err != nil {
			return err
		}
		p.body = append(make([]byte, 0, grown), p.body...)
	}
	p.body = append(p.body, f.Payload...)
	return nil
}

func unexpected(f amqp.Frame, detail string) error {
	err := amqp.Errorf(amqp.UnexpectedFrame, "%s", detail)
	if f.Type == amqp.FrameMethod {
		return err.In(amqp.PeekMethod(f.Payload))
	}
	return err
}

func (ch *channel) reserveFor(p *partialPublish, size int) error {
	if err := ch.conn.server.reserve(int64(size)); err != nil {
		return blame(amqp.IDBasicPublish, err)
	}
	p.reserved += int64(size)
	return nil
}

func (ch *channel) dropPartial() {
	if ch.partial != nil {
		ch.conn.server.unfinished.Add(-ch.partial.reserved)
		ch.partial = nil
	}
}

// publish takes a whole message, whose bytes stay valid until the turn's commit.
func (ch *channel) publish(route amqp.Route, props, body []byte, mandatory bool) error {
	stage := ch.conn.stage()
	m := &stage.Message
	if err := m.Parse(route, props, body); err != nil {
		return err
	}
	if m.Properties.Has(amqp.PropReplyTo) {
		if err := ch.addressReplies(m); err != nil {
			return err
		}
	}
	if ch.publisher == nil {
		ch.publisher = ch.client.NewPublisher()
	}
	if err := ch.publisher.Route(m); err != nil {
		return err
	}
	if ch.tx != nil {
		return ch.holdPublish(m, mandatory)
	}
	ch.publisher.Unconfirmed = !ch.confirming
	outcome := ch.publisher.Publish(stage, m, mandatory)
	if ch.notePublish(outcome, m, mandatory); ch.confirming || outcome.Forwarded {
		ch.conn.turn.awaitConfirm(ch, outcome)
	}
	return nil
}

// notePublish counts a staged message, and returns it if that is due.
func (ch *channel) notePublish(outcome broker.Outcome, m *message.Message, mandatory bool) {
	ch.totals.Published++
	if mandatory && !outcome.Routed {
		ch.giveBack(m)
	}
}

func (ch *channel) giveBack(m *message.Message) {
	ch.totals.Returned++
	ch.send(&amqp.BasicReturn{ReplyCode: amqp.NoRoute, ReplyText: "NO_ROUTE", Exchange: string(m.Exchange), RoutingKey: string(m.Key)})
	out := ch.conn.socket.Out()
	*out = amqp.AppendContent(*out, ch.id, m.Props, m.Body, ch.conn.frameMax)
}
