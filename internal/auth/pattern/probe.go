package pattern

import (
	"fmt"
	"iter"
	"regexp"
	"strings"
)

const (
	// probeLength is that of the longest name.
	probeLength = 255
	// maxPrefixes is how many of an expression's literal texts a probe begins with. It keeps
	// the probes to about a hundred.
	maxPrefixes = 6
)

// Probe returns an error if the pattern is too slow for one of the given names, which
// may be nil, or for some of the kind that make backtracking explode. Since it depends
// on time, it is for a pattern that is being set, and never for one that is stored.
func (p Pattern) Probe(names iter.Seq[string]) error {
	if p.compiled == nil || p.compiled.alwaysFast {
		return nil
	}
	var err error
	passes := func(name string) bool {
		_, err = p.Match(name)
		return err == nil
	}
	if names != nil {
		names(passes)
	}
	for name := range hardNames(p.compiled.expr) {
		if err != nil || !passes(name) {
			break
		}
	}
	if err != nil {
		return fmt.Errorf(`%w. Write it without look-arounds, back-references and \b, or without nested repetition`, err)
	}
	return nil
}

// literalText finds the stretches of an expression that a name must likely contain.
var literalText = regexp.MustCompile(`\\[a-zA-Z]|((?:[\w:/@-]|\\\W)+)`)

// hardNames yields names that nearly match many expressions: some of the expression's
// own text, a long repetition, and an end that it does not expect.
func hardNames(expr string) iter.Seq[string] {
	prefixes, units := []string{""}, []string{"a", "A", "0", "a.", "a-", " "}
	for _, found := range literalText.FindAllStringSubmatch(expr, -1) {
		if text := strings.ReplaceAll(found[1], `\`, ""); text != "" && len(text) < probeLength/2 && len(prefixes) <= maxPrefixes {
			prefixes, units = append(prefixes, text), append(units, text, text[:1])
		}
	}
	return func(yield func(string) bool) {
		for _, prefix := range prefixes {
			for _, unit := range units {
				if !yield(prefix + strings.Repeat(unit, (probeLength-1-len(prefix))/len(unit)) + "!") {
					return
				}
			}
		}
	}
}
