// Package linking runs links: shovels, and the federation links of queues and exchanges.
//
// A Manager turns the definitions into the links that should run, runs those that fall to
// its node, starts them again when they fail, and knows their status. A link has two ends,
// each this broker or another, and package mover's Relay between them.
//
// The invariants are:
//
//   - A link runs only with a topology.Permit, and at this broker has its user's present rights.
//   - In a cluster it runs on at most one node, which a majority has voted for.
//   - No error, log line or status holds a password: a links.URI prints without it.
//
// A kind of link has a parser in package links, which gives its parameters validation, permits
// and imports, and a function that listLinks calls. The manager sees to placement, backoff, status
// and logs. A link's Run connects its ends, declares what it needs through them, and then runs a relay.
package linking

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/stowmq/stowmq/internal/alarm"
	"github.com/stowmq/stowmq/internal/await"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/cluster"
	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/store"
)

// listingPause is the least time between two listings of the links, however fast the definitions change.
const listingPause = 10 * time.Millisecond

// Why a link is stopped. Each may be the context.Cause that its Run sees.
var (
	errRemoved    = errors.New("it is no longer defined, or no longer permitted")
	errChanged    = errors.New("its definition has changed")
	errRestarted  = errors.New("it is being restarted")
	errMoved      = errors.New("it is moving to another node")
	errNoMajority = errors.New("this node has lost touch with the majority")
	errShutdown   = errors.New("the node is shutting down")
)

// listLinks returns the links that a state defines. It is called after changes of the
// definitions, on one goroutine at a time, and must give the same list on every node.
func listLinks(state *topology.State) []linkDefinition {
	return append(listShovels(state), listFederationLinks(state)...)
}

// linkDefinition is a link that should exist.
type linkDefinition struct {
	links.ID
	// Parameter is the one whose permit it runs by.
	Parameter *topology.Parameter
	// Version has all else that Run depends on. A change of either restarts the link.
	Version string
	// Fault says why it cannot run, if it cannot. Then only the fields above are needed.
	Fault error

	// Home is the node that it had best run on, or 0.
	Home uint32
	// ReconnectDelay is the longest pause between two runs. With 0 there is no second.
	ReconnectDelay time.Duration
	// These are for the status.
	Source, Destination links.EndStatus
	Federation          links.FederationStatus
	// Run is one attempt, from connecting until a failure or the end of ctx. Otherwise it
	// returns nil only if it has removed its own definition.
	Run func(ctx context.Context, l *runningLink) error
	// Leave, if not nil, follows the last Run on a node, and may Connect as that does. next is
	// what the link has become, or nil if it is no longer defined.
	Leave func(ctx context.Context, l *runningLink, next *linkDefinition)
}

// Options are what links need of their node.
type Options struct {
	Broker  *broker.Broker
	Cluster *cluster.Cluster // nil on a lone broker
	Alarms  *alarm.Monitor
	Logger  *slog.Logger

	NodeName    string
	ClusterName func() string
	// MaxMessageSize bounds the bodies that links take from other brokers.
	MaxMessageSize int
}

// Manager runs a node's links. Any goroutine may call it.
type Manager struct {
	Options
	placement *placement // nil on a lone broker
	windows   remoteWindows
	wake      store.Signal
	ctx       context.Context
	stop      context.CancelCauseFunc
	tasks     sync.WaitGroup

	// listing guards the links that are defined, and the state that they were listed from.
	listing sync.Mutex
	listed  *topology.State
	defined map[links.ID]*definedLink

	mu      sync.Mutex
	running map[links.ID]*runningLink
	// blocked wait for the end of an alarm.
	blocked map[store.Waiter]bool
}

// definedLink is a linkDefinition with its permit.
type definedLink struct {
	linkDefinition
	permit topology.Permit
	mayRun bool
}

