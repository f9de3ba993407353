package ldap

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	goldap "github.com/go-ldap/ldap/v3"

	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/auth/pattern"
)

// Query is a question about a user.
type Query interface {
	// holds returns false with an auth.DenialError if the question makes no sense, as for a group
	// that does not exist or that we may not see. Not does not turn that into a yes.
	holds(*session) (bool, error)
}

// The queries.
type (
	// Constant needs no directory.
	Constant bool
	// Exists holds if there is an entry with the DN.
	Exists struct{ DN Template }
	// InGroup holds if an attribute of the group has the user's DN.
	InGroup struct {
		DN        Template
		Attribute string
	}
	// InNestedGroup also holds if it has that of a group which the user is in, and so on.
	InNestedGroup struct {
		InGroup
		// OneLevel looks only at the groups right below Options.GroupBase.
		OneLevel bool
	}
	// For is the query of the first case that applies.
	For []Case
	// Not is the opposite.
	Not struct{ Query Query }
	// And holds if all do.
	And []Query
	// Or holds if one does.
	Or []Query
	// Equals holds if one side has a single value, which the other has too.
	Equals struct{ Left, Right Value }
	// Match holds if one side has a single value, and a subject matches a pattern.
	Match struct{ Subject, Pattern Value }
)

// Case applies if a variable has a value.
type Case struct {
	Variable, Value string
	Query           Query
}

// Value is a text, or else the values that an attribute has in the entry which Text names.
type Value struct {
	Text      Template
	Attribute string
}

func (q Constant) holds(*session) (bool, error) { return bool(q), nil }

func (q Exists) holds(s *session) (bool, error) { return s.hasEntry(q.DN, anyEntry) }

func (q InGroup) holds(s *session) (bool, error) {
	return s.hasEntry(q.DN, equality(q.Attribute, s.user.DN))
}

func (s *session) hasEntry(t Template, filter string) (bool, error) {
	entries, err := s.read(t, filter)
	return len(entries) > 0, err
}

func (s *session) read(t Template, filter string, attributes ...string) ([]*goldap.Entry, error) {
	dn, err := t.asDN(s.variables)
	if err != nil {
		return nil, err
	}
	if dn == "" { // which would be the server's description of itself
		return nil, errNoEntry
	}
	return s.search(dn, goldap.ScopeBaseObject, filter, attributes...)
}

func (q InNestedGroup) holds(s *session) (bool, error) {
	name, err := q.DN.asDN(s.variables)
	if err != nil {
		return false, err
	}
	wanted, err := goldap.ParseDN(name)
	if err != nil {
		return false, errNoEntry
	}
	scope := goldap.ScopeWholeSubtree
	if q.OneLevel {
		scope = goldap.ScopeSingleLevel
	}
	seen := make(map[string]bool) // groups may be members of each other
	for members := []string{s.user.DN}; len(members) > 0; members = members[1:] {
		groups, err := s.search(s.backend.options.GroupBase, scope, equality(q.Attribute, members[0]))
		if err != nil {
			return false, err
		}
		for _, group := range groups {
			if dn, err := goldap.ParseDN(group.DN); err == nil && dn.EqualFold(wanted) {
				return true, nil
			}
			if key := strings.ToLower(group.DN); !seen[key] {
				seen[key], members = true, append(members, group.DN)
			}
		}
		if len(seen) > maxEntries {
			return false, errors.New("the user is in too many groups")
		}
	}
	// Nobody is found in a group that is missing or hidden either, which must not pass for a no.
	if exists, err := s.hasEntry(q.DN, anyEntry); !exists {
		return false, cmp.Or[error](err, errNoEntry)
	}
	return false, nil
}

func (q For) holds(s *session) (bool, error) {
	for _, c := range q {
		if value, ok := s.variables[c.Variable]; ok && value == c.Value {
			return c.Query.holds(s)
		}
	}
	return false, auth.DenialError("no case applies")
}

func (q Not) holds(s *session) (bool, error) {
	holds, err := q.Query.holds(s)
	return !holds && err == nil, err
}

func (q And) holds(s *session) (bool, error) {
	for _, part := range q {
		if holds, err := part.holds(s); !holds {
			return false, err
		}
	}
	return true, nil
}

func (q Or) holds(s *session) (bool, error) {
	var doubt error
	for _, part := range q {
		holds, err := part.holds(s)
		if holds || err != nil && !auth.IsDenial(err) {
			return holds, err
		}
		doubt = cmp.Or(doubt, err)
	}
	return false, doubt
}

func (q Equals) holds(s *session) (bool, error) {
	return s.compare(q.Left, q.Right, Template.asText, func(a, b string) (bool, error) { return a == b, nil })
}

func (q Match) holds(s *session) (bool, error) {
	return s.compare(q.Subject, q.Pattern, Template.asPattern, func(subject, expr string) (bool, error) {
		compiled, err := pattern.Compile(expr)
		if err != nil {
			return false, auth.DenialError("an attribute is no regular expression")
		}
		return compiled.Match(subject)
	})
}

// filler is one of the ways to fill a template.
type filler func(Template, variables) (string, error)

// compare looks for a pair that passes a test.
func (s *session) compare(left, right Value, fillRight filler, test func(a, b string) (bool, error)) (bool, error) {
	lefts, err := left.read(s, Template.asText)
	if err != nil {
		return false, err
	}
	rights, err := right.read(s, fillRight)
	switch {
	case err != nil:
		return false, err
	case len(lefts) == 0 || len(rights) == 0:
		return false, auth.DenialError("an attribute is missing or hidden")
	case len(lefts) > 1 && len(rights) > 1:
		return false, auth.DenialError("two lists cannot be compared")
	}
	for _, a := range lefts {
		for _, b := range rights {
			if passes, err := test(a, b); passes || err != nil {
				return passes, err
			}
		}
	}
	return false, nil
}

func (v Value) read(s *session, fill filler) ([]string, error) {
	if v.Attribute == "" {
		text, err := fill(v.Text, s.variables)
		return []string{text}, err
	}
	entries, err := s.read(v.Text, anyEntry, v.Attribute)
	var values []string
	for _, entry := range entries {
		values = slices.Concat(values, entry.GetEqualFoldAttributeValues(v.Attribute))
	}
	return values, err
}
