package config

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/stowmq/stowmq/internal/auth/ldap"
)

// queryReader turns terms into LDAP queries. It refuses whatever could not be answered
// as it is written, since a query that is misread lets in the wrong people.
type queryReader struct {
	names        ldap.Names
	hasGroupBase bool
}

// fromTerm parses a value that is an Erlang term.
func fromTerm[T any](read func(term) (T, error)) func(string) (T, error) {
	return func(value string) (result T, err error) {
		t, err := parseTerm(value)
		if err == nil {
			result, err = read(t)
		}
		if err != nil {
			return result, fmt.Errorf("cannot honour this security setting: %w", err)
		}
		return result, nil
	}
}

// call splits {NAME, ARGUMENT, ...}. The name is empty for any other term.
func (t term) call() (name string, args []term) {
	if t.kind != tupleTerm || len(t.items) < 2 || t.items[0].kind != atomTerm {
		return "", nil
	}
	return t.items[0].text, t.items[1:]
}

// readEach reads the items of a list.
func readEach[T any](list term, read func(term) (T, error)) ([]T, error) {
	if list.kind != listTerm {
		return nil, errors.New("expected a list")
	}
	results := make([]T, len(list.items))
	for i, item := range list.items {
		var err error
		results[i], err = read(item)
		if err != nil {
			return nil, err
		}
	}
	return results, nil
}

func (r queryReader) tags(list term) ([]ldap.Tag, error) {
	return readEach(list, func(t term) (ldap.Tag, error) {
		tag, query, ok := t.pair()
		if !ok {
			return ldap.Tag{}, errors.New("expected a list of {TAG, QUERY}")
		}
		q, err := r.query(query)
		return ldap.Tag{Name: tag, Query: q}, err
	})
}

func (r queryReader) query(t term) (ldap.Query, error) {
	switch name, args := t.call(); {
	case name == "constant" && len(args) == 1 && args[0].kind == atomTerm:
		holds, err := boolean(args[0].text)
		return ldap.Constant(holds), err
	case name == "exists" && len(args) == 1:
		dn, err := r.template(args[0])
		return ldap.Exists{DN: dn}, err
	case name == "in_group" && len(args) <= 2:
		return r.group(args)
	case name == "in_group_nested" && len(args) <= 3:
		return r.nestedGroup(args)
	case name == "for" && len(args) == 1:
		cases, err := readEach(args[0], r.forCase)
		return ldap.For(cases), err
	case name == "not" && len(args) == 1:
		q, err := r.query(args[0])
		return ldap.Not{Query: q}, err
	case name == "and" && len(args) == 1:
		parts, err := readEach(args[0], r.query)
		return ldap.And(parts), err
	case name == "or" && len(args) == 1:
		parts, err := readEach(args[0], r.query)
		return ldap.Or(parts), err
	case name == "equals" && len(args) == 2:
		left, right, err := r.values(args)
		return ldap.Equals{Left: left, Right: right}, err
	case name == "match" && len(args) == 2:
		subject, expr, err := r.values(args)
		if err == nil && expr.Attribute == "" && expr.Text.CheckPattern() != nil {
			err = errors.New("match needs a regular expression")
		}
		return ldap.Match{Subject: subject, Pattern: expr}, err
	}
	return nil, errors.New("expected a query with its arguments: constant, exists, in_group, in_group_nested, for, not, and, or, equals or match")
}

func (r queryReader) template(t term) (ldap.Template, error) {
	if t.kind != textTerm {
		return "", errors.New("expected a string")
	}
	return r.names.Template(t.text)
}

func (r queryReader) group(args []term) (q ldap.InGroup, err error) {
	q.Attribute = "member"
	q.DN, err = r.template(args[0])
	if err == nil && len(args) > 1 {
		q.Attribute, err = attribute(args[1].text)
	}
	return q, err
}

func (r queryReader) nestedGroup(args []term) (q ldap.InNestedGroup, err error) {
	if !r.hasGroupBase {
		return q, errors.New("in_group_nested needs " + ldapPrefix + "group_lookup_base")
	}
	q.InGroup, err = r.group(args)
	if err == nil && len(args) > 2 {
		q.OneLevel, err = choice(map[string]bool{"subtree": false, "singlelevel": true, "single_level": true, "onelevel": true, "one_level": true})(args[2].text)
	}
	return q, err
}

func (r queryReader) forCase(t term) (ldap.Case, error) {
	variable, args := t.call()
	if len(args) != 2 || !args[0].isScalar() {
		return ldap.Case{}, errors.New("for needs a list of {VARIABLE, VALUE, QUERY}")
	}
	q, err := r.query(args[1])
	return ldap.Case{Variable: variable, Value: args[0].text, Query: q}, cmp.Or(r.names.Has(variable), err)
}

func (r queryReader) values(args []term) (left, right ldap.Value, err error) {
	left, err = r.value(args[0])
	if err == nil {
		right, err = r.value(args[1])
	}
	return left, right, err
}

func (r queryReader) value(t term) (v ldap.Value, err error) {
	switch name, args := t.call(); {
	case name == "string" && len(args) == 1:
		v.Text, err = r.template(args[0])
	case name == "attribute" && len(args) == 2:
		v.Text, err = r.template(args[0])
		if err == nil {
			v.Attribute, err = attribute(args[1].text)
		}
	default:
		v.Text, err = r.template(t)
	}
	return v, err
}
