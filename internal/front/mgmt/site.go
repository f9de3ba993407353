package mgmt

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// SiteHandler is Handler as config.Web has it appear to proxies and browsers.
func (a *API) SiteHandler() http.Handler {
	web, api := &a.Config.Web, a.Handler()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range web.Headers {
			w.Header().Set(name, value)
		}
		// The pages name their files relative to themselves, which needs the final slash.
		if web.PathPrefix != "" && (r.URL.Path == "/" || r.URL.Path == web.PathPrefix) {
			w.Header().Set("Cache-Control", "no-cache")
			http.Redirect(w, r, web.PathPrefix+"/", http.StatusMovedPermanently)
			return
		}
		r = withoutPrefix(r, web.PathPrefix)
		c := &call{API: a, w: w, r: r}
		if len(web.AllowedOrigins) > 0 && strings.HasPrefix(r.URL.Path, "/api/") && c.shareWithOrigin() {
			return
		}
		if err := c.checkLocks(); err != nil {
			c.fail(err)
			return
		}
		api.ServeHTTP(w, c.r)
	})
}

// withoutPrefix leaves other paths as they are, so that probes and scrapers that
// do not pass through the proxy need not know of the prefix.
func withoutPrefix(r *http.Request, prefix string) *http.Request {
	if prefix == "" || !strings.HasPrefix(escapedPath(r), prefix+"/") {
		return r
	}
	r = r.Clone(r.Context())
	r.URL.Path, r.URL.RawPath = strings.TrimPrefix(r.URL.Path, prefix), strings.TrimPrefix(r.URL.RawPath, prefix)
	return r
}

// escapedPath returns the path as it was sent. RawPath is set whenever decoding
// has lost something, such as a %2F.
func escapedPath(r *http.Request) string {
	if r.URL.RawPath != "" {
		return r.URL.RawPath
	}
	return r.URL.EscapedPath()
}

// shareWithOrigin lets a page of an allowed site make the request and read the
// answer. It tells whether that was a preflight, which it has answered.
func (c *call) shareWithOrigin() (answered bool) {
	web, header, origin := &c.Config.Web, c.w.Header(), c.r.Header.Get("Origin")
	header.Add("Vary", "Origin")
	if !web.AllowsOrigin(origin) {
		return false
	}
	header.Set("Access-Control-Allow-Origin", origin)
	header.Set("Access-Control-Allow-Credentials", "true")
	if c.r.Method != http.MethodOptions {
		// This is what the guard against other sites' requests goes by.
		c.r = c.r.Clone(c.r.Context())
		c.r.Header.Set("Sec-Fetch-Site", "same-origin")
		return false
	}
	methods := slices.DeleteFunc([]string{http.MethodHead, get, put, http.MethodPatch, post, del}, func(method string) bool {
		return c.routeFor(method) == nil
	})
	if len(methods) == 0 {
		return false
	}
	allowed := strings.Join(append(methods, http.MethodOptions), ", ")
	header.Set("Allow", allowed)
	header.Set("Access-Control-Allow-Methods", allowed)
	header.Set("Access-Control-Max-Age", strconv.Itoa(int(web.PreflightMaxAge.Seconds())))
	if asked := c.r.Header.Get("Access-Control-Request-Headers"); asked != "" {
		header.Set("Access-Control-Allow-Headers", asked)
	}
	c.w.WriteHeader(http.StatusOK)
	return true
}

// routeFor returns the route that the request would take with a method, or nil.
func (c *call) routeFor(method string) *route {
	probe := call{API: c.API, w: c.w, r: &http.Request{Method: method}}
	found, _ := probe.findRoute(escapedPath(c.r)) // the API reports why there is none
	return found
}

// checkLocks refuses the changes that the configuration keeps from HTTP.
func (c *call) checkLocks() error {
	web := &c.Config.Web
	if !web.LockOperatorPolicies && !web.LockQueueMembers {
		return nil
	}
	locked := func(what string) error {
		return &failure{http.StatusMethodNotAllowed, "method_not_allowed", "Broker settings disallow " + what + "."}
	}
	switch r := c.routeFor(c.r.Method); {
	case r == nil || r.method == get:
	case web.LockOperatorPolicies && strings.HasPrefix(r.path, "/api/operator-policies/"):
		return locked("editing of operator policies")
	case web.LockQueueMembers && strings.Contains(r.path, "/replicas/"):
		return locked("quorum queue replica operations")
	}
	return nil
}
