package router

import (
	"strings"

	"github.com/stowmq/stowmq/internal/amqp"
)

// headersMatcher tries each binding in turn. Comparing a header with an array
// or a table in a binding is the one step of routing that allocates.
type headersMatcher[Q, X comparable] struct {
	bindings bindingList[Q, X]
	rules    []headersRule // in the same order
}

// headersRule is a binding's arguments, ready for matching.
type headersRule struct {
	matchAny bool
	wanted   amqp.Table // a void value asks only that the header be present
}

func parseHeadersRule(args amqp.Table) (headersRule, error) {
	const modeArg = "x-match"
	mode := "all"
	value, given := args.Get(modeArg)
	if given {
		var isText bool
		mode, isText = value.Text()
		if !isText {
			return headersRule{}, invalid("Invalid x-match field type %s (value %s); expected longstr", value.TypeName(), quoted(value))
		}
	}
	mode, withX := strings.CutSuffix(mode, "-with-x")
	if mode != "all" && mode != "any" {
		return headersRule{}, invalid("Invalid x-match field value %s; expected all, any, all-with-x, or any-with-x", quoted(value))
	}
	rule := headersRule{matchAny: mode == "any"}
	seen := map[string]bool{modeArg: true} // of a repeated name, the first counts
	for _, field := range args {
		if !seen[field.Name] && (withX || !strings.HasPrefix(field.Name, "x-")) {
			rule.wanted = append(rule.wanted, field)
		}
		seen[field.Name] = true
	}
	return rule, nil
}

func (r *headersRule) matches(headers amqp.RawTable) bool {
	for _, want := range r.wanted {
		got, present := headers.Get(want.Name)
		satisfied := present && (want.Value.Kind() == amqp.KindVoid || got.Equal(want.Value))
		if satisfied == r.matchAny {
			return satisfied
		}
	}
	return !r.matchAny
}

func (h *headersMatcher[Q, X]) add(b *binding[Q, X]) {
	rule, _ := parseHeadersRule(b.args.orNone().table) // validated
	h.rules = append(h.rules, rule)
	h.bindings.add(b, ofMatcher)
}

func (h *headersMatcher[Q, X]) remove(b *binding[Q, X]) {
	h.rules = swapRemove(h.rules, int(b.index[ofMatcher]))
	h.bindings.remove(b, ofMatcher)
}

func (h *headersMatcher[Q, X]) match(m Message, w *walk[Q, X]) {
	w.repeatable = false
	var properties amqp.Properties
	m.parseProperties(&properties)
	headers := properties.Headers()
	for i := range h.rules {
		if h.rules[i].matches(headers) {
			w.reach(h.bindings[i].target)
		}
	}
}
