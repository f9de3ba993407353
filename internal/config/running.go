package config

import (
	"crypto/tls"
	"log/slog"
	"maps"
	"slices"
)

// ParseLogLevel reads a level as the configuration does, for a change while the broker runs.
func ParseLogLevel(word string) (slog.Level, error) { return logLevel(word) }

// CipherSuiteNames returns OpenSSL's names for the suites that a listener can be given.
func CipherSuiteNames() (names []string) {
	for _, id := range tls13Suites {
		names = append(names, tls.CipherSuiteName(id))
	}
	return append(names, slices.Sorted(maps.Keys(openSSLSuites))...)
}
