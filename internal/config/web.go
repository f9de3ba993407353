package config

import (
	"errors"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// Web is how the HTTP listeners meet proxies and browsers.
type Web struct {
	// PathPrefix is empty, or begins with a slash and does not end in one.
	PathPrefix string
	// AllowedOrigins are the other sites whose pages may use the API. * is any.
	AllowedOrigins []string
	// PreflightMaxAge is how long a browser may remember that they may.
	PreflightMaxAge time.Duration
	// Headers are added to each answer that has none of that name.
	Headers map[string]string
	// These keep even administrators from changes over HTTP. ctl may still make them.
	LockOperatorPolicies, LockQueueMembers bool
}

// AllowsOrigin tells whether pages of a site may use the API. Browsers say null
// for files and sandboxes, which anyone can make.
func (w *Web) AllowsOrigin(origin string) bool {
	return origin != "" && origin != "null" && (slices.Contains(w.AllowedOrigins, origin) || slices.Contains(w.AllowedOrigins, "*"))
}

// urlPathPattern has only what is never escaped in a URL, and no dot that begins a segment.
var urlPathPattern = regexp.MustCompile(`^(/[\w~+@-][\w.~+@-]*)*$`)

var originPattern = regexp.MustCompile(`^[a-z][a-z\d+.-]*://[^/*A-Z\s]+$`)

var headerKeys = map[string]string{
	"management.hsts.policy":                  "Strict-Transport-Security",
	"management.csp.policy":                   "Content-Security-Policy",
	"management.headers.content_type_options": "X-Content-Type-Options",
	"management.headers.frame_options":        "X-Frame-Options",
	"management.headers.xss_protection":       "X-XSS-Protection",
}

func (l *loader) readWeb() {
	w := &l.cfg.Web
	l.readURLPath(&w.PathPrefix, "management.path_prefix")
	origins, _ := l.list("management.cors.allow_origins")
	w.AllowedOrigins = parseEach(l, origins, text)
	for _, s := range origins {
		if s.Value == "*" {
			l.warn(s, "with *, any site that an operator visits may use the API with the login that their browser remembers")
		} else if !originPattern.MatchString(s.Value) {
			l.warn(s, "has no effect: browsers name a site as in https://ops.example.com, in lower case and with no path, final slash or *")
		}
	}
	set(l, &w.PreflightMaxAge, orUnlimited(duration(time.Second, 0, math.MaxInt32*time.Second)), "management.cors.max_age")
	for key, header := range headerKeys {
		var value string
		if !set(l, &value, headerValue, key).given() {
			continue
		}
		if w.Headers == nil {
			w.Headers = map[string]string{}
		}
		w.Headers[header] = value
	}
	set(l, &w.LockOperatorPolicies, boolean, "management.restrictions.operator_policy_changes.disabled")
	set(l, &w.LockQueueMembers, boolean, "management.restrictions.quorum_queue_replica_operations.disabled")
}

// readURLPath stores a path that begins with a slash and does not end in one, so
// that the root is empty. RabbitMQ starts with any path, and so must we.
func (l *loader) readURLPath(field *string, key string) {
	var value string
	s := set(l, &value, anyText, key)
	path := strings.TrimSuffix("/"+strings.Trim(value, "/"), "/")
	switch {
	case !s.given():
	case urlPathPattern.MatchString(path):
		*field = path
	default:
		l.warn(s, "has no effect: expected a path such as /rabbitmq, of letters, digits and . _ ~ - + @")
	}
}

func headerValue(value string) (string, error) {
	if !httpguts.ValidHeaderFieldValue(value) {
		return "", errors.New("expected the value of an HTTP header")
	}
	return text(strings.TrimSpace(value))
}
