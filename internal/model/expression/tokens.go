package expression

import (
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// The limits on an SQL filter, which are RabbitMQ's. The second also bounds how deep it nests.
const (
	maxCharacters = 4096
	maxTokens     = 200
)

type tokenKind uint8

const (
	end tokenKind = iota
	// symbol is an operator, a bracket, a comma or a keyword.
	symbol
	name
	// quotedName is an application property in square brackets.
	quotedName
	quotedString
	number
	hexadecimal
)

type token struct {
	kind tokenKind
	// text has no quotes, and is in upper case for a keyword.
	text string
	// at counts characters from 1.
	at int
}

// The first pattern that matches wins.
var tokenPatterns = [...]struct {
	kind    tokenKind
	pattern *regexp.Regexp
}{
	{symbol, regexp.MustCompile(`^(<>|!=|<=|>=|[-+*/%=<>(),])`)},
	{name, regexp.MustCompile(`^([a-zA-Z][a-zA-Z_-]*\.)?[a-zA-Z]\w*`)},
	{quotedName, regexp.MustCompile(`^\[([^][[:cntrl:]]|\[\[|]])*]`)},
	{quotedString, regexp.MustCompile(`^('([^']|'')*'|"([^"]|"")*")`)},
	{hexadecimal, regexp.MustCompile(`^0x([[:xdigit:]]{2})+`)},
	{number, regexp.MustCompile(`^\d+(\.\d+)?([eE][-+]?\d+)?`)},
}

var keywords = []string{"AND", "OR", "NOT", "LIKE", "ESCAPE", "IN", "IS", "NULL", "TRUE", "FALSE", "UTC"}

var unquoteName = strings.NewReplacer("[[", "[", "]]", "]")

// tokenize returns tokens of which the last, and no other, is the end.
func tokenize(sql string) (tokens []token, err error) {
	switch {
	case !utf8.ValidString(sql):
		return nil, errors.New("an SQL filter must be UTF-8")
	case utf8.RuneCountInString(sql) > maxCharacters:
		return nil, fmt.Errorf("an SQL filter may have %d characters at most", maxCharacters)
	}
	for rest := sql; len(tokens) <= maxTokens; {
		rest = strings.TrimLeft(rest, " \t\f\r\n")
		at := 1 + utf8.RuneCountInString(sql[:len(sql)-len(rest)])
		if rest == "" {
			return append(tokens, token{kind: end, at: at}), nil
		}
		t, size := firstToken(rest)
		if size == 0 {
			return nil, fmt.Errorf("cannot read %.20q at character %d", rest, at)
		}
		t.at = at
		tokens, rest = append(tokens, t), rest[size:]
	}
	return nil, fmt.Errorf("an SQL filter may have %d tokens at most", maxTokens)
}

// firstToken returns a size of 0 if sql begins with none.
func firstToken(sql string) (t token, size int) {
	for _, p := range tokenPatterns {
		found := p.pattern.FindString(sql)
		t = token{kind: p.kind, text: found}
		switch {
		case found == "":
			continue
		case p.kind == name && slices.Contains(keywords, strings.ToUpper(found)):
			t.kind, t.text = symbol, strings.ToUpper(found)
		case p.kind == quotedName:
			t.text = unquoteName.Replace(found[1 : len(found)-1])
		case p.kind == quotedString:
			quote := found[:1]
			t.text = strings.ReplaceAll(found[1:len(found)-1], quote+quote, quote)
		}
		return t, len(found)
	}
	return t, 0
}

// literal returns the value of a token, which is unknown if it is no literal.
func (t token) literal() value {
	switch {
	case t.kind == quotedString:
		return value{kind: text, text: []byte(t.text)}
	case t.kind == hexadecimal:
		b, _ := hex.DecodeString(t.text[len("0x"):])
		return value{kind: text, text: b}
	case t.kind == number:
		if n, err := strconv.ParseUint(t.text, 10, 64); err == nil {
			return integerOf(false, n)
		}
		f, _ := strconv.ParseFloat(t.text, 64) // infinite if it is too large
		return floatOf(f)
	case t.kind == symbol && (t.text == "TRUE" || t.text == "FALSE"):
		return booleanOf(t.text == "TRUE")
	}
	return value{}
}
