package auth

import (
	"crypto/md5"
	"crypto/sha512"
	"encoding/base64"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPasswordHashes(t *testing.T) {
	const salt, password = "\x1d\xc8\x30\x81", "s3cret"
	sum512, sum5 := sha512.Sum512([]byte(salt+password)), md5.Sum([]byte(salt+password))
	for algorithm, hash := range map[string]string{
		SHA256: "HcgwgVME2+8mkk5lso7sqXDuO7+1SNI0QykdI2D+WcbBjIO8", // made by RabbitMQ 4.2
		SHA512: base64.StdEncoding.EncodeToString(append([]byte(salt), sum512[:]...)),
		MD5:    base64.StdEncoding.EncodeToString(append([]byte(salt), sum5[:]...)),
	} {
		require.True(t, CheckPassword(algorithm, hash, password), algorithm)
		require.False(t, CheckPassword(algorithm, hash, "secret"), algorithm)
		require.False(t, CheckPassword(algorithm, "", ""), algorithm)
		resolved, err := ResolveAlgorithm("", hash)
		require.NoError(t, err)
		require.Equal(t, algorithm, resolved)
	}
	require.True(t, CheckPassword(SHA256, HashPassword(password), password))
	first, second := HashPassword(password), HashPassword(password)
	require.NotEqual(t, first, second)

	_, err := ResolveAlgorithm("rot13", "")
	require.ErrorContains(t, err, "rot13")
	_, err = ResolveAlgorithm(SHA256, "not base64")
	require.ErrorContains(t, err, "base64")
}

func TestGrants(t *testing.T) {
	g, err := NewGrants("", ".*", "^orders")
	require.NoError(t, err)
	require.False(t, g.Allows(Configure, "orders"), "the empty pattern grants nothing")
	require.True(t, g.Allows(Read, "orders.eu"))
	require.False(t, g.Allows(Read, "my.orders"))
	require.True(t, g.PublishesFreely())

	require.NoError(t, g.RestrictTopic("a.b", "v", "events", `^{vhost}\.{username}$`, ""))
	require.False(t, g.PublishesFreely())
	require.True(t, g.AllowsTopic(Write, "events", "v.a.b"))
	require.False(t, g.AllowsTopic(Write, "events", "v.axb"), "a user's name is not a pattern")
	require.False(t, g.AllowsTopic(Read, "events", "v.a.b"))
	require.True(t, g.AllowsTopic(Read, "other", "anything"))

	_, err = NewGrants("", "(", "")
	require.ErrorContains(t, err, "write permission")
}

func TestSlowPermissionFailsClosed(t *testing.T) {
	const slow = `^(?!amq\.)(\w+\.?)+-dlq$`
	grants, err := NewGrants(slow, ".*", ".*")
	require.NoError(t, err)
	require.NoError(t, grants.RestrictTopic("u", "v", "x", slow, ".*"))
	var warnings []error
	grants.OnDisabled = func(why error) { warnings = append(warnings, why) }
	require.True(t, grants.Allows(Configure, "a-dlq"))
	require.True(t, grants.AllowsTopic(Write, "x", "a-dlq"))

	for _, name := range []string{strings.Repeat("a", 100), "a-dlq"} {
		require.False(t, grants.Allows(Configure, name))
		require.False(t, grants.AllowsTopic(Write, "x", name))
		require.True(t, grants.Allows(Read, name))
	}
	require.Len(t, warnings, 1)
}
