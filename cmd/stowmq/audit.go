package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/tools/terminal"
	"github.com/stowmq/stowmq/internal/vfs"
	"github.com/stowmq/stowmq/wal"
)

const (
	errDamaged exitError = 2
	errLost    exitError = 3
)

// repairAdvice follows the error of a broker that will not start on damage.
const repairAdvice = `With the same --data-dir, 'stowmq verify' shows what is damaged, and 'stowmq repair'
saves all that is readable and keeps the damaged files.`

func newVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check a data directory that is not in use",
		Long: `Read every block of a data directory, and list each fault by file and offset and
the unreadable messages by queue. Nothing is changed. The broker must be stopped.

The exit status is 0 if the directory is sound, 2 if it needs repair, and 1 if it
could not be checked.`,
		Args: cobra.NoArgs,
	}
	dir := addDataDirFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if _, err := findDataFile(*dir); err != nil {
			return err
		}
		report, err := store.Verify(vfs.OS, *dir)
		if err != nil {
			return explainLock(err)
		}
		if report.Damaged() {
			return printReport(cmd, &report, "Unreadable", errDamaged,
				"The data directory is damaged. 'stowmq repair' saves all that is readable and keeps the damaged files.")
		}
		return printReport(cmd, &report, "Unreadable", nil, "The data directory is sound.")
	}
	return cmd
}

func newRepairCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "repair",
		Short: "Make a damaged data directory fit to start",
		Long: `Copy each damaged file aside, save every readable block, rebuild what is derived,
and list the lost messages by queue. A sound directory is left as it is. The broker
must be stopped. If a repair is interrupted, run it again.

The exit status is 0 if nothing was lost, 3 if the directory is fit to start but
something was or may have been lost, and 1 if it could not be repaired.`,
		Args: cobra.NoArgs,
	}
	dir := addDataDirFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		file, err := findDataFile(*dir)
		if err != nil {
			return err
		}
		if err := refuseRoot(file); err != nil {
			return err
		}
		report, err := store.Repair(vfs.OS, *dir)
		if err != nil {
			return explainLock(err)
		}
		switch {
		case !report.Damaged():
			return printReport(cmd, &report, "Lost", nil, "The data directory is sound. Nothing was changed.")
		case len(report.Losses) == 0 && report.LostRetained+report.LostPages == 0 && !report.Incomplete:
			return printReport(cmd, &report, "Lost", nil, "Repaired, with nothing lost. The broker can start.")
		}
		return printReport(cmd, &report, "Lost", errLost, "Repaired, with the losses above. The broker can start.")
	}
	return cmd
}

// refuseRoot keeps root from writing beside, or into, what another user owns.
func refuseRoot(owned os.FileInfo) error {
	if stat, ok := owned.Sys().(*syscall.Stat_t); ok && os.Geteuid() == 0 && stat.Uid != 0 {
		return fmt.Errorf("the broker could not read files that root wrote: run this as their owner, with sudo -u '#%d'", stat.Uid)
	}
	return nil
}

func addDataDirFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("data-dir", cmp.Or(os.Getenv(config.DataDirVariable), "./data"),
		"the data directory, `DIR`; $"+config.DataDirVariable+" sets the default")
}

// findDataFile keeps a mistyped path from passing for a sound, empty directory.
func findDataFile(dir string) (os.FileInfo, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("data directory: %w", err)
	}
	for _, entry := range entries {
		if _, isSegment := wal.ParseFileName(entry.Name()); isSegment || strings.HasPrefix(entry.Name(), "checkpoint.") {
			return entry.Info()
		}
	}
	return nil, fmt.Errorf("%s holds no StowMQ data: name the data directory with --data-dir", dir)
}

func explainLock(err error) error {
	if errors.Is(err, store.ErrLocked) {
		return fmt.Errorf("%w: stop the broker first", err)
	}
	return err
}

// printReport returns outcome, unless the report cannot be written.
func printReport(cmd *cobra.Command, report *store.Report, lossLabel string, outcome error, verdict string) error {
	out := new(strings.Builder)
	for _, finding := range report.Findings {
		label := "Damaged"
		if finding.Harmless {
			label = "Harmless"
		}
		fmt.Fprintf(out, "%s: %s\n", label, finding)
	}
	// A queue has a stream for each priority, and they are counted together.
	owners, lost := broker.StreamOwners(report.Catalog), make(map[string]uint64)
	journals := broker.JournalOwners(report.Catalog)
	for _, loss := range report.Losses {
		if queue, ok := journals[loss.Stream]; ok {
			fmt.Fprintf(out, "%s: %d deduplication id(s) of %s\n", lossLabel, loss.Count, terminal.Printable(cmp.Or(queue, "a queue that is gone")))
			continue
		}
		lost[cmp.Or(owners[loss.Stream], fmt.Sprintf("a queue whose name is lost (stream %d)", loss.Stream))] += loss.Count
	}
	for _, owner := range slices.Sorted(maps.Keys(lost)) {
		fmt.Fprintf(out, "%s: %d message(s) of %s\n", lossLabel, lost[owner], terminal.Printable(owner))
	}
	if report.LostRetained > 0 {
		fmt.Fprintf(out, "%s: %d retained message(s), which their queues had finished with\n", lossLabel, report.LostRetained)
	}
	if report.LostPages > 0 {
		fmt.Fprintf(out, "%s: %d page(s) of endings, whose retained messages can no longer be found or replayed\n", lossLabel, report.LostPages)
	}
	if report.Incomplete {
		fmt.Fprintln(out, `Incomplete: records are gone that nothing else describes, so more may be lost than is listed:
  a queue's newest messages, declarations, users, or acks, whose messages are then delivered again.
  Messages whose queue is unknown are put in queues named stowmq.recovered.N in vhost /.`)
	}
	for _, path := range report.Kept {
		fmt.Fprintln(out, "Kept:", path)
	}
	if report.Retained > 0 {
		fmt.Fprintf(out, "Retained: %d readable message(s)\n", report.Retained)
	}
	var readable uint64
	for stream, count := range report.Readable {
		if _, isJournal := journals[stream]; !isJournal {
			readable += count
		}
	}
	fmt.Fprintf(out, "Readable: %d message(s) in %d segment(s)\n%s\n", readable, report.Segments, verdict)
	_, err := io.WriteString(cmd.OutOrStdout(), out.String())
	return cmp.Or(err, outcome)
}
