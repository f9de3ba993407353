package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/stowmq/stowmq/loadgen"
)

// settings are the flags that every command has.
type settings struct {
	options loadgen.Options
	urls    []string
	json    bool
	status  *statusLine
}

func newRootCommand(status *statusLine) *cobra.Command {
	s := &settings{status: status}
	root := &cobra.Command{
		Use:   "loadgen",
		Short: "Put load on an AMQP broker, measure it, and check that nothing confirmed is lost",
		Long: `loadgen puts load on any AMQP 0-9-1 broker, and measures throughput and latency.
With --driver amqp10 the messages travel over AMQP 1.0.
It declares its own queues and removes them afterwards. It exits with status 1
if a confirmed message is lost, or any message is damaged or out of order.`,
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{HiddenDefaultCmd: true},
		PersistentPreRun: func(*cobra.Command, []string) {
			s.options.URL, s.options.MoreURLs = s.urls[0], s.urls[1:]
		},
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w (see '%s --help')", err, cmd.CommandPath())
	})
	flags := root.PersistentFlags()
	flags.StringArrayVar(&s.urls, "url", []string{loadgen.DefaultURL}, "the broker's `URL`; repeat it for more nodes of a cluster")
	flags.StringArrayVar(&s.options.MetricsURLs, "metrics", nil,
		"report CPU, memory and disk from the Prometheus page at this `URL`; repeat it for more nodes")
	flags.StringVar((*string)(&s.options.Driver), "driver", string(loadgen.DriverAMQP091),
		"the client: amqp091 (what applications see), lean (what the broker can do) or amqp10 (lean over AMQP 1.0)")
	flags.DurationVar(&s.options.Timeout, "timeout", loadgen.DefaultTimeout, "give up when the broker makes no progress for this long")
	flags.BoolVar(&s.json, "json", false, "print the report as JSON")
	flags.BoolVarP(&status.quiet, "quiet", "q", false, "show no progress")
	root.AddCommand(s.runCommand(), s.drainCommand(), s.compareCommand(), s.capacityCommand())
	return root
}

func (s *settings) runCommand() *cobra.Command {
	w := loadgen.DefaultWorkload()
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run one workload and report throughput and latency",
		Example: `  loadgen run --publishers 4 --queues 4 --driver lean
  loadgen run --rate 10000 --body json --duration 1m
  loadgen run --transient --confirm-window 0 --ack-batch 0 --size 16
  loadgen run --rate 1000 --consumers 8 --consumer-delay 5ms --prefetch 10
  loadgen run --quorum --rate 1000 --duration 1m --url amqp://u:p@node1 --url amqp://u:p@node2`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return s.runOnce(cmd, w) },
	}
	addLoadFlags(cmd, &w)
	addWindowFlags(cmd, &w)
	addDeliveryFlags(cmd, &w)
	cmd.Flags().IntVar(&w.Rate, "rate", 0, "messages per second over all publishers; 0 is as fast as possible")
	s.addReconnectFlag(cmd)
	return cmd
}

func (s *settings) drainCommand() *cobra.Command {
	w := loadgen.DefaultWorkload()
	w.Warmup = 0
	cmd := &cobra.Command{
		Use:   "drain",
		Short: "Fill the queues with no consumer connected, then time how long consumers take to catch up",
		Example: `  loadgen drain --backlog 1000000 --driver lean
  loadgen drain --backlog 50000 --rate 1000 --consumers 20 --consumer-delay 5ms --prefetch 10`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if w.Backlog < 1 {
				return fmt.Errorf("backlog must be at least 1, not %d", w.Backlog)
			}
			return s.runOnce(cmd, w)
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&w.Backlog, "backlog", 100_000, "messages to publish before the consumers connect")
	flags.IntVar(&w.Rate, "rate", 0, "messages per second that the publishers go on sending during the drain")
	flags.DurationVar(&w.Duration, "duration", 10*time.Minute, "stop timing if the consumers have not caught up by then")
	addLoadFlags(cmd, &w)
	addDeliveryFlags(cmd, &w)
	s.addReconnectFlag(cmd)
	return cmd
}

func (s *settings) addReconnectFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&s.options.Reconnect, "reconnect", false,
		"replace lost connections, and report the gap and the duplicates (default true with several URLs and acks)")
}

func (s *settings) runOnce(cmd *cobra.Command, w loadgen.Workload) error {
	if !cmd.Flags().Changed("reconnect") {
		s.options.Reconnect = len(s.urls) > 1 && w.AckBatch > 0
	}
	var previous loadgen.Sample
	s.options.Progress = func(now loadgen.Sample) {
		if now.Elapsed > 0 {
			s.status.show(fmt.Sprintf("%5.0fs %10s msg/s   %d sent, %d confirmed, %d delivered", now.Elapsed.Seconds(),
				loadgen.FormatRate(now.RateSince(previous)), now.Sent, now.Confirmed, now.Delivered))
		} else if w.Backlog > 0 {
			s.status.show(fmt.Sprintf("Filling the backlog: %d of %d confirmed", now.Confirmed, w.Backlog))
		}
		previous = now
	}
	result, err := loadgen.Run(cmd.Context(), s.options, w)
	if result == nil {
		return err
	}
	return errors.Join(s.print(cmd, result), result.Err(), err)
}

func (s *settings) compareCommand() *cobra.Command {
	w := loadgen.DefaultWorkload()
	w.Duration = 5 * time.Second
	cmd := &cobra.Command{
		Use:   "compare",
		Short: "Compare transient messages with durable ones, confirmed one by one, in batches and pipelined",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			comparison, err := loadgen.Compare(cmd.Context(), s.options, w, func(mode string) { s.status.show("Running " + mode) })
			if err != nil {
				return err
			}
			return errors.Join(s.print(cmd, comparison), comparison.Err())
		},
	}
	addLoadFlags(cmd, &w)
	addWindowFlags(cmd, &w)
	return cmd
}

