package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/await"
	"github.com/stowmq/stowmq/internal/model/definitions"
)

// The pause before a message that the target has not taken is offered again doubles from
// minHold. It stays short for a full queue, whose consumers may make room at any moment.
const (
	minHold     = 10 * time.Millisecond
	maxFullHold = 100 * time.Millisecond
	maxHold     = 2 * time.Second
)

var (
	errStillConsumed  = errors.New("it has consumers at the source, and is followed once they have gone")
	errAwaitsConsumer = errors.New("its consumers have left the source, and it is followed once it has one at the target")
	errStillUnacked   = errors.New("clients hold some of its messages unacked, which may come back and must not be overtaken")
	errFeedsConsumed  = errors.New("it has no consumer, and its dead letters go to a queue that has consumers at the source")
	errAwaitsRoom     = errors.New("the target's queue is at its length limit, or cannot tell how full it is")
)

// verdict is what the latest survey says of a followed queue.
type verdict struct {
	// queue is the source's.
	queue *queue
	// Just one of these two is set.
	cleared  *clearance
	obstacle error
	// isSingleActive is about the source's queue.
	isSingleActive bool
	// fed are the source's queues that its dead letters may go to.
	fed []definitions.Object
}

// standing is how far a follower is.
type standing struct {
	// left counts the messages that are ready at the source or on their way.
	left int
	// obstacle is why none moves, if that is so.
	obstacle error
	// consumers are the others at the source, which may take messages unseen.
	consumers int
	// All that the queue had at currentAt has moved. It is zero if that has not been so since began.
	currentAt, began time.Time
	// busyAt is when it was last seen to have, or to have had, any message or other consumer.
	busyAt time.Time
	// wasEmpty is set once it has no ready message from before the run.
	wasEmpty bool
}

// follower moves one queue's messages as they come, on a goroutine of its own.
//
// It begins only when no other client has any of them, so that the target gets them in order. What
// the target does not take it keeps unacked, so that waiting counts towards no delivery limit.
type follower struct {
	*following
	verdict atomic.Pointer[verdict]
	stop    context.CancelFunc

	isSubscribed atomic.Bool
	// These belong to its goroutine. hadConsumers is since it last took the queue up.
	goal         goal
	hadConsumers bool

	mu       sync.Mutex
	standing standing
}

// goal is how many messages a transfer must have done to have moved all that were there at a time.
type goal struct {
	done int
	at   time.Time
}

func (f *follower) currentStanding() standing {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.standing
}

func (f *follower) update(change func(*standing)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change(&f.standing)
}

func (f *follower) run(ctx context.Context) {
	for ctx.Err() == nil {
		pause := f.pollInterval()
		if err := f.attempt(ctx); err != nil {
			f.update(func(s *standing) { s.obstacle, s.busyAt = err, time.Now() })
			pause = max(pause, resendPause)
		}
		await.Sleep(ctx, pause) // the loop sees the end of ctx
	}
}

// attempt waits for its turn, and then moves messages until it has to give way or an end fails.
func (f *follower) attempt(ctx context.Context) error {
	ch, err := f.source.openChannel(context.WithoutCancel(ctx), f.verdict.Load().queue.VHost)
	if err != nil {
		return err
	}
	defer hangUp(ch)
	for ; ctx.Err() == nil; await.Sleep(ctx, f.pollInterval()) {
		v, asked := f.verdict.Load(), time.Now()
		now, err := f.source.inspectOn(ch, v.queue.Name)
		if err != nil {
			return fmt.Errorf("at the source: %w", err)
		}
		f.hadConsumers = f.hadConsumers || now.Consumers > 0
		obstacle := f.findObstacle(context.WithoutCancel(ctx), v, now)
		isTurn := obstacle == nil && (now.Messages > 0 || !v.queue.AutoDelete)
		f.noteWait(now, asked, obstacle, isTurn)
		if isTurn {
			f.hadConsumers = false
			return f.move(ctx, v, ch, now.Messages)
		}
	}
	return nil
}

