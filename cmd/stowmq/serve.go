package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/store"
)

func newServeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the broker",
		Long: `Run the broker until SIGTERM or SIGINT, then close the clients, sync and exit.
A second signal exits at once and loses nothing confirmed. SIGHUP is ignored.

Flags beat the environment, which beats the configuration file. ADDRS is a list
of HOST:PORT or PORT with commas between them, or none.

A new data directory gets the user guest, password guest, who may log in from
loopback only. Set RABBITMQ_DEFAULT_USER and RABBITMQ_DEFAULT_PASS to get a user
who may log in from anywhere, and RABBITMQ_DEFAULT_VHOST for another vhost.`,
		Example: `  stowmq serve
  stowmq serve --data-dir /var/lib/stowmq --config /etc/rabbitmq/rabbitmq.conf
  stowmq serve --amqp-addr none --amqps-addr :5671 --tls-cert cert.pem --tls-key key.pem`,
		Args: cobra.NoArgs,
	}
	settings := addSettingFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, warnings, err := settings.load()
		// A configuration that is not valid sets nothing, and the flag still says how to tell of that.
		cfg.LogAsJSON = cfg.LogAsJSON || cmd.Flags().Lookup("log-format").Value.String() == "json"
		level := new(slog.LevelVar)
		level.Set(cfg.LogLevel)
		logger := newLogger(cmd.ErrOrStderr(), level, cfg.LogAsJSON)
		for _, warning := range warnings {
			logger.Warn("Check the configuration", "problem", warning)
		}
		if err == nil {
			err = server.Run(untilSignal(cmd.Context(), logger), cfg, logger, level)
		}
		if err == nil || !cfg.LogAsJSON {
			return err
		}
		// The reason is the line that a pipeline must not fail to parse, and no level hides it.
		attrs := []any{"error", err}
		if errors.Is(err, store.ErrNeedsRepair) {
			attrs = append(attrs, "advice", repairAdvice)
		}
		newLogger(cmd.ErrOrStderr(), slog.LevelError, true).Error("The broker has stopped", attrs...)
		return exitError(1)
	}
	return cmd
}

// untilSignal returns a context that the first SIGTERM or SIGINT ends. The
// second one ends the process, with the status that a shell would report.
func untilSignal(parent context.Context, logger *slog.Logger) context.Context {
	ctx, cancel := context.WithCancel(parent)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT)
	// Scripts send it after renewing certificates, which are reloaded without it.
	signal.Ignore(syscall.SIGHUP)
	go func() {
		first := <-signals
		cancel()
		// Logging may block on a full pipe, which must not delay the second signal.
		go logger.Info("Stopping; signal again to exit at once", "signal", first.String())
		number, _ := (<-signals).(syscall.Signal)
		os.Exit(128 + int(number))
	}()
	return ctx
}
