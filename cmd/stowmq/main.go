// Command stowmq is the broker and its tools. It only turns flags and signals
// into calls; each subcommand has a file of its own and a line in newRoot.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/tools/ctl"
	"github.com/stowmq/stowmq/internal/version"
)

// exitError is the outcome of a command that has said all that it has to say.
type exitError int

func (s exitError) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func main() {
	if name := filepath.Base(os.Args[0]); ctl.IsTool(name) {
		os.Exit(runCtl(name, os.Args[1:]))
	}
	err := newRoot().Execute()
	if status, ok := errors.AsType[exitError](err); ok {
		os.Exit(int(status))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "stowmq:", err)
		if errors.Is(err, store.ErrNeedsRepair) {
			fmt.Fprintln(os.Stderr, repairAdvice)
		}
		os.Exit(1)
	}
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "stowmq",
		Short: "A durable AMQP message broker",
		Long: version.Product + ` is a message broker for AMQP 0-9-1 and 1.0 that works with RabbitMQ's clients.
A publisher confirm means that the message is synced to disk.`,
		Version:       version.Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate(versionLine())
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w\nRun '%s --help' for usage", err, cmd.CommandPath())
	})
	root.AddCommand(
		newServeCommand(),
		newCtlCommand(),
		newCheckConfigCommand(),
		newVerifyCommand(),
		newRepairCommand(),
		newBackupCommand(),
		newRestoreCommand(),
		newForceCommand(),
		newMigrateCommand(),
		newVersionCommand(),
	)
	return root
}
