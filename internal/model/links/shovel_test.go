package links

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const ends = `"src-uri": "amqp://", "dest-uri": "amqp://", "src-queue": "q"`

func TestShovelDefaultsAndOldSpellings(t *testing.T) {
	s, err := ParseShovel("s", json.RawMessage(`{`+ends+`, "src-queue-args": []}`))
	require.NoError(t, err)
	assert.Equal(t, []any{OnConfirm, 1000, 5 * time.Second, int64(Never)}, []any{s.AckMode, s.Prefetch, s.ReconnectDelay, s.DeleteAfter})

	s, err = ParseShovel("s", json.RawMessage(`{`+ends+`, "prefetch-count": 0, "delete-after": 3, "src-delete-after": "queue-length",
		"add-forward-headers": true, "add-timestamp-header": true, "publish-properties": {"delivery_mode": 2}}`))
	require.NoError(t, err)
	assert.Equal(t, []any{maxPrefetch, int64(QueueLength), true, true, true},
		[]any{s.Prefetch, s.DeleteAfter, s.AddsForwardHeaders, s.AddsTimestampHeader, s.Properties.Persistent()})
}

func TestLocalProtocolDialsNoHost(t *testing.T) {
	s, err := ParseShovel("s", json.RawMessage(`{"src-protocol": "local", "src-uri": "amqp://host.invalid/shop", "src-queue": "q", "dest-uri": "amqp://"}`))
	require.NoError(t, err)
	assert.True(t, s.Source.URIs[0].IsLocal())
	assert.Equal(t, "shop", s.Source.URIs[0].VHost)
}

func TestEndsOverAMQP10(t *testing.T) {
	parse := func(uri, more string) (*Shovel, error) {
		return ParseShovel("s", fmt.Appendf(nil, `{"src-protocol": "amqp10", "src-uri": %q, "src-address": "/queues/q", "dest-uri": "amqp://"%s}`, uri, more))
	}
	for uri, want := range map[string]string{
		"amqp://h":          "h [ANONYMOUS] 10s",
		"amqp://u:p@h/shop": "vhost:shop [] 10s",
		"amqps://h/shop?sasl=external&hostname=other&idle_time_out=1500": "other [EXTERNAL] 1.5s",
	} {
		s, err := parse(uri, "")
		require.NoError(t, err, uri)
		u := s.Source.URIs[0]
		assert.Equal(t, want, fmt.Sprint(u.Hostname, " ", u.Mechanisms, " ", u.Heartbeat))
	}
	for want, given := range map[string][2]string{
		"needs a host":                     {"amqp://", ""},
		"sasl=plain needs a user":          {"amqp://h?sasl=plain", ""},
		"sasl must be":                     {"amqp://h?sasl=none", ""},
		"idle_time_out must be":            {"amqp://h?idle_time_out=-1", ""},
		`Unrecognised terms ["src-queue"]`: {"amqp://h", `, "src-queue": "q"`},
		"does not tell the length":         {"amqp://h", `, "src-delete-after": "queue-length"`},
		`Key "dest-address" not found`:     {"amqp://h", `, "dest-protocol": "amqp10"`},
	} {
		_, err := parse(given[0], given[1])
		assert.ErrorContains(t, err, want)
	}
}

