// Package ldap is the login back end that binds to a directory as the user, and answers
// for tags and permissions with RabbitMQ's queries.
//
// Each login and each check that needs the directory has a connection of its own, so none
// is ever left bound as somebody else. What a client supplies is escaped wherever it
// enters a DN, a filter or a pattern. An empty password, which a directory takes for an
// anonymous bind, is never sent.
//
// Any goroutine but an event loop may call it.
package ldap

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	goldap "github.com/go-ldap/ldap/v3"

	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/tlsclient"
)

// Options configure the back end.
type Options struct {
	// Servers are hosts, which are tried in turn.
	Servers []string
	Port    int
	// UseTLS begins with TLS, and StartTLS changes to it before anything is sent.
	UseTLS, StartTLS bool
	TLS              tlsclient.Options
	// Timeout is for a whole login or check.
	Timeout     time.Duration
	Concurrency int

	// UserDN gives a user's DN, or the value to look up. UserBind, unless empty, is the name to bind with instead.
	UserDN, UserBind Template
	// LookupAttribute, unless empty, is the one by which a user's entry is found under LookupBase.
	LookupAttribute, LookupBase string
	// LookupBind is who looks it up, and OtherBind who runs the queries.
	LookupBind, OtherBind Bind
	// GroupBase is where nested groups are looked for.
	GroupBase string

	VHostQuery, ResourceQuery, TopicQuery Query
	Tags                                  []Tag
}

// Bind is who we are to the directory. The zero value is the user who logs in.
type Bind struct {
	IsAnonymous  bool
	DN, Password string
}

// isUser tells whether it stands for the user who logs in.
func (b Bind) isUser() bool { return b == Bind{} }

// Tag is given to the users for whom its query holds.
type Tag struct {
	Name  string
	Query Query
}

// Backend implements auth.Backend.
type Backend struct {
	options Options
	tls     *tls.Config
	// A storm of logins must not make those who are logged in wait.
	logins, checks auth.Limits
	// lastGood is the index of the server to try first.
	lastGood atomic.Int32
}

// New reads the TLS files. It does not connect.
func New(o Options) (*Backend, error) {
	tlsConfig, err := o.TLS.Config()
	return &Backend{options: o, tls: tlsConfig, logins: auth.NewLimits(o.Timeout, o.Concurrency), checks: auth.NewLimits(o.Timeout, o.Concurrency)}, err
}

// Login implements part of auth.Backend.
func (b *Backend) Login(ctx context.Context, c auth.Credentials) (auth.Principal, error) {
	// A certificate or a token has proved the name already, and is no password to bind with.
	isProven := c.Proof == auth.ByCertificate || c.Authenticated != nil && c.Authenticated.HasToken()
	switch {
	case c.Name == "" || c.Name != strings.Join(strings.Fields(c.Name), " "): // a directory would pass over those spaces
		return auth.Principal{}, auth.DenialError("the name is empty or has spare spaces")
	case isProven && b.options.OtherBind.isUser():
		return auth.Principal{}, errNoPassword
	case isProven:
		c.Password = ""
	case c.Password == "":
		return auth.Principal{}, auth.DenialError("the password is empty")
	}
	p := auth.Principal{Name: c.Name, Password: c.Password}
	if err := b.withSession(ctx, b.logins, &p, (*session).logIn); err != nil {
		return auth.Principal{}, err
	}
	if !b.options.OtherBind.isUser() {
		p.Password = ""
	}
	return p, nil
}

// logIn fills in the user's DN and tags. It proves the password, if there is one.
func (s *session) logIn() (err error) {
	o, user := &s.backend.options, s.user
	if o.LookupAttribute == "" {
		user.DN, err = o.UserDN.asDN(s.variables)
	} else {
		user.DN, err = s.lookUp()
	}
	if err != nil {
		return err
	}
	s.variables[userDN] = user.DN
	if err := s.prove(); err != nil {
		return err
	}
	for _, tag := range o.Tags {
		switch holds, err := tag.Query.holds(s); {
		case err != nil && !auth.IsDenial(err):
			return err
		case holds:
			user.Tags = append(user.Tags, tag.Name)
		}
	}
	return nil
}

// prove binds as the user. One who has no password to bind with must at least be in the directory.
func (s *session) prove() error {
	if s.user.Password != "" {
		return s.bind(Bind{})
	}
	if exists, err := s.hasEntry("${user_dn}", anyEntry); !exists {
		return cmp.Or[error](err, errNoEntry)
	}
	return nil
}

func (s *session) lookUp() (dn string, err error) {
	o := &s.backend.options
	value, err := o.UserDN.asText(s.variables)
	if err != nil {
		return "", err
	}
	entries, err := s.searchAs(o.LookupBind, o.LookupBase, goldap.ScopeWholeSubtree, equality(o.LookupAttribute, value))
	switch {
	case err != nil:
		return "", err
	case len(entries) != 1:
		return "", auth.DenialError(fmt.Sprintf("%d entries have that %s", len(entries), o.LookupAttribute))
	}
	return entries[0].DN, nil
}

// Check implements part of auth.Backend.
func (b *Backend) Check(ctx context.Context, p *auth.Principal, r auth.Request) error {
	query := b.options.ResourceQuery
	switch r.Resource {
	case auth.VHost:
		query = b.options.VHostQuery
	case auth.Topic:
		query = b.options.TopicQuery
	}
	check := func(s *session) error {
		s.variables.add(r)
		switch holds, err := query.holds(s); {
		case holds:
			return nil
		case err == errNoPassword, err != nil && !auth.IsDenial(err): //nolint:errorlint // It is never wrapped.
			return err
		}
		return auth.ErrDenied // the other reasons would tell a client about the directory
	}
	if _, isConstant := query.(Constant); isConstant { // which must not wait behind those who need the directory
		return check(b.newSession(ctx, p))
	}
	return b.withSession(ctx, b.checks, p, check)
}

// RestrictsKeys implements part of auth.Backend.
func (b *Backend) RestrictsKeys(*auth.Principal, string) bool {
	always, isConstant := b.options.TopicQuery.(Constant)
	return !isConstant || !bool(always)
}

func (b *Backend) withSession(ctx context.Context, limits auth.Limits, p *auth.Principal, use func(*session) error) error {
	return limits.Do(ctx, func(ctx context.Context) error {
		s := b.newSession(ctx, p)
		defer s.close()
		return use(s)
	})
}
