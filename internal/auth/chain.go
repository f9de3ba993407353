package auth

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxName is the longest name of a user, which must fit in a message's user_id.
const maxName = 255

// WayHTTP is the Origin.Way of the HTTP API.
const WayHTTP = "http"

// Step is one way to log in: the back end that says who a user is, and the one
// that says what they may do. Mostly they are the same.
type Step struct{ Authn, Authz string }

// Chain tries back ends in order. It is a Backend itself.
type Chain struct {
	Steps []Step
	// WebSteps, if there are any, take their place for the HTTP API.
	WebSteps []Step
	// Backends has each that a step names.
	Backends map[string]Backend
}

// Login returns the principal of the first step that accepts the credentials.
// Otherwise the error has each step's reason, and is for the log.
func (ch *Chain) Login(ctx context.Context, c Credentials) (Principal, error) {
	steps := ch.Steps
	if c.Way == WayHTTP && len(ch.WebSteps) > 0 {
		steps = ch.WebSteps
	}
	var reasons []string
	allDenied := true
	for _, step := range steps {
		if c.Proof == ByToken && step.Authn != OAuth2 {
			continue
		}
		p, err := ch.try(ctx, step, c)
		if err == nil {
			return p, nil
		}
		reasons, allDenied = append(reasons, err.Error()), allDenied && IsDenial(err)
	}
	if len(reasons) == 0 {
		return Principal{}, DenialError("no back end takes tokens")
	}
	if !allDenied {
		return Principal{}, errors.New(strings.Join(reasons, "; "))
	}
	return Principal{}, DenialError(strings.Join(reasons, "; "))
}

// Renew logs a principal in again with a newer token, by the step that has accepted it before.
func (ch *Chain) Renew(ctx context.Context, old *Principal, token string) (Principal, error) {
	// The first back end may have taken the old token as a password.
	p, err := ch.try(ctx, Step{old.Authn, old.Authz}, Credentials{Name: old.Name, Password: token, Origin: old.Origin})
	if err == nil && p.Name != old.Name {
		return Principal{}, DenialError("the new token is another user's")
	}
	return p, err
}

func (ch *Chain) try(ctx context.Context, step Step, c Credentials) (Principal, error) {
	p, err := ch.Backends[step.Authn].Login(ctx, c)
	if err == nil {
		err = checkName(p.Name)
	}
	if err != nil {
		return Principal{}, fmt.Errorf("%s: %w", step.Authn, err)
	}
	if step.Authz != step.Authn {
		first := p
		first.Authn = step.Authn
		c.Name, c.Authenticated = first.Name, &first
		p, err = ch.Backends[step.Authz].Login(ctx, c)
		if err != nil {
			return Principal{}, fmt.Errorf("%s, after %s had accepted the login: %w", step.Authz, step.Authn, err)
		}
		p.Name, p.Tags = first.Name, slices.Compact(slices.Sorted(slices.Values(slices.Concat(first.Tags, p.Tags))))
		if p.Expires.IsZero() {
			p.Expires = first.Expires // only tokens expire, and a login has one at most
		}
	}
	p.Authn, p.Authz, p.Origin = step.Authn, step.Authz, c.Origin
	return p, nil
}

// checkName keeps out the empty name above all, which stands for the operator in places.
func checkName(name string) error {
	if name == "" || len(name) > maxName || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return DenialError("the user's name is empty, too long or not plain text")
	}
	return nil
}

// Check asks the principal's back end.
func (ch *Chain) Check(ctx context.Context, p *Principal, r Request) error {
	backend := ch.Backends[p.Authz]
	switch {
	case backend == nil:
		return DenialError(fmt.Sprintf("this node has no back end %q", p.Authz))
	case r.Resource != VHost || !p.IsDelegate:
		return backend.Check(ctx, p, r)
	case slices.Contains(p.VHosts, r.VHost):
		return nil
	}
	return ErrDenied
}

// RestrictsKeys implements part of Backend.
func (ch *Chain) RestrictsKeys(p *Principal, vhost string) bool {
	backend := ch.Backends[p.Authz]
	return backend == nil || backend.RestrictsKeys(p, vhost)
}
