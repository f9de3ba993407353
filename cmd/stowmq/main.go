// Command stowmq is the broker and its tools. It only turns flags and signals
// into calls; each subcommand has a file of its own and a line in newRoot.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/stowmq/stowmq/internal/version"
)

func main() {
	if err := newRoot().Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "stowmq:", err)
		os.Exit(1)
	}
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "stowmq",
		Short: "A durable AMQP 0-9-1 message broker",
		Long: version.Product + ` is an AMQP 0-9-1 message broker that works with RabbitMQ's clients.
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
		newCheckConfigCommand(),
		newVersionCommand(),
	)
	return root
}
