//go:build parity

package parity

import (
	"flag"
	"fmt"
	"regexp"
	"strings"
	"testing"
)

// accepted is a reason for StowMQ to differ, and the differences that it explains.
type accepted struct {
	reason string
	// differences match whole reports, which read "SUBJECT: WHAT". A * stands
	// for any text, and {a,b} for each of a and b, all of which must occur.
	differences []string
}

// differences judges what a test finds.
type differences struct {
	t        *testing.T
	patterns []*pattern
}

type pattern struct {
	text, reason string
	matcher      *regexp.Regexp
	occurred     bool
}

// expectDifferences fails the test, at its end, for each accepted difference that was not reported.
func expectDifferences(t *testing.T, table []accepted) *differences {
	d := &differences{t: t}
	for _, row := range table {
		for _, difference := range row.differences {
			for _, text := range expandBraces(difference) {
				matcher := regexp.MustCompile("(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(text), `\*`, ".*") + "$")
				d.patterns = append(d.patterns, &pattern{text: text, reason: row.reason, matcher: matcher})
			}
		}
	}
	t.Cleanup(func() {
		if strings.Contains(flag.Lookup("test.run").Value.String(), "/") {
			return // the subtests that were left out may have had them
		}
		for _, p := range d.patterns {
			if !p.occurred {
				t.Errorf("accepted, but did not occur: %s (%s)", p.text, p.reason)
			}
		}
	})
	return d
}

var alternatives = regexp.MustCompile(`\{[^{}]*,[^{}]*\}`)

func expandBraces(text string) (all []string) {
	at := alternatives.FindStringIndex(text)
	if at == nil {
		return []string{text}
	}
	for choice := range strings.SplitSeq(text[at[0]+1:at[1]-1], ",") {
		all = append(all, expandBraces(text[:at[0]]+choice+text[at[1]:])...)
	}
	return all
}

// report fails the test unless the difference is accepted.
func (d *differences) report(subject, format string, args ...any) {
	d.t.Helper()
	difference, isAccepted := subject+": "+fmt.Sprintf(format, args...), false
	for _, p := range d.patterns {
		if p.matcher.MatchString(difference) {
			p.occurred, isAccepted = true, true
		}
	}
	if !isAccepted {
		d.t.Error(difference)
	}
}

// compare reports "WHAT is STOW, not RABBIT" if the two differ, and tells whether they are the same.
func (d *differences) compare(subject, what string, rabbit, stow any) bool {
	d.t.Helper()
	there, here := fmt.Sprint(rabbit), fmt.Sprint(stow)
	if there != here {
		d.report(subject, "%s is %s, not %s", what, here, there)
	}
	return there == here
}
