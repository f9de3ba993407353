package config

import (
	"cmp"
	"errors"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/auth/cache"
	"github.com/stowmq/stowmq/internal/auth/httpauth"
	"github.com/stowmq/stowmq/internal/auth/ldap"
	"github.com/stowmq/stowmq/internal/auth/oauth2"
	"github.com/stowmq/stowmq/internal/tlsclient"
)

// Logins say who checks them.
type Logins struct {
	// Steps and WebSteps are those of an auth.Chain.
	Steps, WebSteps []auth.Step
	// These are nil unless a step names the back end.
	OAuth2 []oauth2.ResourceServer
	HTTP   *httpauth.Options
	LDAP   *ldap.Options
	// Cached names the back ends whose answers are remembered.
	Cached []string
	Cache  cache.Options

	// SignIn is nil unless the web UI sends users to an OAuth 2 provider.
	SignIn *oauth2.Client
	// HidesPasswordForm takes the other way off the UI's first page, and RefusesBasic closes it.
	HidesPasswordForm, RefusesBasic bool
}

const (
	cacheBackend = "cache"
	// maxBackendTimeout stands in for RabbitMQ's infinity.
	maxBackendTimeout = time.Minute
)

var (
	stepKeyPattern = regexp.MustCompile(`^([\w-]+)(\.auth[nz])?$`)
	backendTimeout = duration(time.Millisecond, time.Millisecond, maxTimeout)
)

// backendName takes the name of RabbitMQ's module too.
func backendName(value string) (string, error) {
	if value == "oauth" {
		return auth.OAuth2, nil
	}
	return oneOf(auth.Internal, auth.OAuth2, auth.HTTP, auth.LDAP, cacheBackend)(strings.TrimPrefix(value, "rabbit_auth_backend_"))
}

func (l *loader) readLogins() {
	c := &l.cfg.Logins
	// users has, for each back end, a setting that names it.
	users := map[string]Setting{}
	if steps := l.readSteps("auth_backends", users); steps != nil {
		c.Steps = steps
	}
	c.WebSteps = l.readSteps("http_dispatch.auth_backends", users)
	if users[cacheBackend].given() {
		l.readCache(users)
	}
	if source := users[auth.OAuth2]; source.given() {
		l.readOAuth2(source)
	}
	if source := users[auth.HTTP]; source.given() {
		l.readHTTPBackend(source)
	}
	if source := users[auth.LDAP]; source.given() {
		l.readLDAP(source)
	}
	l.readSignIn()
	for _, backend := range []string{auth.OAuth2, auth.HTTP, auth.LDAP, cacheBackend} {
		if !users[backend].given() {
			for _, s := range l.takeFamily("auth_" + backend) {
				l.warn(s, "has no effect: "+backend+" is not among auth_backends")
			}
		}
	}
}

// readSteps reads FAMILY.N, or else FAMILY.N.authn and FAMILY.N.authz, in the order of N.
func (l *loader) readSteps(family string, users map[string]Setting) (steps []auth.Step) {
	byNumber := map[string][]Setting{}
	for _, s := range strongest(l.takeFamily(family)) {
		if m := stepKeyPattern.FindStringSubmatch(strings.TrimPrefix(s.Key, family+".")); m == nil || s.Key == family {
			l.refuse(s, "expected "+family+".N, or the same with .authn and .authz, with one back end each")
		} else {
			byNumber[m[1]] = append(byNumber[m[1]], s)
		}
	}
	inOrder := func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }
	for _, number := range slices.SortedFunc(maps.Keys(byNumber), inOrder) {
		steps = append(steps, l.readStep(byNumber[number], users))
	}
	return steps
}

// readStep takes a key, and the same with .authn and .authz, shortest first. Whichever is alone does both jobs.
func (l *loader) readStep(settings []Setting, users map[string]Setting) (step auth.Step) {
	for _, s := range settings {
		backend, err := backendName(s.Value)
		if err != nil {
			l.refuse(s, err.Error())
			continue
		}
		users[backend] = s
		if !strings.HasSuffix(s.Key, ".authz") {
			step.Authn = backend
		}
		if !strings.HasSuffix(s.Key, ".authn") {
			step.Authz = backend
		}
	}
	return auth.Step{Authn: cmp.Or(step.Authn, step.Authz), Authz: cmp.Or(step.Authz, step.Authn)}
}

// readCache replaces the cache in each step by what it stands for.
func (l *loader) readCache(users map[string]Setting) {
	const key = "auth_cache.cached_backend"
	c := &l.cfg.Logins
	c.Cache.TTL = 15 * time.Second
	set(l, &c.Cache.TTL, duration(time.Millisecond, 0, maxTimeout), "auth_cache.cache_ttl")
	set(l, &c.Cache.Refusals, boolean, "auth_cache.cache_refusals")
	settings := strongest(l.take(func(k string) bool { return k == key || k == key+".authn" || k == key+".authz" }))
	behind := cmp.Or(l.readStep(settings, users), auth.Step{Authn: auth.Internal, Authz: auth.Internal})
	if behind.Authn == cacheBackend || behind.Authz == cacheBackend {
		l.fail(settings[0], "a cache cannot stand behind itself")
	}
	replace := func(backend *string, by string) {
		if *backend != cacheBackend {
			return
		}
		*backend = by
		// The others answer from memory, and a cache would only make them late to hear of a change.
		if (by == auth.HTTP || by == auth.LDAP) && !slices.Contains(c.Cached, by) {
			c.Cached = append(c.Cached, by)
		}
	}
	for _, steps := range [][]auth.Step{c.Steps, c.WebSteps} {
		for i := range steps {
			replace(&steps[i].Authn, behind.Authn)
			replace(&steps[i].Authz, behind.Authz)
		}
	}
}

