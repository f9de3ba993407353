package migrate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/model/policy"
)

// transfer passes what a feed has of one queue to the target, in order. A message is
// unsent, then pending, and is acked at the source once the target has it and all before it.
type transfer struct {
	*migration
	queue       *queue
	destination *destination
	feed        feed
	out         *publisher
	room        room
	limit       deliveryLimit
	// refusesExpiration stops at a message that would expire only at the target.
	refusesExpiration bool
	// hold is called when the target does not take the oldest message, with the number of
	// earlier failures in a row. It returns nil after a pause, or an error that ends the transfer.
	hold func(ctx context.Context, cause error, failures int) error
	// settled, unless nil, follows each ack.
	settled func()

	// Both are oldest first, and all that are pending are older than those that are unsent.
	pending []pending
	unsent  []*amqp091.Delivery
	// window is what the feed was last told.
	window int
	// widenedAt is when that last changed, which takes a new consumer.
	widenedAt   time.Time
	taken, done int
	failures    int
}

type pending struct {
	*amqp091.Delivery
	confirm *amqp091.DeferredConfirmation
}

func (m *migration) newTransfer(q *queue, cleared *clearance) *transfer {
	return &transfer{
		migration: m, queue: q, destination: cleared.destination, out: &publisher{migration: m, queue: q.object()},
		limit: cleared.limit, refusesExpiration: cleared.refusesExpiration,
	}
}

// run ends with the feed. The caller then closes the feed's channel, which hands back what is left.
func (x *transfer) run(ctx context.Context) error {
	defer x.out.close(context.WithoutCancel(ctx))
	err := x.pump(ctx)
	// Whatever has gone wrong, what the target has confirmed need not come again.
	for len(x.pending) > 0 && x.out.await(x.pending[0].confirm) == nil {
		if ackErr := x.ack(1); ackErr != nil {
			break
		}
	}
	if err != nil && x.taken > x.done {
		x.handBack(context.WithoutCancel(ctx), x.queue, &x.limit)
	}
	return err
}

func (x *transfer) pump(ctx context.Context) (err error) {
	for hasMore := true; err == nil; {
		window := x.Window
		if x.limit.takesSingly() {
			window = 1
		}
		switch {
		// After a failure the oldest goes alone, so that none passes it and no more are repeated.
		case len(x.unsent) > 0 && (x.failures == 0 || len(x.pending) == 0):
			err = x.send(ctx)
		case len(x.unsent) == 0 && hasMore && len(x.pending) < window:
			err = x.take(ctx, window)
			if err == io.EOF { //nolint:errorlint // A lost connection may wrap one.
				hasMore, err = false, nil
			}
		case len(x.pending) > 0:
			err = x.settle(ctx)
		default:
			return nil
		}
	}
	return err
}

// take waits for the next message, or else settles the oldest that is pending.
func (x *transfer) take(ctx context.Context, window int) error {
	var confirmed <-chan struct{}
	if len(x.pending) > 0 {
		confirmed = x.pending[0].confirm.Done()
		// A window widens only once the target has the message that fills it.
		// Handed back with another consumer's, that could lose its place.
		if window != x.window && x.out.await(x.pending[0].confirm) != nil {
			return x.settle(ctx)
		}
	}
	if x.window != 0 && x.window != window {
		x.widenedAt = time.Now()
	}
	x.window = window
	d, err := x.feed.next(ctx, window, confirmed)
	switch {
	case err == io.EOF: //nolint:errorlint // As above.
		return err
	case err != nil:
		return fmt.Errorf("at the source: %w", err)
	case d == nil:
		return x.settle(ctx)
	}
	x.limit.note(d)
	// One ack covers all earlier tags, so none of them may have gone unseen.
	x.taken++
	if d.DeliveryTag != uint64(x.taken) {
		return fmt.Errorf("the source sent delivery %d in place of %d", d.DeliveryTag, x.taken)
	}
	if x.Persistent {
		d.DeliveryMode = amqp091.Persistent
	}
	x.unsent = append(x.unsent, d)
	return nil
}

// send publishes the oldest that is unsent, or gets nearer to that.
func (x *transfer) send(ctx context.Context) error {
	d := x.unsent[0]
	confirm, err := x.publish(context.WithoutCancel(ctx), d)
	switch {
	case err == nil:
		x.unsent[0] = nil
		x.pending, x.unsent = append(x.pending, pending{d, confirm}), x.unsent[1:]
		return nil
	case len(x.pending) > 0:
		return x.settle(ctx)
	}
	return x.fail(ctx, err)
}

func (x *transfer) publish(ctx context.Context, d *amqp091.Delivery) (*amqp091.DeferredConfirmation, error) {
	if x.refusesExpiration && d.Expiration != "" {
		return nil, errExpiration
	}
	if err := x.findRoom(ctx, len(d.Body)); err != nil {
		return nil, err
	}
	confirm, err := x.out.publish(ctx, d)
	if err == nil {
		x.room.use(len(d.Body))
	}
	return confirm, err
}

// findRoom keeps a message from being refused, which would let the next one pass it, and
// from pushing an older one out. The target's figures count only while nothing is pending.
func (x *transfer) findRoom(ctx context.Context, size int) error {
	isRecent := time.Since(x.room.measured) < roomLife
	switch {
	case !x.destination.isLimited(), x.room.fits(size) && isRecent:
		return nil
	case len(x.pending) > 0:
		return errFull
	}
	switch room, err := x.target.measureRoom(ctx, x.destination); {
	case errors.Is(err, errNoLength) && x.room.fits(size):
		x.room.measured = time.Now() // the last count stands, less what has been sent since
	case err != nil:
		return err
	default:
		x.room = room
	}
	if !x.room.fits(size) {
		return errFull
	}
	return nil
}

// settle waits for the oldest pending message's answer. If that is a refusal, all behind
// it are to be sent again too, so that their last copies are in order.
func (x *transfer) settle(ctx context.Context) error {
	refusal := x.out.await(x.pending[0].confirm)
	if refusal == nil {
		n := 1
		for n < len(x.pending) && x.out.hasStored(x.pending[n].confirm) {
			n++
		}
		return x.ack(n)
	}
	refused := make([]*amqp091.Delivery, len(x.pending))
	for i, p := range x.pending {
		refused[i] = p.Delivery
	}
	x.pending, x.unsent, x.room = nil, slices.Concat(refused, x.unsent), room{}
	return x.fail(ctx, refusal)
}

// fail is called while nothing is pending.
func (x *transfer) fail(ctx context.Context, cause error) error {
	if !errors.Is(cause, errRefused) && !errors.Is(cause, errFull) && !errors.Is(cause, errNoLength) {
		x.out.reset()
	}
	x.failures++
	return x.hold(ctx, cause, x.failures-1)
}

// ack settles the oldest n that are pending.
func (x *transfer) ack(n int) error {
	x.limit.lastChance, x.failures = nil, 0
	if err := x.pending[n-1].Ack(true); err != nil {
		x.pending = nil
		return fmt.Errorf("at the source: %w", err)
	}
	for _, p := range x.pending[:n] {
		if p.DeliveryMode != amqp091.Persistent && x.destination.Durable && x.destination.Type == policy.Classic {
			x.transient.Add(1)
		}
	}
	clear(x.pending[:n])
	x.pending, x.done = x.pending[n:], x.done+n
	x.total.Add(int64(n))
	x.lastAck.Store(int64(time.Since(x.started)))
	if x.settled != nil {
		x.settled()
	}
	return nil
}
