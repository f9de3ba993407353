package config

import (
	"log/slog"
	"maps"
	"slices"
)

// ParseLogLevel reads a level as the configuration does, for a change while the broker runs.
func ParseLogLevel(word string) (slog.Level, error) { return logLevel(word) }

// CipherSuiteNames returns OpenSSL's names for the TLS 1.2 suites that a listener can be given.
func CipherSuiteNames() []string { return slices.Sorted(maps.Keys(openSSLSuites)) }
