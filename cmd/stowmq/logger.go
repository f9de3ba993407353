package main

import (
	"fmt"
	"io"
	"log/slog"
	"strings"
)

func newLogger(w io.Writer, level slog.Leveler, asJSON bool) *slog.Logger {
	if asJSON {
		return slog.New(slog.NewJSONHandler(w, &slog.HandlerOptions{Level: level, ReplaceAttr: forPipelines}))
	}
	return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: level}))
}

// forPipelines spells levels as the filters written for RabbitMQ's log expect
// them, and durations and addresses as the plain log does.
func forPipelines(_ []string, a slog.Attr) slog.Attr {
	switch value := a.Value.Any().(type) {
	case slog.Level:
		if value == slog.LevelWarn {
			return slog.String(a.Key, "warning")
		}
		return slog.String(a.Key, strings.ToLower(value.String()))
	case fmt.Stringer:
		if a.Value.Kind() != slog.KindTime {
			return slog.String(a.Key, fmt.Sprint(value))
		}
	}
	return a
}
