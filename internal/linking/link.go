package linking

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stowmq/stowmq/internal/await"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/broker/mover"
	"github.com/stowmq/stowmq/internal/model/links"
)

const (
	// stopGrace is how long a link that is stopped waits for its confirms, and again for its ends to close.
	stopGrace = 2 * time.Second
	// leaveTimeout bounds Definition.Leave, for which a link of the same ID has to wait.
	leaveTimeout = 5 * time.Second
	// firstBackoff is the pause after a first failure. It doubles up to the link's ReconnectDelay.
	firstBackoff = 250 * time.Millisecond
	// steadyRun is how long a link has to have run for its next failure to be a first one.
	steadyRun       = 30 * time.Second
	backlogInterval = 5 * time.Second
)

// Link is a link on its node, as its Run sees it. It lasts through all its runs.
type Link struct {
	// Log names the link in each line.
	Log *slog.Logger

	manager    *Manager
	definition *definedLink
	stop       context.CancelCauseFunc

	// These are of the present run. fail ends it.
	fail    context.CancelCauseFunc
	ends    []End
	helpers sync.WaitGroup

	mu     sync.Mutex
	status links.Status // without what relay has moved
	relay  *mover.Relay
}

func newLink(m *Manager, d *definedLink, stop context.CancelCauseFunc) *Link {
	l := &Link{Log: m.Logger.With("kind", d.Kind, "vhost", d.VHost, "name", d.Name), manager: m, definition: d, stop: stop, status: d.initialStatus()}
	l.status.Node, l.status.Since = m.NodeName, time.Now()
	return l
}

// Broker returns this broker, for reading. What a link changes goes through an End.
func (l *Link) Broker() *broker.Broker { return l.manager.Broker }

// ClusterName returns the name of this broker's cluster.
func (l *Link) ClusterName() string { return l.manager.ClusterName() }

// Status describes the link. Any goroutine may call it.
func (l *Link) Status() links.Status {
	l.mu.Lock()
	s, relay := l.status, l.relay
	l.mu.Unlock()
	if relay != nil {
		p := relay.Progress()
		p.Forwarded, p.Backlog, p.Held = p.Forwarded+s.Forwarded, s.Backlog, cmp.Or(p.Held, s.Held)
		s.Progress = p
	}
	return s
}

func (l *Link) update(change func(*links.Status)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(&l.status)
}

// setState tells whether that is news.
func (l *Link) setState(state links.State, reason string) (isNews bool) {
	l.update(func(s *links.Status) {
		if s.State != state {
			s.Since = time.Now()
		}
		isNews = s.State != state || s.Reason != reason
		s.State, s.Reason = state, reason
	})
	return isNews
}

func (l *Link) keepRunning(ctx context.Context) {
	delay := l.definition.ReconnectDelay
	for backoff := firstBackoff; ; backoff = min(2*backoff, delay) {
		err := l.runOnce(ctx)
		if err == nil || ctx.Err() != nil {
			l.Log.Info("Link has stopped", "reason", cmp.Or(context.Cause(ctx), errors.New("its work is done")))
			return
		}
		if s := l.Status(); s.State == links.Running && time.Since(s.Since) > steadyRun {
			backoff = firstBackoff
		}
		if l.setState(links.Terminated, links.Reason(err)) {
			l.Log.Warn("Link has failed", "reason", links.Reason(err))
		}
		if delay == 0 || errors.Is(err, errGivenUp) {
			<-ctx.Done()
			return
		}
		// The jitter keeps all the links of a broker that comes back from dialling it at once.
		pause := max(min(backoff, delay), listingPause)
		if !await.Sleep(ctx, pause-rand.N(pause/4)) { //nolint:gosec // It need not be secret.
			return
		}
	}
}

func (l *Link) runOnce(ctx context.Context) error {
	ctx, l.fail = context.WithCancelCause(ctx)
	defer l.fail(nil)
	err := l.definition.Run(ctx, l)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	_ = l.closeEnds() // what a source has not heard of, it delivers again
	return err
}