func (f *follower) findObstacle(ctx context.Context, v *verdict, now amqp091.Queue) error {
	switch {
	case v.obstacle != nil:
		return v.obstacle
	case v.queue.AutoDelete && now.Messages == 0 && now.Consumers == 0:
		return nil
	}
	if !f.Force {
		if err := f.findOtherClients(ctx, v, now); err != nil {
			return err
		}
	}
	if now.Messages == 0 {
		return nil
	}
	// Messages that are taken and handed back have used up a delivery.
	if _, err := f.target.inspect(ctx, v.queue.VHost, v.queue.Name); err != nil {
		return fmt.Errorf("at the target: %w", err)
	}
	free, err := f.target.measureRoom(ctx, v.cleared.destination)
	if errors.Is(err, errNoLength) || err == nil && !free.fits(1) {
		return errAwaitsRoom
	}
	return err
}

// findOtherClients returns an error if the queue's messages are still for clients of the source.
func (f *follower) findOtherClients(ctx context.Context, v *verdict, now amqp091.Queue) error {
	if now.Consumers > 0 {
		return errStillConsumed
	}
	switch unacked, err := f.source.askUnacked(ctx, v.queue); {
	case err != nil:
		return fmt.Errorf("at the source: %w", err)
	case unacked > 0:
		return errStillUnacked
	}
	// A consumer that has gone may only be restarting, and a retry queue has none of its own.
	// Either way, what moved now could lie at the target while later messages are consumed.
	obstacle := errAwaitsConsumer
	if !f.hadConsumers {
		if !f.feedsConsumers(ctx, v) {
			return nil
		}
		obstacle = errFeedsConsumed
	}
	switch there, err := f.target.inspect(ctx, v.queue.VHost, v.queue.Name); {
	case err != nil:
		return fmt.Errorf("at the target: %w", err)
	case there.Consumers == 0:
		return obstacle
	}
	return nil
}

// feedsConsumers passes over a queue that cannot be asked, whose own follower names the cause.
func (f *follower) feedsConsumers(ctx context.Context, v *verdict) bool {
	return slices.ContainsFunc(v.fed, func(name definitions.Object) bool {
		now, err := f.source.inspect(ctx, name.VHost, name.Name)
		return err == nil && now.Consumers > f.ownConsumers(name)
	})
}

// ownConsumers counts those that the run has on one of the source's queues.
func (f *following) ownConsumers(queue definitions.Object) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	if each := f.followers[queue]; each != nil && each.isSubscribed.Load() {
		return 1
	}
	return 0
}

// noteWait takes the figures of a queue that the follower has not subscribed to. If it is about
// to, that will tell an empty queue from one of RabbitMQ's that has no leader, and seems empty.
func (f *follower) noteWait(now amqp091.Queue, asked time.Time, obstacle error, isTurn bool) {
	f.update(func(s *standing) {
		if s.isWithConsumers() {
			s.currentAt, s.began = time.Time{}, asked
		}
		s.left, s.consumers, s.obstacle, s.wasEmpty = now.Messages, now.Consumers, obstacle, s.wasEmpty || now.Messages == 0
		if now.Messages > 0 || now.Consumers > 0 || errors.Is(obstacle, errStillUnacked) {
			s.busyAt = asked
		} else if !isTurn {
			s.currentAt = asked
		}
	})
}

// isWithConsumers tells whether the queue stays with the source's consumers for now.
func (s *standing) isWithConsumers() bool {
	return s.consumers > 0 && s.obstacle != nil || errors.Is(s.obstacle, errAwaitsConsumer) || errors.Is(s.obstacle, errFeedsConsumed)
}

