package migrate

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/tools/terminal"
)

func (m *migration) conclude() error {
	var left []string
	reported := make(map[definitions.Object]bool)
	for _, p := range m.refused {
		if result := m.queues[p.Object]; result == nil || result.left == 0 {
			left = append(left, fmt.Sprintf("%s: %s", p.Object, p.Reason))
			reported[p.Object] = true
		}
	}
	for name, count := range m.delayed {
		left = append(left, fmt.Sprintf("%d message(s) in %s: they wait for their delay: run this again when they are due, or use --follow until then", count, name))
	}
	for name, result := range m.queues {
		switch {
		case !result.listed:
		case result.left > 0:
			left = append(left, fmt.Sprintf("%d message(s) in %s: %v", result.left, name, result.why()))
		case result.failure != nil && !reported[name]:
			left = append(left, fmt.Sprintf("%s: %v", name, result.failure))
		}
	}
	if transient := m.transient.Load(); transient > 0 {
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

func (m *migration) say(format string, args ...any) { m.printLine(m.Out, format, args...) }

func (m *migration) progress(format string, args ...any) { m.printLine(m.Progress, format, args...) }

func (m *migration) warn(format string, args ...any) { m.say("Warning: "+format, args...) }

// warnOnce belongs to the run's own goroutine.
func (m *migration) warnOnce(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !m.warned[text] {
		m.warned[text] = true
		m.warn("%s", text)
	}
}

// printLine drops errors, since a closed terminal is no reason to stop halfway.
func (m *migration) printLine(w io.Writer, format string, args ...any) {
	m.output.Lock()
	defer m.output.Unlock()
	_, _ = fmt.Fprintln(w, terminal.Printable(fmt.Sprintf(format, args...)))
}
