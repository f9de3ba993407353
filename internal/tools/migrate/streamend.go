package migrate

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/model/streamread"
)

const (
	// emptySilence is how long RabbitMQ must send nothing of a stream that it counts as empty.
	// Its count may be some seconds old.
	emptySilence = 500 * time.Millisecond
	// maxProbe is how long a stream's end is followed while publishers leave no lull.
	maxProbe = 2 * time.Second
)

var errSilent = errors.New("the stream has messages and sends none")

// streamEnd is a stream at one of the two brokers. Reading it changes nothing.
type streamEnd struct {
	peer   *peer
	name   definitions.Object
	window int
}

// offsets are those from first up to end. RabbitMQ gives some of them to no message.
type offsets struct{ first, end int64 }

func (o offsets) count() int64 { return max(o.end-o.first, 0) }

// kept returns the offsets that the stream has now.
func (s streamEnd) kept(ctx context.Context) (offsets, error) {
	if !s.peer.isStowMQ() {
		return s.probe(ctx)
	}
	var figures struct {
		First *int64 `json:"first_offset"`
		Next  int64  `json:"next_offset"`
	}
	if err := s.peer.get(ctx, path("queues", s.name.VHost, s.name.Name), &figures); err != nil {
		return offsets{}, err
	}
	if figures.First == nil {
		return offsets{}, errors.New("no node serves the stream")
	}
	return offsets{*figures.First, figures.Next}, nil
}

// probe is kept for RabbitMQ, which tells offsets only by delivering messages.
func (s streamEnd) probe(ctx context.Context) (kept offsets, err error) {
	now, err := s.peer.inspect(ctx, s.name.VHost, s.name.Name)
	if err != nil {
		return kept, err
	}
	patience := maxSilence
	if now.Messages == 0 {
		patience = emptySilence
	}
	err = s.subscribe(ctx, "first", &patience, func(_ *amqp091.Delivery, offset int64) (bool, error) {
		kept.first = offset
		return false, nil
	})
	switch {
	case errors.Is(err, errSilent) && now.Messages == 0:
		return kept, nil
	case err != nil:
		return kept, err
	}
	// "last" is the start of the newest batch. Its end shows by a lull, unless publishers leave none.
	// The window is wide enough that no wait for an ack can pass for a lull.
	var began time.Time
	s.window, patience = math.MaxUint16/2, maxSilence
	err = s.subscribe(ctx, "last", &patience, func(_ *amqp091.Delivery, offset int64) (bool, error) {
		if kept.end == 0 {
			began = time.Now()
		}
		kept.end, patience = offset+1, lull
		return time.Since(began) < maxProbe, nil
	})
	if errors.Is(err, errSilent) && kept.end > 0 {
		err = nil
	}
	return kept, err
}

// read passes on the messages that have the wanted offsets. The stream must have one at or after the last of those.
func (s streamEnd) read(ctx context.Context, wanted offsets, each func(d *amqp091.Delivery, offset int64) error) error {
	if wanted.count() == 0 {
		return nil
	}
	return s.subscribe(ctx, wanted.first, new(maxSilence), func(d *amqp091.Delivery, offset int64) (bool, error) {
		if offset >= wanted.end {
			return false, nil
		}
		return offset+1 < wanted.end, each(d, offset)
	})
}

// message returns nil if none has that offset.
func (s streamEnd) message(ctx context.Context, offset int64) (found *amqp091.Delivery, err error) {
	err = s.read(ctx, offsets{offset, offset + 1}, func(d *amqp091.Delivery, _ int64) error {
		found = d
		return nil
	})
	return found, err
}

// subscribe passes on messages for as long as each wants more. It returns errSilent
// if it has waited for one in vain, for the time that patience then had.
func (s streamEnd) subscribe(ctx context.Context, start any, patience *time.Duration, each func(*amqp091.Delivery, int64) (bool, error)) error {
	ch, err := s.peer.openChannel(ctx, s.name.VHost)
	if err != nil {
		return err
	}
	defer hangUp(ch)
	if err := ch.Qos(min(2*s.window, math.MaxUint16), 0, false); err != nil {
		return err
	}
	deliveries, err := ch.Consume(s.name.Name, ownPrefix+"stream", false, false, false, false, amqp091.Table{streamread.OffsetHeader: start})
	if err != nil {
		return err
	}
	silence := time.NewTimer(*patience)
	defer silence.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-silence.C:
			return errSilent
		case d, open := <-deliveries:
			offset, hasOffset := d.Headers[streamread.OffsetHeader].(int64)
			switch {
			case !open:
				return errors.New("the stream was deleted, or the connection lost")
			case !hasOffset:
				return fmt.Errorf("a delivery has no %s, so this is no longer a stream", streamread.OffsetHeader)
			}
			wantsMore, err := each(&d, offset)
			if err == nil && wantsMore && d.DeliveryTag%uint64(s.window) == 0 {
				err = d.Ack(true) // which only makes room for more
			}
			if err != nil || !wantsMore {
				return err
			}
			silence.Reset(*patience)
		}
	}
}
