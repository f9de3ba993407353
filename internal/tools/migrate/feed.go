package migrate

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strconv"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"
)

const (
	// lull is the silence after which the source is asked whether it has more.
	lull = 200 * time.Millisecond
	// maxSilence is how long it may then have messages and send none.
	maxSilence = 30 * time.Second
)

// feed is a queue's messages, in order and unacked. It ends without having taken
// any that it has not passed on, since handing one back counts as a failed delivery.
type feed interface {
	// next returns io.EOF after the last message, which comes early if ctx ends.
	// It may return nil once other is closed, since the caller has other work then.
	// window is how many the caller takes without an ack. It may change only while
	// that many are unacked.
	next(ctx context.Context, window int, other <-chan struct{}) (*amqp091.Delivery, error)
	// unread counts those that have arrived, and that next has yet to return.
	unread() int
}

// poller takes a number of messages one by one.
type poller struct {
	ch        *amqp091.Channel
	queue     string
	remaining int
}

func (p *poller) next(ctx context.Context, _ int, other <-chan struct{}) (*amqp091.Delivery, error) {
	if p.remaining == 0 || ctx.Err() != nil {
		return nil, io.EOF
	}
	select {
	case <-other:
		return nil, nil //nolint:nilnil // The caller comes again.
	default:
	}
	p.remaining--
	d, found, err := p.ch.Get(p.queue, false)
	if err != nil || !found {
		return nil, cmp.Or(err, io.EOF)
	}
	return &d, nil
}

func (*poller) unread() int { return 0 }

// subscription takes a number of messages, and up to a window more if they have come since.
type subscription struct {
	ch        *amqp091.Channel
	queue     string
	remaining int
	arguments amqp091.Table

	window     int // 0 before the start
	deliveries chan *amqp091.Delivery
	cancelled  bool
}

func (s *subscription) next(ctx context.Context, window int, other <-chan struct{}) (*amqp091.Delivery, error) {
	if err := s.subscribe(window); err != nil {
		return nil, err
	}
	for began := time.Now(); ; {
		if s.remaining <= 0 || ctx.Err() != nil {
			if err := s.cancel(); err != nil {
				return nil, err
			}
		}
		select {
		case d, open := <-s.deliveries:
			return s.pass(d, open)
		case <-other:
			return nil, nil //nolint:nilnil // The caller comes again.
		case <-time.After(lull):
		}
		if other != nil {
			continue // the source may be waiting for acks
		}
		switch now, err := inspect(s.ch, s.queue); {
		case err != nil:
			return nil, err
		case now.Messages == 0: // the rest has expired, or gone to another consumer
			s.remaining = 0
		case time.Since(began) > maxSilence:
			return nil, errors.New("it has messages and sends none, as when another consumer is the single active one")
		}
	}
}

// cancel lets the deliveries that are on their way arrive, and then ends.
func (s *subscription) cancel() error {
	if s.cancelled {
		return nil
	}
	s.cancelled = true
	return s.ch.Cancel(s.tag(), false)
}

func (s *subscription) tag() string { return ownPrefix + strconv.Itoa(s.window) }

// subscribe makes a new consumer for a new window, since a prefetch cannot be changed.
func (s *subscription) subscribe(window int) error {
	if s.cancelled || s.window == window {
		return nil
	}
	if s.window > 0 { // it is full, so nothing is on its way
		if err := s.ch.Cancel(s.tag(), false); err != nil {
			return err
		}
	}
	s.window = window
	if err := s.ch.Qos(window, 0, false); err != nil {
		return err
	}
	arrivals, err := s.ch.Consume(s.queue, s.tag(), false, false, false, false, s.arguments)
	if err != nil {
		return err
	}
	// The client's own buffer cannot be counted. This one has room for the whole prefetch.
	s.deliveries = make(chan *amqp091.Delivery, window)
	go func(buffer chan<- *amqp091.Delivery) {
		defer close(buffer)
		for d := range arrivals {
			buffer <- &d
		}
	}(s.deliveries)
	return nil
}

func (s *subscription) unread() int { return len(s.deliveries) }

func (s *subscription) pass(d *amqp091.Delivery, open bool) (*amqp091.Delivery, error) {
	switch {
	case s.ch.IsClosed(): // what is unread has been handed back
	case open:
		s.remaining--
		return d, nil
	case s.cancelled:
		return nil, io.EOF
	}
	return nil, errors.New("the queue was deleted, or the connection lost")
}

// tail is a subscription that takes all that comes, for as long as it is told to at each tick.
type tail struct {
	subscription
	ticks  <-chan time.Time
	goesOn func() (bool, error)
}

func (t *tail) next(ctx context.Context, window int, other <-chan struct{}) (*amqp091.Delivery, error) {
	err := t.subscribe(window)
	for err == nil {
		stopped := ctx.Done()
		if t.cancelled {
			stopped = nil
		}
		select {
		case d, open := <-t.deliveries:
			return t.pass(d, open)
		case <-other:
			return nil, nil //nolint:nilnil // The caller comes again.
		case <-stopped:
			err = t.cancel()
		case <-t.ticks:
			var goesOn bool
			goesOn, err = t.goesOn()
			if err == nil && !goesOn {
				err = t.cancel()
			}
		}
	}
	return nil, err
}
