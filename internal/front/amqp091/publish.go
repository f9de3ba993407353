package amqp091

import (
	"bytes"
	"errors"

	"github.com/stowmq/stowmq/confirm"
	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/front/endpoint"
	"github.com/stowmq/stowmq/internal/model/message"
)

// partialPublish is a message whose frames could not be taken in place.
type partialPublish struct {
	route, props []byte
	body         endpoint.Body
	mandatory    bool
	hasHeader    bool
	// isWhole is set once it takes nothing of the server's budget for unfinished messages.
	isWhole bool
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
	if !ch.MayPublish(len(input)) {
		return 0, nil
	}

	frame, n, err := amqp.ParseFrame(input[size:], c.port.FrameMax)
	if n == 0 && err == nil {
		return 0, nil
	}
	if err == nil && frame.Type == amqp.FrameHeader && frame.Channel == ch.id {
		var header amqp.ContentHeader
		err := header.Parse(frame.Payload)
		used := size + n
		maxBody := uint64(min(int64(c.port.FrameMax-amqp.FrameOverhead), c.port.Options.MaxMessageSize))
		if err == nil && header.Class == amqp.ClassBasic && header.BodySize <= maxBody {
			if header.BodySize == 0 {
				return used, ch.publish(publish.Route, header.Properties, nil, publish.Mandatory, input[used:])
			}
			frame, n, err = amqp.ParseFrame(input[used:], c.port.FrameMax)
			if n == 0 && err == nil {
				return 0, nil
			}
			if err == nil && frame.Type == amqp.FrameBody && frame.Channel == ch.id && uint64(len(frame.Payload)) == header.BodySize {
				pattern, rest := amqp.NewPublishPattern(input, size, used-size, maxBody), input[used+n:]
				err := ch.publish(publish.Route, header.Properties, frame.Payload, publish.Mandatory, rest)
				if err == nil && !c.stalled() {
					rest = ch.publishAlike(&pattern, rest)
				}
				return len(input) - len(rest), err
			}
		}
	}
	// Anything else, faults included, goes frame by frame.
	ch.partial = &partialPublish{route: bytes.Clone(publish.Route), mandatory: publish.Mandatory}
	return size, nil
}

// publishAlike takes the publishes at the start of input that are like the last, and returns the rest.
func (ch *channel) publishAlike(last *amqp.PublishPattern, input []byte) []byte {
	for {
		body, size := last.Match(input)
		if size == 0 || !ch.PublishAgain(body) {
			return input
		}
		input = input[size:]
	}
}

// continuePublish takes a content frame, which rest follows.
func (ch *channel) continuePublish(f amqp.Frame, rest []byte) error {
	p := ch.partial
	var err error
	switch {
	case !p.hasHeader:
		err = ch.takeHeader(p, f)
	case p.body.Len() < p.body.Size:
		err = ch.takeBody(p, f)
	default: // its last frame again, which a stall has left unread
	}
	if err != nil || p.body.Len() < p.body.Size {
		return err
	}
	if !p.isWhole {
		ch.Unreserve(int64(len(p.props)) + p.body.Reserved()) // a transaction reserves for itself
		p.isWhole = true
	}
	err = ch.publish(p.route, p.props, p.body.Bytes(), p.mandatory, rest)
	if !ch.conn.stalled() {
		ch.DonateBody(&p.body)
		ch.partial = nil
	}
	return withMethod(amqp.IDBasicPublish, err)
}

func (ch *channel) takeHeader(p *partialPublish, f amqp.Frame) error {
	if f.Type != amqp.FrameHeader {
		return unexpected(f, "expected content header for class 60, got non content header frame instead")
	}
	var header amqp.ContentHeader
	err := header.Parse(f.Payload)
	switch limit := ch.conn.port.Options.MaxMessageSize; {
	case err != nil:
		return err
	case header.Class != amqp.ClassBasic:
		return amqp.Errorf(amqp.UnexpectedFrame, "expected content header for class 60, got one for class %d instead", header.Class).In(amqp.IDBasicPublish)
	case header.BodySize > uint64(limit):
		return amqp.Errorf(amqp.PreconditionFailed, "message size %d is larger than configured max size %d", header.BodySize, limit).In(amqp.IDBasicPublish)
	}
	p.hasHeader, p.props = true, bytes.Clone(header.Properties)
	p.body = endpoint.Body{Size: int(header.BodySize), Others: len(p.route) + len(p.props)}
	return withMethod(amqp.IDBasicPublish, ch.Reserve(int64(len(p.props))))
}

// takeBody may stall.
func (ch *channel) takeBody(p *partialPublish, f amqp.Frame) error {
	switch {
	case f.Type != amqp.FrameBody:
		return unexpected(f, "expected content body, got non content body frame instead")
	case p.body.Len()+len(f.Payload) > p.body.Size:
		return amqp.Errorf(amqp.UnexpectedFrame, "content body is longer than the %d bytes announced", p.body.Size).In(amqp.IDBasicPublish)
	}
	return withMethod(amqp.IDBasicPublish, ch.Gather(&p.body, f.Payload))
}

func unexpected(f amqp.Frame, detail string) error {
	err := amqp.Errorf(amqp.UnexpectedFrame, "%s", detail)
	if f.Type == amqp.FrameMethod {
		return err.In(amqp.PeekMethod(f.Payload))
	}
	return err
}

// publish takes a whole message, which rest follows in the input. It may stall.
func (ch *channel) publish(route amqp.Route, props, body []byte, mandatory bool, rest []byte) error {
	err := ch.Publish(route, props, body, mandatory)
	if err == nil || !errors.Is(err, broker.ErrUnchecked) {
		return err
	}
	ch.CheckPermissions(ch.upcomingRoutes(rest))
	return nil
}

// upcomingRoutes returns those of the channel's first publishes in input.
func (ch *channel) upcomingRoutes(input []byte) (routes []amqp.Route) {
	for len(routes) < broker.MaxCheckedAhead {
		f, size, err := amqp.ParseFrame(input, ch.conn.port.FrameMax)
		if size == 0 || err != nil {
			break
		}
		input = input[size:]
		var publish amqp.Publish
		isPublish := f.Channel == ch.id && f.Type == amqp.FrameMethod && amqp.PeekMethod(f.Payload) == amqp.IDBasicPublish
		if isPublish && publish.Parse(f.Payload) == nil {
			routes = append(routes, publish.Route)
		}
	}
	return routes
}

// Confirm implements endpoint.ChannelProtocol.
func (ch *channel) Confirm(answer confirm.Confirm) {
	out := ch.conn.socket.Out()
	if answer.Ack {
		*out = amqp.AppendAck(*out, ch.id, answer.Tag, answer.Multiple)
	} else {
		*out = amqp.AppendNack(*out, ch.id, answer.Tag, answer.Multiple, false)
	}
}

// Return implements endpoint.ChannelProtocol.
func (ch *channel) Return(_ uint64, m *message.Message) {
	c := ch.conn
	ch.send(&amqp.BasicReturn{ReplyCode: amqp.NoRoute, ReplyText: "NO_ROUTE", Exchange: string(m.Exchange), RoutingKey: string(m.Key)})
	out := c.socket.Out()
	*out = amqp.AppendContent(*out, ch.id, m.Props, m.Body, c.port.FrameMax)
}

// Blocked implements endpoint.Protocol.
func (c *connection) Blocked(reason string) {
	switch {
	case !c.wantsBlocked:
	case reason != "":
		c.send(0, &amqp.ConnectionBlocked{Reason: reason})
	default:
		c.send(0, &amqp.ConnectionUnblocked{})
	}
}
