//go:build linux

// Command bounds measures how small and how responsive StowMQ stays under huge
// backlogs, many queues and clients that misbehave. It starts a fresh broker for
// each scenario and prints a Markdown table. Memory is the broker's resident
// anonymous memory. The exit status is 1 if a target was missed.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

type scenario struct {
	name string
	// flags are added to the broker's command line.
	flags []string
	run   func(*trial) error
}

var scenarios = []scenario{
	{name: "backlog-20m", run: func(t *trial) error { return t.backlog(20_000_000) }},
	{name: "backlog-100m", run: func(t *trial) error { return t.backlog(100_000_000) }},
	{name: "transient", run: (*trial).transientBacklog},
	{name: "compaction", run: (*trial).compaction},
	{name: "churn", run: (*trial).churn},
	{name: "queues", run: (*trial).manyQueues},
	{name: "connections", run: (*trial).manyConnections},
	{name: "interleaved", run: (*trial).interleaved},
	{name: "fast-publisher", run: (*trial).fastPublisher},
	{name: "never-reads", run: (*trial).neverReads},
	{name: "never-acks", run: (*trial).neverAcks},
	largeBodies("large-16mib", 16*miB, 3, 400*miB),
	largeBodies("large-128mib", 128*miB, 1, 1024*miB),
}

type options struct {
	binary, dir string
	scale       float64
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal starts the clean-up; a second one ends the process.
	context.AfterFunc(ctx, stop)
	if err := newCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "bounds:", err)
		os.Exit(1)
	}
}

func newCommand() *cobra.Command {
	var o options
	var names []string
	for _, s := range scenarios {
		names = append(names, s.name)
	}
	cmd := &cobra.Command{
		Use:       "bounds [SCENARIO...]",
		Long:      "Measure StowMQ's memory, disk and restart time. The scenarios are:\n  " + strings.Join(names, "\n  "),
		ValidArgs: names, Args: cobra.OnlyValidArgs, SilenceUsage: true, SilenceErrors: true,
		RunE: func(cmd *cobra.Command, chosen []string) error {
			return o.run(cmd.Context(), chosen, cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	cmd.Flags().StringVar(&o.binary, "stowmq", "bin/stowmq", "the StowMQ binary")
	cmd.Flags().StringVar(&o.dir, "dir", "dist/bounds", "`directory` for the brokers' logs and, meanwhile, up to 15 GB of data")
	cmd.Flags().Float64Var(&o.scale, "scale", 1, "multiplies counts and durations, but no target; from 0.01 to 1")
	return cmd
}

func (o options) run(ctx context.Context, chosen []string, stdout, progress io.Writer) error {
	if !(o.scale >= 0.01 && o.scale <= 1) {
		return fmt.Errorf("scale must be from 0.01 to 1, not %v", o.scale)
	}
	if err := os.MkdirAll(o.dir, 0o750); err != nil {
		return err
	}
	var results table
	var failures error
	for _, s := range scenarios {
		if len(chosen) > 0 && !slices.Contains(chosen, s.name) || ctx.Err() != nil {
			continue
		}
		began := time.Now()
		results.scenario = s.name
		if err := o.try(ctx, s, &results); err != nil {
			results.add("Ran to its end", "no", "yes", false)
			failures = errors.Join(failures, fmt.Errorf("%s: %w", s.name, err))
		}
		_, _ = fmt.Fprintf(progress, "%s took %v\n", s.name, time.Since(began).Round(100*time.Millisecond)) // only for the onlooker
	}
	if results.missed > 0 {
		failures = errors.Join(failures, fmt.Errorf("targets missed: %d", results.missed))
	}
	return errors.Join(ctx.Err(), failures, results.write(stdout))
}

func (o options) try(ctx context.Context, s scenario, results *table) error {
	b, err := newBroker(ctx, o.binary, o.dir, s.name, s.flags)
	if err != nil {
		return err
	}
	t := &trial{ctx: ctx, broker: b, table: results, scale: o.scale}
	if err = b.start(); err == nil {
		err = s.run(t)
	}
	t.hangUp()
	return errors.Join(err, b.remove())
}
