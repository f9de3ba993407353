package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/model/policy"
)

var (
	errFull       = errors.New("the target's queue is at its length limit: make room or raise the limit, and run this again")
	errNoLength   = errors.New("the target's queue has a length limit, and no node can tell how full it is: run this again")
	errExpiration = errors.New("one has an expiration, which the source ignores and the target would not: use --force")
	errBrittle    = errors.New("with a delivery limit of 0 and no dead-letter exchange, a killed run would lose the message on its way: use --force")
)

// destination is a queue of the target.
type destination struct {
	queue
	layout *queueLayout
}

func (d *destination) treatment() *treatment { return d.layout.treatments[0] }

// room is what a queue takes before it refuses messages or drops its oldest.
type room struct{ messages, bytes int64 }

func (d *destination) room() room {
	below := func(limit, used int64) int64 {
		if limit == policy.Unset {
			return math.MaxInt64
		}
		return max(limit-used, 0)
	}
	options := d.treatment()
	return room{below(options.MaxLength, int64(d.Messages)), below(options.MaxBytes, *cmp.Or(d.Bytes, new(int64)))}
}

// findDestination asks the target, since a queue's settings may have changed since the import.
func (m *migration) findDestination(ctx context.Context, name definitions.Object) (*destination, error) {
	for _, p := range m.refused {
		if p.Object == name {
			return nil, fmt.Errorf("its definition was refused: %s", p.Reason)
		}
	}
	d := new(destination)
	err := m.target.get(ctx, path("queues", name.VHost, name.Name), &d.queue)
	d.layout = describeOwn(&d.queue)
	if m.foreseen != nil && m.foreseen.queues[name] != nil {
		d.layout = m.foreseen.queues[name]
		if isMissing(err) {
			d.queue, err = *d.treatment().queue, nil
			d.Bytes = new(int64)
		}
	}
	switch {
	case isMissing(err):
		return nil, errors.New("the target has no such queue")
	case err != nil:
		return nil, fmt.Errorf("at the target: %w", err)
	}
	return d, nil
}

// findObstacle returns an error that says why a queue's messages should stay.
func (m *migration) findObstacle(ctx context.Context, c *comparison, d *destination, consumers int) error {
	if err := m.judge(ctx, c, d); err != nil {
		return err
	}
	switch free, limit := d.room(), findLimit(c.was, d.object()); {
	case free.messages == 0 || free.bytes == 0:
		return errFull
	case d.Bytes == nil && min(free.messages, free.bytes) < math.MaxInt64:
		return errNoLength
	case consumers > 0 && !m.Force:
		return errConsumers
	case limit.dropsAtOnce() && !m.Force:
		return errBrittle
	}
	return nil
}

// moveQueue moves the messages that a queue has now, as far as the target has room.
func (m *migration) moveQueue(ctx context.Context, q *queue, now amqp091.Queue, ch *amqp091.Channel) error {
	t := m.resultOf(q)
	if t.failure != nil {
		return nil
	}
	t.obstacle = nil
	if now.Messages == 0 {
		return nil
	}
	c, err := m.survey(ctx)
	if err != nil {
		return err
	}
	var d *destination
	d, t.obstacle = m.findDestination(ctx, q.object())
	if t.obstacle == nil {
		t.obstacle = m.findObstacle(ctx, c, d, now.Consumers)
	}
	if t.obstacle != nil {
		return nil // it is no failure: the next round tries again
	}
	count := int(min(int64(now.Messages), d.room().messages))
	if count < now.Messages {
		t.obstacle = errFull
	}
	if m.DryRun {
		t.moved = count
		m.say("Would move %d message(s) of %s", count, q.object())
		return nil
	}
	conn, err := m.dialQueue(ctx, q.VHost, q.Name)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	if expires := d.treatment().Expires; expires != policy.Unset {
		if err := m.leases.take(q.object(), time.Duration(expires)*time.Millisecond); err != nil {
			return err
		}
	}
	x := &transfer{
		migration: m, queue: q, destination: d, tally: t, expected: count, room: d.room(), limit: findLimit(c.was, q.object()),
		refusesExpiration: c.was.queues[q.object()].treatments[0].ignoresExpiration && !m.Force,
	}
	// A consumer's end would delete an auto-delete queue with all that is left in
	// it, and a consumer is sent more than there is room for.
	if q.AutoDelete || count < now.Messages {
		x.feed = &poller{ch: ch, queue: q.Name, remaining: count}
	} else {
		x.feed = &subscription{ch: ch, queue: q.Name, remaining: count}
	}
	err = x.run(ctx, conn)
	if x.done > 0 {
		m.say("Moved %d message(s) of %s", x.done, q.object())
	}
	if err != nil && x.lastTag > uint64(x.done) {
		m.handBack(q, &x.limit)
	}
	return err
}
