//go:build parity

package parity

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

// httpRequest is a line of reads or changes.
type httpRequest struct {
	method, path, body string
	sameValues         bool
}

func parseRequests(lines string) (requests []httpRequest) {
	for line := range strings.Lines(lines) {
		var r httpRequest
		line, r.sameValues = strings.CutPrefix(strings.TrimSpace(line), "= ")
		r.method, line, _ = strings.Cut(line, " ")
		r.path, r.body, _ = strings.Cut(line, " ")
		if r.method != "" {
			requests = append(requests, r)
		}
	}
	return requests
}

func (r httpRequest) String() string {
	return strings.TrimSpace(r.method + " " + r.path + " " + r.body)
}

// placeholders fills in the names that are the suite's or that differ between brokers.
func (b *broker) placeholders(t *testing.T) *strings.Replacer {
	var cluster struct{ Name string }
	var connections, channels []struct{ Name string }
	b.get(t, "/api/cluster-name", &cluster)
	b.get(t, "/api/vhosts/"+vhost+"/connections", &connections)
	b.get(t, "/api/vhosts/"+vhost+"/channels", &channels)
	return strings.NewReplacer(
		"$V", vhost, "$EMPTY", emptyVHost, "$USER", user, "$IDLE", idleUser, "$GLOBAL", globalParameter, "$NEW", prefix+"-new",
		"$PASSWORD", password, "$NODE", b.node, "$CLUSTER", cluster.Name, "$PORT", b.amqp.Port(),
		"$CONNECTION", url.PathEscape(connections[0].Name), "$CHANNEL", url.PathEscape(channels[0].Name),
	)
}

// httpComparison sends requests to both brokers.
type httpComparison struct {
	*differences
	rabbit, stow           *broker
	rabbitNames, stowNames *strings.Replacer
}

func (c httpComparison) send(r httpRequest) (rabbit, stow answer) {
	to := func(b *broker, names *strings.Replacer) answer {
		a := b.request(c.t, r.method, "/api/"+names.Replace(r.path), names.Replace(r.body))
		a.body = bytes.ReplaceAll(a.body, []byte(b.node), []byte("NODE")) // it is a key in places
		return a
	}
	return to(c.rabbit, c.rabbitNames), to(c.stow, c.stowNames)
}

func TestHTTP(t *testing.T) {
	p := startPair(t, proc.Options{})
	c := httpComparison{expectDifferences(t, acceptedOverHTTP), p.rabbit, p.stow, p.rabbit.placeholders(t), p.stow.placeholders(t)}
	for _, r := range parseRequests(reads) {
		c.compareAnswers(r)
	}
	c.compareMethods(parseRequests(reads + changes))
	c.compareRefusals(parseRequests(reads), 100)
	for _, r := range parseRequests(changes) {
		c.compareAnswers(r)
	}
}

func (c httpComparison) compareAnswers(r httpRequest) {
	subject := r.String()
	rabbit, stow := c.send(r)
	if !c.compare(subject, "status", rabbit.status, stow.status) {
		return
	}
	if len(rabbit.body) > 0 && len(stow.body) > 0 {
		c.compare(subject, "content type", contentType(rabbit), contentType(stow))
	}
	if rabbit.header.Get("Location") != "" {
		c.compare(subject, "location", rabbit.header.Get("Location"), stow.header.Get("Location"))
	}
	c.compareJSON(subject, rabbit.body, stow.body)
	var there, here any
	if json.Unmarshal(rabbit.body, &there) != nil || json.Unmarshal(stow.body, &here) != nil {
		return
	}
	if r.sameValues {
		c.compareValues(subject, "$", there, here)
	} else if rabbit.status >= http.StatusBadRequest {
		// Scripts tell errors apart by this member. The reason is for people.
		c.compareValues(subject, "$.error", memberOf(there, "error"), memberOf(here, "error"))
	}
}

