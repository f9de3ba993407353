package config

import (
	"cmp"
	"errors"
	"net/url"
	"strings"

	"github.com/stowmq/stowmq/internal/auth/oauth2"
)

const oauth2Prefix = "auth_oauth2."

func (l *loader) readOAuth2(source Setting) {
	providers := map[string]*oauth2.Provider{"": l.readProvider(oauth2Prefix)}
	for _, g := range l.groups(oauth2Prefix + "oauth_providers.") {
		providers[g.name] = l.readProvider(g.prefix)
	}
	provider := func(id string) (*oauth2.Provider, error) {
		if providers[id] == nil {
			return nil, errors.New("expected the name of one of " + oauth2Prefix + "oauth_providers")
		}
		return providers[id], nil
	}

	// What is set at the top holds for each resource server that does not say otherwise.
	root := oauth2.ResourceServer{NameClaims: []string{"sub", "client_id"}, Provider: providers[""]}
	set(l, &root.ID, text, oauth2Prefix+"resource_server_id")
	set(l, &root.Provider, provider, oauth2Prefix+"default_oauth_provider")
	hasPrefix := l.readResourceServer(&root, oauth2Prefix)
	add := func(s oauth2.ResourceServer, hasPrefix bool) {
		if !hasPrefix {
			s.ScopePrefix = s.ID + "."
		}
		if len(s.Provider.Keys) == 0 && !s.Provider.PublishesKeys() {
			l.fail(source, "oauth2 needs an issuer, a jwks_uri or signing_keys for each resource server")
		}
		l.cfg.Logins.OAuth2 = append(l.cfg.Logins.OAuth2, s)
	}
	if root.ID != "" {
		add(root, hasPrefix)
	}
	for _, g := range l.groups(oauth2Prefix + "resource_servers.") {
		s := root
		s.ID = g.name
		set(l, &s.ID, text, g.prefix+"id")
		set(l, &s.Provider, provider, g.prefix+"oauth_provider_id")
		hasOwnPrefix := l.readResourceServer(&s, g.prefix)
		add(s, hasPrefix || hasOwnPrefix)
	}
	if len(l.cfg.Logins.OAuth2) == 0 {
		l.fail(source, "oauth2 needs "+oauth2Prefix+"resource_server_id")
	}
}

// readResourceServer tells whether the scope prefix is set.
func (l *loader) readResourceServer(s *oauth2.ResourceServer, prefix string) bool {
	set(l, &s.AnyAudience, choice(map[string]bool{"true": false, "false": true}), prefix+"verify_aud")
	set(l, &s.ScopeClaims, spaced, prefix+"additional_scopes_key", prefix+"extra_scopes_source")
	if items, source := l.list(prefix + "preferred_username_claims"); source.given() {
		s.NameClaims = parseEach(l, items, text)
	}
	// An alias that cannot be part of a key is given as N.alias and N.scope.
	aliases := map[string][]string{}
	for _, g := range l.groups(prefix + "scope_aliases.") {
		var alias string
		var scopes []string
		set(l, &alias, text, g.prefix+"alias")
		set(l, &scopes, spaced, g.prefix+"scope")
		if alias == "" || scopes == nil {
			l.fail(g.first, "expected both "+g.prefix+"alias and "+g.prefix+"scope")
		}
		aliases[alias] = scopes
	}
	for alias, scopes := range l.members(prefix + "scope_aliases.") {
		aliases[alias] = strings.Fields(scopes)
	}
	if len(aliases) > 0 {
		s.Aliases = aliases
	}
	return set(l, &s.ScopePrefix, anyText, prefix+"scope_prefix").given()
}

func (l *loader) readProvider(prefix string) *oauth2.Provider {
	p := &oauth2.Provider{Keys: l.members(prefix + "signing_keys.")}
	set(l, &p.DefaultKey, text, prefix+"default_key")
	algorithms, _ := l.list(prefix + "algorithms")
	p.Algorithms = parseEach(l, algorithms, func(value string) (string, error) {
		if !oauth2.IsAlgorithm(value) {
			return "", errors.New("expected an algorithm such as RS256, PS256, ES256, EdDSA or HS256")
		}
		return value, nil
	})
	set(l, &p.Endpoints.Keys, providerURL, prefix+"jwks_url")
	set(l, &p.Endpoints.Keys, providerURL, prefix+"jwks_uri")
	set(l, &p.Endpoints.Authorization, providerURL, prefix+"authorization_endpoint")
	set(l, &p.Endpoints.Token, providerURL, prefix+"token_endpoint")
	set(l, &p.Endpoints.EndSession, providerURL, prefix+"end_session_endpoint")
	var issuer, path string
	set(l, &path, text, prefix+"discovery_endpoint_path")
	params := l.members(prefix + "discovery_endpoint_params.")
	if set(l, &issuer, providerURL, prefix+"issuer").given() {
		p.DiscoveryURL = discoveryURL(issuer, path, params)
	}
	l.readClientTLS(&p.TLS, prefix+"https")
	return p
}

func discoveryURL(issuer, path string, params map[string]string) string {
	u, _ := url.Parse(issuer) // providerURL has passed it
	u = u.JoinPath(cmp.Or(path, ".well-known/openid-configuration"))
	query := u.Query()
	for name, value := range params {
		query.Set(name, value)
	}
	u.RawQuery = query.Encode()
	return u.String()
}

// readSignIn reads how the web UI and the API take logins.
func (l *loader) readSignIn() {
	const prefix = "management.oauth_"
	c := &l.cfg.Logins
	basic := set(l, &c.RefusesBasic, boolean, "management.disable_basic_auth")
	if c.RefusesBasic && c.OAuth2 == nil {
		l.refuse(basic, "nobody could use the API, since oauth2 is not among auth_backends")
	}
	var enabled bool
	source := set(l, &enabled, boolean, prefix+"enabled")
	if enabled && c.OAuth2 == nil {
		l.refuse(source, "oauth2 is not among auth_backends")
	}
	if !enabled || c.OAuth2 == nil {
		for _, s := range l.take(func(key string) bool { return strings.HasPrefix(key, prefix) }) {
			l.warn(s, "has no effect without "+prefix+"enabled = true")
		}
		return
	}

	provider := *c.OAuth2[0].Provider
	c.SignIn = &oauth2.Client{
		Scopes: []string{"openid", "profile"}, Provider: &provider,
		AuthorizationParams: l.members(prefix + "authorization_endpoint_params."), TokenParams: l.members(prefix + "token_endpoint_params."),
	}
	if !set(l, &c.SignIn.ID, text, prefix+"client_id").given() {
		l.fail(source, "needs "+prefix+"client_id")
	}
	set(l, &c.SignIn.Secret, password, prefix+"client_secret")
	set(l, &c.SignIn.Scopes, spaced, prefix+"scopes")
	var issuer string
	if set(l, &issuer, providerURL, prefix+"provider_url").given() {
		provider.DiscoveryURL = discoveryURL(issuer, "", nil)
	}
	set(l, &provider.DiscoveryURL, providerURL, prefix+"metadata_url")
	if provider.DiscoveryURL == "" && (provider.Endpoints.Authorization == "" || provider.Endpoints.Token == "") {
		l.fail(source, "needs "+oauth2Prefix+"issuer or "+prefix+"provider_url")
	}
	c.HidesPasswordForm = true
	set(l, &c.HidesPasswordForm, boolean, prefix+"disable_basic_auth")
}

func providerURL(value string) (string, error) { return value, oauth2.CheckURL(value) }
