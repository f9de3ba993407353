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
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/stowmq/stowmq/benchmarks/internal/nodes"
)

type scenario struct {
	name string
	// flags are added to the broker's command line.
	flags []string
	// peers is how many further nodes form a cluster with it.
	peers int
	run   func(*trial) error
}

var scenarios = []scenario{
	{name: "backlog-20m", run: func(t *trial) error { return t.backlog(20_000_000) }},
	{name: "backlog-100m", run: func(t *trial) error { return t.backlog(100_000_000) }},
	{name: "retained-100m", run: (*trial).retained},
	{name: "transient", run: (*trial).transientBacklog},
	{name: "delayed", run: (*trial).delayed},
	{name: "compaction", run: (*trial).compaction},
	{name: "churn", run: (*trial).churn},
	{name: "queues", run: (*trial).manyQueues},
	veryManyQueues("queues-100k", (*trial).declareByAMQP),
	veryManyQueues("queues-100k-imported", (*trial).declareByImport),
	manyBindings("bindings-direct", "amq.direct", directKey, (*trial).declareByAMQP),
	manyBindings("bindings-direct-imported", "amq.direct", directKey, (*trial).declareByImport),
	manyBindings("bindings-topic", "amq.topic", topicKey, (*trial).declareByAMQP),
	manyBindings("bindings-topic-imported", "amq.topic", topicKey, (*trial).declareByImport),
	{name: "list-queues", run: (*trial).listQueues},
	{name: "quorum-idle", peers: 2, run: (*trial).idleQuorumQueues},
	{name: "quorum-writes", peers: 2, run: (*trial).replicatedWrites},
	{name: "quorum-10k", peers: 2, run: (*trial).manyQuorumQueues},
	{name: "reply-queues", peers: 2, run: (*trial).replyQueues},
	{name: "connections", run: (*trial).manyConnections},
	fanout("fanout", plainFanout),
	fanout("fanout-mixed", mixedFanout),
	{name: "interleaved", run: (*trial).interleaved},
	priorities("priorities-small", 2_000_000, smallBody),
	priorities("priorities-1kib", 500_000, kiB),
	{name: "deep-stream", run: (*trial).deepStream},
	{name: "fast-publisher", run: (*trial).fastPublisher},
	{name: "never-reads", run: (*trial).neverReads},
	{name: "never-acks", run: (*trial).neverAcks},
	largeBodies("large-16mib", 16*miB, 3, 400*miB),
	largeBodies("large-128mib", 128*miB, 1, 1024*miB),
	{name: "large-bystanders", run: (*trial).largeBystanders},
}

type options struct {
	binary, baseline, dir string
	scale                 float64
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
	cmd.Flags().StringVar(&o.baseline, "baseline", "", "the StowMQ `binary` that rates are compared with")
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

func (o options) try(ctx context.Context, s scenario, results *table) (err error) {
	shared, err := os.MkdirTemp(o.dir, "data-")
	if err != nil {
		return err
	}
	t := &trial{ctx: ctx, table: results, options: o}
	defer func() {
		t.hangUp()
		for _, b := range t.nodes {
			b.kill()
		}
		err = errors.Join(err, os.RemoveAll(shared))
	}()
	flags, err := nodes.Flags(shared, 1+s.peers)
	if err != nil {
		return err
	}
	for i := range flags {
		name := s.name
		if i > 0 {
			name += "-" + strconv.Itoa(i)
		}
		t.nodes = append(t.nodes, &broker{
			ctx: ctx, binary: o.binary, flags: append(flags[i], s.flags...),
			dataDir: filepath.Join(shared, name), logPath: filepath.Join(o.dir, name+".log"),
		})
		if err := t.nodes[i].launch(); err != nil {
			return err
		}
	}
	for _, b := range t.nodes {
		if err := b.awaitReady(); err != nil {
			return err
		}
	}
	t.broker = t.nodes[0]
	return s.run(t)
}