// Start returns a manager that is at work until Close.
func Start(options Options) *Manager {
	m := &Manager{Options: options, wake: store.NewSignal(), running: make(map[links.ID]*runningLink), blocked: make(map[store.Waiter]bool)}
	m.windows.alarms = m.Alarms
	m.ctx, m.stop = context.WithCancelCause(context.Background())
	m.Alarms.OnChange(m.wakeBlocked)
	if m.Cluster != nil {
		m.placement = newPlacement(m)
		m.offerServices()
	}
	m.tasks.Go(m.run)
	return m
}

// Close stops the links, and gives those that move messages a moment to settle what is in flight.
func (m *Manager) Close() {
	m.stop(errShutdown)
	m.tasks.Wait()
}

func (m *Manager) run() {
	for m.ctx.Err() == nil {
		began := time.Now()
		_, changed := m.Broker.Watch()
		defined := m.definitions()
		m.reconcile(defined)
		var tick <-chan time.Time
		if m.placement != nil && len(defined) > 0 {
			tick = time.After(pollInterval / 2)
		}
		await.Sleep(m.ctx, pauseAfterListing(began))
		select {
		case <-changed:
		case <-tick:
		case <-m.wake:
		case <-m.ctx.Done():
		}
	}
}

// pauseAfterListing keeps one who reads the definitions after each change from doing little else.
func pauseAfterListing(began time.Time) time.Duration {
	return min(max(listingPause, 4*time.Since(began)), pollInterval)
}

// definitions returns the links that are defined now. Nobody changes the map.
func (m *Manager) definitions() map[links.ID]*definedLink {
	m.listing.Lock()
	defer m.listing.Unlock()
	state := m.Broker.State()
	if state == m.listed {
		return m.defined
	}
	before := m.defined
	m.listed, m.defined = state, make(map[links.ID]*definedLink)
	for _, d := range listLinks(state) {
		permit, isPermitted := state.PermitOf(d.Parameter)
		link := &definedLink{linkDefinition: d, permit: permit, mayRun: isPermitted && d.Fault == nil}
		m.defined[d.ID] = link
		if old := before[d.ID]; !link.mayRun && (old == nil || old.mayRun) {
			m.Logger.Warn("Link is stopped", "kind", d.Kind, "vhost", d.VHost, "name", d.Name, "reason", m.idleStatus(link).Reason)
		}
	}
	return m.defined
}

// reconcile stops the links that should not run here, and starts those that should.
func (m *Manager) reconcile(defined map[links.ID]*definedLink) {
	m.mu.Lock()
	defer m.mu.Unlock()
	verdictOn := func(links.ID) verdict { return mayStart }
	if m.placement != nil {
		verdictOn = m.placement.review(defined, m.running)
	}
	for id, l := range m.running {
		switch d := defined[id]; {
		case d == nil || !d.mayRun:
			l.stop(errRemoved)
		case d.Version != l.definition.Version || d.permit.Serial != l.definition.permit.Serial:
			l.stop(errChanged)
		case verdictOn(id) == belongsElsewhere:
			l.stop(errMoved)
		case verdictOn(id) == lacksMajority:
			l.stop(errNoMajority)
		}
	}
	for id, d := range defined {
		if d.mayRun && m.running[id] == nil && verdictOn(id) == mayStart {
			m.startLink(d)
		}
	}
}

// startLink needs mu.
func (m *Manager) startLink(d *definedLink) {
	ctx, stop := context.WithCancelCause(m.ctx)
	l := newLink(m, d, stop)
	m.running[d.ID] = l
	m.tasks.Go(func() {
		defer stop(nil)
		l.keepRunning(ctx)
		l.leave()
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.running, d.ID)
		m.wake.Wake()
	})
}

// alarmFor returns the alarm that blocks publishers, or "". Then w is woken when it changes.
func (m *Manager) alarmFor(w store.Waiter) string {
	if m.Alarms.Reason() == "" {
		return ""
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if w != nil {
		m.blocked[w] = true
	}
	return m.Alarms.Reason() // it may have ended before w was there to be woken
}

func (m *Manager) wakeBlocked() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for w := range m.blocked {
		w.Wake()
	}
	clear(m.blocked)
}
