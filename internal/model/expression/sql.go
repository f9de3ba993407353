package expression

import (
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/stowmq/stowmq/internal/amqp10"
)

// The grammar, from the loosest binding to the tightest:
//
//	or         = and {OR and}
//	and        = not {AND not}
//	not        = NOT not | comparison
//	comparison = sum [relation sum | IS [NOT] NULL | [NOT] IN "(" sum {"," sum} ")" | [NOT] LIKE string [ESCAPE string]]
//	sum        = product {("+" | "-") product}
//	product    = operand {("*" | "/" | "%") operand}
//	operand    = ("+" | "-") operand | "(" or ")" | UTC "(" ")" | literal | name

func compileSQL(filter amqp10.Value) (term, error) {
	sql, ok := filter.Text()
	if !ok {
		return nil, fmt.Errorf("an SQL filter must be a string, and is of type %s", filter.Type())
	}
	tokens, err := tokenize(string(sql))
	if err != nil {
		return nil, err
	}
	p := parser{tokens: tokens}
	t := p.or()
	if p.tokens[0].kind != end {
		p.expected("an operator")
	}
	return t, p.err
}

// parser skips to the end at its first error, so that every rule returns. Its terms must not be called then.
type parser struct {
	tokens []token // that are left
	err    error
}

func (p *parser) fail(at token, format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf("%s at character %d", fmt.Sprintf(format, args...), at.at)
	}
	p.tokens = p.tokens[len(p.tokens)-1:]
}

func (p *parser) expected(what string) { p.fail(p.tokens[0], "expected %s", what) }

// take passes a symbol if it comes next.
func (p *parser) take(text string) bool {
	if t := p.tokens[0]; t.kind != symbol || t.text != text {
		return false
	}
	p.tokens = p.tokens[1:]
	return true
}

func (p *parser) need(text string) {
	if !p.take(text) {
		p.expected(text)
	}
}

func (p *parser) needString() token {
	t := p.tokens[0]
	if t.kind == quotedString {
		p.tokens = p.tokens[1:]
	} else {
		p.expected("a string")
	}
	return t
}

// operators are those of one level of the grammar, by their symbols.
type operators map[string]func(a, b value) value

// apply reads one of the operators and its right side, if one comes next.
func (p *parser) apply(left term, level operators, readRight func() term) (term, bool) {
	symbol := p.tokens[0].text
	operate := level[symbol]
	if operate == nil || !p.take(symbol) {
		return left, false
	}
	right := readRight()
	return func(m *message) value { return operate(left(m), right(m)) }, true
}

// chain reads operands with operators between them, which bind to the left.
func (p *parser) chain(level operators, readOperand func() term) term {
	t := readOperand()
	for more := true; more; {
		t, more = p.apply(t, level, readOperand)
	}
	return t
}

// connective returns AND, which one false side decides, or OR, which one true side does.
func connective(decisive bool) func(a, b value) value {
	return func(a, b value) value {
		switch {
		case a.is(decisive) || b.is(decisive):
			return booleanOf(decisive)
		case a.is(!decisive) && b.is(!decisive):
			return booleanOf(!decisive)
		}
		return value{}
	}
}

func relation(holds func(a, b value) bool) func(a, b value) value {
	return func(a, b value) value {
		if a.kind == unknown || b.kind == unknown {
			return value{}
		}
		return booleanOf(holds(a, b))
	}
}

// ordering is false of values that have no order.
func ordering(holds func(order int) bool) func(a, b value) value {
	return relation(func(a, b value) bool {
		order, ok := compare(a, b)
		return ok && holds(order)
	})
}

func differ(a, b value) bool { return !equal(a, b) }

var (
	disjunction = operators{"OR": connective(true)}
	conjunction = operators{"AND": connective(false)}
	relations   = operators{
		"=": relation(equal), "<>": relation(differ), "!=": relation(differ),
		"<":  ordering(func(order int) bool { return order < 0 }),
		"<=": ordering(func(order int) bool { return order <= 0 }),
		">":  ordering(func(order int) bool { return order > 0 }),
		">=": ordering(func(order int) bool { return order >= 0 }),
	}
	sums     = operators{"+": add, "-": subtract}
	products = operators{"*": multiply, "/": divide, "%": remainder}
)

