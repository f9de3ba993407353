package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/model/policy"
)

var (
	errFull     = errors.New("the target's queue is at its length limit: make room or raise the limit, and run this again")
	errNoLength = errors.New("the target's queue has a length limit, and no node can tell how full it is: run this again")
	errBrittle  = errors.New("with a delivery limit of 0 and no dead-letter exchange, a killed run would lose the message on its way: use --force")
)

// destination is a queue of the target.
type destination struct {
	queue
	// Bytes is nil while no node serves the queue.
	Bytes    *int64     `json:"message_bytes"`
	Policies amqp.Table `json:"effective_policy_definition"`
}

func (d *destination) options() *policy.QueueOptions {
	return policy.ForQueue(d.Type, d.Arguments, policy.Applied{Definition: d.Policies})
}

// room is what a queue takes before it refuses messages or drops its oldest.
type room struct{ messages, bytes int64 }

func (d *destination) room() room {
	below := func(limit, used int64) int64 {
		if limit == policy.Unset {
			return math.MaxInt64
		}
		return max(limit-used, 0)
	}
	options := d.options()
	return room{below(options.MaxLength, int64(d.Messages)), below(options.MaxBytes, *cmp.Or(d.Bytes, new(int64)))}
}

// findDestination returns an error that says why a queue's messages should stay.
func (m *migration) findDestination(ctx context.Context, q *queue, consumers int) (*destination, error) {
	for _, p := range m.refused {
		if p.Object == q.object() {
			return nil, fmt.Errorf("its definition was refused: %s", p.Reason)
		}
	}
	d := new(destination)
	switch err := m.target.get(ctx, path("queues", q.VHost, q.Name), d); {
	case isMissing(err) && m.DryRun && !m.MessagesOnly:
		d.Type, d.Durable, d.Arguments, d.Bytes = q.Type, q.Durable, q.Arguments, new(int64)
	case isMissing(err):
		return nil, errors.New("the target has no such queue")
	case err != nil:
		return nil, fmt.Errorf("at the target: %w", err)
	}
	switch free := d.room(); {
	case q.Durable && !d.Durable:
		return nil, errors.New("it is durable, and the target's queue is not")
	case free.messages == 0 || free.bytes == 0:
		return nil, errFull
	case d.Bytes == nil && min(free.messages, free.bytes) < math.MaxInt64:
		return nil, errNoLength
	case consumers > 0 && !m.Force:
		return nil, errConsumers
	}
	return d, nil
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
	var d *destination
	d, t.obstacle = m.findDestination(ctx, q, now.Consumers)
	if d == nil {
		return nil
	}
	limit, err := m.findLimit(ctx, q, d.Policies)
	if err != nil {
		return err
	}
	if limit.dropsAtOnce() && !m.Force {
		t.obstacle = errBrittle
		return nil
	}
	count := int(min(int64(now.Messages), d.room().messages))
	if count < now.Messages {
		t.obstacle = errFull
	}
	if expires := d.options().Expires; expires != policy.Unset && t.moved == 0 {
		m.warn("%s expires, with its messages, when it has had no consumer for %v", q.object(), time.Duration(expires)*time.Millisecond)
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
	x := &transfer{migration: m, queue: q, destination: d, tally: t, expected: count, room: d.room(), limit: limit}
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
