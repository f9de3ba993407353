package broker

import (
	"cmp"
	"context"
	"maps"
	"strings"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/broker/mover"
	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/retention"
	"github.com/stowmq/stowmq/lazyqueue"
)

const (
	// A replay with a rate takes about this many steps a second.
	pacedSteps = 10
	// A replay waits for room in its target for as long as some is made every roomPatience.
	roomPatience, roomInterval = time.Second, 50 * time.Millisecond
)

// Replay says which retained messages are to go where, and how far that has come. It is all
// that one step passes on to the next, which may run on another node or in another request.
type Replay struct {
	// Filter takes all retained messages unless it has outcomes.
	Filter queue.Filter
	// To is the queue that gets the copies, and the source itself if empty.
	To string `json:",omitzero"`
	// DryRun counts what would be replayed, and changes nothing.
	DryRun bool `json:",omitzero"`

	// Source is the id of the queue, and 0 until the replay has begun.
	Source uint64
	At     queue.Position
	// Total is how many messages had the filter's times and states at the start.
	Total    int64
	Replayed lazyqueue.Amount
	// ByOutcome divides the count of those.
	ByOutcome    map[retention.Outcome]int64 `json:",omitzero"`
	NotPermitted int64                       `json:",omitzero"`
	// NoRoom counts those of a dry run that the target has no room for now.
	NoRoom int64 `json:",omitzero"`
}

type replayStep struct {
	Replay Replay
	Caller Caller
	// Limit, unless 0, is the most that the step may replay.
	Limit int64
}

type replayResult struct {
	Replay Replay
	// Target is Moved unless the target has stopped the step.
	Target RedriveResult
}

// Replay puts copies of a queue's retained messages at the end of a queue, in their first
// order, and no more than rate a second unless that is 0. It calls mayGoOn before each step,
// and stops if that returns an error. Whether or not it fails, r tells of the copies that
// are durable, and a later call carries on from there.
func (c *Client) Replay(ctx context.Context, name string, r *Replay, rate int64, mayGoOn func() error) error {
	q, err := c.searchable(name)
	if err != nil {
		return err
	}
	r.To, r.Filter.Live = cmp.Or(r.To, q.Definition().Name), 0
	if len(r.Filter.Outcomes) == 0 {
		r.Filter.Outcomes = retention.Outcomes()
	}
	if err := c.checkReplay(q, r); err != nil {
		return err
	}
	before := r.Replayed.Count
	hasBegun, err := c.replayInSteps(ctx, q, r, rate, mayGoOn)
	if hasBegun && !r.DryRun {
		c.recordOnQueue(event.QueueReplayed, q, r.Replayed.Count-before, err, r.details()...)
	}
	return err
}

func (c *Client) checkReplay(q *queue.Queue, r *Replay) error {
	switch def := q.Definition(); {
	case def.IsStream():
		return amqp.Errorf(amqp.PreconditionFailed, "%s is a stream: consume it from an offset to have its messages again", def)
	case !q.Options().Retention.IsSet():
		return amqp.Errorf(amqp.PreconditionFailed, "%s retains no messages: give it x-retention-age or x-retention-bytes", def)
	case r.Source != 0 && r.Source != def.ID:
		return amqp.Errorf(amqp.PreconditionFailed, "%s is not the queue that this replay began on", def)
	}
	return c.mayPutInQueues()
}

func (c *Client) replayInSteps(ctx context.Context, q *queue.Queue, r *Replay, rate int64, mayGoOn func() error) (hasBegun bool, _ error) {
	step := replayStep{Caller: c.Caller()}
	if r.DryRun {
		rate = 0
	} else if rate > 0 {
		step.Limit = max(rate/pacedSteps, 1)
	}
	for advancedAt := time.Now(); !r.At.Done; {
		if err := cmp.Or(c.mayUseQueue(auth.Read, q.Definition().Name), c.mayPutInQueues(), ctx.Err(), mayGoOn()); err != nil {
			return hasBegun, err
		}
		began := time.Now()
		step.Replay, hasBegun = *r, r.Source != 0
		answer, err := c.broker.ask(ctx, q, request{Replay: &step})
		if err != nil {
			return hasBegun, err
		}
		result, pause := answer.Replayed, time.Duration(0)
		*r = result.Replay
		if sent := r.Replayed.Count - step.Replay.Replayed.Count; sent > 0 && rate > 0 {
			pause = time.Duration(sent) * time.Second / time.Duration(rate)
		}
		if result.Target == Moved || r.Replayed != step.Replay.Replayed {
			advancedAt = time.Now().Add(pause)
		}
		if result.Target == QueueFull && time.Since(advancedAt) < roomPatience {
			pause = max(pause, roomInterval)
		} else if result.Target != Moved {
			return hasBegun, c.explainTarget(r.To, result.Target)
		}
		if !r.At.Done {
			_ = sleep(ctx, pause-time.Since(began)) // the next turn looks at ctx
		}
	}
	return hasBegun, nil
}

