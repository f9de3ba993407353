package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/await"
	"github.com/stowmq/stowmq/internal/model/policy"
)

const (
	// maxRounds bounds the visits to each queue. Further ones catch what has come
	// meanwhile, as from a retry queue, but a live publisher must not keep a run going.
	maxRounds = 5
	// disconnectLag is how long the source may take to notice that a killed run is gone.
	disconnectLag = time.Second
	// statisticsLag is how old RabbitMQ's figures of a quorum queue may be.
	statisticsLag = 6 * time.Second
)

// queueResult is what has become of one queue.
type queueResult struct {
	// foreseen is how many a dry run would move.
	foreseen, left int
	// listed is cleared when the source no longer has the queue.
	listed bool
	// obstacle is why the latest round left messages. It may be gone in the next.
	obstacle error
	// failure ends the work on the queue, since each further try may hand messages back.
	failure error
}

var (
	errExclusive = errors.New("the queue is exclusive to a connection, and ends with it")
	errConsumers = errors.New("it has consumers, which would get some of the messages: stop them, or use --force")
	errUnacked   = errors.New("clients hold them unacked: stop those, and run this again")
	errWaiting   = errors.New("they wait for a retry, or to be dead-lettered: run this again later")
	errArriving  = errors.New("they keep arriving: stop the publishers, and run this again")
)

func (r *queueResult) why() error { return cmp.Or(r.failure, r.obstacle, errArriving) }

func (m *migration) resultOf(q *queue) *queueResult {
	if m.queues[q.object()] == nil {
		m.queues[q.object()] = new(queueResult)
	}
	return m.queues[q.object()]
}

func (m *migration) moveMessages(ctx context.Context) error {
	for round := 1; round <= maxRounds; round++ {
		before := m.moved()
		if err := m.visitQueues(ctx, m.moveQueue, m.copyStream); err != nil {
			return err
		}
		if m.DryRun {
			break
		}
		if m.moved() > before {
			continue
		}
		if round > 1 || !m.hasObstacle(errConsumers) {
			break
		}
		if !await.Sleep(ctx, disconnectLag) {
			return ctx.Err()
		}
	}
	return nil
}

func (m *migration) countAllLeft(ctx context.Context) error {
	if err := m.awaitStatistics(ctx); err != nil {
		return err
	}
	// Delayed messages are on their way to the queues, so none slips between the two counts.
	c, err := m.survey(ctx)
	if err != nil {
		return err
	}
	m.delayed, err = m.countDelayed(ctx, c.was)
	if err != nil {
		return err
	}
	return m.visitQueues(ctx, m.countLeft, m.countStreamLeft)
}

func (m *migration) hasObstacle(obstacle error) bool {
	for _, result := range m.queues {
		if errors.Is(result.obstacle, obstacle) {
			return true
		}
	}
	return false
}

// visitor gets a queue's exact figures, and the channel that they came on.
type visitor func(ctx context.Context, q *queue, now amqp091.Queue, ch *amqp091.Channel) error

// visitQueues notes a visit's error as the queue's failure, and goes on to the next.
func (m *migration) visitQueues(ctx context.Context, visit visitor, visitStream func(context.Context, *queue) error) error {
	queues, err := m.listSelected(ctx)
	if err != nil {
		return err
	}
	m.surveyedUntil = time.Time{} // the last survey may lack some of these
	for _, result := range m.queues {
		result.listed = false
	}
	for i := range queues {
		q := &queues[i]
		result := m.resultOf(q)
		result.listed = true
		switch {
		case q.Exclusive:
			result.left, result.obstacle = q.Messages, errExclusive
		case q.isStream():
			m.source.closeConns(q.VHost)
			result.failure = cmp.Or(result.failure, visitStream(ctx, q))
		default:
			if err := m.visitQueue(ctx, q, visit); err != nil {
				result.left, result.failure = q.Messages, cmp.Or(result.failure, err)
			}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}

// visitQueue has a channel of its own, whose end hands back all that was not acked.
func (m *migration) visitQueue(ctx context.Context, q *queue, visit visitor) error {
	m.source.closeConns(q.VHost)
	ch, err := m.source.openChannel(ctx, q.VHost)
	if err != nil {
		return err
	}
	defer hangUp(ch)
	now, err := m.source.inspectOn(ch, q.Name)
	if err != nil {
		return fmt.Errorf("at the source: %w", err)
	}
	return visit(ctx, q, now, ch)
}

// awaitStatistics waits until the source's count of unacked messages, which AMQP
// does not show, is from after this run's start and no longer has its own in it.
func (m *migration) awaitStatistics(ctx context.Context) error {
	for waited := false; !m.source.isStowMQ(); waited = true {
		queues, err := m.listSelected(ctx)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(queues, func(q queue) bool {
			return q.Type == policy.Quorum && time.Since(m.started) < statisticsLag || q.Unacked > 0 && m.sinceLastAck() < 2*statisticsLag
		}) {
			break
		}
		if !waited {
			m.progress("Waiting for the source to count what is left")
		}
		if !await.Sleep(ctx, time.Second) {
			return ctx.Err()
		}
	}
	return nil
}

// sinceLastAck is for ever if there has been none.
func (m *migration) sinceLastAck() time.Duration {
	if m.lastAck.Load() == 0 {
		return math.MaxInt64
	}
	return time.Since(m.started) - time.Duration(m.lastAck.Load())
}

func (m *migration) countLeft(_ context.Context, q *queue, now amqp091.Queue, _ *amqp091.Channel) error {
	result, waiting := m.resultOf(q), q.waiting()
	result.left = now.Messages + q.Unacked + waiting
	if m.DryRun {
		result.left = max(result.left-result.foreseen, 0)
	}
	switch {
	case q.Unacked > 0:
		result.obstacle = cmp.Or(result.obstacle, errUnacked)
	case waiting > 0:
		result.obstacle = cmp.Or(result.obstacle, errWaiting)
	case result.left == 0 && now.Consumers > 0:
		m.warn("%s still has %d consumer(s) at the source", q.object(), now.Consumers)
	}
	return nil
}
