// Package oauth2 is the login back end that takes a signed JSON Web Token in place of a
// password, and reads the user's permissions from its scopes. It also has the broker's
// half of the web UI's sign-in.
//
// A key is chosen by its id among those that the operator has named, and its type decides which
// algorithms it verifies. A token's header never supplies a key or a place to fetch one from.
// A token waits for the provider only if its key is unknown, or due to be fetched again.
//
// Any goroutine but an event loop may call it.
package oauth2

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/stowmq/stowmq/internal/auth"
)

// clockSkew is how far a provider's clock may be ahead of ours, before a new token is not valid yet.
const clockSkew = time.Minute

// ResourceServer is one audience of tokens, and how to read them.
type ResourceServer struct {
	ID string
	// AnyAudience also takes the tokens that name none of the resource servers.
	AnyAudience bool
	// ScopePrefix begins the scopes that count.
	ScopePrefix string
	// NameClaims are tried in order for the user's name.
	NameClaims []string
	// ScopeClaims are the paths of further claims with scopes, with dots between their parts.
	ScopeClaims []string
	// Aliases are the scopes that a scope stands for.
	Aliases  map[string][]string
	Provider *Provider
}

// Backend implements auth.Backend.
type Backend struct {
	servers []ResourceServer
	keys    map[*Provider]*keySet
}

// New reads the files of keys and certificates. It asks no provider.
func New(servers []ResourceServer) (*Backend, error) {
	b := &Backend{servers: servers, keys: make(map[*Provider]*keySet)}
	for _, s := range servers {
		if b.keys[s.Provider] != nil {
			continue
		}
		keys, err := newKeySet(s.Provider)
		if err != nil {
			return nil, err
		}
		b.keys[s.Provider] = keys
	}
	return b, nil
}

// claims are the members of a token.
type claims map[string]json.RawMessage

// text returns a claim if it is a string, and otherwise "".
func (c claims) text(name string) (value string) {
	_ = json.Unmarshal(c[name], &value)
	return value
}

// Login implements part of auth.Backend. The name in the credentials does not count.
func (b *Backend) Login(ctx context.Context, c auth.Credentials) (auth.Principal, error) {
	server, all, err := b.verify(ctx, c.Password)
	if err != nil {
		return auth.Principal{}, err
	}
	p := auth.Principal{Name: "unknown"}
	p.Expires, err = all.checkTime(time.Now())
	if err != nil {
		return auth.Principal{}, err
	}
	if i := slices.IndexFunc(server.NameClaims, func(name string) bool { return all.text(name) != "" }); i >= 0 {
		p.Name = all.text(server.NameClaims[i])
	}
	p.Scopes, p.Tags = server.readScopes(all)
	if c.Authenticated != nil {
		p.Tags = nil // as in RabbitMQ, they are then the first back end's to give
	}
	return p, nil
}

// verify returns the claims of a token whose signature holds. Its errors never
// quote the token, which may be a password that is meant for the next back end.
func (b *Backend) verify(ctx context.Context, text string) (*ResourceServer, claims, error) {
	var unverified, verified claims
	token, err := jwt.ParseSigned(strings.TrimSpace(text), allAlgorithms)
	if err != nil || token.UnsafeClaimsWithoutVerification(&unverified) != nil {
		return nil, nil, auth.DenialError("the password is no signed JSON Web Token")
	}
	// The audience says whose keys count, and is then verified along with all else.
	server, err := b.serverFor(unverified)
	if err != nil {
		return nil, nil, err
	}
	header := token.Headers[0]
	key, err := b.keys[server.Provider].find(ctx, header.KeyID)
	switch {
	case err != nil:
		return nil, nil, err
	case !key.verifies(header.Algorithm), !server.Provider.allows(header.Algorithm):
		return nil, nil, auth.DenialError("the token's algorithm " + header.Algorithm + " is not allowed with its key")
	case token.Claims(key.Key, &verified) != nil:
		return nil, nil, auth.DenialError("the token's signature is wrong")
	}
	return server, verified, nil
}

func (b *Backend) serverFor(c claims) (*ResourceServer, error) {
	audience := wordsOf(c["aud"])
	var named, open []*ResourceServer
	for i := range b.servers {
		if s := &b.servers[i]; slices.Contains(audience, s.ID) {
			named = append(named, s)
		} else if s.AnyAudience {
			open = append(open, s)
		}
	}
	switch {
	case len(named) == 1:
		return named[0], nil
	case len(named) > 1:
		return nil, auth.DenialError("the token's audience has more than one of our resource servers")
	case len(open) == 1:
		return open[0], nil
	}
	return nil, auth.DenialError("the token's audience lacks the resource server's id")
}

// checkTime returns the expiry, which is zero if there is none.
func (c claims) checkTime(now time.Time) (expires time.Time, err error) {
	var exp, nbf *jwt.NumericDate
	for name, date := range map[string]**jwt.NumericDate{"exp": &exp, "nbf": &nbf} {
		if raw, given := c[name]; given && json.Unmarshal(raw, date) != nil {
			return expires, auth.DenialError("the token's " + name + " is no number")
		}
	}
	switch {
	case nbf != nil && int64(*nbf) > now.Add(clockSkew).Unix():
		return expires, auth.DenialError("the token is not valid yet")
	case exp != nil && int64(*exp) <= now.Unix():
		return expires, auth.Expired(exp.Time(), now)
	}
	return exp.Time(), nil
}
