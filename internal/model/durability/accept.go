package durability

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Acceptance is a set of findings that are known and do not fail the check. The
// zero value accepts none.
type Acceptance struct {
	ids      map[string]bool
	patterns []pattern
}

type pattern struct {
	text    string
	matcher *regexp.Regexp
}

// Add takes entries that are separated by commas, semicolons or white space.
// Each is an id, an id in which * stands for any text, or a kind.
func (a *Acceptance) Add(entries string) error {
	for _, entry := range strings.FieldsFunc(entries, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`,;"'`, r) }) {
		if err := a.add(entry); err != nil {
			return err
		}
	}
	return nil
}

func (a *Acceptance) add(entry string) error {
	kind, _, hasNames := strings.Cut(entry, ":")
	kindMatcher, err := glob(kind)
	if err != nil || !slices.ContainsFunc(kinds, func(k Kind) bool { return kindMatcher.MatchString(string(k)) }) {
		return fmt.Errorf("%.80q is not the id of a finding, such as %s:/:orders, nor one of the kinds %v", entry, transientQueue, kinds)
	}
	if hasNames && !strings.Contains(entry, "*") {
		if a.ids == nil {
			a.ids = make(map[string]bool)
		}
		a.ids[entry] = true
		return nil
	}
	full := entry
	if !hasNames {
		full += ":*"
	}
	matcher, err := glob(full)
	if err != nil {
		return fmt.Errorf("%.80q is not the id of a finding: %w", entry, err)
	}
	a.patterns = append(a.patterns, pattern{entry, matcher})
	return nil
}

func glob(text string) (*regexp.Regexp, error) {
	return regexp.Compile("^" + strings.ReplaceAll(regexp.QuoteMeta(text), `\*`, ".*") + "$")
}

// AddFile is Add for the lines of a file, in which # starts a comment. It is
// UTF-8, or UTF-16 with a byte order mark.
func (a *Acceptance) AddFile(data []byte) error {
	text, _, err := transform.Bytes(encoding.BOMOverride(transform.Nop), data)
	if err != nil {
		return err
	}
	for i, line := range strings.Split(lineEnds.Replace(string(text)), "\n") {
		entries, _, _ := strings.Cut(line, "#")
		if err := a.Add(entries); err != nil {
			return fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	return nil
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Accept moves findings to Accepted, and returns the entries that match none.
func (r *Report) Accept(a *Acceptance) (unused []string) {
	used := make(map[string]bool)
	r.Findings = slices.DeleteFunc(r.Findings, func(f Finding) bool {
		accepted := a.ids[f.ID]
		if accepted {
			used[f.ID] = true
		}
		for _, p := range a.patterns {
			if p.matcher.MatchString(f.ID) {
				accepted, used[p.text] = true, true
			}
		}
		if accepted {
			r.Accepted = append(r.Accepted, f)
		}
		return accepted
	})
	r.updatePassed()
	entries := slices.Sorted(maps.Keys(a.ids))
	for _, p := range a.patterns {
		entries = append(entries, p.text)
	}
	return slices.DeleteFunc(entries, func(entry string) bool { return used[entry] })
}
