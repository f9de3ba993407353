package linking

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/stowmq/stowmq/internal/await"
	"github.com/stowmq/stowmq/internal/broker/mover"
	"github.com/stowmq/stowmq/internal/model/links"
)

// relayRoute says what a relay consumes, and what becomes of it.
type relayRoute struct {
	From, To linkEnd
	Queue    string
	Consumer consumerOptions
	// RelayOptions has all but the Source and the Destination.
	mover.RelayOptions

	windows *remoteWindows
}

// linkRelay is a mover.Relay between two ends.
type linkRelay struct {
	*mover.Relay
	link   *runningLink
	source source
}

// NewRelay returns a relay, which does nothing until Run. A run of a link has one.
func (l *runningLink) NewRelay(r relayRoute) *linkRelay {
	r.windows = &l.manager.windows
	source := r.From.newSource(&r)
	r.Source, r.Destination = source, r.To.newDestination()
	return &linkRelay{Relay: l.Broker().Movers().NewRelay(r.RelayOptions), link: l, source: source}
}

// Run shows the link as running, and moves messages until an end fails, the limit is reached
// or ctx ends. Then it gives the copies in flight a moment, so that a link which is stopped
// makes no duplicates. It returns nil only at the limit. It belongs on the goroutine of the link's Run.
func (r *linkRelay) Run(ctx context.Context) error {
	l := r.link
	moving, abort := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abort(nil)
	defer context.AfterFunc(ctx, func() {
		r.Finish()
		if cause := context.Cause(ctx); errors.Is(cause, errNoMajority) || await.Sleep(moving, stopGrace) {
			abort(cause)
		}
	})()
	l.mu.Lock()
	l.relay = r.Relay
	l.mu.Unlock()
	err := r.Relay.Run(moving, func() {
		l.setState(links.Running, "")
		s := l.Status()
		l.Log.Info("Link is running", "source", s.Source.URI, "destination", s.Destination.URI)
		l.helpers.Go(func() { r.watch(moving) })
	})
	last := r.Progress()
	l.mu.Lock()
	l.relay, l.status.Forwarded, l.status.Remaining = nil, l.status.Forwarded+last.Forwarded, last.Remaining
	l.mu.Unlock()
	if err == nil && last.Remaining != 0 {
		return context.Cause(ctx)
	}
	if err != nil {
		return r.guardDeliveryLimit(err)
	}
	return nil
}

// runBeside is Run with a helper on a goroutine of its own, whose error ends the relay. The
// helper's context ends with the relay, and the helper has returned when runBeside does.
func (r *linkRelay) runBeside(ctx context.Context, helper func(context.Context) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	var helping sync.WaitGroup
	defer helping.Wait()
	defer stop(nil)
	helping.Go(func() { stop(helper(ctx)) })
	return r.Run(ctx)
}

// watch keeps the backlog in the status, and logs what holds the link up.
func (r *linkRelay) watch(ctx context.Context) {
	var logged string
	for isRunning := true; isRunning; isRunning = await.Sleep(ctx, backlogInterval) {
		if held := r.Progress().Held; held != logged {
			logged = held
			if held != "" {
				r.link.Log.Warn("Link is held up by a message that stays at its source", "reason", held)
			}
		}
		if backlog := r.source.backlog(ctx); backlog != unknownBacklog {
			r.link.update(func(s *links.Status) { s.Backlog = backlog })
		}
	}
}

// riskyDeliveryCount is half of the delivery limit that a quorum queue has by default.
const riskyDeliveryCount = 10

// errGivenUp keeps a link from connecting again.
var errGivenUp = errors.New("so that the source does not drop it at its delivery limit, the link stays down until it is restarted")

// guardDeliveryLimit returns the error with which a relay has ended, or one that is errGivenUp.
//
// Another broker counts a delivery each time that it takes back what a link holds, as RabbitMQ
// does at its consumer_timeout. A link that is held up for hours would so lose one prefetch after another.
func (r *linkRelay) guardDeliveryLimit(err error) error {
	oldest, obstacle := r.Oldest(), r.Progress().HeldUpBy()
	if oldest == nil || obstacle == "" {
		return err
	}
	if count := r.source.riskedDeliveries(oldest); count >= riskyDeliveryCount {
		return fmt.Errorf("%w. A message that is held up (%s) has been delivered %d times: %w", err, obstacle, count+1, errGivenUp)
	}
	return err
}