func contentType(a answer) string {
	kind, _, _ := mime.ParseMediaType(a.header.Get("Content-Type")) // one that is malformed shows as none
	return kind
}

func memberOf(value any, name string) any {
	object, _ := value.(map[string]any)
	return object[name]
}

// compareValues leaves to compareJSON what is missing or of another type.
func (d *differences) compareValues(subject, path string, rabbit, stow any) {
	if reflect.TypeOf(rabbit) != reflect.TypeOf(stow) {
		return
	}
	switch rabbit := rabbit.(type) {
	case map[string]any:
		stow := stow.(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(stow)) {
			if _, both := rabbit[name]; both {
				d.compareValues(subject, path+"."+name, rabbit[name], stow[name])
			} else {
				d.report(subject, "%s.%s is added", path, name)
			}
		}
	case []any:
		stow := stow.([]any)
		if len(rabbit) > 0 && len(stow) > 0 && d.compare(subject, "the length of "+path, len(rabbit), len(stow)) {
			for i := range rabbit {
				d.compareValues(subject, fmt.Sprintf("%s[%d]", path, i), rabbit[i], stow[i])
			}
		}
	default:
		d.compare(subject, path, rabbit, stow)
	}
}

// distinctPaths leaves out queries, and the paths of what is missing.
func distinctPaths(requests []httpRequest) []string {
	var paths []string
	for _, r := range requests {
		if path, _, _ := strings.Cut(r.path, "?"); !strings.Contains(path, "missing") {
			paths = append(paths, path)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(paths)))
}

// compareMethods asks RabbitMQ which methods each path has, so that the tables cannot overlook one.
func (c httpComparison) compareMethods(requests []httpRequest) {
	for _, path := range distinctPaths(requests) {
		r := httpRequest{method: http.MethodOptions, path: path}
		rabbit, stow := c.send(r)
		if !c.compare(r.String(), "status", rabbit.status, stow.status) || rabbit.status != http.StatusOK {
			continue
		}
		for method := range strings.SplitSeq(rabbit.header.Get("Allow"), ", ") {
			if !slices.Contains(strings.Split(stow.header.Get("Allow"), ", "), method) {
				c.report(r.String(), "%s is not allowed", method)
			}
		}
	}
}

// compareRefusals repeats the reads for each lesser kind of caller. More than atLeast must succeed for an administrator.
func (c httpComparison) compareRefusals(requests []httpRequest, atLeast int) {
	var paths []string
	for _, path := range distinctPaths(requests) {
		if rabbit, stow := c.send(httpRequest{method: http.MethodGet, path: path}); rabbit.status == http.StatusOK && stow.status == http.StatusOK {
			paths = append(paths, path)
		}
	}
	require.Greater(c.t, len(paths), atLeast)
	for _, tag := range []string{"nobody", "untagged", "management", "policymaker", "monitoring"} {
		lesser, name := c, prefix+"-"+tag
		lesser.rabbit, lesser.stow = c.rabbit.as(name), c.stow.as(name)
		if tag == "nobody" {
			lesser.rabbit.api.User, lesser.stow.api.User = nil, nil
		} else {
			for _, b := range []*broker{c.rabbit, c.stow} {
				b.must(c.t, http.MethodPut, "/api/users/"+name, `{"password":"`+password+`","tags":"`+tag+`"}`)
				b.must(c.t, http.MethodPut, "/api/permissions/"+vhost+"/"+name, `{"configure":".*","write":".*","read":".*"}`)
			}
		}
		for _, path := range paths {
			r := httpRequest{method: http.MethodGet, path: path}
			rabbit, stow := lesser.send(r)
			if subject := r.String() + " as " + tag; c.compare(subject, "status", rabbit.status, stow.status) {
				c.compare(subject, "naming the suite's objects", bytes.Contains(rabbit.body, []byte(prefix)), bytes.Contains(stow.body, []byte(prefix)))
			}
		}
	}
}
