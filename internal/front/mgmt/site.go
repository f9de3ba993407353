package mgmt

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/model/definitions"
)

// SiteHandler is Handler as config.Web has it appear to proxies and browsers, with the probes.
func (a *API) SiteHandler() http.Handler {
	web, api := &a.Config.Web, a.Handler()
	return site(web, withProbes(a.isReady, func(w http.ResponseWriter, r *http.Request) {
		c := &call{API: a, w: w, r: r}
		if len(web.AllowedOrigins) > 0 && strings.HasPrefix(r.URL.Path, "/api/") {
			c.shareWithOrigin()
		}
		if err := c.checkLocks(); err != nil {
			c.fail(err)
			return
		}
		api.ServeHTTP(w, r)
	}))
}

// site adds the configured headers, and takes off the path's prefix.
func site(web *config.Web, next http.Handler) http.Handler {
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
		next.ServeHTTP(w, withoutPrefix(r, web.PathPrefix))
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

// shareWithOrigin lets a page of an allowed site read the answer, and tells its
// browser beforehand what the page may ask.
func (c *call) shareWithOrigin() {
	web, header, origin := &c.Config.Web, c.w.Header(), c.r.Header.Get("Origin")
	header.Add("Vary", "Origin")
	if !web.AllowsOrigin(origin) {
		return
	}
	header.Set("Access-Control-Allow-Origin", origin)
	header.Set("Access-Control-Allow-Credentials", "true")
	if c.r.Method != http.MethodOptions || c.routeAhead() == nil {
		return
	}
	header.Set("Access-Control-Allow-Methods", header.Get("Allow")) // finding the route has set it
	header.Set("Access-Control-Max-Age", strconv.Itoa(int(web.PreflightMaxAge.Seconds())))
	if asked := c.r.Header.Get("Access-Control-Request-Headers"); asked != "" {
		header.Set("Access-Control-Allow-Headers", asked)
	}
}

// routeAhead returns the route that the request will take, or nil.
func (c *call) routeAhead() *route {
	found, _ := c.findRoute(escapedPath(c.r)) // the API reports why there is none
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
	r := c.routeAhead()
	switch {
	case r == nil || r.method == get:
	case web.LockOperatorPolicies && (strings.HasPrefix(r.path, "/api/operator-policies/") || c.params["component"] == definitions.ComponentOperatorPolicy):
		return locked("editing of operator policies")
	case web.LockQueueMembers && strings.Contains(r.path, "/replicas/"):
		return locked("quorum queue replica operations")
	}
	return nil
}