func (l *loader) readHTTPBackend(source Setting) {
	const prefix = "auth_http."
	o := &httpauth.Options{Timeout: auth.DefaultTimeout}
	l.cfg.Logins.HTTP = o
	for _, path := range []struct {
		name string
		url  *string
	}{{"user", &o.UserURL}, {"vhost", &o.VHostURL}, {"resource", &o.ResourceURL}, {"topic", &o.TopicURL}} {
		*path.url = "http://localhost:8000/auth/" + path.name
		if key := prefix + path.name + "_path"; !set(l, path.url, webURL, key).given() {
			l.warn(source, key+" is not set, so as in RabbitMQ it is "+*path.url)
		}
	}
	set(l, &o.Post, choice(map[string]bool{"get": false, "post": true}), prefix+"http_method")
	set(l, &o.Timeout, orLongest(backendTimeout), prefix+"request_timeout")
	set(l, &o.ConnectTimeout, orLongest(backendTimeout), prefix+"connection_timeout")
	l.readClientTLS(&o.TLS, prefix+"ssl_options")
}

func webURL(value string) (string, error) {
	if u, err := url.Parse(value); err != nil || u.Host == "" || u.Fragment != "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", errors.New("expected an http or https URL")
	}
	return value, nil
}

func orLongest(parse func(string) (time.Duration, error)) func(string) (time.Duration, error) {
	return func(value string) (time.Duration, error) {
		if value == "infinity" {
			return maxBackendTimeout, nil
		}
		return parse(value)
	}
}

// readClientTLS is readTLS for a connection that we make.
func (l *loader) readClientTLS(o *tlsclient.Options, prefix string) {
	set(l, &o.CAFile, text, prefix+".cacertfile")
	set(l, &o.CertFile, text, prefix+".certfile")
	set(l, &o.KeyFile, text, prefix+".keyfile")
	set(l, &o.KeyPassword, password, prefix+".password")
	verify := set(l, &o.SkipsVerification, choice(map[string]bool{"verify_peer": false, "verify_none": true}), prefix+".verify", prefix+".peer_verification")
	if o.SkipsVerification {
		l.warn(verify, "whoever can pose as that server can let anybody in")
	}
	set(l, &o.ServerName, text, prefix+".sni", prefix+".server_name_indication")
	if o.ServerName == "none" || o.ServerName == "disable" {
		o.ServerName, o.AnyName = "", true
	}
	var intermediates int
	if set(l, &intermediates, integer(0, 255), prefix+".depth").given() {
		o.MaxIntermediates = &intermediates
	}
	versions := Default().TLS
	l.readVersions(&versions, prefix)
	l.readCipherSuites(&versions, prefix)
	o.MinVersion, o.MaxVersion, o.CipherSuites = versions.MinVersion, versions.MaxVersion, versions.CipherSuites
}

// describe is its part of Config.Describe.
func (c *Logins) describe(line func(label, format string, args ...any)) {
	names := func(steps []auth.Step) (names []string) {
		for _, step := range steps {
			names = append(names, strings.Join(slices.Compact([]string{step.Authn, step.Authz}), " with rights from "))
		}
		return names
	}
	line("login back ends", "%q", names(c.Steps))
	if len(c.WebSteps) > 0 {
		line("back ends over HTTP", "%q", names(c.WebSteps))
	}
	for _, s := range c.OAuth2 {
		p := s.Provider
		line("  oauth2", "audience %q, scope prefix %q, keys %q, key set %q, discovery %q",
			s.ID, s.ScopePrefix, slices.Sorted(maps.Keys(p.Keys)), withoutSecrets(p.Endpoints.Keys), withoutSecrets(p.DiscoveryURL))
	}
	if o := c.HTTP; o != nil {
		line("  http", "users at %q, timeout %v", withoutSecrets(o.UserURL), o.Timeout)
	}
	if o := c.LDAP; o != nil {
		line("  ldap", "%q, port %d, TLS %t, timeout %v", o.Servers, o.Port, o.UseTLS || o.StartTLS, o.Timeout)
	}
	if len(c.Cached) > 0 {
		line("  cache", "of %q for %v, refusals %t", c.Cached, c.Cache.TTL, c.Cache.Refusals)
	}
	if c.SignIn != nil {
		line("  web UI", "client %q, scopes %q", c.SignIn.ID, c.SignIn.Scopes)
	}
}

// withoutSecrets leaves out the parts of a valid URL that may hold one.
func withoutSecrets(address string) string {
	u, _ := url.Parse(address)
	u.User, u.RawQuery = nil, ""
	return u.String()
}
