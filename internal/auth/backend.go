// Package auth decides who may do what. A Chain of Backends turns Credentials into a
// Principal. The back ends that ask other servers are in the packages below, and this one has what
// the broker's own users need: RabbitMQ's salted hashes, and Grants. It stores nothing.
// Any goroutine may call it, but no event loop.
package auth

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"
)

// The names of the back ends.
const (
	Internal = "internal"
	OAuth2   = "oauth2"
	HTTP     = "http"
	LDAP     = "ldap"
)

// Backend knows users and what they may do. Its methods may wait for another
// server, so they are never called on an event loop or under a lock. An error is a
// DenialError if the answer is no, and anything else if there is no answer. None holds a secret.
type Backend interface {
	// Login returns whom the credentials prove. The Chain fills in Authn, Authz and Origin.
	Login(context.Context, Credentials) (Principal, error)
	// Check returns nil if a principal of this back end may do something.
	Check(context.Context, *Principal, Request) error
	// RestrictsKeys is false if Check allows each routing key that the principal
	// may publish with in a vhost, so that nobody needs to ask. It does not wait.
	RestrictsKeys(p *Principal, vhost string) bool
}

// A DenialError is a back end's no, with the reason if it has one.
type DenialError string

// ErrDenied is the DenialError that gives no reason.
const ErrDenied DenialError = "denied"

func (d DenialError) Error() string { return string(d) }

// Expired is the DenialError of a token whose time is up, in RabbitMQ's words.
func Expired(at, now time.Time) DenialError {
	return DenialError(fmt.Sprintf("Provided JWT token has expired at timestamp %d (validated at %d)", at.Unix(), now.Unix()))
}

// Proof is how a client shows who it is.
type Proof uint8

// The kinds of proof.
const (
	// ByPassword has a name and a password, which may be a token.
	ByPassword Proof = iota
	// ByToken has a token in place of the password, and is for no back end that checks passwords.
	ByToken
	// ByCertificate has only a name, which the way in has verified.
	ByCertificate
)

// Origin is where a login comes from.
type Origin struct {
	// Way is the way in, such as amqp091 or http.
	Way       string         `json:"way,omitempty"`
	Mechanism string         `json:"mechanism,omitempty"`
	From      netip.AddrPort `json:"from,omitzero"`
	// To is the broker's end of an AMQP connection.
	To netip.AddrPort `json:"-"`
	// IsProxied is set if From is what a proxy has said.
	IsProxied bool `json:"proxied,omitempty"`
	TLS       bool `json:"tls,omitempty"`
}

// IsLoopback tells whether the client is on this machine.
func (o Origin) IsLoopback() bool { return !o.IsProxied && o.From.Addr().Unmap().IsLoopback() }

// Credentials are what a client logs in with.
type Credentials struct {
	Name, Password string
	Proof          Proof
	Origin
	// Authenticated is set by the Chain, if another back end has accepted the
	// credentials and this one is to say what the user may do.
	Authenticated *Principal
}

// Principal is a user who has logged in. It is plain data, so that another node or a
// link can act for it, and must not be changed once it is shared. The zero value may do nothing.
type Principal struct {
	Name string   `json:"name"`
	Tags []string `json:"tags,omitempty"`
	// Authn names the back end that has said who it is, and Authz the one that says what it may do.
	Authn string `json:"authn"`
	Authz string `json:"authz"`
	// Expires is zero if it never does.
	Expires time.Time `json:"expires,omitzero"`
	Origin

	// Scopes are a token's.
	Scopes []string `json:"scopes,omitempty"`
	// DN names its entry in a directory, and Password is kept if that must be asked as the user.
	DN       string `json:"dn,omitempty"`
	Password string `json:"-"`

	// IsDelegate marks the result of Delegate, which may enter VHosts and no others.
	IsDelegate bool     `json:"delegate,omitempty"`
	VHosts     []string `json:"vhosts,omitempty"`
}

// InternalUser returns the principal of a user of the broker's own, without tags.
func InternalUser(name string) *Principal {
	return &Principal{Name: name, Authn: Internal, Authz: Internal}
}

// HasInternalRights tells whether the broker's own permissions for its name apply
// to it. Otherwise a user of that name, if there is one, is somebody else.
func (p *Principal) HasInternalRights() bool { return p.Authz == Internal }

// IsCalled tells whether a name is the principal's. A directory takes any case and width of one for the same.
func (p *Principal) IsCalled(name string) bool {
	return name == p.Name || p.Authn == LDAP && strings.EqualFold(norm.NFKC.String(name), norm.NFKC.String(p.Name))
}

// HasToken tells whether it rests on a token, which a newer one may replace.
func (p *Principal) HasToken() bool { return p.Authn == OAuth2 || p.Authz == OAuth2 }

// Delegate returns a principal for work that goes on without the user's login, on another
// node or in a link. It has no secret and does not expire. The user must be
// allowed into the vhosts, which is not asked again.
func (p *Principal) Delegate(vhosts ...string) *Principal {
	d := *p
	d.Password, d.Expires, d.IsDelegate, d.VHosts = "", time.Time{}, true, slices.Clone(vhosts)
	return &d
}

// Resource is a kind of thing that needs a permission.
type Resource uint8

// The kinds of resource.
const (
	VHost Resource = iota
	Queue
	Exchange
	// Topic is a routing key of a topic exchange.
	Topic
)

func (r Resource) String() string { return [...]string{"vhost", "queue", "exchange", "topic"}[r] }

// Request is something that a principal wants to do.
type Request struct {
	VHost    string
	Resource Resource
	// Access and Name are unset for a vhost. The default exchange is called amq.default.
	Access Access
	Name   string
	// Key is set for a topic, whose exchange is Name.
	Key string
}

// IsDenial tells a back end's no from its failure to answer.
func IsDenial(err error) bool {
	_, ok := errors.AsType[DenialError](err)
	return ok
}
