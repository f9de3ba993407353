//go:build logins

package logins

import (
	"bufio"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/oauth2/clientcredentials"
)

// startProvider runs the OpenID provider of the web UI's tests.
func startProvider(t *testing.T) (issuer string, stop func()) {
	cmd := exec.Command("node", "../../front/webui/browser/provider.js")
	cmd.Stderr = t.Output()
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	stop = sync.OnceFunc(func() {
		_ = input.Close()
		_ = cmd.Wait()
	})
	t.Cleanup(stop)
	line, err := bufio.NewReader(output).ReadString('\n')
	require.NoError(t, err)
	return strings.TrimSpace(line), stop
}

func TestProvider(t *testing.T) {
	t.Parallel()
	issuer, stop := startProvider(t)
	fetch := func(scopes ...string) login {
		client := clientcredentials.Config{ClientID: "orders", ClientSecret: "secret", TokenURL: issuer + "/token", Scopes: scopes}
		token, err := client.Token(t.Context())
		require.NoError(t, err)
		return login{password: token.AccessToken}
	}
	reader := fetch("rabbitmq.configure:*/orders*", "rabbitmq.read:*/orders*")
	writer := fetch("rabbitmq.read:*/orders*", "rabbitmq.write:*/amq.default")
	const conf = "auth_backends.1 = oauth2\nauth_backends.2 = internal\nauth_oauth2.resource_server_id = rabbitmq\n"

	var r *rig
	for _, keys := range []string{"auth_oauth2.jwks_uri = " + issuer + "/jwks", "auth_oauth2.issuer = " + issuer} {
		r = start(t, conf+keys)
		c := r.dial(reader)
		c.DurableQueue("orders", nil)
		r.Contains(r.refused(c, publishing("", "orders")), "refused for user 'orders'")
		r.NoError(c.Conn.UpdateSecret(writer.password, "test"))
		c.Send("", "orders", "1")
		c.Expect("orders", "1")
		r.Contains(r.want(http.StatusUnauthorized, reader, "GET whoami", ""), "Not management user")
	}
	r.ErrorIs(start(t, conf+"auth_oauth2.issuer = "+issuer+"\nauth_oauth2.algorithms.1 = ES256").enter(reader, "/"), errLogin)

	stop()
	r.NoError(r.enter(reader, "/"), "a key that is known needs no provider")
	r = start(t, conf+"auth_oauth2.issuer = "+issuer)
	r.ErrorIs(r.enter(reader, "/"), errLogin)
	r.awaitLog("fetch the provider's keys")
	r.NoError(r.enter(guest, "/"))
}