func (p *parser) or() term      { return p.chain(disjunction, p.and) }
func (p *parser) and() term     { return p.chain(conjunction, p.not) }
func (p *parser) sum() term     { return p.chain(sums, p.product) }
func (p *parser) product() term { return p.chain(products, p.operand) }

func (p *parser) not() term {
	if p.take("NOT") {
		return inverse(p.not())
	}
	return p.comparison()
}

func inverse(t term) term {
	return func(m *message) value {
		if v := t(m); v.kind == boolean {
			return booleanOf(!v.truth)
		}
		return value{}
	}
}

func (p *parser) comparison() term {
	left := p.sum()
	t, isRelation := p.apply(left, relations, p.sum)
	if isRelation {
		return t
	}
	hasIs := p.take("IS")
	hasNot := p.take("NOT")
	switch {
	case hasIs:
		p.need("NULL")
		t = func(m *message) value { return booleanOf(left(m).kind == unknown) }
	case p.take("IN"):
		t = p.in(left)
	case p.take("LIKE"):
		t = p.like(left)
	case hasNot:
		p.expected("IN or LIKE")
	}
	if hasNot {
		return inverse(t)
	}
	return t
}

func (p *parser) in(left term) term {
	p.need("(")
	listed := []term{p.sum()}
	for p.take(",") {
		listed = append(listed, p.sum())
	}
	p.need(")")
	return func(m *message) value {
		v := left(m)
		if v.kind == unknown {
			return v
		}
		for _, t := range listed {
			if equal(v, t(m)) {
				return booleanOf(true)
			}
		}
		return booleanOf(false)
	}
}

// like makes a regular expression, since that never backtracks without bound.
func (p *parser) like(left term) term {
	pattern, escape := p.needString(), rune(-1)
	if p.take("ESCAPE") {
		given := p.needString()
		if utf8.RuneCountInString(given.text) != 1 {
			p.fail(given, "expected one character")
		}
		escape, _ = utf8.DecodeRuneInString(given.text)
	}
	var source strings.Builder
	isEscaped := false
	for _, c := range pattern.text {
		switch {
		case isEscaped || c != escape && c != '%' && c != '_':
			source.WriteString(regexp.QuoteMeta(string(c)))
			isEscaped = false
		case c == escape:
			isEscaped = true
		case c == '%':
			source.WriteString(".*")
		default:
			source.WriteString(".")
		}
	}
	compiled, err := regexp.Compile("(?s)^" + source.String() + "$")
	if err != nil || isEscaped {
		p.fail(pattern, "malformed pattern")
	}
	return func(m *message) value {
		if v := left(m); v.kind == text {
			return booleanOf(compiled.Match(v.text))
		}
		return value{}
	}
}

func (p *parser) operand() term {
	next := p.tokens[0]
	literal := next.literal()
	switch {
	case p.take("-"):
		t := p.operand()
		return func(m *message) value { return negate(t(m)) }
	case p.take("+"):
		t := p.operand()
		return func(m *message) value { return negate(negate(t(m))) } // which is unknown for what is no number
	case p.take("("):
		t := p.or()
		p.need(")")
		return t
	case p.take("UTC"):
		p.need("(")
		p.need(")")
		return func(*message) value { return signedOf(time.Now().UnixMilli()) }
	case literal.kind != unknown:
		p.tokens = p.tokens[1:]
		return func(*message) value { return literal }
	case next.kind == name || next.kind == quotedName:
		p.tokens = p.tokens[1:]
		return p.named(next)
	}
	p.expected("a value")
	return nil
}

func (p *parser) named(t token) term {
	section, key, hasSection := strings.Cut(t.text, ".")
	if !hasSection || t.kind == quotedName {
		return applicationProperty(t.text)
	}
	switch section {
	case "a", "application_properties":
		return applicationProperty(key)
	case "p", "properties":
		if index, err := fieldIndex(strings.ReplaceAll(key, "_", "-")); err == nil {
			return field(index)
		}
	case "h", "header":
		if key == "priority" {
			return func(m *message) value { return signedOf(int64(m.priority)) }
		}
	}
	p.fail(t, "unknown field %.60q", t.text)
	return nil
}
