// Package pattern matches names against the Perl-style regular expressions of
// policies and permissions. Users rely on look-ahead, which Go's regexp lacks,
// so a backtracking engine does the work, under a time limit.
//
// A Pattern is immutable, and any goroutine may use it.
package pattern

import (
	"fmt"
	"time"

	"github.com/dlclark/regexp2/v2"
)

const (
	// MaxLength is the longest expression that Compile takes.
	MaxLength = 64 << 10
	timeLimit = 100 * time.Millisecond
)

// Pattern is a compiled expression.
type Pattern struct {
	re *regexp2.Regexp // nil if it matches everything
}

// Compile parses an expression. It is not anchored: it may match anywhere in a name.
func Compile(expr string) (Pattern, error) {
	if expr == "" || expr == ".*" {
		return Pattern{}, nil
	}
	if len(expr) > MaxLength {
		return Pattern{}, fmt.Errorf("pattern is longer than %d bytes", MaxLength)
	}
	// RE2 mode only adds syntax that PCRE has too: [[:alpha:]] and (?P<name>).
	re, err := regexp2.Compile(expr, regexp2.RE2)
	if err != nil {
		return Pattern{}, fmt.Errorf("invalid pattern: %w", err)
	}
	re.MatchTimeout = timeLimit
	return Pattern{re}, nil
}

// MatchesAll tells whether the pattern is known to match every name.
func (p Pattern) MatchesAll() bool { return p.re == nil }

// Match tells whether the pattern matches name. It returns false and an error
// if it runs out of time.
func (p Pattern) Match(name string) (bool, error) {
	if p.re == nil {
		return true, nil
	}
	return p.re.MatchString(name)
}

// Quote returns an expression that matches the literal text s.
func Quote(s string) string { return regexp2.Escape(s) }
