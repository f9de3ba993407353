package loadgen

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"net/url"
	"time"

	"github.com/stowmq/stowmq/internal/amqp10"
	"github.com/stowmq/stowmq/internal/amqp10/amqp10client"
)

// unlimitedCredit stands in for a prefetch of 0. It is granted again when half is used.
const unlimitedCredit = 1 << 30

// lean10Driver is the lean driver over AMQP 1.0.
type lean10Driver struct{ endpoint }

// lean10Conn is a connection with one link.
type lean10Conn struct {
	*leanSocket
	link  *amqp10client.Link
	spare []byte
	// stopBeating ends the empty frames without which a broker drops a client that rests.
	stopBeating context.CancelFunc
}

func (e endpoint) openLean10(ctx context.Context, cfg amqp10client.Config) (*lean10Conn, error) {
	cfg.Hostname, cfg.User, cfg.Password, cfg.Name = "vhost:"+e.uri.Vhost, e.uri.Username, e.uri.Password, clientName
	c := new(lean10Conn)
	err := e.connectLean(ctx, func(socket *leanSocket) (err error) {
		c.leanSocket = socket
		c.link, err = amqp10client.Attach(socket.socket, &cfg)
		return err
	})
	if err != nil {
		return nil, err
	}
	ctx, c.stopBeating = context.WithCancel(context.Background())
	go c.beat(ctx, c.link.Heartbeat)
	return c, nil
}

// beat shares the socket, whose writes do not interleave.
func (c *lean10Conn) beat(ctx context.Context, interval time.Duration) {
	for interval > 0 && sleep(ctx, interval) == nil {
		_, _ = c.socket.Write([]byte(amqp10.EmptyFrame)) // the connection's own goroutine will meet the failure
	}
}

func (c *lean10Conn) flush() error {
	c.spare = c.link.Output(c.spare)
	if len(c.spare) == 0 {
		return nil
	}
	return c.write(c.spare)
}

// take hands over every whole frame that has been read.
func (c *lean10Conn) take(h amqp10client.Handler) (err error) {
	c.unread, err = c.link.Read(c.unread, h)
	return lostIfEnded(err)
}

func lostIfEnded(err error) error {
	switch reason, _ := errors.AsType[*amqp10.Error](err); {
	case !errors.Is(err, amqp10client.ErrEnded):
		return err
	case reason != nil && reason.Condition == amqp10.ResourceDeleted:
		return errCancelled
	}
	return lostError{err}
}

func (c *lean10Conn) abort() {
	c.stopBeating()
	c.leanSocket.abort()
}

func (c *lean10Conn) close() {
	defer c.abort()
	_ = c.socket.SetDeadline(time.Now().Add(closeGrace))
	c.link.Close()
	for !c.broken && c.take(nil) == nil && c.flush() == nil {
		if c.read() != nil {
			return
		}
	}
}

func (p *plan) address(key string) string {
	if p.exchange == "" {
		return queueAddress(key)
	}
	if key == "" {
		return "/exchanges/" + url.PathEscape(p.exchange)
	}
	return "/exchanges/" + url.PathEscape(p.exchange) + "/" + url.PathEscape(key)
}

func queueAddress(name string) string { return "/queues/" + url.PathEscape(name) }

type lean10Sender struct {
	*lean10Conn
	publisher *publisher
	// heads holds, for each routing key, all that precedes a body's bytes.
	heads   [][]byte
	stamped []byte // the start of a body

	// sent counts this connection's messages, and all up to answered have had their outcomes.
	sent, answered uint64
	// outcomes wait for receive. Some arrive during send, when the publisher's batch is only half stamped.
	outcomes []outcome
}

// outcome is that of the messages from first to last, which count from 1 as confirm tags do.
type outcome struct {
	first, last uint64
	isAccepted  bool
}

