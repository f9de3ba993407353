package main

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/term"
)

// statusLine shows progress: rewritten in place on a terminal, and as plain
// lines elsewhere. Failing to show it is no reason to stop a run.
type statusLine struct {
	out      io.Writer
	terminal bool
	quiet    bool
}

func newStatusLine(out io.Writer) *statusLine {
	file, ok := out.(*os.File)
	return &statusLine{out: out, terminal: ok && term.IsTerminal(int(file.Fd()))}
}

func (s *statusLine) show(text string) {
	if s.quiet {
		return
	}
	s.clear()
	if !s.terminal {
		text += "\n"
	}
	_, _ = fmt.Fprint(s.out, text)
}

func (s *statusLine) clear() {
	if s.terminal && !s.quiet {
		_, _ = fmt.Fprint(s.out, "\r\x1b[K")
	}
}
