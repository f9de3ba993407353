package auth

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/stowmq/stowmq/internal/auth/pattern"
)

// Access is a kind of permission.
type Access uint8

// The kinds of access.
const (
	Configure Access = iota
	Write
	Read
)

func (a Access) String() string { return [...]string{"configure", "write", "read"}[a] }

// Grants are one user's permissions in one vhost. The zero value allows
// everything. They must not be changed once they are shared.
type Grants struct {
	// OnDisabled, unless nil, hears of the first pattern that proves too slow.
	OnDisabled func(why error)

	names    [3]pattern.Pattern
	topics   map[string][3]pattern.Pattern
	reported atomic.Bool
}

// Nothing allows nothing.
var Nothing, _ = NewGrants("", "", "")

// NewGrants compiles a user's permissions on queue and exchange names.
func NewGrants(configure, write, read string) (*Grants, error) {
	g := new(Grants)
	for access, expr := range [...]string{configure, write, read} {
		var err error
		g.names[access], err = compile(expr)
		if err != nil {
			return nil, fmt.Errorf("%s permission: %w", Access(access), err)
		}
	}
	return g, nil
}

// RestrictTopic limits the routing keys that the user may publish with and
// bind with on one topic exchange. {username} and {vhost} in the patterns stand
// for those names.
func (g *Grants) RestrictTopic(user, vhost, exchange, write, read string) error {
	expand := strings.NewReplacer("{username}", pattern.Quote(user), "{vhost}", pattern.Quote(vhost))
	var keys [3]pattern.Pattern
	for access, expr := range map[Access]string{Write: write, Read: read} {
		var err error
		keys[access], err = compile(expand.Replace(expr))
		if err != nil {
			return fmt.Errorf("%s topic permission: %w", access, err)
		}
	}
	if g.topics == nil {
		g.topics = make(map[string][3]pattern.Pattern)
	}
	g.topics[exchange] = keys
	return nil
}

// compile reads the empty permission as RabbitMQ does: it grants nothing.
func compile(expr string) (pattern.Pattern, error) {
	if expr == "" {
		expr = `\A\z`
	}
	return pattern.Compile(expr)
}

// Allows tells whether the user has access to a queue or exchange. A pattern
// that has proved too slow allows nothing any more.
func (g *Grants) Allows(access Access, name string) bool {
	return g.match(g.names[access], name)
}

func (g *Grants) match(p pattern.Pattern, name string) bool {
	ok, err := p.Match(name)
	if err != nil && g.OnDisabled != nil && g.reported.CompareAndSwap(false, true) {
		g.OnDisabled(err)
	}
	return ok
}

// Probe returns an error if one of the patterns is too slow to be set.
func (g *Grants) Probe() error {
	for _, patterns := range append(slices.Collect(maps.Values(g.topics)), g.names) {
		for access, p := range patterns {
			if err := p.Probe(nil); err != nil {
				return fmt.Errorf("%s permission: %w", Access(access), err)
			}
		}
	}
	return nil
}

// RestrictsTopic tells whether AllowsTopic can refuse anything on an exchange.
func (g *Grants) RestrictsTopic(exchange []byte) bool {
	_, ok := g.topics[string(exchange)]
	return ok
}

// AllowsTopic tells whether the user may use a routing key on a topic exchange.
func (g *Grants) AllowsTopic(access Access, exchange, key string) bool {
	return g.match(g.topics[exchange][access], key)
}

// Check is Allows or AllowsTopic. The error is ErrDenied.
func (g *Grants) Check(r Request) error {
	if r.Resource == Topic && g.AllowsTopic(r.Access, r.Name, r.Key) || r.Resource != Topic && g.Allows(r.Access, r.Name) {
		return nil
	}
	return ErrDenied
}

// PublishesFreely tells whether no publish can be refused.
func (g *Grants) PublishesFreely() bool { return g.names[Write].MatchesAll() && len(g.topics) == 0 }
