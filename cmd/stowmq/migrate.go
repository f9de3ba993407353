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
		Use:   "migrate [--from URL] [--to URL]",
		Short: "Move definitions and messages from RabbitMQ, or back to it",
		Long: `Copy the definitions of a running RabbitMQ to StowMQ, or the other way round, then
move its queued messages in order. Each is acked at the source only after the target
has confirmed it, so a run that is interrupted loses nothing: run it again.

Stop the source's publishers and consumers first, or use --follow. That goes on moving
new messages and definitions until it is stopped, so consumers can switch first and
publishers later. It takes up each queue when its consumers have left the source.

Each queue's settings in force are compared at both ends. A run names the differences
with their remedies, and moves nothing into a queue that would treat it worse.

A URL is an AMQP or a management URL with an administrator's login. Passwords may be
given in $STOWMQ_FROM_PASSWORD and $STOWMQ_TO_PASSWORD. The side that has no URL is
the broker on this machine, which is found as ctl finds it.

The exit status is 0 if everything has moved, 2 if something was left, and 1 if the
run could not start or was interrupted. Ctrl-C is the usual end of --follow.`,
		Example: `  stowmq migrate --from amqp://admin@rabbit.example.com --dry-run
  stowmq migrate --from https://admin@rabbit.example.com:15671 --to amqp://admin@stowmq.example.com
  stowmq migrate --from amqp://admin@rabbit.example.com --follow
  stowmq migrate --to amqp://admin@rabbit.example.com --follow`,
		// Cobra's own complaint would repeat the argument, with its password.
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 || options.From.URL+options.To.URL == "" {
				return errors.New("name the source as --from URL, the target as --to URL, or both, and give no other arguments")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return runMigrate(cmd, options) },
	}
	f := cmd.Flags()
	f.SortFlags = false
	addEndpointFlags(f, "from", "source", &options.From)
	addEndpointFlags(f, "to", "target", &options.To)
	f.StringVar(&options.DataDir, "data-dir", "", "the local broker's data directory, `DIR`")
	f.StringArrayVarP(&options.VHosts, "vhost", "p", nil, "only the virtual host `NAME` (repeatable); by default all, or the one in the AMQP URL")
	f.StringArrayVar(&options.Queues, "queue", nil, "only the queue `NAME`, in which * stands for any text (repeatable)")
	f.StringArrayVar(&options.Skip, "skip", nil, "leave out the queue `NAME`, in which * stands for any text (repeatable)")
	f.BoolVar(&options.DryRun, "dry-run", false, "list what would be copied, moved and left, and what would differ, and change nothing")
	f.BoolVar(&options.Follow, "follow", false, "go on moving new messages and definitions until stopped")
	f.BoolVar(&options.DefinitionsOnly, "definitions-only", false, "move no messages")
	f.BoolVar(&options.MessagesOnly, "messages-only", false, "copy no definitions, and move messages to the queues that the target has")
	f.BoolVar(&options.Persistent, "persistent", false, "make transient messages persistent")
	f.BoolVar(&options.Force, "force", false, "go on where the target would treat messages worse, or a queue has consumers or a delivery limit of 0")
	f.IntVar(&options.Window, "window", migrate.DefaultWindow, "have at most `N` messages of a queue on their way, and so in memory")
	cmd.MarkFlagsMutuallyExclusive("definitions-only", "messages-only")
	cmd.MarkFlagsMutuallyExclusive("follow", "dry-run")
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
	options.DataDir, err = locateLocalSide(ctx, options)
	if err != nil {
		return err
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

// locateLocalSide returns the data directory of the broker that has no URL, if one has none.
func locateLocalSide(ctx context.Context, options migrate.Options) (string, error) {
	flag, role, side := "--to", "target", options.To
	if options.From.URL == "" {
		flag, role, side = "--from", "source", options.From
	}
	switch {
	case side.URL != "" && options.DataDir != "":
		return "", errors.New("--data-dir names the broker on this machine, so leave out either --from or --to")
	case side.URL != "":
		return "", nil
	case side != (migrate.Endpoint{Password: side.Password}):
		return "", fmt.Errorf("the other %s flags need %[1]s URL", flag)
	}
	dir, err := ctl.Locate(ctx, options.DataDir)
	if err != nil {
		return "", fmt.Errorf("%w, or name another %s with %s URL", err, role, flag)
	}
	return dir, nil
}