func TestShovelFaultsAreNamedWithoutPasswords(t *testing.T) {
	for value, want := range map[string]string{
		`"amqp://u:hunter2@h"`:           "s should be a JSON object",
		`null`:                           "s should be a JSON object",
		`{}`:                             "Must specify 'src-exchange' or 'src-queue'\nKey \"src-uri\" not found in s\nKey \"dest-uri\" not found in s",
		`{ENDS, "src-exchange": "x"}`:    "Cannot specify 'src-exchange' and 'src-queue'",
		`{ENDS, "dest-queue": ""}`:       "dest-queue should not be empty",
		`{ENDS, "dest-queue": 1}`:        "dest-queue should be binary, actually was 1",
		`{ENDS, "dest-queue": null}`:     "dest-queue should be binary, actually was null",
		`{ENDS, "ack-mode": "never"}`:    `ack-mode should be one of ["on-confirm" "on-publish" "no-ack"], actually was "never"`,
		`{ENDS, "prefetch-count": -1}`:   "prefetch-count should be from 0 to",
		`{ENDS, "delete-after": null}`:   `delete-after should be a number greater than or equal to 0, "never" or "queue-length", actually was null`,
		`{ENDS, "delete-after": 1.5}`:    "actually was 1.5",
		`{ENDS, "src-predeclared": "y"}`: `src-predeclared should be boolean`,

		`{ENDS, "dest-queue": "q", "dest-exchange": "x"}`:      "Cannot specify 'dest-exchange' and 'dest-queue'",
		`{ENDS, "ack-mode": "no-ack", "src-delete-after": 0}`:  "Cannot specify 'no-ack' and numerical 'delete-after'",
		`{ENDS, "uri": "amqp://u:hunter2@h"}`:                  `Unrecognised terms ["uri"] in s`,
		`{ENDS, "reconnect-delay": "amqp://u:hunter2@h"}`:      "reconnect-delay should be a number",
		`{ENDS, "dest-queue-args": {"x-max-length": "many"}}`:  "x-max-length",
		`{ENDS, "src-consumer-args": 1}`:                       "src-consumer-args should be a JSON object",
		`{ENDS, "publish-properties": {"headers": {}}}`:        `Unrecognised terms ["headers"] in publish-properties`,
		`{ENDS, "dest-protocol": "amqp10", "dest-address": 1}`: "dest-address should be binary",
		`{"src-uri": []}`: "src-uri should be a URI or a list",
		`{"src-uri": ["amqp://", "http://u:hunter2@h"]}`: "item 2 of src-uri is not a valid URI: it must begin with amqp://",
	} {
		_, err := ParseShovel("s", json.RawMessage(strings.ReplaceAll(value, "ENDS", ends)))
		require.ErrorContains(t, err, want, value)
		assert.True(t, strings.HasPrefix(err.Error(), "Validation failed\n\n"))
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestURIs(t *testing.T) {
	for text, want := range map[string][3]string{
		"amqp://":                               {"", "/", "amqp://"},
		"amqp:///a%2Fb":                         {"", "a/b", "amqp:///a%2Fb"},
		"amqp://u:hunter2@/":                    {"", "/", "amqp:///"},
		" AMQP://u:hunter2@h/%2f\r\n":           {"h:5672", "/", "amqp://h/%2f"}, //nolint:gocritic // The space is as it was pasted.
		"amqps://u:hunter2@[::1]:1/v":           {"[::1]:1", "v", "amqps://[::1]:1/v"},
		"amqps://h?certfile=c&password=hunter2": {"h:5671", "/", "amqps://h"},
	} {
		u, err := ParseURI(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, [3]string{u.Addr, u.VHost, u.String()})
		encoded, err := json.Marshal(u)
		require.NoError(t, err)
		assert.NotContains(t, fmt.Sprintf("%s %+v %+v", encoded, u, &ShovelEnd{URIs: []URI{u}}), "hunter2")
	}
	for _, text := range []string{
		"", "h", "amqp:h", "amqp://:5672", "amqp://h:0", "amqp://h:65536", "amqp://h/a/b", "amqp://h?heartbeat=x", "amqps://h?verify=no", "amqp://h?auth_mechanism=x",
		"amqp://u:12/hunter2@h", "amqp://u:12?hunter2@h", "amqp://u:12#hunter2@h", "amqp://u:a@hunter2/b@h", "amqp://u:hunter2%@h", "amqp://u:hunter2", "amqp://u:12?a=hunter2@h",
	} {
		_, err := ParseURI(text)
		require.Error(t, err, text)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func FuzzShovel(f *testing.F) {
	f.Add(`{` + ends + `, "delete-after": 1, "publish-properties": {"priority": 1}, "src-queue-args": {"a": [1]}}`)
	f.Add(`{"src-uri": ["amqps://u:p@h:1/v?heartbeat=1&verify=verify_none"], "dest-uri": "amqp://", "src-exchange": ""}`)
	f.Fuzz(func(t *testing.T, value string) {
		s, err := ParseShovel("s", json.RawMessage(value))
		if err != nil {
			return
		}
		require.Positive(t, s.Prefetch)
		for _, end := range []ShovelEnd{s.Source, s.Destination} {
			require.NotContains(t, end.URIs[0].String(), "@")
		}
	})
}
