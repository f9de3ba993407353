package rawclient

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/stowmq/stowmq/internal/amqp"
)

const (
	numberSize  = 8
	noisePeriod = 1<<20 - 3
	writeSize   = 128 << 10
	// AckEvery is how many deliveries Consume answers with one ack.
	AckEvery = 100
)

// A body is its number and then noise, so it does not compress and can be
// checked without being remembered. The noise is here twice over, which makes
// every stretch of it one slice.
var noise = func() []byte {
	period := make([]byte, noisePeriod)
	_, _ = rand.NewChaCha8([32]byte{}).Read(period) // it never fails
	return bytes.Repeat(period, 2)
}()

func noiseOf(number, size, from, to int) []byte {
	return noise[(number*size+from)%noisePeriod:][:to-from]
}

// Load is a series of numbered messages.
type Load struct {
	Exchange string
	// Keys are the routing keys, which take turns.
	Keys         []string
	First, Count int
	// Size is that of a body, and at least 8.
	Size      int
	Transient bool
	// Priorities, if not zero, is how many take turns, from 0 up.
	Priorities int
	// Headers, if not nil, makes those of each message.
	Headers func() amqp.Table
	// HasIDs gives each message its number as message_id.
	HasIDs bool
	// Window is how many messages may be unconfirmed. Zero asks for no confirms.
	Window int
}

// Publish sends a load and waits until each message has been answered, once and
// in order. A nack is counted, and is not an error.
func (c *Conn) Publish(l Load) error {
	if l.Window > 0 && !c.confirming {
		if err := c.Do(&amqp.ConfirmSelect{}); err != nil {
			return err
		}
		c.confirming = true
	}
	var properties amqp.Properties
	if !l.Transient {
		properties.SetDeliveryMode(amqp.Persistent)
	}
	header := amqp.AppendContentHeader(nil, Channel, uint64(l.Size), properties.Append(nil))
	var route amqp.Route
	var id, encoded []byte
	first := make([]byte, min(l.Size, frameMax-amqp.FrameOverhead))

	for number, end := l.First, l.First+l.Count; number < end; {
		room := end - number
		if l.Window > 0 {
			if err := c.awaitAnswers(l.Window - 1); err != nil {
				return err
			}
			room = min(room, l.Window-c.unanswered())
		}
		from := number
		for ; number < from+room && len(c.out) < writeSize; number++ {
			if l.Headers != nil {
				properties.SetHeaders(l.Headers().AppendRaw(properties.Headers()[:0]))
			}
			if l.Priorities > 0 {
				properties.SetPriority(uint8(number % l.Priorities))
			}
			if l.HasIDs {
				id = strconv.AppendInt(id[:0], int64(number), 10)
				properties.SetText(amqp.PropMessageID, id)
			}
			if l.Headers != nil || l.Priorities > 0 || l.HasIDs {
				encoded = properties.Append(encoded[:0])
				header = amqp.AppendContentHeader(header[:0], Channel, uint64(l.Size), encoded)
			}
			route = amqp.AppendRoute(route[:0], l.Exchange, l.Keys[number%len(l.Keys)])
			c.out = append(amqp.AppendPublish(c.out, Channel, route, false), header...)
			if err := c.appendBody(number, l.Size, first); err != nil {
				return err
			}
		}
		if err := c.flush(); err != nil {
			return err
		}
		c.Sent.Add(int64(number - from))
	}
	if l.Window == 0 {
		return nil
	}
	return c.awaitAnswers(0)
}

// appendBody builds the first frame's payload in first. It writes a long body as it goes.
func (c *Conn) appendBody(number, size int, first []byte) error {
	binary.BigEndian.PutUint64(first, uint64(number))
	copy(first[numberSize:], noiseOf(number, size, numberSize, len(first)))
	c.out = amqp.AppendBody(c.out, Channel, first, frameMax)
	for at := len(first); at < size; at += len(first) {
		if err := c.flush(); err != nil {
			return err
		}
		c.out = amqp.AppendBody(c.out, Channel, noiseOf(number, size, at, min(at+len(first), size)), frameMax)
	}
	return nil
}