func (l *Link) leave() {
	if l.definition.Leave == nil {
		return
	}
	var next *Definition
	if d := l.manager.definitions()[l.definition.ID]; d != nil {
		next = &d.Definition
	}
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	ctx, l.fail = context.WithCancelCause(ctx)
	defer l.fail(nil)
	l.definition.Leave(ctx, l, next)
	_ = l.closeEnds() // they have carried no acks
}

// closeEnds returns nil only if the sources have had all their acks.
func (l *Link) closeEnds() (err error) {
	for _, end := range slices.Backward(l.ends) {
		err = cmp.Or(err, end.Close())
	}
	l.ends = nil
	l.helpers.Wait()
	return err
}

// Side is one of a link's two ends.
type Side string

// The sides.
const (
	SourceSide      Side = "source"
	DestinationSide Side = "destination"
)

// Connect returns an end at the first of the URIs that works. The end is closed when Run
// returns, if not before. Another broker lists the connection under the given name. Only
// Run's own goroutine may call it.
//
// Connect the destination first: each time that a source is let go, what it had delivered
// counts towards its queue's delivery limit.
func (l *Link) Connect(ctx context.Context, side Side, uris []links.URI, name string) (VHostEnd, error) {
	return connectFirst(l, side, uris, func(uri links.URI) (VHostEnd, error) {
		if uri.IsLocal() {
			return l.connectLocal(ctx, uri, name)
		}
		return l.connectRemote(ctx, uri, name)
	})
}

func connectFirst[E End](l *Link, side Side, uris []links.URI, connect func(links.URI) (E, error)) (none E, _ error) {
	var faults []string
	for _, uri := range uris {
		end, err := connect(uri)
		if err != nil {
			faults = append(faults, fmt.Sprintf("%s: %s", uri, links.Reason(err)))
			continue
		}
		l.ends = append(l.ends, end)
		l.update(func(s *links.Status) {
			if side == SourceSide {
				s.Source.URI = uri.String()
			} else {
				s.Destination.URI = uri.String()
			}
		})
		return end, nil
	}
	return none, fmt.Errorf("cannot connect to the %s: %s", side, strings.Join(faults, "; "))
}

// Route says what a relay consumes, and what becomes of it.
type Route struct {
	From, To End
	Queue    string
	Consumer Consumer
	// RelayOptions has all but the Source and the Destination.
	mover.RelayOptions

	windows *remoteWindows
}

// Relay is a mover.Relay between two ends.
type Relay struct {
	*mover.Relay
	link   *Link
	source source
}

// NewRelay returns a relay, which does nothing until Run. A run of a link has one.
func (l *Link) NewRelay(r Route) *Relay {
	r.windows = &l.manager.windows
	source := r.From.newSource(&r)
	r.Source, r.Destination = source, r.To.newDestination()
	return &Relay{Relay: l.Broker().Movers().NewRelay(r.RelayOptions), link: l, source: source}
}

// Run shows the link as running, and moves messages until an end fails, the limit is reached
// or ctx ends. Then it gives the copies in flight a moment, so that a link which is stopped
// makes no duplicates. It returns nil only at the limit. It belongs on the goroutine of the link's Run.
func (r *Relay) Run(ctx context.Context) error {
	l := r.link
	moving, abort := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abort(nil)
	defer context.AfterFunc(ctx, func() {
		r.Finish()
		if cause := context.Cause(ctx); errors.Is(cause, ErrNoMajority) || await.Sleep(moving, stopGrace) {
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
func (r *Relay) runBeside(ctx context.Context, helper func(context.Context) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	var helping sync.WaitGroup
	defer helping.Wait()
	defer stop(nil)
	helping.Go(func() { stop(helper(ctx)) })
	return r.Run(ctx)
}

// withGrace returns a context that ends stopGrace later than ctx. A link that is stopped makes
// its last calls with it: a call that is given up ends the connection, with the acks on their way.
func withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	forget := context.AfterFunc(ctx, func() {
		await.Sleep(lingering, stopGrace)
		cancel()
	})
	return lingering, func() {
		forget()
		cancel()
	}
}

// watch keeps the backlog in the status, and logs what holds the link up.
func (r *Relay) watch(ctx context.Context) {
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