func (r *Replay) details() []amqp.Field {
	var states []string
	for _, outcome := range r.Filter.Outcomes {
		states = append(states, outcome.String())
	}
	instant := func(ms int64) string { return time.UnixMilli(ms).UTC().Format(time.RFC3339Nano) }
	details := []amqp.Field{event.Text("to", r.To), event.Text("state", strings.Join(states, ","))}
	if r.Filter.Since != 0 {
		details = append(details, event.Text("since", instant(r.Filter.Since)))
	}
	details = append(details, event.Text("until", instant(r.Filter.Until)))
	if len(r.Filter.Text) > 0 {
		details = append(details, event.Text("search", string(r.Filter.Text)))
	}
	if r.Filter.Only != nil {
		details = append(details, event.Text("id", r.Filter.Only.String()))
	}
	return details
}

// replayer runs one step, on the node that serves the queue.
type replayer struct {
	replayResult
	*clearance
	source *queue.Server
	target *queue.Queue
	// chosen are the messages that the step has looked at and is to count, in order, and orders their copies.
	chosen []chosenMessage
	orders []mover.Order
}

type chosenMessage struct {
	place   lazyqueue.Place
	size    int64
	outcome retention.Outcome
	// scanned is the walk's count of messages before it.
	scanned     int64
	isPermitted bool
}

func (b *Broker) replay(ctx context.Context, s *queue.Server, step *replayStep) (_ replayResult, err error) {
	r := &replayer{replayResult: replayResult{Replay: step.Replay}, source: s}
	r.Replay.ByOutcome = make(map[retention.Outcome]int64)
	maps.Copy(r.Replay.ByOutcome, step.Replay.ByOutcome)
	r.clearance, err = b.clearanceFor(step.Caller, s)
	if err != nil {
		return r.replayResult, err
	}
	r.target = r.clearance.target(r.Replay.To)
	switch {
	case r.target == nil:
		r.Target = QueueGone
	case r.Replay.Source == 0:
		err = r.begin()
	default:
		err = r.step(ctx, b.movers, step.Limit)
	}
	return r.replayResult, err
}

// begin fixes which messages the replay is about: those that have ended by now. It copies none. Were
// it to, and be run again by the next leader, that one would take acked copies for originals.
func (r *replayer) begin() (err error) {
	// Acks that are on their way through the queue's log belong to the past.
	if err := r.source.AwaitFlush(); err != nil {
		return err
	}
	p, now := &r.Replay, time.Now().UnixMilli()
	p.Source, p.Filter.Until = r.source.Queue().Definition().ID, min(cmp.Or(p.Filter.Until, now), now)
	time.Sleep(time.Millisecond) // or a message that arrives and ends within Until could be counted, and not be walked
	p.At, p.Total, err = r.source.PinRetained(p.Filter)
	return err
}

func (r *replayer) step(ctx context.Context, movers *mover.Pool, limit int64) error {
	// The position may come from a client, and a walk gives it one range for each lane.
	start := r.source.Walk(r.Replay.Filter, r.Replay.At).Close()
	end, err := r.choose(ctx, limit)
	if err != nil {
		return err
	}
	// stored is how many copies are safe, before the first that is not.
	stored := len(r.orders)
	if len(r.orders) > 0 {
		stored = 0
		failure := Moved
		err = movers.Replay(r.source, r.orders, func(_ *mover.Order, result queue.Result) {
			failure = cmp.Or(failure, redriveResults[result])
			if failure == Moved {
				stored++
			}
		})
		r.Target = cmp.Or(failure, r.Target)
	}
	// The next step begins with the first message that the target has not taken. Later ones
	// that it has taken will come twice, which is better than a gap.
	for _, m := range r.chosen {
		if m.isPermitted && !r.Replay.DryRun {
			if stored == 0 {
				end, end.Scanned = start, m.scanned
				break
			}
			stored--
		}
		r.count(m)
		start.Bookmark[m.place.Lane].First = m.place.Seq + 1
	}
	r.Replay.At = end
	return err
}

// choose reads the step's messages and makes the copies. It changes no queue.
func (r *replayer) choose(ctx context.Context, limit int64) (queue.Position, error) {
	p, name, now := &r.Replay, r.source.Queue().Definition().Name, time.Now()
	if p.DryRun { // whose earlier steps have left the room as it was
		r.takeRoom(ctx, r.target, p.Replayed)
	}
	walk := r.source.Walk(p.Filter, p.At)
	var f queue.Found
	for r.Target == Moved && r.backendErr == nil && (limit == 0 || int64(len(r.orders)) < limit) && walk.Next(&f) {
		m := chosenMessage{f.Ref.Place(), int64(len(f.Body)), f.Ending.Outcome, walk.Scanned() - 1, r.mayPublish(string(f.Exchange), string(f.Key))}
		r.chosen = append(r.chosen, m)
		if !m.isPermitted {
			continue
		}
		r.Target = r.takeRoom(ctx, r.target, amountOf(&f))
		switch {
		case p.DryRun && r.Target == QueueFull:
			r.Target = Moved
			p.NoRoom++
		case !p.DryRun && r.Target == Moved:
			r.orders = append(r.orders, mover.Order{Ref: f.Ref, Target: r.target, Message: f.Replayed(name, now)})
		}
	}
	return walk.Close(), cmp.Or(r.backendErr, walk.Err())
}

func (r *replayer) count(m chosenMessage) {
	p := &r.Replay
	if !m.isPermitted {
		p.NotPermitted++
		return
	}
	p.Replayed.Count++
	p.Replayed.Bytes += m.size
	p.ByOutcome[m.outcome]++
}
