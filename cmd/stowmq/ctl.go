package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/stowmq/stowmq/internal/tools/ctl"
)

func newCtlCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:                "ctl",
		Short:              "Operate a running broker, with rabbitmqctl's commands",
		DisableFlagParsing: true,
		RunE:               func(_ *cobra.Command, args []string) error { return exitError(runCtl(ctl.Name, args)) },
	}
	cmd.SetHelpFunc(func(*cobra.Command, []string) { runCtl(ctl.Name, []string{"help"}) })
	return cmd
}

func runCtl(tool string, args []string) int {
	return ctl.Run(context.Background(), tool, args, ctl.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr})
}
