package ctl

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"github.com/stowmq/stowmq/internal/store/archive"
	"github.com/stowmq/stowmq/internal/tools/outfile"
	"github.com/stowmq/stowmq/internal/tools/terminal"
)

var backupCommands = []command{{
	name: "backup", usage: "FILE", timeout: noTimeout, flags: urlFlag, run: takeBackup,
	summary: "Write the definitions and all persistent messages to a file, or with - to standard output.\n\n" +
		"Traffic carries on, and in a cluster any node covers every queue. An older file is replaced only by a\n" +
		"whole backup. There is no timeout unless one is given. 'stowmq restore' makes a data directory of it",
}, restoreQueueCommand}

func takeBackup(c *call) error {
	if c.flags.Changed("vhost") {
		return usagef("a backup holds every virtual host")
	}
	if err := c.followURL(); err != nil {
		return err
	}
	var summary archive.Summary
	download := func(out io.Writer) (err error) {
		summary, err = c.downloadBackup(out)
		return err
	}
	name := c.args[0]
	if outfile.IsStdout(c.stdout, name) {
		if terminal.Is(c.stdout) {
			return usagef("a backup is not written to a terminal: name a file, or redirect standard output")
		}
		return download(c.out)
	}
	c.banner(`Writing a backup to "%s" ...`, name)
	// The first signal ends the download, which removes the unfinished file.
	defer c.endAtSignal()()
	if err := outfile.ReplaceTarget(name, download); err != nil {
		return err
	}
	if c.formatter == formatJSON {
		c.printJSON(mustJSON(summary))
	} else {
		c.banner("Backed up %s.", summary.String())
	}
	return nil
}

// endAtSignal has the first signal end the command's requests, and only the second its process.
func (c *call) endAtSignal() (stop context.CancelFunc) {
	c.ctx, stop = signal.NotifyContext(c.ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(c.ctx, stop)
	return stop
}

// downloadBackup verifies the archive as it passes.
func (c *call) downloadBackup(out io.Writer) (archive.Summary, error) {
	answer, err := c.open(http.MethodGet, path("backup"), nil, nil)
	if err != nil {
		return archive.Summary{}, c.explainRemote(err)
	}
	defer answer.Body.Close()
	meter := c.newMeter("Backing up")
	defer meter.End()
	saved := &faultTracker{Writer: out}
	summary, err := archive.Verify(io.TeeReader(answer.Body, saved), meter.Show)
	if saved.err != nil {
		return summary, fmt.Errorf("cannot save the backup: %w", saved.err)
	}
	return summary, err
}

// faultTracker tells a failed write from the failed read that it causes.
type faultTracker struct {
	io.Writer
	err error
}

func (f *faultTracker) Write(p []byte) (n int, err error) {
	n, f.err = f.Writer.Write(p)
	return n, f.err
}
