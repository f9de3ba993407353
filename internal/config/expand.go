package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// maxReferenceDepth bounds a chain of keys that refer to each other.
const maxReferenceDepth = 32

var referencePattern = regexp.MustCompile(`\$\([^)]*\)`)

// An expander replaces $(KEY) with the last value of another key in the files,
// $(NAME) with a variable from the environment, and $(<PATH) with the text of a
// file. Of these only a key's value is expanded in its turn.
type expander struct {
	*fileReader
	last map[string]Setting
}

// expandAll returns the settings of all files with their references replaced.
func (f *fileReader) expandAll(settings []Setting) (expanded []Setting) {
	e := expander{f, map[string]Setting{}}
	for _, s := range settings {
		e.last[s.Key] = s
	}
	for _, s := range settings {
		value, err := e.expand(s, nil)
		if f.check(s, err) {
			s.Value = value
			expanded = append(expanded, s)
		}
	}
	return expanded
}

// expand is given the keys whose values wait for that of s.
func (e *expander) expand(s Setting, waiting []string) (string, error) {
	switch {
	case len(s.Value) > maxValueBytes:
		return "", fmt.Errorf("the value is longer than %d KiB", maxValueBytes>>10)
	case len(waiting) > maxReferenceDepth || slices.Contains(waiting, s.Key):
		return "", errors.New("the keys named in $(...) refer to each other in a circle, or in too long a chain")
	}
	var failure error
	expanded := referencePattern.ReplaceAllStringFunc(s.Value, func(reference string) (text string) {
		if failure == nil {
			text, failure = e.resolve(strings.TrimSpace(reference[2:len(reference)-1]), s, waiting)
		}
		if failure == nil {
			failure = e.spend(len(reference) + len(text))
		}
		return text
	})
	return expanded, failure
}

func (e *expander) resolve(reference string, in Setting, waiting []string) (string, error) {
	if path, isFile := strings.CutPrefix(reference, "<"); isFile {
		data, err := e.contents(beside(in.file, strings.TrimSpace(path)))
		if err != nil {
			return "", fmt.Errorf("cannot read the file named in $(<...): %w", err)
		}
		return strings.TrimSpace(string(data)), nil
	}
	// In `heartbeat = $(heartbeat)` only a variable can be meant.
	if other, isKey := e.last[reference]; isKey && reference != in.Key {
		return e.expand(other, append(waiting, in.Key))
	}
	text := e.getenv(reference)
	if text == "" {
		return "", errors.New("what $(...) names is neither another key in the files nor a variable that is set")
	}
	return text, nil
}
