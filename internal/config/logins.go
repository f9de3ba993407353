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
	// namedBy has, for each back end, a setting that names it.
	namedBy := map[string]Setting{}
	if steps := l.readSteps("auth_backends", namedBy); steps != nil {
		c.Steps = steps
	}
	c.WebSteps = l.readSteps("http_dispatch.auth_backends", namedBy)
	if namedBy[cacheBackend].given() {
		l.readCache(namedBy)
	}
	if source := namedBy[auth.OAuth2]; source.given() {
		l.readOAuth2(source)
	}
	if source := namedBy[auth.HTTP]; source.given() {
		l.readHTTPBackend(source)
	}
	if source := namedBy[auth.LDAP]; source.given() {
		l.readLDAP(source)
	}
	l.readSignIn()
	for _, backend := range []string{auth.OAuth2, auth.HTTP, auth.LDAP, cacheBackend} {
		if !namedBy[backend].given() {
			for _, s := range l.takeFamily("auth_" + backend) {
				l.warn(s, "has no effect: "+backend+" is not among auth_backends")
			}
		}
	}
}

// readSteps reads FAMILY.N, or else FAMILY.N.authn and FAMILY.N.authz, in the order of N.
func (l *loader) readSteps(family string, namedBy map[string]Setting) (steps []auth.Step) {
	byNumber := map[string][]Setting{}
	for _, s := range strongest(l.takeFamily(family)) {
		if m := stepKeyPattern.FindStringSubmatch(strings.TrimPrefix(s.Key, family+".")); m == nil || s.Key == family {
			l.refuse(s, "expected "+family+".N, or the same with .authn and .authz, with one back end each")
		} else {
			byNumber[m[1]] = append(byNumber[m[1]], s)
		}
	}
	for _, number := range slices.SortedFunc(maps.Keys(byNumber), shorterFirst) {
		steps = append(steps, l.readStep(byNumber[number], namedBy))
	}
	return steps
}

// readStep takes a key, and the same with .authn and .authz, shortest first. Whichever is alone does both jobs.
func (l *loader) readStep(settings []Setting, namedBy map[string]Setting) (step auth.Step) {
	for _, s := range settings {
		backend, err := backendName(s.Value)
		if err != nil {
			l.refuse(s, err.Error())
			continue
		}
		namedBy[backend] = s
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
func (l *loader) readCache(namedBy map[string]Setting) {
	const key = "auth_cache.cached_backend"
	c := &l.cfg.Logins
	c.Cache.TTL = 15 * time.Second
	set(l, &c.Cache.TTL, duration(time.Millisecond, 0, maxTimeout), "auth_cache.cache_ttl")
	set(l, &c.Cache.Refusals, boolean, "auth_cache.cache_refusals")
	settings := strongest(l.take(func(k string) bool { return k == key || k == key+".authn" || k == key+".authz" }))
	behind := cmp.Or(l.readStep(settings, namedBy), auth.Step{Authn: auth.Internal, Authz: auth.Internal})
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
