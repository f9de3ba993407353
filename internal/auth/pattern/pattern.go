// Package pattern matches names against the regular expressions of policies,
// permissions and filters. They mean what they do in RabbitMQ, whose PCRE reads
// both the expression and the name as Latin-1 bytes.
//
// Go's regexp, whose time is linear in the name, takes every expression that it can.
// The rest, such as look-aheads, need a backtracking engine, which can take for
// ever. A Pattern that proves slow is disabled, so that it is slow only once.
//
// Any goroutine may use a Pattern, but no event loop should.
package pattern

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
	"golang.org/x/sys/unix"
)

const (
	// MaxLength is the longest expression that Compile takes.
	MaxLength = 64 << 10
	// cpuLimit is the processor time that one match may take. An ordinary one takes microseconds.
	cpuLimit = 10 * time.Millisecond
	// timeout interrupts the backtracking engine.
	timeout = 5 * cpuLimit
)

// ErrTooSlow is wrapped by the errors of Match and Probe.
var ErrTooSlow = errors.New("pattern is too slow")

// Pattern is a compiled expression. The zero value matches everything, and copies
// are disabled together.
type Pattern struct{ compiled *compiled }

type compiled struct {
	expr  string
	match func(latin1 string) (bool, error)
	// alwaysFast is set if no name can make match slow.
	alwaysFast bool
	disabled   atomic.Pointer[error]
}

// Compile parses an expression. It is not anchored: it may match anywhere in a name.
// Whether it succeeds never depends on time, so all nodes agree on it.
func Compile(expr string) (Pattern, error) {
	if expr == "" || expr == ".*" {
		return Pattern{}, nil
	}
	if len(expr) > MaxLength {
		return Pattern{}, fmt.Errorf("pattern is longer than %d bytes", MaxLength)
	}
	if re, size := compileLinear(expr); re != nil {
		match := func(name string) (bool, error) { return re.MatchString(name), nil }
		return Pattern{&compiled{expr: expr, match: match, alwaysFast: size <= smallProgram}}, nil
	}
	re, err := compileBacktracking(expr)
	if err != nil {
		return Pattern{}, fmt.Errorf("invalid pattern: %w", err)
	}
	return Pattern{&compiled{expr: expr, match: re.MatchString}}, nil
}

func compileBacktracking(expr string) (*regexp2.Regexp, error) {
	// RE2 mode adds syntax that PCRE has too, such as (?P<name>) and \Q. Its $ is only
	// the very end, and PCRE's is also before a final newline.
	re, err := regexp2.Compile(translate(expr, `(?:$|(?=\n\z))`), regexp2.RE2, regexp2.OptionMaintainCaptureOrder())
	if err != nil {
		// The error should quote what the user wrote. And if that compiles, an older
		// release may have stored it, so it has to keep working.
		re, err = regexp2.Compile(expr, regexp2.RE2)
	}
	if err != nil {
		return nil, err
	}
	re.MatchTimeout = timeout
	return re, nil
}

// MatchesAll tells whether the pattern is known to match every name.
func (p Pattern) MatchesAll() bool { return p.compiled == nil }

// Match tells whether the pattern matches name. If that takes too long, it returns
// false and an error, and from then on the same at once for every name.
func (p Pattern) Match(name string) (bool, error) {
	c := p.compiled
	if c == nil {
		return true, nil
	}
	if c.alwaysFast {
		return c.match(asLatin1(name))
	}
	if why := c.disabled.Load(); why != nil {
		return false, *why
	}
	matched, inTime := c.matchInTime(asLatin1(name))
	if !inTime {
		c.disabled.CompareAndSwap(nil, new(fmt.Errorf("%w: matching it against %.64q takes over %v", ErrTooSlow, name, cpuLimit)))
		return false, *c.disabled.Load()
	}
	return matched, nil
}

// matchInTime goes by the thread's processor time. Suppose that the machine is
// overloaded, or the process is stopped for a second in the middle of a match. By
// the wall clock a harmless pattern would be slow, and a user would be locked out.
func (c *compiled) matchInTime(name string) (matched, inTime bool) {
	// The wall clock is cheaper to read, and what is fast by it is fast.
	began := time.Now()
	if ok, err := c.match(name); err == nil && time.Since(began) <= cpuLimit {
		return ok, true
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	for start := threadTime(); ; {
		ok, err := c.match(name)
		switch {
		case threadTime()-start > cpuLimit:
			return false, false
		case !errors.Is(err, regexp2.ErrMatchTimeout):
			return ok, err == nil
		}
	}
}

func threadTime() time.Duration {
	var t unix.Timespec
	if unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &t) != nil {
		return time.Duration(time.Now().UnixNano())
	}
	return time.Duration(t.Nano())
}

// asLatin1 returns a string with one rune for each byte of s. Both engines read
// UTF-8, and would take every byte that is not part of it for the same rune.
func asLatin1(s string) string {
	if !strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return s
	}
	runes := make([]rune, len(s))
	for i := range runes {
		runes[i] = rune(s[i])
	}
	return string(runes)
}

// Quote returns an expression that matches the literal text s.
func Quote(s string) string {
	var quoted strings.Builder
	for _, c := range []byte(s) {
		if c < utf8.RuneSelf && isWord(rune(c)) {
			quoted.WriteByte(c)
		} else {
			fmt.Fprintf(&quoted, `\x%02x`, c)
		}
	}
	return quoted.String()
}