func (d lean10Driver) openSender(ctx context.Context, p *publisher) (sender, error) {
	s := &lean10Sender{publisher: p, stamped: make([]byte, min(p.Size, minJSONSize))}
	cfg := amqp10client.Config{Role: amqp10.Sender, IsSettled: p.maxUnconfirmed() == 0}
	for _, key := range p.keys {
		head := amqp10.BeginComposite(nil, amqp10.DescriptorHeader).Bool(p.Persistent).End()
		if len(p.keys) == 1 {
			cfg.Address = p.address(key)
		}
		if len(p.keys) > 1 || p.MessageIDs {
			head = p.appendProperties10(head, key)
		}
		s.heads = append(s.heads, amqp10.AppendBinaryHead(amqp10.AppendDescriptor(head, amqp10.DescriptorData), p.Size))
	}
	var err error
	s.lean10Conn, err = d.openLean10(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// appendProperties10 appends a properties section, with the address unless the link has it.
func (p *publisher) appendProperties10(head []byte, key string) []byte {
	properties := amqp10.BeginComposite(head, amqp10.DescriptorProperties)
	if p.MessageIDs {
		properties = properties.String(blankID)
	} else {
		properties = properties.Null()
	}
	if len(p.keys) > 1 {
		properties = properties.Null().String(p.address(key))
	}
	return properties.End()
}

func (s *lean10Sender) batchLimit() int {
	return 1 + leanWriteSize/(amqp10.MaxTransferOverhead+len(s.heads[0])+s.publisher.Size)
}

func (s *lean10Sender) send(from, to uint64) error {
	p := s.publisher
	for seq := from; seq < to; seq++ {
		for !s.link.CanSend() {
			if err := s.exchange(forever); err != nil {
				return err
			}
		}
		template := p.bodies.template(p.id, seq)
		copy(s.stamped, template)
		p.stamp(s.stamped, seq)
		head := s.heads[seq%uint64(len(s.heads))]
		if p.MessageIDs {
			p.putID(head[:bytes.Index(head, []byte(blankID[:len(blankID)-idDigits]))+len(blankID)], seq)
		}
		s.link.Send(head, s.stamped, template[len(s.stamped):])
		s.sent++
	}
	// The last frames of a large message may wait for the session's window.
	for s.link.IsHolding() {
		if err := s.exchange(forever); err != nil {
			return err
		}
	}
	return s.flush()
}

// exchange writes what is due, and takes what arrives within wait.
func (s *lean10Sender) exchange(wait time.Duration) error {
	if err := s.flush(); err != nil {
		return err
	}
	if err := s.readWithin(wait); err != nil {
		return err
	}
	return s.take(s)
}

func (s *lean10Sender) receive(wait time.Duration) error {
	if len(s.outcomes) > 0 {
		wait = 0
	}
	lost := s.exchange(wait)
	s.publisher.beginConfirms()
	for _, o := range s.outcomes {
		if err := s.confirm(o); err != nil {
			return err
		}
	}
	s.outcomes = s.outcomes[:0]
	return lost
}

func (s *lean10Sender) confirm(o outcome) error {
	if o.first == s.answered+1 {
		s.answered = o.last
		return s.publisher.confirm(o.last, true, o.isAccepted)
	}
	for tag := o.first; tag <= o.last; tag++ {
		if err := s.publisher.confirm(tag, false, o.isAccepted); err != nil {
			return err
		}
	}
	return nil
}

// Outcome implements part of amqp10client.Handler.
func (s *lean10Sender) Outcome(first, last uint32, state *amqp10.State) error {
	// Delivery ids wrap around, so each is taken by how far it lies behind the newest.
	newest := uint32(s.sent - 1)
	if uint64(newest-first) >= s.sent || newest-last > newest-first || len(s.outcomes) > maxWindow {
		return fmt.Errorf("the broker settled the deliveries %d to %d, which are not awaiting an outcome", first, last)
	}
	s.outcomes = append(s.outcomes, outcome{s.sent - uint64(newest-first), s.sent - uint64(newest-last), state.Kind == amqp10.DescriptorAccepted})
	return nil
}

// Message implements part of amqp10client.Handler. A sender gets none.
func (*lean10Sender) Message(*amqp10client.Message) error { return nil }

type lean10Receiver struct {
	*lean10Conn
	consumer *consumer
	// isDelivered is set by each message.
	isDelivered bool
	hasAccepted bool
}

func (d lean10Driver) openReceiver(ctx context.Context, c *consumer) (receiver, error) {
	cfg := amqp10client.Config{Role: amqp10.Receiver, Address: queueAddress(c.ledger.queue), IsSettled: c.AckBatch == 0, MaxMessage: math.MaxInt32}
	if c.Stream {
		const offsetFilter = "rabbitmq:stream-offset-spec"
		filters, start := amqp10.BeginMap(nil)
		filters = amqp10.AppendDescriptorName(amqp10.AppendSymbol(filters, offsetFilter), offsetFilter)
		cfg.Filter = amqp10.ValueOf(amqp10.EndElements(amqp10.AppendString(filters, "first"), start, 2))
	}
	conn, err := d.openLean10(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return &lean10Receiver{lean10Conn: conn, consumer: c, hasAccepted: true}, nil
}

func (r *lean10Receiver) consume(ctx context.Context) error {
	for {
		if err := r.takeDeliveries(ctx); err != nil {
			return err
		}
		if err := r.answer(); err != nil {
			return err
		}
		if err := r.read(); err != nil {
			return err
		}
	}
}

// takeDeliveries goes frame by frame for a slow consumer, which takes its time between a delivery and its outcome.
func (r *lean10Receiver) takeDeliveries(ctx context.Context) error {
	for r.consumer.slow() {
		r.isDelivered = false
		r.consumer.begin()
		size, err := r.link.ReadFrame(r.unread, r)
		r.consumer.end()
		r.unread = r.unread[size:]
		if err == nil && r.isDelivered {
			err = r.consumer.work(ctx)
		}
		if err != nil || size == 0 {
			return lostIfEnded(err)
		}
		if err := r.answer(); err != nil {
			return err
		}
	}
	r.consumer.begin()
	defer r.consumer.end()
	return r.take(r)
}

// answer sends the outcomes that are due, and renews the credit so that it acts as a prefetch does.
func (r *lean10Receiver) answer() error {
	switch prefetch := r.consumer.Prefetch; {
	case prefetch == 0 && r.link.Credit() < unlimitedCredit/2:
		r.link.Grant(unlimitedCredit)
	case prefetch > 0 && r.hasAccepted:
		r.link.Grant(uint32(prefetch - r.consumer.held()))
	}
	r.hasAccepted = false
	return r.flush()
}

// Message implements part of amqp10client.Handler.
func (r *lean10Receiver) Message(m *amqp10client.Message) error {
	var body []byte
	redelivered := true
	sections := amqp10.NewReader(m.Payload)
	for sections.More() {
		kind, value, _ := sections.Next().Described()
		switch kind {
		case amqp10.DescriptorHeader:
			redelivered = !isFirstAcquirer(value)
		case amqp10.DescriptorData:
			body, _ = value.Bytes()
		}
	}
	r.isDelivered = true
	if r.consumer.deliver(body, redelivered) {
		// The session has no other link, so the ids of a batch are consecutive.
		r.link.Accept(m.ID+1-uint32(r.consumer.AckBatch), m.ID)
		r.hasAccepted = true
	}
	return sections.Err()
}

func isFirstAcquirer(header amqp10.Value) bool {
	fields := header.Elements()
	for range 3 { // durable, priority and ttl
		fields.Next()
	}
	isFirst, _ := fields.Next().Bool()
	return isFirst
}

// Outcome implements part of amqp10client.Handler. A receiver gets none.
func (*lean10Receiver) Outcome(uint32, uint32, *amqp10.State) error { return nil }
