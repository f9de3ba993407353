package oauth2

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"golang.org/x/oauth2"
	"golang.org/x/sync/semaphore"

	"github.com/stowmq/stowmq/internal/auth"
)

// maxSignIns is how many steps of sign-ins may wait for the provider.
const maxSignIns = 16

// Client is the web UI, as it is registered with a provider.
type Client struct {
	ID string
	// Secret is empty for a public client. It never reaches a browser.
	Secret string
	Scopes []string
	// These are added to the requests to the two endpoints.
	AuthorizationParams, TokenParams map[string]string
	Provider                         *Provider
}

// SignIn is the broker's half of the authorization code flow with PKCE. The browser keeps
// all state, so any node may serve any step. The broker makes the challenge, since
// browsers offer no SHA-256 to pages without TLS, and redeems the code, so that the
// pages need talk to no other site.
type SignIn struct {
	client   Client
	provider *providerClient
	limits   auth.Limits
	// room keeps callers, who need no login, from filling the HTTP port while the provider is slow.
	room *semaphore.Weighted
}

// NewSignIn reads the provider's TLS files.
func NewSignIn(client Client) (*SignIn, error) {
	provider, err := newProviderClient(client.Provider)
	return &SignIn{client, provider, auth.NewLimits(auth.DefaultTimeout, maxSignIns), semaphore.NewWeighted(maxSignIns)}, err
}

// Attempt is a sign-in that has begun. The browser keeps State and Verifier, and goes to URL.
type Attempt struct {
	URL      string `json:"url"`
	State    string `json:"state"`
	Verifier string `json:"verifier"`
}

// Grant is what a browser redeems for tokens: a code with its verifier, or else a refresh token.
type Grant struct {
	RedirectURI  string `json:"redirect_uri"`
	Code         string `json:"code"`
	Verifier     string `json:"verifier"`
	RefreshToken string `json:"refresh_token"`
}

// Tokens are a browser's session. All but AccessToken may be empty.
type Tokens struct {
	AccessToken  string `json:"access_token"`
	RefreshToken string `json:"refresh_token,omitempty"`
	ExpiresIn    int64  `json:"expires_in,omitempty"`
	// SignOutURL ends the session at the provider.
	SignOutURL string `json:"sign_out_url,omitempty"`
}

// Begin starts a sign-in. The provider checks that redirectURI is one of the client's.
func (s *SignIn) Begin(ctx context.Context, redirectURI string) (Attempt, error) {
	a := Attempt{State: rand.Text(), Verifier: oauth2.GenerateVerifier()}
	err := s.withProvider(ctx, redirectURI, func(_ context.Context, cfg *oauth2.Config, _ Endpoints) error {
		if err := CheckURL(cfg.Endpoint.AuthURL); err != nil {
			return fmt.Errorf("authorization endpoint: %w", err)
		}
		a.URL = cfg.AuthCodeURL(a.State, append(asOptions(s.client.AuthorizationParams), oauth2.S256ChallengeOption(a.Verifier))...)
		return nil
	})
	return a, err
}

// Redeem gets tokens. The error is an auth.DenialError if the provider has refused the grant.
func (s *SignIn) Redeem(ctx context.Context, g Grant) (tokens Tokens, err error) {
	if g.RefreshToken == "" && (g.Code == "" || g.Verifier == "") {
		return tokens, auth.DenialError("a code and its verifier are needed, or a refresh token")
	}
	err = s.withProvider(ctx, g.RedirectURI, func(ctx context.Context, cfg *oauth2.Config, endpoints Endpoints) (err error) {
		var token *oauth2.Token
		ctx = context.WithValue(ctx, oauth2.HTTPClient, s.httpClient(g.RedirectURI))
		if g.RefreshToken != "" {
			token, err = cfg.TokenSource(ctx, &oauth2.Token{RefreshToken: g.RefreshToken}).Token()
		} else {
			token, err = cfg.Exchange(ctx, g.Code, append(asOptions(s.client.TokenParams), oauth2.VerifierOption(g.Verifier))...)
		}
		if err != nil {
			return withoutBody(err)
		}
		tokens = Tokens{AccessToken: token.AccessToken, RefreshToken: token.RefreshToken, ExpiresIn: token.ExpiresIn}
		idToken, _ := token.Extra("id_token").(string)
		tokens.SignOutURL = s.signOutURL(endpoints.EndSession, idToken)
		return nil
	})
	return tokens, err
}

func (s *SignIn) withProvider(ctx context.Context, redirectURI string, use func(context.Context, *oauth2.Config, Endpoints) error) error {
	if !s.room.TryAcquire(1) {
		return auth.ErrCrowded
	}
	defer s.room.Release(1)
	return s.limits.Do(ctx, func(ctx context.Context) error {
		endpoints, err := s.provider.discover(ctx)
		if err != nil {
			return err
		}
		cfg := &oauth2.Config{
			ClientID: s.client.ID, ClientSecret: s.client.Secret, Scopes: s.client.Scopes, RedirectURL: redirectURI,
			Endpoint: oauth2.Endpoint{AuthURL: endpoints.Authorization, TokenURL: endpoints.Token, AuthStyle: oauth2.AuthStyleInParams},
		}
		return use(ctx, cfg, endpoints)
	})
}

// httpClient speaks for a public client as its page would. Some providers redeem
// the codes of a single-page application only if the request has that page's origin.
func (s *SignIn) httpClient(redirectURI string) *http.Client {
	client := *s.provider.http
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	if page, err := url.Parse(redirectURI); err == nil && page.Host != "" && s.client.Secret == "" {
		client.Transport = originTransport{client.Transport, page.Scheme + "://" + page.Host}
	}
	return &client
}

type originTransport struct {
	http.RoundTripper
	origin string
}

func (t originTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Origin", t.origin)
	return t.RoundTripper.RoundTrip(r)
}

func (s *SignIn) signOutURL(endpoint, idToken string) string {
	u, err := url.Parse(endpoint)
	if err != nil || CheckURL(endpoint) != nil {
		return ""
	}
	query := u.Query()
	query.Set("client_id", s.client.ID)
	if idToken != "" {
		query.Set("id_token_hint", idToken)
	}
	u.RawQuery = query.Encode()
	return u.String()
}

// withoutBody keeps only the code of a provider's refusal, whose text may repeat the request.
func withoutBody(err error) error {
	switch refusal, ok := errors.AsType[*oauth2.RetrieveError](err); {
	case !ok:
		return err
	case refusal.ErrorCode != "" && refusal.Response.StatusCode < http.StatusInternalServerError:
		return auth.DenialError(fmt.Sprintf("the provider has answered %.64q", refusal.ErrorCode))
	default:
		return fmt.Errorf("the token endpoint has answered with status %d", refusal.Response.StatusCode)
	}
}

func asOptions(params map[string]string) (options []oauth2.AuthCodeOption) {
	for name, value := range params {
		options = append(options, oauth2.SetAuthURLParam(name, value))
	}
	return options
}
