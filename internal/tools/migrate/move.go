package migrate

import (
	"context"
	"errors"
	"fmt"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/model/definitions"
)

const (
	progressInterval = 2 * time.Second
	// maxResends is how often in a row a refused message is offered again. That
	// rides out a change of leader without handing it back to the source.
	maxResends  = 2
	resendPause = 500 * time.Millisecond
)

var (
	errNoQueue    = errors.New("the target has no such queue")
	errExpiration = errors.New("one has an expiration, which the source ignores and the target would not: use --force")
	errZeroLimit  = errors.New("with a delivery limit of 0 and no dead-letter exchange, a killed run would lose the message on its way: use --force")
)

// destination is a queue of the target. It does not change.
type destination struct {
	*queue
	layout *queueLayout
}

func newDestination(l *queueLayout) *destination { return &destination{l.treatments[0].queue, l} }

func (d *destination) treatment() *treatment { return d.layout.treatments[0] }

// clearance is what the definitions of both brokers say about moving a queue's messages.
type clearance struct {
	destination       *destination
	limit             deliveryLimit
	refusesExpiration bool
}

// surveyedDestination returns a queue as the survey has it.
func (m *migration) surveyedDestination(c *comparison, name definitions.Object) (*destination, error) {
	for _, p := range m.refused {
		if p.Object == name {
			return nil, fmt.Errorf("its definition was refused: %s", p.Reason)
		}
	}
	if c.now.queues[name] == nil {
		return nil, errNoQueue
	}
	return newDestination(c.now.queues[name]), nil
}

// findDestination also asks a StowMQ, since a queue's settings may have changed since the survey.
func (m *migration) findDestination(ctx context.Context, c *comparison, name definitions.Object) (*destination, error) {
	d, err := m.surveyedDestination(c, name)
	if err != nil || m.foreseen != nil || !m.target.isStowMQ() {
		return d, err
	}
	q := new(queue)
	switch err := m.target.get(ctx, path("queues", name.VHost, name.Name), q); {
	case isMissing(err):
		return nil, errNoQueue
	case err != nil:
		return nil, fmt.Errorf("at the target: %w", err)
	}
	return newDestination(describeOwn(q)), nil
}

// clearQueue returns an error that says why a queue's messages should stay. hasBacklog is
// false if they are known to be younger than the run.
func (m *migration) clearQueue(ctx context.Context, c *comparison, d *destination, hasBacklog bool) (*clearance, error) {
	if err := m.judge(ctx, c, d, hasBacklog); err != nil {
		return nil, err
	}
	limit := findLimit(c.was, d.object())
	if limit.dropsAtOnce() && !m.Force {
		return nil, errZeroLimit
	}
	return &clearance{d, limit, c.was.queues[d.object()].treatments[0].ignoresExpiration && !m.Force}, nil
}

// foreseeRoom is measureRoom for a dry run, which has no AMQP at the target, and maybe no queue there.
func (m *migration) foreseeRoom(ctx context.Context, d *destination) (room, error) {
	if !d.isLimited() {
		return d.roomBeside(0, nil)
	}
	switch messages, bytes, err := m.target.askFill(ctx, d); {
	case isMissing(err), err == nil && bytes == nil && !m.target.isStowMQ():
		return d.roomBeside(messages, new(int64))
	case err != nil:
		return room{}, fmt.Errorf("at the target: %w", err)
	default:
		return d.roomBeside(messages, bytes)
	}
}

// prepareMove returns an obstacle, or the terms on which a queue's messages may move now.
func (m *migration) prepareMove(ctx context.Context, c *comparison, name definitions.Object, consumers int) (*clearance, room, error) {
	d, err := m.findDestination(ctx, c, name)
	if err != nil {
		return nil, room{}, err
	}
	cleared, err := m.clearQueue(ctx, c, d, true)
	if err != nil {
		return nil, room{}, err
	}
	measure := m.target.measureRoom
	if m.DryRun {
		measure = m.foreseeRoom
	}
	free, err := measure(ctx, d)
	switch {
	case err != nil:
	case free.messages == 0 || free.bytes == 0:
		err = errFull
	case consumers > 0 && !m.Force:
		err = errConsumers
	}
	return cleared, free, err
}

// moveQueue moves the messages that a queue has now, as far as the target has room.
func (m *migration) moveQueue(ctx context.Context, q *queue, now amqp091.Queue, ch *amqp091.Channel) error {
	result := m.resultOf(q)
	if result.failure != nil {
		return nil //nolint:nilerr // An earlier round has noted it.
	}
	result.obstacle = nil
	if now.Messages == 0 {
		return nil
	}
	c, err := m.survey(ctx)
	if err != nil {
		return err
	}
	cleared, free, obstacle := m.prepareMove(ctx, c, q.object(), now.Consumers)
	if obstacle != nil {
		result.obstacle = obstacle
		return nil //nolint:nilerr // It is no failure: the next round tries again.
	}
	count := int(min(int64(now.Messages), free.messages))
	if count < now.Messages {
		result.obstacle = errFull
	}
	if m.DryRun {
		result.foreseen = count
		m.total.Add(int64(count))
		m.say("Would move %d message(s) of %s", count, q.object())
		return nil
	}
	if err := m.leases.take(ctx, cleared.destination); err != nil {
		return err
	}
	x := m.newTransfer(q, cleared)
	x.room, x.hold, x.settled = free, holdBriefly, m.progressOf(x, count)
	// A consumer's end would delete an auto-delete queue with all that is left in
	// it, and a consumer is sent more than there is room for.
	if q.AutoDelete || count < now.Messages {
		x.feed = &poller{ch: ch, queue: q.Name, remaining: count}
	} else {
		x.feed = &subscription{ch: ch, queue: q.Name, remaining: count}
	}
	// A target that cannot be reached should cost no message a delivery.
	if err := x.out.open(ctx); err != nil {
		x.out.close(ctx)
		return err
	}
	err = x.run(ctx)
	if x.done > 0 {
		m.say("Moved %d message(s) of %s", x.done, q.object())
	}
	return err
}

func holdBriefly(_ context.Context, cause error, failures int) error {
	if failures == maxResends || !errors.Is(cause, errRefused) {
		return cause
	}
	time.Sleep(resendPause)
	return nil
}

// progressOf returns a function that tells now and then how far a transfer is.
func (m *migration) progressOf(x *transfer, expected int) func() {
	told := time.Now()
	return func() {
		if time.Since(told) >= progressInterval {
			told = time.Now()
			m.progress("%s: %d of %d (%d%%)", x.queue.object(), x.done, expected, min(100*x.done/expected, 100))
		}
	}
}
