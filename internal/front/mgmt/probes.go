package mgmt

import (
	"io"
	"net/http"
	"strings"
)

// The probes of orchestrators and load balancers. They need no login, so they give no reasons.
const livePath, readyPath = "/health/live", "/health/ready"

// withProbes answers the probes, and leaves the rest to next. A process that answers
// at all is live: a restart would only begin its recovery, or its wait, again.
func withProbes(isReady func() bool, next http.HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path := strings.TrimSuffix(r.URL.Path, "/")
		if path != livePath && path != readyPath {
			next(w, r)
			return
		}
		// Any method will do, since HAProxy's checks use OPTIONS unless they are told otherwise.
		status, body := http.StatusOK, `{"status":"ok"}`
		if path == readyPath && !isReady() {
			status, body = http.StatusServiceUnavailable, `{"status":"failed"}`
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "no-store")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body) // there is no one left to tell
	})
}

func (a *API) isReady() bool {
	a.serving.RLock()
	defer a.serving.RUnlock()
	return !a.closed && a.readinessFault() == ""
}