func (s *settings) capacityCommand() *cobra.Command {
	w := loadgen.DefaultWorkload()
	w.Duration = 3 * time.Second
	search := loadgen.Search{Starting: func(name string, rate int) {
		if rate == 0 {
			s.status.show(fmt.Sprintf("Running %s unthrottled", name))
		} else {
			s.status.show(fmt.Sprintf("Running %s at %s msg/s", name, loadgen.FormatRate(float64(rate))))
		}
	}}
	var page string
	cmd := &cobra.Command{
		Use:     "capacity",
		Short:   "Find the highest rate that the broker sustains within a p99 latency",
		Example: "  loadgen capacity --p99 5ms\n  loadgen capacity --driver lean --html capacity.html",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if page != "" {
				return s.survey(cmd, search, w, page)
			}
			capacity, err := search.Find(cmd.Context(), s.options, "the workload", w)
			if err != nil {
				return err
			}
			return s.print(cmd, capacity)
		},
	}
	addLoadFlags(cmd, &w)
	addWindowFlags(cmd, &w)
	addDeliveryFlags(cmd, &w)
	flags := cmd.Flags()
	flags.DurationVar(&search.P99, "p99", 10*time.Millisecond, "the limit on confirm and end-to-end p99")
	flags.IntVar(&search.Steps, "steps", 6, "how often each search halves the range of rates")
	flags.StringVar(&page, "html", "", "also search across delivery modes and confirm batch sizes, and write plots to this `file`")
	return cmd
}

func (s *settings) survey(cmd *cobra.Command, search loadgen.Search, w loadgen.Workload, page string) error {
	// Said now and not after minutes of measuring.
	if _, err := os.Stat(filepath.Dir(page)); err != nil {
		return fmt.Errorf("cannot write %s: %w", page, err)
	}
	survey, err := search.Survey(cmd.Context(), s.options, w)
	if err != nil {
		return err
	}
	var html bytes.Buffer
	if err := errors.Join(s.print(cmd, survey), survey.WriteHTML(&html)); err != nil {
		return err
	}
	return os.WriteFile(page, html.Bytes(), 0o644)
}

func (s *settings) print(cmd *cobra.Command, report interface{ WriteText(io.Writer) error }) error {
	s.status.clear()
	if !s.json {
		return report.WriteText(cmd.OutOrStdout())
	}
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	return encoder.Encode(report)
}

// addLoadFlags adds the flags for who sends what and where.
func addLoadFlags(cmd *cobra.Command, w *loadgen.Workload) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.IntVar(&w.Publishers, "publishers", w.Publishers, "publishing connections")
	flags.IntVar(&w.Queues, "queues", w.Queues, "queues")
	flags.IntVar(&w.Consumers, "consumers", w.Consumers, "consuming connections for each queue")
	flags.BoolVar(&w.Quorum, "quorum", false, "declare quorum queues")
	flags.BoolVar(&w.Stream, "stream", false, "declare streams, and read them from their start")
	flags.StringVar((*string)(&w.Exchange), "exchange", string(w.Exchange), "route through: default, direct, fanout or topic")
	flags.IntVar(&w.Bindings, "bindings", 0, "patterns on the topic exchange; 0 is one for each queue")
	flags.IntVar(&w.Size, "size", w.Size, "body size in bytes")
	flags.BoolVar(&w.MessageIDs, "message-ids", false, "give each message a message id of its own")
	flags.Int64Var(&w.RetentionBytes, "retention-bytes", 0, "have each queue retain so many bytes of acked messages")
	flags.StringVar((*string)(&w.Body), "body", string(w.Body), "body content: random or json")
}

func addWindowFlags(cmd *cobra.Command, w *loadgen.Workload) {
	flags := cmd.Flags()
	flags.DurationVar(&w.Duration, "duration", w.Duration, "the timed window of each run")
	flags.DurationVar(&w.Warmup, "warmup", w.Warmup, "load before the timed window")
}

// addDeliveryFlags adds the flags for persistence, confirms and acks. Defaults
// give way to the flags that were set.
func addDeliveryFlags(cmd *cobra.Command, w *loadgen.Workload) {
	flags := cmd.Flags()
	transient := flags.Bool("transient", false, "send transient messages, not persistent ones")
	flags.IntVar(&w.ConfirmWindow, "confirm-window", w.ConfirmWindow, "unconfirmed messages allowed for each publisher; 0 turns confirms off")
	flags.IntVar(&w.ConfirmBatch, "confirm-batch", 0, "instead of a window, send this many and wait for all their confirms")
	flags.IntVar(&w.Prefetch, "prefetch", w.Prefetch, "unacknowledged deliveries allowed for each consumer; 0 is no limit")
	flags.IntVar(&w.AckBatch, "ack-batch", w.AckBatch, "deliveries for each ack; 0 consumes without acks")
	flags.DurationVar(&w.ConsumerDelay, "consumer-delay", 0, "the time that a consumer takes over each message before it acks")
	cmd.PreRun = func(*cobra.Command, []string) {
		w.Persistent = !*transient
		if w.ConfirmBatch > 0 && !flags.Changed("confirm-window") {
			w.ConfirmWindow = 0
		}
		if w.AckBatch == 0 && !flags.Changed("prefetch") {
			w.Prefetch = 0
		}
		if w.Prefetch > 0 && !flags.Changed("ack-batch") {
			w.AckBatch = min(w.AckBatch, w.Prefetch)
		}
	}
}