func (f *follower) move(ctx context.Context, v *verdict, ch *amqp091.Channel, ready int) error {
	x := f.newTransfer(v.queue, v.cleared)
	x.hold = func(ctx context.Context, cause error, failures int) error { return f.hold(ctx, x, ch, cause, failures) }
	x.settled = func() { f.noteAck(x) }
	f.goal = goal{ready, time.Now()}
	if v.queue.AutoDelete { // a consumer's end would delete it
		x.feed = &poller{ch: ch, queue: v.queue.Name, remaining: ready}
		return x.run(ctx)
	}
	ticker := time.NewTicker(time.Millisecond) // at once, in case the count of consumers was wrong
	defer ticker.Stop()
	t := &tail{subscription: subscription{ch: ch, queue: v.queue.Name, arguments: amqp091.Table{}}, ticks: ticker.C}
	t.goesOn = func() (bool, error) {
		ticker.Reset(f.pollInterval())
		others, err := f.poll(x, ch)
		return f.renew(x) == nil && (others == 0 || f.Force), err
	}
	// A consumer that comes back goes first, even before it is noticed. As the single active
	// one, though, it would never be noticed, since RabbitMQ does not count those that wait.
	if !v.isSingleActive {
		t.arguments["x-priority"] = int32(-1000)
	}
	if f.source.isStowMQ() { // a timeout would count a hold as a failed delivery
		t.arguments["x-consumer-timeout"] = int32(0)
	}
	x.feed = t
	f.isSubscribed.Store(true)
	defer f.isSubscribed.Store(false)
	return x.run(ctx)
}

// renew gives a transfer the target's latest settings, or returns why nothing should move.
func (f *follower) renew(x *transfer) error {
	v := f.verdict.Load()
	if v.obstacle == nil {
		x.destination, x.refusesExpiration = v.cleared.destination, v.cleared.refusesExpiration
	}
	return v.obstacle
}

// poll takes the figures of a queue during a transfer, and returns how many other consumers it has.
func (f *follower) poll(x *transfer, ch *amqp091.Channel) (others int, err error) {
	asked := time.Now()
	now, err := inspect(ch, x.queue.Name)
	if err != nil {
		return 0, err
	}
	if now.Consumers == 0 && !x.queue.AutoDelete && !f.source.isStowMQ() {
		return 0, nil // not even this one, so the queue has not answered
	}
	own := 1
	if !f.source.isStowMQ() && asked.Sub(x.widenedAt) < maxDelay {
		own++ // a quorum queue counts the last consumer until it has applied that one's ack
	}
	others = max(now.Consumers-own, 0)
	next := goal{x.taken + x.feed.unread() + now.Messages, asked}
	f.update(func(s *standing) {
		s.left, s.consumers, s.wasEmpty = next.done-x.done, others, s.wasEmpty || now.Messages == 0
		if s.left > 0 || others > 0 {
			s.busyAt = asked
		}
		f.reachGoal(x, s)
		// A lower goal shows that messages have expired, or gone to another consumer.
		if x.done >= f.goal.done || next.done <= f.goal.done {
			f.goal = next
			f.reachGoal(x, s)
		}
	})
	return others, nil
}

func (f *follower) reachGoal(x *transfer, s *standing) {
	if x.done >= f.goal.done && f.goal.at.After(s.currentAt) {
		s.currentAt = f.goal.at
	}
}

func (f *follower) noteAck(x *transfer) {
	f.update(func(s *standing) {
		s.obstacle, s.busyAt = nil, time.Now()
		f.reachGoal(x, s)
	})
}

// hold pauses until a message that the target has not taken should be offered again.
func (f *follower) hold(ctx context.Context, x *transfer, ch *amqp091.Channel, cause error, failures int) error {
	longest := maxHold
	if errors.Is(cause, errFull) || errors.Is(cause, errNoLength) {
		cause, longest = errAwaitsRoom, maxFullHold
	}
	for pause := min(minHold<<min(failures, 10), longest); cause != nil; cause, pause = f.renew(x), f.pollInterval() {
		f.update(func(s *standing) { s.obstacle = cause })
		if !await.Sleep(ctx, pause) {
			return cause
		}
		switch others, err := f.poll(x, ch); {
		case err != nil:
			return fmt.Errorf("at the source: %w", err)
		case others > 0 && !f.Force:
			return errStillConsumed
		}
	}
	return nil
}
