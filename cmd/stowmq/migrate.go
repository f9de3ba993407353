package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stowmq/stowmq/internal/tools/ctl"
	"github.com/stowmq/stowmq/internal/tools/migrate"
)

const errLeftBehind exitError = 2

func newMigrateCommand() *cobra.Command {
	var options migrate.Options
	cmd := &cobra.Command{
		Use:   "migrate --from URL",
		Short: "Copy a running RabbitMQ's definitions, and move its messages",
		Long: `Copy the definitions of a running RabbitMQ to StowMQ, then move its queued messages
in order. Each is acked at the source only after StowMQ has confirmed it, so a run
that is interrupted loses nothing: run it again. Stop the source's publishers and
consumers first.

Each queue's settings in force are compared at both ends. A run names the differences
with their remedies, and moves nothing into a queue that would treat it worse.

A URL is an AMQP or a management URL with an administrator's login. Passwords may be
given in $STOWMQ_FROM_PASSWORD and $STOWMQ_TO_PASSWORD. Without --to, the target is
the broker on this machine, which is found as ctl finds it.

The exit status is 0 if everything has moved, 2 if something was left, and 1 if the
run could not start or was interrupted.`,
		Example: `  stowmq migrate --from amqp://admin@rabbit.example.com --dry-run
  stowmq migrate --from https://admin@rabbit.example.com:15671 --to amqp://admin@stowmq.example.com`,
		// Cobra's own complaint would repeat the argument, with its password.
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 || options.From.URL == "" {
				return errors.New("name the source as --from URL, and give no other arguments")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return runMigrate(cmd, options) },
	}
	f := cmd.Flags()
	f.SortFlags = false
	addEndpointFlags(f, "from", "source", &options.From)
	addEndpointFlags(f, "to", "target", &options.To)
	f.StringVar(&options.DataDir, "data-dir", "", "the local target's data directory, `DIR`")
	f.StringArrayVarP(&options.VHosts, "vhost", "p", nil, "only the virtual host `NAME` (repeatable); by default all, or the one in the AMQP URL")
	f.StringArrayVar(&options.Queues, "queue", nil, "only the queue `NAME`, in which * stands for any text (repeatable)")
	f.StringArrayVar(&options.Skip, "skip", nil, "leave out the queue `NAME`, in which * stands for any text (repeatable)")
	f.BoolVar(&options.DryRun, "dry-run", false, "list what would be copied, moved and left, and what would differ, and change nothing")
	f.BoolVar(&options.DefinitionsOnly, "definitions-only", false, "move no messages")
	f.BoolVar(&options.MessagesOnly, "messages-only", false, "copy no definitions, and move messages to the queues that the target has")
	f.BoolVar(&options.Persistent, "persistent", false, "make transient messages persistent")
	f.BoolVar(&options.Force, "force", false, "go on where the target would treat messages worse, or a queue has consumers or a delivery limit of 0")
	f.IntVar(&options.Window, "window", migrate.DefaultWindow, "have at most `N` messages on their way, and so in memory")
	cmd.MarkFlagsMutuallyExclusive("definitions-only", "messages-only")
	cmd.MarkFlagsMutuallyExclusive("to", "data-dir")
	return cmd
}

func addEndpointFlags(f *pflag.FlagSet, name, role string, e *migrate.Endpoint) {
	f.StringVar(&e.URL, name, "", "the "+role+"'s AMQP or management `URL`")
	f.StringVar(&e.HTTP, name+"-http", "", "its management `URL`, if it is not on the standard port")
	f.StringVar(&e.AMQP, name+"-amqp", "", "its AMQP `URL`, if it is not where the management API says")
	f.StringVar(&e.CAFile, name+"-cacert", "", "trust the authorities in this PEM `FILE` for it")
	f.StringVar(&e.CertFile, name+"-cert", "", "show it the client certificate in this PEM `FILE`")
	f.StringVar(&e.KeyFile, name+"-key", "", "the PEM `FILE` with that certificate's key")
	e.Password = os.Getenv("STOWMQ_" + strings.ToUpper(name) + "_PASSWORD")
}

func runMigrate(cmd *cobra.Command, options migrate.Options) (err error) {
	// A lost terminal or a closed pipe must not kill a run that has messages on their way.
	signal.Ignore(syscall.SIGPIPE)
	endings := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		endings = append(endings, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), endings...)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if to := options.To; to.URL == "" {
		if to != (migrate.Endpoint{Password: to.Password}) {
			return errors.New("the other --to flags need --to URL")
		}
		options.DataDir, err = ctl.Locate(ctx, options.DataDir)
		if err != nil {
			return fmt.Errorf("%w, or name another target with --to URL", err)
		}
	}
	options.Out, options.Progress = cmd.OutOrStdout(), cmd.ErrOrStderr()
	err = migrate.Run(ctx, options)
	switch {
	case errors.Is(err, migrate.ErrIncomplete):
		return errLeftBehind
	case err != nil:
		return printable(err)
	}
	return nil
}
