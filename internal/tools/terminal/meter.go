package terminal

import (
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"
)

const terminalInterval, logInterval = 200 * time.Millisecond, 2 * time.Second

// Meter shows how far some work on messages has come: on one line of a
// terminal, and elsewhere on a new line now and then. Failed writes are ignored.
type Meter struct {
	out      io.Writer
	label    string
	terminal bool

	done, total uint64
	shownAt     time.Time
	stale       bool // the latest figures have not been shown
}

// NewMeter returns a meter that has shown nothing yet.
func NewMeter(out io.Writer, label string) *Meter {
	return &Meter{out: out, label: label, terminal: Is(out)}
}

// Show may be called for each message.
func (m *Meter) Show(done, total uint64) {
	m.done, m.total, m.stale = done, total, true
	if since := time.Since(m.shownAt); since >= logInterval || m.terminal && since >= terminalInterval {
		m.print()
	}
}

// End shows the last figures, and leaves the cursor on a new line.
func (m *Meter) End() {
	if m.stale {
		m.print()
	}
	if m.terminal && !m.shownAt.IsZero() {
		_, _ = fmt.Fprintln(m.out)
	}
}

func (m *Meter) print() {
	percent, before, after := 100.0, "", "\n"
	if m.total > 0 {
		percent = 100 * float64(m.done) / float64(m.total)
	}
	if m.terminal {
		before, after = "\r", ""
	}
	_, _ = fmt.Fprintf(m.out, "%s%s: %s of %s messages (%d%%)%s", before, m.label,
		humanize.Comma(int64(m.done)), humanize.Comma(int64(m.total)), int(percent), after)
	m.shownAt, m.stale = time.Now(), false
}
