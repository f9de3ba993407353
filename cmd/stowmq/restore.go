package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/stowmq/stowmq/internal/backup"
	"github.com/stowmq/stowmq/internal/store/archive"
	"github.com/stowmq/stowmq/internal/tools/terminal"
)

func newRestoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Make a data directory from a backup",
		Long: `Verify a backup, or with - standard input, and restore it to a data directory that
is empty or missing. That then starts as a lone broker under any node name, or as the
first node of a new cluster. 'stowmq ctl restore_queue' restores one queue into a
broker that is running.

A restore that fails removes what it wrote. No broker starts from one that was
interrupted: run it again.`,
		Args: cobra.ExactArgs(1),
	}
	dir := addDataDirFlag(cmd)
	dryRun := cmd.Flags().Bool("dry-run", false, "only verify the backup")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		in := cmd.InOrStdin()
		if args[0] != "-" {
			file, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer func() { _ = file.Close() }() // it was only read
			in = file
		}
		if *dryRun {
			return verifyBackup(cmd, in)
		}
		return restoreBackup(cmd, in, *dir)
	}
	return cmd
}

func verifyBackup(cmd *cobra.Command, in io.Reader) error {
	meter := terminal.NewMeter(cmd.ErrOrStderr(), "Verifying")
	summary, err := archive.Verify(in, meter.Show)
	meter.End()
	if err != nil {
		return printable(err)
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "The backup is sound. It holds %s.\n", terminal.Printable(summary.String()))
	return err
}

func restoreBackup(cmd *cobra.Command, in io.Reader, dir string) error {
	if info, err := os.Stat(dir); err == nil {
		if err := refuseRoot(info); err != nil {
			return err
		}
	}
	meter := terminal.NewMeter(cmd.ErrOrStderr(), "Restoring")
	summary, err := backup.Restore(in, quietStore(dir), meter.Show)
	meter.End()
	if err != nil {
		return fmt.Errorf("nothing was restored: %w", printable(err))
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "Restored %s.\nStart it with: stowmq serve --data-dir %s\n", terminal.Printable(summary.String()), dir)
	return err
}

// printable is for an error that may quote an archive or another broker.
func printable(err error) error { return errors.New(terminal.Printable(err.Error())) }