func (c *Conn) unanswered() int { return int(c.Sent.Load() - c.Acked.Load() - c.Nacked.Load()) }

func (c *Conn) awaitAnswers(mayRemain int) error {
	for c.unanswered() > mayRemain {
		f, err := c.frame()
		if err != nil {
			return err
		}
		if id := amqp.PeekMethod(f.Payload); id != amqp.IDBasicAck && id != amqp.IDBasicNack {
			if _, err := c.decode(f.Payload); err != nil {
				return err
			}
			continue
		}
		answer, err := amqp.ParseSettlement(f.Payload)
		if err != nil {
			return err
		}
		count := int64(answer.DeliveryTag) - c.Acked.Load() - c.Nacked.Load()
		switch {
		case count < 1 || count > int64(c.unanswered()) || count > 1 && !answer.Multiple:
			return fmt.Errorf("publish %d was answered out of turn", answer.DeliveryTag)
		case answer.Rejected:
			c.Nacked.Add(count)
		default:
			c.Acked.Add(count)
		}
	}
	return nil
}

// Subscribe starts a consumer, which acks if acks is set and otherwise leaves
// every delivery unanswered. A prefetch of zero is no limit.
func (c *Conn) Subscribe(queue string, prefetch uint16, acks bool) error {
	c.acks = acks
	return c.Do(&amqp.BasicQos{PrefetchCount: prefetch}, &amqp.BasicConsume{Queue: queue})
}

// Consume takes count deliveries, checks their bodies, and passes their numbers
// to each, which may be nil. The acks for one read of the socket leave in one write.
func (c *Conn) Consume(count int, each func(number int)) error {
	for left := count - 1; left >= 0; left-- {
		tag, err := c.awaitDelivery()
		if err != nil {
			return err
		}
		number, size, err := c.readContent()
		if err != nil {
			return err
		}
		c.Received.Add(1)
		if each != nil {
			each(number)
		}
		if c.acks && (left%AckEvery == 0 || size > frameMax) {
			c.out = amqp.AppendAck(c.out, Channel, tag, true)
		}
	}
	return c.flush()
}

// ConsumeInOrder is Consume for deliveries that must be numbered from first on.
func (c *Conn) ConsumeInOrder(first, count int) error {
	var disorder error
	err := c.Consume(count, func(number int) {
		if number != first && disorder == nil {
			disorder = fmt.Errorf("message %d came in the place of %d", number, first)
		}
		first++
	})
	if disorder != nil {
		return disorder
	}
	return err
}

func (c *Conn) awaitDelivery() (tag uint64, err error) {
	for {
		f, err := c.frame()
		if err != nil {
			return 0, err
		}
		if amqp.PeekMethod(f.Payload) == amqp.IDBasicDeliver {
			var d amqp.Deliver
			err = d.Parse(f.Payload)
			return d.DeliveryTag, err
		}
		if _, err := c.decode(f.Payload); err != nil {
			return 0, err
		}
	}
}

func (c *Conn) readContent() (number, size int, err error) {
	f, err := c.frame()
	if err != nil {
		return 0, 0, err
	}
	var header amqp.ContentHeader
	err = header.Parse(f.Payload)
	size = int(header.BodySize)
	for at := 0; at < size && err == nil; {
		f, err = c.frame()
		if err != nil {
			break
		}
		piece := f.Payload
		if at == 0 && len(piece) >= numberSize {
			number, piece, at = int(binary.BigEndian.Uint32(piece[4:])), piece[numberSize:], numberSize
		}
		if f.Type != amqp.FrameBody || !bytes.Equal(piece, noiseOf(number, size, at, at+len(piece))) {
			err = fmt.Errorf("message %d is damaged after byte %d", number, at)
		}
		at += len(piece)
	}
	return number, size, err
}
