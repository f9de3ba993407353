package linking

import (
	"cmp"
	"context"
	"sync"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/amqp/amqpclient"
	"github.com/stowmq/stowmq/internal/broker/mover"
	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/version"
)

// remoteSource is a mover.Source, and the amqpclient.Handler of its channel.
type remoteSource struct {
	end     *remoteEnd
	route   *relayRoute
	wake    store.Waiter
	channel *amqpclient.Channel // nil before Open
	// isStowMQ is set if the broker syncs acks before it answers their commit, and lets a
	// consumer do without a timeout. RabbitMQ does neither.
	isStowMQ bool
	// commits is set if acks are sent in transactions, to learn when they are safe.
	commits bool

	// read belongs to the connection's reading goroutine.
	read []mover.Delivery

	mu          sync.Mutex
	arrivals    arrivals
	isCancelled bool
	// committing counts the acks whose commit is under way, and uncommitted those sent since.
	committing, uncommitted int
}

func newRemoteSource(e *remoteEnd, r *relayRoute) *remoteSource {
	isStowMQ := e.property("product") == version.Product
	return &remoteSource{
		end: e, route: r, arrivals: arrivals{window: remoteWindow{all: r.windows}},
		isStowMQ: isStowMQ, commits: isStowMQ && r.AckMode == links.OnConfirm,
	}
}

func (s *remoteSource) tag() string { return cmp.Or(s.route.Consumer.Tag, "stowmq-link") }

func (s *remoteSource) Open(ctx context.Context, w store.Waiter) (err error) {
	s.wake = w
	s.channel, err = s.end.conn.Open(ctx, s)
	if err == nil && s.commits {
		_, err = s.channel.Call(ctx, &amqp.TxSelect{})
	}
	return atSide(sourceSide, err)
}

// Start sets the prefetch each time, since the answer shows that the broker has finished with
// the last consumer. That one had the same tag, and what was on its way to it must not be mixed in.
func (s *remoteSource) Start(ctx context.Context) error {
	s.mu.Lock()
	s.arrivals.held = 0 // all are settled, and the answers below have to be read
	s.arrivals.resumeReading()
	s.mu.Unlock()
	args := s.route.Consumer.Arguments.Clone()
	// A timeout would count a message that is held towards its queue's delivery limit.
	if _, isSet := args.Get("x-consumer-timeout"); s.isStowMQ && !isSet {
		args.Set("x-consumer-timeout", amqp.Int32(0))
	}
	_, err := s.channel.Call(ctx, &amqp.BasicQos{PrefetchCount: uint16(s.route.Prefetch)})
	if err == nil {
		_, err = s.channel.Call(ctx, &amqp.BasicConsume{Queue: s.route.Queue, ConsumerTag: s.tag(), Arguments: args})
	}
	return atSide(sourceSide, err)
}

func (s *remoteSource) Stop() { s.channel.Send(&amqp.BasicCancel{ConsumerTag: s.tag(), NoWait: true}) }

func (s *remoteSource) Take(into []mover.Delivery, held int) ([]mover.Delivery, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isCancelled {
		return into, errCancelled
	}
	return s.arrivals.take(into, held, s.mustRead()), atSide(sourceSide, s.channel.Err())
}

// mustRead needs mu. A relay sends nothing while a whole prefetch is unsaved, so the answer
// to that commit has to be read however full the window is.
func (s *remoteSource) mustRead() bool { return s.committing+s.uncommitted >= s.route.Prefetch }

func (s *remoteSource) Settle(originals []mover.Delivery, areOldest bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.channel.Write(func(out []byte) []byte {
		if areOldest {
			return amqp.AppendAck(out, s.channel.ID(), originals[len(originals)-1].Tag, true)
		}
		for i := range originals {
			out = amqp.AppendAck(out, s.channel.ID(), originals[i].Tag, false)
		}
		return out
	})
	if s.commits {
		s.uncommitted += len(originals)
		s.commitIfDue()
	}
}

// commitIfDue needs mu.
func (s *remoteSource) commitIfDue() {
	if s.committing == 0 && s.uncommitted > 0 {
		s.channel.Send(&amqp.TxCommit{})
		s.committing, s.uncommitted = s.uncommitted, 0
	}
}

func (s *remoteSource) Unsaved() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.committing + s.uncommitted
}

// finish precedes the close of the connection.
func (s *remoteSource) finish() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.uncommitted > 0 {
		s.channel.Send(&amqp.TxCommit{})
	}
	s.uncommitted = 0
	s.arrivals.finish()
}

func (s *remoteSource) backlog(ctx context.Context) int64 {
	s.mu.Lock()
	isStalled := s.arrivals.resume != nil
	s.mu.Unlock()
	if isStalled {
		return unknownBacklog
	}
	// A call that is given up ends the connection, which may yet have acks to carry.
	status, err := s.end.Do(context.WithoutCancel(ctx), &amqp.QueueDeclare{Queue: s.route.Queue, Passive: true})
	if err != nil {
		return unknownBacklog
	}
	return int64(status.MessageCount)
}

func (*remoteSource) riskedDeliveries(d *mover.Delivery) int64 {
	var p amqp.Properties
	_ = p.Parse(d.Props) // leaves none if it fails
	header, _ := p.Headers().Get("x-delivery-count")
	count, _ := header.Int()
	return count
}

// Content implements part of amqpclient.Handler.
func (s *remoteSource) Content(c *amqpclient.Content) error {
	if c.IsReturn {
		return errUnexpected("basic.return")
	}
	d := mover.Delivery{Route: c.Route, Props: c.Props, Body: c.Body, Redelivered: c.Redelivered, Tag: c.DeliveryTag}
	if uint64(len(c.Body)) < c.Size {
		d.Fault = errTooLarge(c.Size)
	}
	s.read = append(s.read, d)
	return nil
}

// Confirm implements part of amqpclient.Handler.
func (*remoteSource) Confirm(amqp.Settlement) error { return errUnexpected("a confirm") }

// Method implements part of amqpclient.Handler.
func (s *remoteSource) Method(m amqp.Method) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch m.(type) {
	case *amqp.BasicCancel:
		s.isCancelled = true
	case *amqp.TxCommitOk:
		s.committing = 0
		s.commitIfDue()
	default:
		return errUnexpected(m.ID().String())
	}
	s.wake.Wake()
	return nil
}

// EndRead implements part of amqpclient.Handler.
func (s *remoteSource) EndRead() <-chan struct{} {
	if len(s.read) == 0 {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	resume := s.arrivals.add(s.read, s.mustRead())
	clear(s.read)
	s.read = s.read[:0]
	s.wake.Wake()
	return resume
}

// Wake implements part of amqpclient.Handler.
func (s *remoteSource) Wake() { s.wake.Wake() }
