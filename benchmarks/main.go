// Command benchmarks runs fixed workloads, in turns, against a StowMQ that it
// starts and against any peers, and writes the medians as a table and a chart.
// README.md gives the method.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal starts the clean-up; a second one ends the process.
	context.AfterFunc(ctx, stop)
	if err := newCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "benchmarks:", err)
		os.Exit(1)
	}
}

func newCommand() *cobra.Command {
	var s suite
	cmd := &cobra.Command{
		Use:           "benchmarks",
		Short:         "Compare StowMQ with other AMQP brokers",
		Args:          cobra.NoArgs,
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s.stdout, s.progress = cmd.OutOrStdout(), cmd.ErrOrStderr()
			if s.baseline != "" && !cmd.Flags().Changed("rows") {
				s.rowNames = append(s.rowNames, groupQuorum)
			}
			return s.run(cmd.Context())
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&s.binary, "stowmq", "bin/stowmq", "the StowMQ binary")
	flags.StringVar(&s.baseline, "baseline", "", "another StowMQ `binary` to compare with; adds the quorum rows, on three nodes of each")
	flags.StringVar(&s.slowBinary, "slow-stowmq", "", "for the slow-disk rows, a `binary` built with the tag slowdisk (default: that of --stowmq)")
	flags.StringVar(&s.slowBaseline, "slow-baseline", "", "the same `binary` for the baseline, which otherwise sits those rows out (default: that of --baseline)")
	flags.IntVar(&s.nodes, "nodes", 1, "how many StowMQ nodes to start; more than one form a cluster")
	flags.StringArrayVar(&s.peers, "peer", nil, "`URL` of a running broker to compare with; may be repeated")
	flags.StringSliceVar(&s.peerPIDs, "peer-pid", nil, "process `id` of each peer, in order, for its CPU and memory; ID+ID+ID for a cluster")
	flags.StringSliceVar(&s.rowNames, "rows", []string{groupMain, groupVariants, groupLatency, groupLibrary}, "rows or groups to run: "+rowChoices())
	flags.IntVar(&s.rounds, "rounds", 3, "runs of each row on each broker")
	flags.DurationVar(&s.duration, "duration", 5*time.Second, "the timed window of each run")
	flags.DurationVar(&s.warmup, "warmup", time.Second, "load before the timed window")
	flags.DurationVar(&s.longDuration, "long-duration", 10*time.Minute, "the timed window of the long row")
	flags.StringVar(&s.out, "out", "dist/bench", "`directory` for the results and, meanwhile, StowMQ's data")
	return cmd
}
