package main

import (
	"io"
	"log/slog"
	"strings"
)

func newLogger(w io.Writer, level slog.Leveler, asJSON bool) *slog.Logger {
	if asJSON {
		return slog.New(slog.NewJSONHandler(w, &slog.HandlerOptions{Level: level, ReplaceAttr: rabbitLevel}))
	}
	return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: level}))
}

// rabbitLevel spells a line's level as the filters of log pipelines for RabbitMQ expect it.
func rabbitLevel(_ []string, a slog.Attr) slog.Attr {
	switch level, isLevel := a.Value.Any().(slog.Level); {
	case !isLevel || a.Key != slog.LevelKey:
		return a
	case level == slog.LevelWarn:
		return slog.String(a.Key, "warning")
	default:
		return slog.String(a.Key, strings.ToLower(level.String()))
	}
}
