package mgmt

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/model/topology"
)

// findRoute also fills in c.params. It stands in for http.ServeMux, which
// redirects paths with segments that are names here, such as "" and "..".
func (c *call) findRoute(escapedPath string) (*route, error) {
	segments := strings.Split(strings.TrimSuffix(escapedPath, "/"), "/")
	for i, escaped := range segments {
		var err error
		segments[i], err = url.PathUnescape(escaped)
		if err != nil {
			return nil, badRequest("%v", err)
		}
	}
	var allowed []string
	for i := range routes {
		r := &routes[i]
		if r.access == operator && !c.isOperator || !r.match(segments, nil) || c.isNameTaken(r) {
			continue
		}
		if r.method == c.r.Method || r.method == get && c.r.Method == http.MethodHead {
			c.params = make(map[string]string)
			r.match(segments, c.params)
			return r, nil
		}
		allowed = append(allowed, r.method, http.MethodOptions)
		if r.method == get {
			allowed = append(allowed, http.MethodHead)
		}
	}
	if allowed == nil {
		return nil, errNotFound
	}
	slices.Sort(allowed)
	c.w.Header().Set("Allow", strings.Join(slices.Compact(allowed), ", "))
	if c.r.Method == http.MethodOptions {
		return &route{method: http.MethodOptions, access: anyone, serve: func(*call) error { return nil }}, nil
	}
	return nil, &failure{status: http.StatusMethodNotAllowed}
}

// keywordRoutes have a word where a later route has a name. Each tells whether something has that word as its name.
var keywordRoutes = map[string]func(*topology.State) bool{
	"/api/queues/detailed":           func(s *topology.State) bool { return s.VHost("detailed") != nil },
	"/api/users/without-permissions": func(s *topology.State) bool { return s.User("without-permissions") != nil },
}

// isNameTaken has such a route give way, since the object would otherwise have no path.
func (c *call) isNameTaken(r *route) bool {
	exists := keywordRoutes[r.path]
	return exists != nil && c.state != nil && exists(c.state) // a look ahead has no state, and needs only the methods
}

// match puts the named segments in params, unless that is nil.
func (r *route) match(segments []string, params map[string]string) bool {
	for want := range strings.SplitSeq(r.path, "/") {
		isName := strings.HasPrefix(want, "{")
		if len(segments) == 0 || !isName && want != segments[0] {
			return false
		}
		if isName && params != nil {
			params[strings.Trim(want, "{}")] = segments[0]
		}
		segments = segments[1:]
	}
	return len(segments) == 0
}
