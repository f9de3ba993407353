package mgmt_test

import (
	"net/http"
	"testing"
)

func TestPathPrefix(t *testing.T) {
	r := newRig(t, withConf(t, "management.path_prefix = /ops/rabbit/\nmanagement.hsts.policy = max-age=60"))
	r.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	r.Equal(201, r.do("PUT /ops/rabbit/api/queues/%2F/a%2Fb", "{}").status)
	for path, want := range map[string]int{
		"/ops/rabbit/api/queues/%2F/a%2Fb": 200, "/api/queues/%2F/a%2Fb": 200, "/ops/rabbit/": 200, "/ops/rabbit/icon.svg": 200,
		"/ops/rabbit/metrics": 200, "/metrics": 200, "/ops/rabbitapi/overview": 404, "/ops/api/overview": 404, "/": 301, "/ops/rabbit": 301,
	} {
		got := r.do("GET "+path, "")
		r.Equal(want, got.status, path)
		r.Equal("max-age=60", got.header.Get("Strict-Transport-Security"))
		if want == 301 {
			r.Equal("/ops/rabbit/", got.header.Get("Location"))
		}
	}
}

func TestOnlyAllowedSitesMayUseTheAPI(t *testing.T) {
	const ours, theirs = "https://ops.example", "https://other.example"
	r := newRig(t, withConf(t, "management.cors.allow_origins.1 = "+ours+"\nmanagement.cors.max_age = 60"))
	from := func(origin string) []string {
		return []string{"Origin", origin, "Sec-Fetch-Site", "cross-site", "Access-Control-Request-Headers", "authorization"}
	}
	preflight := r.as("").do("OPTIONS vhosts/shop", "", from(ours)...)
	r.Equal(200, preflight.status)
	for name, want := range map[string]string{
		"Allow-Origin": ours, "Allow-Credentials": "true", "Allow-Methods": "DELETE, GET, HEAD, OPTIONS, PUT", "Allow-Headers": "authorization", "Max-Age": "60",
	} {
		r.Equal(want, preflight.header.Get("Access-Control-"+name))
	}
	made := r.do("PUT vhosts/shop", "", from(ours)...)
	r.Equal(201, made.status)
	r.Equal(ours, made.header.Get("Access-Control-Allow-Origin"))
	r.Equal(401, r.as("").do("PUT vhosts/shop", "", from(ours)...).status)

	for _, origin := range []string{theirs, ours + ".evil.example", "null"} {
		r.Equal(403, r.do("DELETE vhosts/shop", "", from(origin)...).status)
		for _, method := range []string{"GET", "OPTIONS"} {
			r.Empty(r.do(method+" vhosts/shop", "", from(origin)...).header.Get("Access-Control-Allow-Origin"))
		}
	}
}

func TestRestrictionsHoldOverHTTPOnly(t *testing.T) {
	r := newRig(t, withConf(t, `management.restrictions.operator_policy_changes.disabled = true
management.restrictions.quorum_queue_replica_operations.disabled = true`))
	const policy = `{"pattern":"","definition":{"max-length":1}}`
	r.want(201, "PUT policies/%2F/p", policy)
	r.asOperator().want(201, "PUT operator-policies/%2F/p", policy)
	r.want(200, "GET operator-policies/%2F/p", "")
	for _, request := range []string{
		"PUT operator-policies/%2F/p", "DELETE %6Fperator-policies/%2F/p/", "POST queues/quorum/%2F/q/replicas/add", "DELETE queues/quorum/replicas/on/n/shrink",
		"PUT parameters/operator_policy/%2F/p", "DELETE parameters/operator_policy/%2F/p",
	} {
		got := r.do(request, policy)
		r.Equal(405, got.status, request)
		r.Contains(got.body, "Broker settings disallow")
	}
}
