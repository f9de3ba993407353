package oauth2

import (
	"crypto/ed25519"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/go-jose/go-jose/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/auth"
)

func scopesOf(t *testing.T, s ResourceServer, token string) (permissions, tags []string) {
	var c claims
	require.NoError(t, json.Unmarshal([]byte(token), &c))
	s.ID, s.ScopePrefix = "mq", "mq."
	return s.readScopes(c)
}

func TestWhereScopesAreFound(t *testing.T) {
	server := ResourceServer{
		ScopeClaims: []string{"extra", "groups.roles", "https://shop.test/roles"},
		Aliases:     map[string][]string{"ops": {"mq.tag:monitoring", "chained"}, "chained": {"mq.tag:administrator"}},
	}
	for _, token := range []string{
		`{"scope":"openid mq.tag:monitoring other.tag:administrator"}`,
		`{"scope":["mq.tag:monitoring",7,null]}`,
		`{"scope":"ops"}`,
		`{"extra":{"mq":"tag:monitoring","other":"tag:administrator"}}`,
		`{"groups":[{"roles":["ops"]},{"roles":"none"},3]}`,
		`{"https://shop.test/roles":["ops"]}`,
		`{"authorization":{"permissions":[{"scopes":["mq.tag:monitoring"]}]}}`,
	} {
		_, tags := scopesOf(t, server, token)
		assert.Equal(t, []string{"monitoring"}, tags, token)
	}
}

func TestClaimInAScopeIsNoPattern(t *testing.T) {
	for _, sub := range []string{"*", "a/*", "%2A", "{vhost}", "a b+c"} {
		scopes, _ := scopesOf(t, ResourceServer{}, `{"sub":"`+sub+`","scope":"mq.read:*/{vhost}.{sub} mq.read:*/{missing}*"}`)
		allows := func(name string) bool {
			request := auth.Request{VHost: "*", Resource: auth.Queue, Access: auth.Read, Name: name}
			return new(Backend).Check(t.Context(), &auth.Principal{Scopes: scopes}, request) == nil
		}
		assert.True(t, allows("*."+sub), sub)
		assert.False(t, allows("*.a/b"), sub)
		assert.False(t, allows("v."+sub), sub)
	}
}

func TestOnlyAScopeWithEveryKeySparesTheCheck(t *testing.T) {
	for scopes, want := range map[string]bool{
		"write:*/*/*": false, "write:*/x/* read:*/*": false, "write:*/*/* write:*/x": false, "write:other/*": false,
		"write:*/*": true, "write:*/x/* write:*/y/eu.*": true, "write:other/*/* write:v/*": true,
	} {
		assert.Equal(t, want, new(Backend).RestrictsKeys(&auth.Principal{Scopes: strings.Fields(scopes)}, "v"), scopes)
	}
}

func FuzzMatches(f *testing.F) {
	for _, seed := range [][2]string{{"a*a", "a"}, {"*ab", "abab"}, {"a*b*c", "acbc"}, {"", ""}, {"**", ""}, {"%2F*", "/x"}, {"%", "%"}, {"a", "ab"}} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, pattern, name string) {
		got, parts := matches(pattern, name), strings.Split(pattern, "*")
		for i, encoded := range parts {
			part, err := url.QueryUnescape(encoded)
			if err != nil {
				require.False(t, got)
				return
			}
			if !utf8.ValidString(part) || !utf8.ValidString(name) {
				return
			}
			parts[i] = regexp.QuoteMeta(part)
		}
		require.Equal(t, regexp.MustCompile(`(?s)\A`+strings.Join(parts, ".*")+`\z`).MatchString(name), got)
	})
}

func TestKeysFollowTheProvider(t *testing.T) {
	public, _, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	var published atomic.Value
	var fetches atomic.Int32
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fetches.Add(1)
		_ = json.NewEncoder(w).Encode(map[string][]any{"keys": {
			map[string]string{"kty": "future"},
			jose.JSONWebKey{KeyID: "secret", Key: make([]byte, minSecret)},
			jose.JSONWebKey{KeyID: published.Load().(string), Key: public},
		}})
	}))
	defer provider.Close()
	keys, err := newKeySet(&Provider{Endpoints: Endpoints{Keys: provider.URL}})
	require.NoError(t, err)
	has := func(id string) bool {
		key, _ := keys.find(t.Context(), id)
		return key != nil
	}
	age := func(by time.Duration) { keys.asked, keys.succeeded = keys.asked.Add(-by), keys.succeeded.Add(-by) }

	published.Store("first")
	require.True(t, has("first"))
	require.True(t, has("first"))
	require.EqualValues(t, 1, fetches.Load())

	var strangers sync.WaitGroup
	for range 50 {
		strangers.Go(func() { assert.False(t, has("secret")) })
	}
	strangers.Wait()
	require.Less(t, fetches.Load(), int32(10), "unknown keys share a fetch")

	published.Store("second")
	age(fetchGap)
	require.True(t, has("second"), "a new key is fetched")
	published.Store("third")
	age(keyLife)
	for range 10 {
		strangers.Go(func() { assert.False(t, has("second"), "a withdrawn key stops working") })
	}
	strangers.Wait()

	provider.Close()
	age(keyLife)
	require.True(t, has("third"), "the keys outlast the provider")
}

func TestKeyDecidesTheAlgorithm(t *testing.T) {
	secret, err := loadKey(`{"kty":"MAC","alg":"HS256","value":"` + strings.Repeat("s", minSecret) + `"}`)
	require.NoError(t, err)
	public := &signingKey{Key: make(ed25519.PublicKey, ed25519.PublicKeySize)}
	for _, algorithm := range append(allAlgorithms, "none") {
		assert.Equal(t, algorithm == jose.HS256, secret.verifies(string(algorithm)), algorithm)
		assert.Equal(t, algorithm == jose.EdDSA, public.verifies(string(algorithm)), algorithm)
	}
	for _, source := range []string{`{"kty":"MAC","value":"hunter2"}`, `{"kty":"hunter2"}`, "-----BEGIN hunter2"} {
		_, err := loadKey(source)
		require.Error(t, err)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
