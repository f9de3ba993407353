// Package migrate copies the definitions of a running RabbitMQ, or StowMQ, to a
// StowMQ broker, and then moves its queued messages there.
//
// A message is acked at the source only after the target has confirmed it and all
// before it. That is all the state there is: a run that ends in any way is resumed
// by another, and each interruption repeats at most one window of one queue. No
// output or error holds a password.
//
// No message moves into a queue that would treat it worse, unless the run is forced. Each
// broker's settings in force are gathered in a layout, by that broker's own rules, and a
// comparison of two layouts finds the differences. What cannot be told counts as worse.
//
// A run does one thing at a time, on its caller's goroutine. Only its leases have another.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/tools/terminal"
	"github.com/stowmq/stowmq/internal/version"
)

// DefaultWindow is the usual Options.Window.
const DefaultWindow = 256

// Options say what to migrate.
type Options struct {
	From, To Endpoint
	// DataDir is that of a local broker, which is the target if To has no URL.
	DataDir string
	// VHosts limits the run. So does a vhost in the source's AMQP URL.
	VHosts []string
	// Queues, unless empty, are the only ones to migrate, and Skip are left out. Each
	// is a name in which * stands for any text.
	Queues, Skip []string
	// Window is how many messages may be on their way at once.
	Window int

	DryRun, DefinitionsOnly, MessagesOnly bool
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
	// lastAck is when the source last heard from this run.
	lastAck time.Time
	// ownUser is the login that the run has made for itself at a local target.
	ownUser string
	// admitted are the vhosts that the target's login is known to have access to.
	admitted map[string]bool

	// refused are the definitions that the target has not taken.
	refused []definitions.Problem
	queues  map[definitions.Object]*queueResult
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
	selected, err := newSelection(options.Queues, options.Skip)
	if err != nil {
		return err
	}
	m := &migration{
		Options: options, selection: selected, started: time.Now(),
		admitted: make(map[string]bool), queues: make(map[definitions.Object]*queueResult), told: make(map[finding]bool),
	}
	defer m.close(context.WithoutCancel(ctx))
	err = m.run(ctx)
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("interrupted after %d message(s): run the same command again to go on", m.moved())
	}
	return err
}

func (m *migration) run(ctx context.Context) error {
	if err := m.connect(ctx); err != nil {
		return err
	}
	m.say("From %s to %s", m.source, m.target)
	if m.target.overview.Version != version.Version {
		m.warn("this command is of release %s, so the target may apply policies otherwise than it foresees: use the target's own", version.Version)
	}
	if m.target.isLocal() && !m.DryRun {
		if err := m.sweepOwnUsers(ctx); err != nil {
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
	if !m.DefinitionsOnly {
		if err := m.moveMessages(ctx); err != nil {
			return err
		}
	}
	return m.conclude()
}

func (m *migration) moved() (total int) {
	for _, t := range m.queues {
		total += t.moved
	}
	return total
}

func (m *migration) conclude() error {
	var left []string
	reported := make(map[definitions.Object]bool)
	for _, p := range m.refused {
		if t := m.queues[p.Object]; t == nil || t.left == 0 {
			left = append(left, fmt.Sprintf("%s: %s", p.Object, p.Reason))
			reported[p.Object] = true
		}
	}
	transient := 0
	for name, t := range m.queues {
		transient += t.transient
		switch {
		case !t.listed:
		case t.left > 0:
			left = append(left, fmt.Sprintf("%d message(s) in %s: %v", t.left, name, t.why()))
		case t.failure != nil && !reported[name]:
			left = append(left, fmt.Sprintf("%s: %v", name, t.failure))
		}
	}
	if transient > 0 {
		m.warn("%d of the messages are transient, so a restart of the target loses them, as one of the source would have; --persistent prevents that", transient)
	}
	slices.Sort(left)
	for _, line := range left {
		m.say("Left: %s", line)
	}
	if m.DryRun {
		m.say("Dry run: %d message(s) would be moved, and %d object(s) left. Nothing was changed.", m.moved(), len(left))
	} else {
		m.say("Moved %d message(s) in %v, and left %d object(s).", m.moved(), time.Since(m.started).Round(100*time.Millisecond), len(left))
	}
	if len(left) > 0 {
		return ErrIncomplete
	}
	return nil
}

func (m *migration) say(format string, args ...any) { printLine(m.Out, format, args...) }

func (m *migration) warn(format string, args ...any) { m.say("Warning: "+format, args...) }

// printLine drops errors, since a closed terminal is no reason to stop halfway.
func printLine(w io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintln(w, terminal.Printable(fmt.Sprintf(format, args...)))
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
