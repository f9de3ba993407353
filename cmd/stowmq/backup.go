package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/stowmq/stowmq/internal/backup"
	"github.com/stowmq/stowmq/internal/eventlog"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/tools/outfile"
	"github.com/stowmq/stowmq/internal/tools/terminal"
	"github.com/stowmq/stowmq/internal/vfs"
	"github.com/stowmq/stowmq/wal"
)

func newBackupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Back up a data directory that is not in use",
		Long: `Write the definitions and persistent messages of a stopped broker to a file, or with -
to standard output. The directory's data is only read. For a broker that is running,
use 'stowmq ctl backup'.

A node of a cluster needs no other node for this. Its backup has the node's own queues
and its replicas, and the command lists what may be missing.`,
		Args: cobra.ExactArgs(1),
	}
	dir := addDataDirFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		isPiped, report := outfile.IsStdout(cmd.OutOrStdout(), args[0]), cmd.OutOrStdout()
		if isPiped {
			if terminal.Is(cmd.OutOrStdout()) {
				return errors.New("a backup is not written to a terminal: name a file, or redirect standard output")
			}
			report = cmd.ErrOrStderr()
		}
		stopped, err := openStopped(*dir)
		if errors.Is(err, store.ErrLocked) {
			return fmt.Errorf("%w, or use 'stowmq ctl backup'", err)
		} else if err != nil {
			return err
		}
		defer func() { _ = stopped.Close() }() // it was only read
		write := func(out io.Writer) error { return writeStopped(cmd, stopped, out) }
		if isPiped {
			err = write(cmd.OutOrStdout())
		} else {
			err = outfile.ReplaceTarget(args[0], write)
		}
		recordBackup(cmd, *dir, stopped, err)
		if err != nil {
			return fmt.Errorf("no backup was made: %w", err)
		}
		_, err = fmt.Fprintf(report, "%sBacked up %s.\n", describeGaps(stopped), terminal.Printable(stopped.Summary().String()))
		return err
	}
	return cmd
}

// recordBackup adds to the events that the directory keeps, unless the broker could not go on with a file that this user makes.
func recordBackup(cmd *cobra.Command, dir string, stopped *backup.Stopped, failure error) {
	options := eventlog.Options{Dir: dir, Logger: slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))}
	if file, err := findDataFile(dir); err == nil && refuseRoot(file) == nil {
		options.FS = vfs.OS
	}
	if stopped.Survivor != nil {
		options.Node = stopped.Survivor.Name
	}
	events, e := eventlog.Open(options), stopped.Event(failure)
	defer events.Close()
	e.Actor = eventlog.CommandActor()
	events.Record(e)
}

func quietStore(dir string) store.Options {
	return store.Options{Dir: dir, Logger: slog.New(slog.DiscardHandler)}
}

func openStopped(dir string) (*backup.Stopped, error) {
	if _, err := findDataFile(dir); err != nil {
		return nil, err
	}
	stopped, err := backup.OpenStopped(quietStore(dir))
	return stopped, explainLock(err)
}

func writeStopped(cmd *cobra.Command, stopped *backup.Stopped, out io.Writer) error {
	// The first signal fails the writing, which removes the unfinished file.
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	meter := terminal.NewMeter(cmd.ErrOrStderr(), "Backing up")
	defer meter.End()
	err := stopped.Write(interruptible{ctx.Err, out}, meter.Show)
	if errors.Is(err, wal.ErrDamaged) {
		return fmt.Errorf("%w: %w", store.ErrNeedsRepair, err)
	}
	return err
}

// interruptible fails once check does.
type interruptible struct {
	check func() error
	out   io.Writer
}

func (w interruptible) Write(p []byte) (int, error) {
	if err := w.check(); err != nil {
		return 0, err
	}
	return w.out.Write(p)
}
