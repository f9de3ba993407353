package main

import (
	"github.com/spf13/cobra"
)

func newCheckConfigCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check-config",
		Short: "Check a configuration and print the settings that result",
		Long: `Read the configuration as serve would, report every warning and error, and print
the settings that result, without the password. Nothing is started, and the
certificates and definitions that the settings name are not opened.`,
		Example: "  stowmq check-config --config /etc/rabbitmq/rabbitmq.conf",
		Args:    cobra.NoArgs,
	}
	settings := addSettingFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, warnings, err := settings.load()
		for _, warning := range warnings {
			cmd.PrintErrln("warning:", warning)
		}
		if err != nil {
			return err
		}
		return cfg.Describe(cmd.OutOrStdout())
	}
	return cmd
}
