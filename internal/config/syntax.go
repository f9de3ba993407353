package config

import (
	"errors"
	"fmt"
	"iter"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// includeKey marks a parsed `include PATTERN` line. No real key is empty.
const includeKey = ""

const tripleQuote = "'''"

var (
	keyPattern = regexp.MustCompile(`^(\\\.|[\w-])+(\.(\\\.|[\w-])+)*$`)
	// firstPartPattern finds the start of a key, up to and with its first real dot.
	firstPartPattern = regexp.MustCompile(`^(\\\.|[\w-])+\.`)
	includePattern   = regexp.MustCompile(`^include[ \t]+([^\s=#][^=#]*)(#.*)?$`)
	lineEndings      = strings.NewReplacer("\r\n", "\n", "\r", "\n")

	errNotUTF8 = errors.New("the value is not valid UTF-8")
)

// parse splits the text of a rabbitmq.conf file into settings. It never quotes
// a line that it cannot understand, since that may be part of a password.
func parse(name string, data []byte, rep *report) []Setting {
	var settings []Setting
	// long is the setting whose value goes on over several lines, in text, until three quotes.
	var long *Setting
	var text strings.Builder
	for number, line := range numberedLines(data) {
		if long != nil {
			if !strings.HasPrefix(line, tripleQuote) {
				text.WriteString(line + "\n")
				continue
			}
			long.Value = strings.TrimSpace(text.String())
			if utf8.ValidString(long.Value) || rep.check(*long, errNotUTF8) {
				settings = append(settings, *long)
			}
			long = nil
			text.Reset()
			continue
		}
		if line == "" || line[0] == '#' {
			continue
		}
		s := Setting{Origin: fmt.Sprintf("%s:%d", name, number)}
		if line[0] == '[' || line[0] == '%' {
			rep.fail(s, "expected key = value; sections and the Erlang format are not read here; --rabbitmq-dir reads advanced.config")
			break
		}
		if m := includePattern.FindStringSubmatch(line); m != nil {
			s.Key, s.Value = includeKey, strings.TrimSpace(m[1])
			settings = append(settings, s)
			continue
		}
		key, rest, found := strings.Cut(line, "=")
		key = strings.TrimSpace(key)
		if !found || !keyPattern.MatchString(key) {
			rep.fail(s, "expected key = value")
			continue
		}
		s.Key = key
		if strings.TrimSpace(rest) == tripleQuote {
			long = &s
		} else if parseValue(&s, strings.TrimSpace(rest), rep) {
			settings = append(settings, s)
		}
	}
	if long != nil {
		rep.fail(*long, "a value that starts with "+tripleQuote+" must end at a line that starts with the same")
	}
	return settings
}

// numberedLines yields a file's lines without the space around them, from 1.
func numberedLines(data []byte) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		number := 0
		for line := range strings.Lines(lineEndings.Replace(decode(data))) {
			number++
			// Joining files leaves byte order marks on later lines too.
			if !yield(number, strings.TrimSpace(strings.TrimPrefix(line, "\ufeff"))) {
				return
			}
		}
	}
}

// parseValue sets s.Value from the text after the equals sign. As in RabbitMQ,
// only single quotes quote, and outside them a # starts a comment anywhere.
func parseValue(s *Setting, text string, rep *report) (ok bool) {
	if quoted, isQuoted := strings.CutPrefix(text, "'"); isQuoted {
		value, after, closed := strings.Cut(quoted, "'")
		after = strings.TrimSpace(after)
		if !closed || (after != "" && after[0] != '#') {
			rep.fail(*s, "a value that starts with a single quote must end at the next one")
			return false
		}
		s.Value = value
	} else {
		value, _, commented := strings.Cut(text, "#")
		s.Value = strings.TrimSpace(value)
		switch {
		case s.Value == "":
			rep.fail(*s, "the value is missing")
			return false
		case commented && s.Value == value:
			rep.warn(*s, "the value ends at the #; put it in single quotes if the # is part of it")
		case s.Value[0] == '"':
			rep.warn(*s, "the double quotes are part of the value, as in RabbitMQ; only single quotes are removed")
		}
	}
	if !utf8.ValidString(s.Value) {
		return rep.check(*s, errNotUTF8)
	}
	return true
}

// decode converts the UTF-16 that some Windows tools save; all else is UTF-8.
func decode(data []byte) string {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // what is malformed becomes U+FFFD
	return string(text)
}
