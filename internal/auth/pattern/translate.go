package pattern

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

func isDigit(r rune) bool { return '0' <= r && r <= '9' }
func isAlnum(r rune) bool { return unicode.IsLetter(r) || isDigit(r) }
func isWord(r rune) bool  { return isAlnum(r) || r == '_' }
func isSpace(r rune) bool { return '\t' <= r && r <= '\r' || r == ' ' }
func isGraph(r rune) bool { return !unicode.IsControl(r) && r != ' ' }

// classes spells out, as the inside of brackets, the classes of RabbitMQ's PCRE that
// Go or the backtracking engine reads in another way.
var classes = func() map[string]string {
	spelled := make(map[string]string)
	for name, has := range map[string]func(rune) bool{
		"w": isWord, "s": isSpace,
		"h":     func(r rune) bool { return r == '\t' || r == ' ' || r == 0xa0 },
		"v":     func(r rune) bool { return '\n' <= r && r <= '\r' || r == 0x85 },
		"alpha": unicode.IsLetter, "alnum": isAlnum, "word": isWord, "space": isSpace,
		"upper": unicode.IsUpper, "cntrl": unicode.IsControl, "graph": isGraph,
		"lower": func(r rune) bool { return unicode.IsLetter(r) && !unicode.IsUpper(r) },
		"print": func(r rune) bool { return !unicode.IsControl(r) },
		"punct": func(r rune) bool { return isGraph(r) && !isAlnum(r) },
	} {
		plain, negated := "[:"+name+":]", "[:^"+name+":]"
		if len(name) == 1 {
			plain, negated = `\`+name, `\`+strings.ToUpper(name)
		}
		spelled[plain] = ranges(has)
		spelled[negated] = ranges(func(r rune) bool { return !has(r) })
	}
	return spelled
}()

func ranges(has func(rune) bool) string {
	var text strings.Builder
	for r := rune(0); r <= unicode.MaxLatin1; r++ {
		if !has(r) {
			continue
		}
		first := r
		for r < unicode.MaxLatin1 && has(r+1) {
			r++
		}
		fmt.Fprintf(&text, `\x%02x-\x%02x`, first, r)
	}
	return text.String()
}

// translate rewrites an expression so that both engines read it as PCRE does, for a
// name that has been through asLatin1. Each $ is replaced by dollar.
func translate(expr, dollar string) string {
	t := translator{rest: expr, dollar: dollar}
	for t.rest != "" {
		t.out.WriteString(t.next())
	}
	return t.out.String()
}

type translator struct {
	rest, dollar string
	inBrackets   bool
	out          strings.Builder
}

func (t *translator) take(n int) string {
	n = min(n, len(t.rest))
	taken := t.rest[:n]
	t.rest = t.rest[n:]
	return taken
}

func (t *translator) skip(prefix string) (found bool) {
	t.rest, found = strings.CutPrefix(t.rest, prefix)
	return found
}

// next consumes one element and returns what stands for it.
func (t *translator) next() string {
	switch c := t.rest[0]; {
	case c >= utf8.RuneSelf:
		return Quote(t.take(1))
	case c == '\\':
		return t.escape()
	case t.inBrackets && c == '[':
		return t.namedClass()
	case t.inBrackets:
		t.inBrackets = c != ']'
	case t.skip("$"):
		return t.dollar
	case t.skip("(?#"):
		_, t.rest, _ = strings.Cut(t.rest, ")")
		return ""
	case t.skip("["):
		t.inBrackets = true
		opening := "["
		if t.skip("^") {
			opening += "^"
		}
		if t.skip("]") { // which closes nothing when it comes first
			opening += `\]`
		}
		return opening
	}
	return t.take(1)
}

// namedClass reads a [ between brackets, which is itself unless it begins a class such as [:alpha:].
func (t *translator) namedClass() string {
	const longest = len("[:^xdigit:]")
	end := strings.Index(t.rest[:min(longest, len(t.rest))], ":]")
	if !strings.HasPrefix(t.rest, "[:") || end < 2 {
		return Quote(t.take(1))
	}
	name := t.take(end + 2)
	if spelled, ok := classes[name]; ok {
		return spelled
	}
	return name
}

func (t *translator) escape() string {
	escape := t.take(2)
	if spelled, ok := classes[escape]; ok {
		if t.inBrackets {
			return spelled
		}
		return "[" + spelled + "]"
	}
	switch {
	case escape == `\Q`:
		var literal string
		literal, t.rest, _ = strings.Cut(t.rest, `\E`)
		return Quote(literal)
	case escape == `\E`:
		return ""
	case escape == `\e`:
		return `\x1b`
	case escape == `\c`:
		return escape + t.take(1)
	case escape[len(escape)-1] >= utf8.RuneSelf:
		return Quote(escape[1:])
	case escape == `\b` && t.inBrackets:
		return `\x08`
	case t.inBrackets:
		return escape
	case escape == `\Z`:
		return "(?-m:" + t.dollar + ")"
	case escape == `\b`: // Go's knows only ASCII letters
		return strings.ReplaceAll(`(?:(?<=W)(?!W)|(?<!W)(?=W))`, "W", "["+classes[`\w`]+"]")
	case escape == `\B`:
		return strings.ReplaceAll(`(?:(?<=W)(?=W)|(?<!W)(?!W))`, "W", "["+classes[`\w`]+"]")
	}
	return escape
}
