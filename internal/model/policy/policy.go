package policy

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/auth/pattern"
)

// Exchange stands beside the queue types as the kind of thing that a policy is matched against.
const Exchange = "exchange"

var scopes = map[string][]string{
	"all":            {Exchange, Classic, Quorum, Stream},
	"exchanges":      {Exchange},
	"queues":         {Classic, Quorum, Stream},
	"classic_queues": {Classic},
	"quorum_queues":  {Quorum},
	"streams":        {Stream},
}

// Policy is a validated policy or operator policy.
type Policy struct {
	Name       string
	Definition amqp.Table

	priority int64
	pattern  pattern.Pattern
	applyTo  string
}

// New validates a policy. Keys that it does not know are accepted: see NotInEffect. A late key that is
// invalid is left out, or a stored policy would be lost whole with it: see CheckLateKeys.
func New(name, expr, applyTo string, priority int64, definition amqp.Table, operator bool) (*Policy, error) {
	if _, ok := scopes[applyTo]; !ok {
		return nil, fmt.Errorf("apply-to '%s' is not one of all, exchanges, queues, classic_queues, quorum_queues and streams", applyTo)
	}
	compiled, err := pattern.Compile(expr)
	if err != nil {
		return nil, err
	}
	if len(definition) == 0 {
		return nil, errors.New("no policy provided")
	}
	valid := make(amqp.Table, 0, len(definition))
	for _, f := range definition {
		k, _ := findKey(f.Name)
		if err := k.checkInPolicy(f, operator); err == nil {
			valid = append(valid, f)
		} else if k.use&late == 0 {
			return nil, err
		}
	}
	return &Policy{Name: name, Definition: valid, priority: priority, pattern: compiled, applyTo: applyTo}, nil
}

// CheckLateKeys follows New for a policy that is not stored yet. It validates the keys that the first release did not know.
func CheckLateKeys(definition amqp.Table, operator bool) error {
	for _, f := range definition {
		if err := findPolicyKey(f.Name).checkInPolicy(f, operator); err != nil {
			return err
		}
	}
	return nil
}

// findPolicyKey looks among the keys of all types of queue. It returns the zero key for an unknown name.
func findPolicyKey(name string) key {
	k, known := findKey(name)
	if !known {
		k, _ = findStreamKey(name)
	}
	return k
}

// checkInPolicy accepts anything for a key that means nothing in a policy.
func (k key) checkInPolicy(f amqp.Field, operator bool) error {
	if k.use&inPolicy == 0 {
		return nil
	}
	if operator && k.use&inOperatorPolicy == 0 {
		return errNotForOperators(f.Name)
	}
	if err := k.check(f.Value); err != nil {
		return fmt.Errorf("invalid value for '%s': %w", f.Name, err)
	}
	return nil
}

func errNotForOperators(key string) error {
	return fmt.Errorf("'%s' is not an operator policy setting", key)
}

// NotInEffect returns the keys of a definition that are stored but change nothing.
func NotInEffect(definition amqp.Table) []string {
	var names []string
	federation, _ := FederationOf(definition) // none, if it is invalid
	for _, f := range definition {
		if federation.Key != "" && f.Name == federation.Key {
			continue
		}
		if k := findPolicyKey(f.Name); k.use&inPolicy == 0 || k.use&inert != 0 || k.check(f.Value) != nil {
			names = append(names, f.Name)
		}
	}
	return names
}

// Probe returns an error if the policy's pattern is too slow to be set where these names exist.
func (p *Policy) Probe(names iter.Seq[string]) error { return p.pattern.Probe(names) }

// Select returns the policy of the highest priority that reaches the given kind and
// matches the name, or nil. Of equals, the first wins. A policy whose pattern is too slow
// is reported to disabled. If it might have won, the result is a stand-in: see cautious.
func (r Rules) Select(policies []*Policy, kind, name string, disabled func(p *Policy, why error)) *Policy {
	var best *Policy
	var undecided []*Policy
	for _, p := range policies {
		if best != nil && p.priority <= best.priority || !r.Reaches(kind, p.applyTo, p.Definition) {
			continue
		}
		switch ok, err := p.pattern.Match(name); {
		case err != nil:
			disabled(p, err)
			undecided = append(undecided, p)
		case ok:
			best = p
			undecided = slices.DeleteFunc(undecided, func(u *Policy) bool { return u.priority < p.priority })
		}
	}
	if len(undecided) > 0 {
		return cautious(best, undecided, kind)
	}
	return best
}

// Applied is the policies that hold for one queue or exchange.
type Applied struct {
	// Policy and Operator are their names, or empty.
	Policy, Operator string
	// Definition is what they say together.
	Definition amqp.Table
}

// Apply combines a policy and an operator policy, either of which may be nil.
func Apply(regular, operator *Policy) Applied {
	var a Applied
	if regular != nil {
		a.Policy, a.Definition = regular.Name, regular.Definition
	}
	if operator != nil {
		a.Operator, a.Definition = operator.Name, a.Definition.Clone()
		for _, f := range operator.Definition {
			override(&a.Definition, spellingIn(a.Definition, f.Name), f.Value)
		}
	}
	return a
}

// spellingIn returns the spelling of a key that would prevail in a definition.
func spellingIn(definition amqp.Table, name string) string {
	if k, _ := findKey(name); k.use&prefixed != 0 {
		if _, ok := definition.Get("x-" + k.name); ok {
			return "x-" + k.name
		}
	}
	return name
}

// override sets a key, unless it is a limit that is already stricter.
// A negative limit is none at all.
func override(t *amqp.Table, name string, v amqp.Value) {
	if k, _ := findKey(name); k.use&lowestWins != 0 {
		before, _ := t.Get(name)
		if old, n := magnitude(before), magnitude(v); old >= 0 && (n < 0 || old < n) {
			return
		}
	}
	t.Set(name, v)
}
