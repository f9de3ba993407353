// Package migrate copies the definitions of a running broker to another, and then moves
// its queued messages there. One of the two is StowMQ, and the other may be RabbitMQ.
//
// A message is acked at the source only after the target has confirmed it and all
// before it. That is all the state there is: a run that ends in any way is resumed
// by another, and each interruption repeats at most one window of each queue that is
// moving. A stream is copied instead: see streamCopy. No output or error holds a password.
//
// No message moves into a queue that would treat it worse, unless the run is forced. Each
// broker's settings in force are gathered in a layout, by that broker's own rules, and a
// comparison of two layouts finds the differences. What cannot be told counts as worse.
//
// The code has a few words of its own. A peer is one of the two brokers, and a survey is a
// recent comparison of their layouts. A queue whose messages may move has a clearance. An
// obstacle is why they may not for now, and a failure ends the work on that queue. A transfer
// takes them from a feed, which reads the source's queue, and gives them to a publisher.
//
// A run does one thing at a time, on its caller's goroutine, and its leases have another.
// One that follows adds a goroutine for each queue: see following.
package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/version"
)

// DefaultWindow is the usual Options.Window.
const DefaultWindow = 256

// Options say what to migrate.
type Options struct {
	From, To Endpoint
	// DataDir is that of a local broker, which stands for the one of From and To that has no URL.
	DataDir string
	// VHosts limits the run. So does a vhost in the source's AMQP URL.
	VHosts []string
	// Queues, unless empty, are the only ones to migrate, and Skip are left out. Each
	// is a name in which * stands for any text.
	Queues, Skip []string
	// Window is how many messages may be on their way at once.
	Window int

	DryRun, DefinitionsOnly, MessagesOnly bool
	// Follow goes on moving new messages and definitions until the context ends.
	Follow bool
	// Persistent makes transient messages persistent.
	Persistent bool
	// Force also moves a queue that the target would treat worse, that has consumers, or that
	// drops what is handed back. It also imports what is worse for the target's own messages.
	Force bool

	// Out takes the results, and Progress what is only of passing interest.
	Out, Progress io.Writer
}

// ErrIncomplete is the outcome of a run that has named what it left behind.
var ErrIncomplete = errors.New("something was left at the source")

type migration struct {
	Options
	source, target *peer
	selection      selection
	started        time.Time

	// Any goroutine may use these.
	total, transient atomic.Int64
	// lastAck is when the source last heard from this run, as the time since it started.
	lastAck          atomic.Int64
	hasCheckedTarget atomic.Bool
	output           sync.Mutex

	copied ledger
	// delayed counts the messages that are left in the source's delayed exchanges.
	delayed map[definitions.Object]int
	warned  map[string]bool
	// refused are the definitions that the target has not taken.
	refused []definitions.Problem
	queues  map[definitions.Object]*queueResult
	streams map[definitions.Object]*streamCopy
	leases  *leases

	// foreseen is the target as the import of a dry run would leave it.
	foreseen *layout
	// surveyed is the latest survey, which is good until surveyedUntil.
	surveyed      *comparison
	surveyedUntil time.Time
	told          map[finding]bool
}

// Run migrates. When ctx ends, it finishes the messages that are on their way.
func Run(ctx context.Context, options Options) error {
	if options.Window < 1 || options.Window > math.MaxUint16 {
		return fmt.Errorf("--window must be from 1 to %d", math.MaxUint16)
	}
	if options.Follow && options.DryRun {
		return errors.New("a dry run cannot follow")
	}
	selected, err := newSelection(options.Queues, options.Skip)
	if err != nil {
		return err
	}
	m := &migration{
		Options: options, selection: selected, started: time.Now(),
		warned: make(map[string]bool), queues: make(map[definitions.Object]*queueResult), told: make(map[finding]bool),
		streams: make(map[definitions.Object]*streamCopy),
	}
	defer m.close(context.WithoutCancel(ctx))
	err = m.run(ctx)
	if err != nil && ctx.Err() != nil && !errors.Is(err, ErrIncomplete) {
		return fmt.Errorf("interrupted after %d message(s): run the same command again to go on", m.moved())
	}
	return err
}

func (m *migration) run(ctx context.Context) error {
	if err := m.connect(ctx); err != nil {
		return err
	}
	m.say("From %s to %s", m.source, m.target)
	if m.target.isStowMQ() && m.target.overview.Version != version.Version {
		m.warn("this command is of release %s, so the target may apply policies otherwise than it foresees: use the target's own", version.Version)
	}
	for _, p := range []*peer{m.source, m.target} {
		if p.isLocal() && !m.DryRun {
			if err := m.sweepOwnUsers(ctx, p); err != nil {
				return err
			}
		}
	}
	if !m.DefinitionsOnly && !m.DryRun {
		if err := m.checkRivals(ctx); err != nil {
			return err
		}
	}
	if !m.MessagesOnly {
		if err := m.copyDefinitions(ctx); err != nil {
			return err
		}
	}
	if err := m.tellDifferences(ctx); err != nil {
		return err
	}
	if err := m.move(ctx); err != nil {
		return err
	}
	return m.conclude()
}

// move does the work that follows the first copy of the definitions, and then counts what is left.
func (m *migration) move(ctx context.Context) (err error) {
	m.leases = newLeases(m.target)
	defer func() {
		for name, err := range m.leases.end() {
			if result := m.queues[name]; result != nil {
				result.failure = cmp.Or(result.failure, err)
			}
		}
	}()
	switch {
	case m.Follow:
		m.follow(ctx)
		ctx = context.WithoutCancel(ctx) // its end is how such a run is meant to end
	case !m.DefinitionsOnly:
		err = m.moveMessages(ctx)
	}
	if err != nil || m.DefinitionsOnly {
		return err
	}
	return m.countAllLeft(ctx)
}

func (m *migration) moved() int { return int(m.total.Load()) }
