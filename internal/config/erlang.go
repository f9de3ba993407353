package config

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
)

// maxTermDepth bounds the nesting of a term.
const maxTermDepth = 32

type termKind int

const (
	atomTerm termKind = iota + 1
	// textTerm is a number, a string or a binary.
	textTerm
	// listTerm is a list, or a map as the list of its pairs.
	listTerm
	tupleTerm
	// funTerm names Erlang code.
	funTerm
)

// A term is a value in Erlang's syntax, as advanced.config and enabled_plugins have them.
type term struct {
	kind  termKind
	text  string
	items []term
	line  int
}

func (t term) isScalar() bool { return t.kind == atomTerm || t.kind == textTerm }

func (t term) isPair() bool {
	return t.kind == tupleTerm && len(t.items) == 2 && t.items[0].kind == atomTerm
}

// pair splits {name, value}.
func (t term) pair() (name string, value term, ok bool) {
	if !t.isPair() {
		return "", term{}, false
	}
	return t.items[0].text, t.items[1], true
}

var (
	errNotErlang = errors.New("expected an Erlang term, with a comma between items and a full stop at the end")

	blankPattern    = regexp.MustCompile(`\A(\s|%.*)*`)
	funPattern      = regexp.MustCompile(`\Afun\s+\w+:\w+/\d+`)
	atomPattern     = regexp.MustCompile(`\A[a-z][\w@]*`)
	quotedAtom      = regexp.MustCompile(`\A'([^'\\]|\\.)*'`)
	stringPattern   = regexp.MustCompile(`\A"([^"\\]|\\.)*"`)
	basedPattern    = regexp.MustCompile(`\A\d+#\w+`)
	numberPattern   = regexp.MustCompile(`\A-?\d[\d_]*(\.\d+([eE][-+]?\d+)?)?`)
	escapePattern   = regexp.MustCompile(`\\([0-7]{1,3}|x[[:xdigit:]]{2}|x\{[[:xdigit:]]+\}|.)`)
	escapedByLetter = map[string]string{"b": "\b", "d": "\x7f", "e": "\x1b", "f": "\f", "n": "\n", "r": "\r", "s": " ", "t": "\t", "v": "\v"}
)

// termReader reads terms from the front of rest. Like parse, it never quotes
// what it cannot understand.
type termReader struct {
	rest string
	line int
}

// parseTerm reads text that is one term, with or without a full stop. Blank text
// gives an empty list. After an error only the result's line is set.
func parseTerm(text string) (term, error) {
	r := termReader{rest: lineEndings.Replace(text), line: 1}
	r.skip("\ufeff")
	if r.atEnd() {
		return term{kind: listTerm, line: 1}, nil
	}
	t, ok := r.term(1)
	r.skip(".")
	if !ok || !r.atEnd() {
		return term{line: r.line}, errNotErlang
	}
	return t, nil
}

func (r *termReader) advance(n int) {
	r.line += strings.Count(r.rest[:n], "\n")
	r.rest = r.rest[n:]
}

func (r *termReader) skipBlanks() { r.advance(len(blankPattern.FindString(r.rest))) }

func (r *termReader) atEnd() bool {
	r.skipBlanks()
	return r.rest == ""
}

// skip passes over token, if it is next.
func (r *termReader) skip(token string) bool {
	r.skipBlanks()
	found := strings.HasPrefix(r.rest, token)
	if found {
		r.advance(len(token))
	}
	return found
}

// take passes over a match of pattern, if one is next, and stores it in *token.
func (r *termReader) take(pattern *regexp.Regexp, token *string) bool {
	r.skipBlanks()
	*token = pattern.FindString(r.rest)
	r.advance(len(*token))
	return *token != ""
}

func (r *termReader) term(depth int) (t term, ok bool) {
	r.skipBlanks()
	t, ok = term{kind: textTerm, line: r.line}, true
	item := func() (term, bool) { return r.term(depth + 1) }
	var token string
	switch {
	case depth > maxTermDepth:
		ok = false
	case r.skip("["):
		t.kind = listTerm
		t.items, ok = r.items(item, "]")
	case r.skip("{"):
		t.kind = tupleTerm
		t.items, ok = r.items(item, "}")
	case r.skip("#{"):
		t.kind = listTerm
		t.items, ok = r.items(func() (term, bool) { return r.mapEntry(item) }, "}")
	case r.skip("<<"):
		t.text, _ = r.strings()
		r.skip("/utf8")
		ok = r.skip(">>")
	case r.take(funPattern, &token):
		t.kind = funTerm
	case r.take(atomPattern, &token):
		t.kind, t.text = atomTerm, token
	case r.take(quotedAtom, &token):
		t.kind, t.text = atomTerm, unquote(token)
	case r.take(basedPattern, &token):
		prefix, digits, _ := strings.Cut(token, "#")
		base, _ := strconv.Atoi(prefix)
		n, err := strconv.ParseInt(digits, base, 64)
		t.text, ok = strconv.FormatInt(n, 10), err == nil
	case r.take(numberPattern, &token):
		t.text = strings.ReplaceAll(token, "_", "")
	default:
		t.text, ok = r.strings()
	}
	return t, ok
}

func (r *termReader) items(item func() (term, bool), closer string) (items []term, ok bool) {
	for !r.skip(closer) {
		if len(items) > 0 && !r.skip(",") {
			return nil, false
		}
		next, ok := item()
		if !ok {
			return nil, false
		}
		items = append(items, next)
	}
	return items, true
}

func (r *termReader) mapEntry(item func() (term, bool)) (term, bool) {
	key, ok := item()
	if !ok || !r.skip("=>") {
		return term{}, false
	}
	value, ok := item()
	return term{kind: tupleTerm, items: []term{key, value}, line: key.line}, ok
}

// strings joins the strings that come next, as Erlang does.
func (r *termReader) strings() (text string, found bool) {
	var joined strings.Builder
	for token := ""; r.take(stringPattern, &token); found = true {
		joined.WriteString(unquote(token))
	}
	return joined.String(), found
}

func unquote(token string) string {
	return escapePattern.ReplaceAllStringFunc(token[1:len(token)-1], func(escape string) string {
		code, base := escape[1:], 8
		if hex, isHex := strings.CutPrefix(code, "x"); isHex {
			code, base = strings.Trim(hex, "{}"), 16
		}
		if n, err := strconv.ParseInt(code, base, 32); err == nil {
			return string(rune(n))
		}
		if char, isLetter := escapedByLetter[code]; isLetter {
			return char
		}
		return escape[1:]
	})
}

var termEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `'`, `\'`, "\r", `\r`, "\n", `\n`)

// String spells a term so that parseTerm reads the same.
func (t term) String() string {
	items := make([]string, len(t.items))
	for i, item := range t.items {
		items[i] = item.String()
	}
	switch t.kind {
	case atomTerm:
		return "'" + termEscaper.Replace(t.text) + "'"
	case textTerm:
		return `"` + termEscaper.Replace(t.text) + `"`
	case listTerm:
		return "[" + strings.Join(items, ",") + "]"
	case tupleTerm:
		return "{" + strings.Join(items, ",") + "}"
	}
	return "fun m:f/0"
}
