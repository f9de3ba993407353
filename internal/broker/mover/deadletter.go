package mover

import (
	"slices"
	"time"

	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/broker/routing"
	"github.com/stowmq/stowmq/internal/codec"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/lazyqueue"
)

// deadLetters is the job of passing a queue's dead letters to its dead-letter exchange.
type deadLetters struct {
	pool   *Pool
	source *queue.Server
	table  *routing.Table
}

func (j *deadLetters) Next() []original { return j.source.Core().TakeDeadLetters() }

func (j *deadLetters) Copy(item original, stored *codec.Message) messageCopy {
	var m message.Message
	m.Load(stored)
	return deadLetterOf(j.source.Queue(), item, &m)
}

func deadLetterOf(q *queue.Queue, item original, m *message.Message) messageCopy {
	options := q.Options()
	dead, visited := m.DeadLetter(message.Death{
		Queue:    q.Definition().Name,
		Reason:   item.Reason.String(),
		ByClient: item.Reason == lazyqueue.Rejected || item.Reason == lazyqueue.DeliveryLimit,
		Time:     time.Now(),
		Exchange: options.DeadLetterExchange,
		Key:      options.DeadLetterKey,
		HasKey:   options.HasDeadLetterKey,
	})
	return messageCopy{original: item, Message: dead, visited: visited, noRoute: queue.DeadLetterUnroutable}
}

func (j *deadLetters) Route(b *queue.Batch, c *messageCopy, r *routing.Route) ([]*queue.Queue, *routing.Table) {
	if !j.source.Queue().Options().DeadLetter { // its policy has changed since
		return nil, nil
	}
	return routeDeadLetter(b, j.table, c, r), j.table
}

func routeDeadLetter(b *queue.Batch, table *routing.Table, c *messageCopy, r *routing.Route) []*queue.Queue {
	table.Find(b, c.Message, r)
	targets := slices.DeleteFunc(slices.Clone(r.Queues), func(q *queue.Queue) bool {
		return slices.Contains(c.visited, q.Definition().Name)
	})
	switch {
	case !r.Found:
		c.noRoute = queue.NoDeadLetterExchange
	case len(targets) == 0 && len(r.Queues) > 0:
		c.noRoute = queue.DeadLetterCycle
	}
	return targets
}

func (j *deadLetters) isAtLeastOnce() bool {
	return j.source.Queue().Strategy() == queue.AtLeastOnce
}

func (j *deadLetters) Limit() queue.Limit {
	if j.isAtLeastOnce() {
		return queue.Postpone
	}
	return queue.Refuse
}

func (j *deadLetters) Decide(result queue.Result) decision {
	if result == queue.Unknown || result != queue.Stored && j.isAtLeastOnce() {
		return retryLater
	}
	return settleOriginal
}

func (j *deadLetters) Hold(b *store.Batch, items []original, target *queue.Queue) {
	j.source.Core().HoldDeadLetters(b, items)
	j.pool.warnHeld.Do(func() {
		q := j.source.Queue()
		log := j.pool.Logger.With("vhost", q.Definition().VHost, "queue", q.Definition().Name, "dead_letter_exchange", q.Options().DeadLetterExchange)
		if target == nil {
			log.Warn("Dead letters are held until their exchange routes them to a queue")
		} else {
			log.Warn("Dead letters are held for a queue that is full or cannot be reached", "target", target.Definition().Name)
		}
	})
}

func (j *deadLetters) End(b *store.Batch, c *messageCopy, result queue.Result) {
	j.pool.countDeadLetter(j.source.Queue(), c, result)
	if result == queue.Stored {
		j.source.Core().EndDeadLetter(b, c.original)
	} else {
		j.source.Core().DropDeadLetter(b, c.original)
	}
}

func (j *deadLetters) Skip(b *store.Batch, item original, _ error) {
	j.source.Core().EndDeadLetter(b, original{Ref: item.Ref, Reason: lazyqueue.Unreadable})
}

func (p *Pool) countDeadLetter(q *queue.Queue, c *messageCopy, result queue.Result) {
	q.CountDeaths(c.Reason, 1)
	switch counters, options := p.Host.Counters, q.Options(); {
	case result == queue.Stored:
		counters.DeadLetter(c.Reason)
	case result == queue.Refused:
		counters.Drop(queue.DeadLetterRefused, 1)
	case !options.DeadLetter:
		counters.Died(c.Reason, 1)
	default:
		counters.Drop(c.noRoute, 1)
		if c.noRoute == queue.NoDeadLetterExchange {
			p.warnDropped.Do(func() {
				p.Logger.Warn("Dead-letter exchange does not exist, so messages are dropped",
					"vhost", q.Definition().VHost, "queue", q.Definition().Name, "dead_letter_exchange", options.DeadLetterExchange)
			})
		}
	}
}

// DeadLetterRefused adds to b the dead letter of a message that q has no room for.
// That has no original in q, so nothing can hold it.
func (p *Pool) DeadLetterRefused(b *queue.Batch, table *routing.Table, q *queue.Queue, m *message.Message) {
	var route routing.Route
	c := deadLetterOf(q, original{Reason: lazyqueue.Overflowed}, m)
	targets, result := routeDeadLetter(b, table, &c, &route), queue.Unroutable
	if full := b.Enqueue(c.Message, targets, queue.Refuse); len(full) > 0 {
		result = queue.Refused
	} else if len(targets) > 0 {
		result = queue.Stored
	}
	table.Passed(b, c.Message, &route)
	p.countDeadLetter(q, &c, result)
}
