package links

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMemberOverridesItsUpstream(t *testing.T) {
	members, err := ParseUpstreamSet("s", json.RawMessage(`[{"upstream": "u", "max-hops": 3, "exchange": "x"}]`))
	require.NoError(t, err)
	u, err := ParseUpstream("shop", members[0], json.RawMessage(
		`{"uri": ["amqp://", "amqp:///", "amqp:///other"], "max-hops": 2, "expires": 5, "reconnect-delay": 0, "ha-policy": "all"}`))
	require.NoError(t, err)
	assert.Equal(t, []string{"shop", "/", "other"}, []string{u.URIs[0].VHost, u.URIs[1].VHost, u.URIs[2].VHost})
	assert.Len(t, u.QueueArguments, 2)
	u.URIs, u.QueueArguments = nil, nil
	assert.Equal(t, &Upstream{Exchange: "x", ConsumerTag: "federation-link-u", AckMode: OnConfirm, Prefetch: 1000, ReconnectDelay: time.Second, MaxHops: 3}, u)
}

var wrongUpstreams = []struct{ component, value, fault string }{
	{ComponentUpstream, `[1]`, "u should be a JSON object"},
	{ComponentUpstream, `{}`, `Key "uri" not found in u`},
	{ComponentUpstream, `{"uri": "http://ann:secret@host"}`, "uri is not a valid URI: it must begin with amqp:// or amqps://"},
	{ComponentUpstream, `{"uri": "amqp://", "max-hops": "2"}`, `max-hops should be a number, actually was "2"`},
	{ComponentUpstream, `{"uri": "amqp://", "queue-type": "stream"}`, `queue-type should be one of ["classic" "quorum"], actually was "stream"`},
	{ComponentUpstream, `{"uri": "amqp://", "src-queue": "q"}`, `Unrecognised terms ["src-queue"] in u`},
	{ComponentUpstreamSet, `{"upstream": "u"}`, `u should be a list of objects such as {"upstream": "east"}`},
	{ComponentUpstreamSet, `[{}]`, `Key "upstream" not found in u`},
	{ComponentUpstreamSet, `[{"upstream": "u", "uri": "amqp://"}]`, `Unrecognised terms ["uri"] in u`},
}

func TestWrongUpstreamsAreRefusedWithTheCause(t *testing.T) {
	for _, c := range wrongUpstreams {
		_, err := Check(c.component, "u", json.RawMessage(c.value))
		require.Error(t, err, c.value)
		assert.Equal(t, c.fault, Reason(err))
	}
}

func FuzzUpstream(f *testing.F) {
	for _, c := range wrongUpstreams {
		f.Add([]byte(c.value), []byte(`[{"upstream": "u", "expires": 1}]`))
	}
	f.Fuzz(func(t *testing.T, upstream, set []byte) {
		_, fault := ParseUpstream("/", Member{}, upstream)
		members, _ := ParseUpstreamSet("s", set)
		for _, m := range members {
			_, err := ParseUpstream("/", m, upstream)
			require.True(t, err == nil || fault != nil, "a valid set has spoilt a valid upstream: %v", err)
		}
	})
}
