package migrate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/model/policy"
)

const (
	progressInterval = 2 * time.Second
	// maxResends is how often in a row refused messages are offered again. That
	// rides out a change of leader without handing them back to the source.
	maxResends  = 2
	resendPause = 500 * time.Millisecond
)

// transfer is one pass over one queue.
type transfer struct {
	*migration
	queue       *queue
	destination *destination
	tally       *queueResult
	feed        feed
	room        room
	limit       deliveryLimit
	// refusesExpiration stops at a message that would expire only at the target.
	refusesExpiration bool

	out         *amqp091.Channel
	closed      chan *amqp091.Error
	closeReason *amqp091.Error
	// pending are published and not yet acked at the source, oldest first.
	pending        []pending
	lastTag        uint64
	done, expected int
	reported       time.Time
}

type pending struct {
	*amqp091.Delivery
	confirm *amqp091.DeferredConfirmation
}

func (x *transfer) run(ctx context.Context, target *amqp091.Connection) (err error) {
	x.out, err = target.Channel()
	if err == nil {
		x.closed = x.out.NotifyClose(make(chan *amqp091.Error, 1))
		err = x.out.Confirm(false)
	}
	if err != nil {
		return fmt.Errorf("at the target: %w", err)
	}
	go x.reportAlarms(target.NotifyBlocked(make(chan amqp091.Blocking, 1)))
	x.reported = time.Now()
	err = x.pump(ctx)
	// Whatever has gone wrong, what the target has confirmed need not come again.
	for len(x.pending) > 0 {
		if settleErr := x.settle(); settleErr != nil {
			return settleErr
		}
	}
	return err
}

func (x *transfer) reportAlarms(alarms <-chan amqp091.Blocking) {
	for alarm := range alarms {
		if alarm.Active {
			printLine(x.Progress, "Waiting, because the target is %s", alarm.Reason)
		}
	}
}

func (x *transfer) pump(ctx context.Context) error {
	for {
		window := x.Window
		if x.limit.takesSingly() {
			window = 1
		}
		if len(x.pending) < window {
			var confirmed <-chan struct{}
			if len(x.pending) > 0 {
				confirmed = x.pending[0].confirm.Done()
			}
			d, err := x.feed.next(ctx, window, confirmed)
			switch {
			case errors.Is(err, io.EOF):
				return nil
			case err != nil:
				return fmt.Errorf("at the source: %w", err)
			case d != nil:
				// A window widens only once the target has the message that fills it.
				// Handed back with another consumer's, that could lose its place.
				err = x.publish(d)
				if err == nil && window < x.Window {
					err = x.awaitOldest()
				}
				if err != nil {
					return err
				}
				continue
			}
		}
		if err := x.settle(); err != nil {
			return err
		}
	}
}

func (x *transfer) publish(d *amqp091.Delivery) error {
	x.limit.note(d)
	// One ack covers all earlier tags, so none of them may have gone unseen.
	x.lastTag++
	if d.DeliveryTag != x.lastTag {
		return fmt.Errorf("the source sent delivery %d in place of %d", d.DeliveryTag, x.lastTag)
	}
	if x.refusesExpiration && d.Expiration != "" {
		return errExpiration
	}
	if x.Persistent {
		d.DeliveryMode = amqp091.Persistent
	}
	return x.send(d)
}

func (x *transfer) send(d *amqp091.Delivery) error {
	x.room.messages--
	x.room.bytes -= int64(len(d.Body))
	if x.room.messages < 0 || x.room.bytes < 0 {
		return errFull
	}
	confirm, err := x.out.PublishWithDeferredConfirm(d.Exchange, d.RoutingKey, false, false, republished(d))
	if err != nil {
		return x.targetFault(err)
	}
	x.pending = append(x.pending, pending{d, confirm})
	return nil
}

func republished(d *amqp091.Delivery) amqp091.Publishing {
	if d.Redelivered {
		// The source adds these as it delivers, and the target counts afresh.
		delete(d.Headers, deliveryCountHeader)
		delete(d.Headers, "x-acquired-count")
	}
	return amqp091.Publishing{
		Headers: d.Headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: d.DeliveryMode,
		Priority: d.Priority, CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: d.Expiration,
		MessageId: d.MessageId, Timestamp: d.Timestamp, Type: d.Type, UserId: d.UserId, AppId: d.AppId, Body: d.Body,
	}
}

// awaitOldest waits until the oldest pending message is confirmed. If it is
// refused, all behind it are sent again too, so that their last copies are in order.
// After a failure nothing is pending.
func (x *transfer) awaitOldest() error {
	for resends := 0; !x.pending[0].confirm.Wait(); resends++ {
		if resends == maxResends || x.out.IsClosed() {
			x.pending = nil
			return x.targetFault(errors.New("it refused a message, because the queue is full or no node serves it"))
		}
		time.Sleep(resendPause)
		refused := x.pending
		x.pending = nil
		for _, p := range refused {
			if err := x.send(p.Delivery); err != nil {
				x.pending = nil
				return err
			}
		}
	}
	return nil
}

// settle acks at the source up to the first message that has no confirm, and at
// least one. After a failure nothing is pending, and the rest is handed back.
func (x *transfer) settle() error {
	if err := x.awaitOldest(); err != nil {
		return err
	}
	x.limit.lastChance = nil
	n, storesAll := 0, x.destination.Type == policy.Quorum
	for ; n < len(x.pending) && x.pending[n].confirm.Acked(); n++ {
		if x.pending[n].DeliveryMode != amqp091.Persistent && x.destination.Durable && !storesAll {
			x.tally.transient++
		}
	}
	if err := x.pending[n-1].Ack(true); err != nil {
		x.pending = nil
		return fmt.Errorf("at the source: %w", err)
	}
	clear(x.pending[:n])
	x.pending, x.done, x.tally.moved, x.lastAck = x.pending[n:], x.done+n, x.tally.moved+n, time.Now()
	if x.lastAck.Sub(x.reported) >= progressInterval {
		x.reported = x.lastAck
		printLine(x.Progress, "%s: %d of %d (%d%%)", x.queue.object(), x.done, x.expected, min(100*x.done/x.expected, 100))
	}
	return nil
}

// targetFault prefers the reason for which the target has closed the channel.
func (x *transfer) targetFault(err error) error {
	if x.out.IsClosed() && x.closeReason == nil {
		x.closeReason = <-x.closed
	}
	if x.closeReason != nil {
		err = x.closeReason
	}
	return fmt.Errorf("at the target: %w", err)
}
