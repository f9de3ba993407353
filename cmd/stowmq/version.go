package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/stowmq/stowmq/internal/version"
)

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprint(cmd.OutOrStdout(), versionLine())
			return err
		},
	}
}

func versionLine() string {
	return fmt.Sprintf("%s %s (%s, %s/%s)\n", version.Product, version.Version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
