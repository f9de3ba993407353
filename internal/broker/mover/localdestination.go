package mover

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/message"
	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/internal/store"
)

// Publisher publishes to this broker with a user's rights.
type Publisher interface {
	// Route finds where the copy of an original goes, and checks that it may go there.
	Route(m *message.Message, original *Delivery) ([]*queue.Queue, error)
	// Publish adds to b the copy that Route has just accepted.
	Publish(b *queue.Batch, m *message.Message, mandatory bool) queue.Result
	// Blocked returns the alarm that holds publishers up, or "". Then w is woken at its end.
	Blocked(w store.Waiter) string
}

var (
	errRefused = errors.New("a queue of the destination is full")
	errUnknown = errors.New("a queue of the destination cannot be reached")
	// errLater is no refusal: the copy must wait until those before it have had their outcomes.
	errLater = errors.New("the room in a queue has to be measured")
)

// localDestination is a Destination on this broker. It sends rounds, which are atomic with
// their settles where the mover's own are.
type localDestination struct {
	host      *queue.Host
	publisher Publisher
	wake      store.Waiter
	demands   Demands
	message   message.Message

	// rounds await their receipts, in order.
	rounds []sentRound
	last   queue.Receipt
	// rooms has what the queues that refuse publishes can still take. See fits.
	rooms map[*queue.Queue]*queue.Room
	// hasFailure is set if the last round ends with a copy that was not taken.
	hasFailure bool
}

type sentRound struct {
	receipt queue.Receipt
	count   int
	// settled is how many originals at its start went with it.
	settled int
	// refusal is that of the original after those, which had no copy, or nil.
	refusal error
}

// NewLocalDestination returns a Destination on this broker.
func (p *Pool) NewLocalDestination(publisher Publisher) Destination {
	return &localDestination{host: p.Host, publisher: publisher, rooms: make(map[*queue.Queue]*queue.Room)}
}

func (d *localDestination) Start(_ context.Context, w store.Waiter, demands Demands) error {
	d.wake, d.demands = w, demands
	return nil
}

func (d *localDestination) Blocked() string { return d.publisher.Blocked(d.wake) }

func (d *localDestination) Send(ctx context.Context, from Source, originals []Delivery) int {
	if d.Blocked() != "" || d.host.Store.Congested(d.wake) || d.last.Congested(d.wake) {
		return 0
	}
	if n := len(d.rounds); n == 0 {
		clear(d.rooms)
	} else if d.rounds[n-1].refusal != nil || d.hasFailure {
		return 0
	}
	// The first is routed before there is a batch, since measuring its queues may wait.
	err := d.route(ctx, &originals[0], len(d.rounds) == 0)
	if errors.Is(err, errLater) {
		return 0
	}
	b := d.host.NewBatch()
	b.Atomic = true
	source, isLocal := from.(LocalSource)
	isJoined := isLocal && source.Join(b)
	var r sentRound
	d.hasFailure = false
	for err == nil {
		result := d.publisher.Publish(b, &d.message, d.holdsUnroutable())
		isGood := d.judge(result, &originals[r.count]) == nil
		if settlesWithCopy(isJoined, result) && isGood && r.settled == r.count {
			r.settled++
		}
		r.count++
		d.hasFailure = !isGood && result != queue.Pending
		if d.hasFailure || r.count == min(len(originals), roundItems) || b.Full() {
			break
		}
		err = d.route(ctx, &originals[r.count], false)
	}
	if r.settled > 0 {
		source.SettleIn(b, originals[:r.settled])
	}
	r.receipt = b.Commit()
	d.last = r.receipt
	if d.demands.Confirms && r.settled < r.count {
		d.host.Store.Notify(r.receipt.Ticket(), d.wake)
	}
	if err != nil && !errors.Is(err, errLater) {
		r.refusal = err
	}
	d.rounds = append(d.rounds, r)
	if r.refusal != nil {
		return r.count + 1
	}
	return r.count
}

func (d *localDestination) holdsUnroutable() bool {
	return d.demands.Confirms && !d.demands.DropsUnroutable
}

// route puts the copy of an original in d.message, and returns why it must not be published, or nil.
func (d *localDestination) route(ctx context.Context, original *Delivery, mayMeasure bool) error {
	m := &d.message
	if err := m.Parse(original.Route, original.Props, original.Body); err != nil {
		return err
	}
	if d.demands.Aim != AsPublished {
		m.ExtraKeys = m.ExtraKeys[:0]
	}
	targets, err := d.publisher.Route(m, original)
	if err != nil {
		return err
	}
	if original.IsMoved || d.demands.Aim == AsMove {
		m.MarkMoved()
	}
	// Each try would enter a history on the way. The default exchange has none, and takes direct replies.
	if len(targets) == 0 && len(m.Exchange) > 0 && d.holdsUnroutable() {
		return UnroutableError(original.Route)
	}
	if d.demands.Confirms {
		return d.fits(ctx, targets, len(m.Body), mayMeasure)
	}
	return nil
}

// fits keeps a copy from all its queues while one of them would refuse it. Otherwise each try
// would leave a duplicate in the others, or be dead-lettered, and on another node a copy behind
// it could be taken first. A queue is measured only while no copy is on its way to it.
func (d *localDestination) fits(ctx context.Context, targets []*queue.Queue, size int, mayMeasure bool) (err error) {
	for _, q := range targets {
		if q.Options().Overflow == policy.DropHead && d.demands.Aim < AtQueueWithRoom {
			continue
		}
		room := d.rooms[q]
		if room == nil && mayMeasure {
			room, err = q.Room(ctx)
			if err != nil {
				return q.Explain(err)
			}
			d.rooms[q] = room
		}
		switch {
		case room != nil && room.Take(size):
		case mayMeasure:
			return fmt.Errorf("%s is full", q.Definition())
		default:
			return errLater
		}
	}
	return nil
}

// judge returns the refusal that a result amounts to, or nil.
func (d *localDestination) judge(result queue.Result, original *Delivery) error {
	switch {
	case result == queue.Stored, !d.demands.Confirms, result == queue.Unroutable && d.demands.DropsUnroutable:
		return nil
	case result == queue.Unroutable:
		return UnroutableError(original.Route)
	case result == queue.Refused:
		return errRefused
	}
	return errUnknown
}

func (d *localDestination) Outcomes(into []Outcome, unanswered []Delivery) ([]Outcome, error) {
	if err := d.host.Store.Err(); err != nil {
		return into, queue.StorageFailure(err)
	}
	done := 0
	for _, r := range d.rounds {
		awaitsReceipt := d.demands.Confirms && r.settled < r.count
		if awaitsReceipt && !r.receipt.IsDurable(d.wake) {
			break
		}
		for i := range r.count {
			outcome := Outcome{isSettled: i < r.settled}
			if awaitsReceipt && !outcome.isSettled {
				outcome.Refusal = d.judge(r.receipt.Result(i), &unanswered[i])
			}
			into = append(into, outcome)
		}
		unanswered = unanswered[r.count:]
		if r.refusal != nil {
			into, unanswered = append(into, Outcome{Refusal: r.refusal}), unanswered[1:]
		}
		done++
	}
	d.rounds = slices.Delete(d.rounds, 0, done)
	return into, nil
}
