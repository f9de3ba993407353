package main

import (
	"github.com/spf13/cobra"
)

func newCheckConfigCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check-config",
		Short: "Check a configuration and print the settings that result",
		Long: `Read the configuration as serve would, report every warning and error, and print
the settings that result, without passwords. Nothing is started, and the
certificates and definitions that the settings name are not opened.

--rabbitmq-dir takes in rabbitmq.conf, conf.d, advanced.config, rabbitmq-env.conf,
enabled_plugins and RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS. --config reads only what
it names, and warns of each setting in the others that it leaves out.`,
		Example: "  stowmq check-config --rabbitmq-dir /etc/rabbitmq\n  stowmq check-config --config /etc/stowmq/stowmq.conf",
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
