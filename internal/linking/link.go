package linking

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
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
	// leaveTimeout bounds linkDefinition.Leave, for which a link of the same ID has to wait.
	leaveTimeout = 5 * time.Second
	// firstBackoff is the pause after a first failure. It doubles up to the link's ReconnectDelay.
	firstBackoff = 250 * time.Millisecond
	// steadyRun is how long a link has to have run for its next failure to be a first one.
	steadyRun       = 30 * time.Second
	backlogInterval = 5 * time.Second
)

// runningLink is a link on its node, as its Run sees it. It lasts through all its runs.
type runningLink struct {
	// Log names the link in each line.
	Log *slog.Logger

	manager    *Manager
	definition *definedLink
	stop       context.CancelCauseFunc

	// These are of the present run. fail ends it.
	fail    context.CancelCauseFunc
	ends    []linkEnd
	helpers sync.WaitGroup

	mu     sync.Mutex
	status links.Status // without what relay has moved
	relay  *mover.Relay
}

func newLink(m *Manager, d *definedLink, stop context.CancelCauseFunc) *runningLink {
	l := &runningLink{Log: m.Logger.With("kind", d.Kind, "vhost", d.VHost, "name", d.Name), manager: m, definition: d, stop: stop, status: d.initialStatus()}
	l.status.Node, l.status.Since = m.NodeName, time.Now()
	return l
}

// Broker returns this broker, for reading. What a link changes goes through a linkEnd.
func (l *runningLink) Broker() *broker.Broker { return l.manager.Broker }

// ClusterName returns the name of this broker's cluster.
func (l *runningLink) ClusterName() string { return l.manager.ClusterName() }

// Status describes the link. Any goroutine may call it.
func (l *runningLink) Status() links.Status {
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

func (l *runningLink) update(change func(*links.Status)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(&l.status)
}

// setState tells whether that is news.
func (l *runningLink) setState(state links.State, reason string) (isNews bool) {
	l.update(func(s *links.Status) {
		if s.State != state {
			s.Since = time.Now()
		}
		isNews = s.State != state || s.Reason != reason
		s.State, s.Reason = state, reason
	})
	return isNews
}

func (l *runningLink) keepRunning(ctx context.Context) {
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

func (l *runningLink) runOnce(ctx context.Context) error {
	ctx, l.fail = context.WithCancelCause(ctx)
	defer l.fail(nil)
	err := l.definition.Run(ctx, l)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	_ = l.closeEnds() // what a source has not heard of, it delivers again
	return err
}

func (l *runningLink) leave() {
	if l.definition.Leave == nil {
		return
	}
	var next *linkDefinition
	if d := l.manager.definitions()[l.definition.ID]; d != nil {
		next = &d.linkDefinition
	}
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	ctx, l.fail = context.WithCancelCause(ctx)
	defer l.fail(nil)
	l.definition.Leave(ctx, l, next)
	_ = l.closeEnds() // they have carried no acks
}

// closeEnds returns nil only if the sources have had all their acks.
func (l *runningLink) closeEnds() (err error) {
	for _, end := range slices.Backward(l.ends) {
		err = cmp.Or(err, end.Close())
	}
	l.ends = nil
	l.helpers.Wait()
	return err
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
