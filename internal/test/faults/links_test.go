package faults

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

func TestShovelOverTLS(t *testing.T) {
	t.Parallel()
	pki, stranger := newAuthority(t), newAuthority(t)
	var node *server.Server
	r := start(t, on(memfs.New(1)), pki.serve, func(s *server.Server) {
		node, s.Config.TLS.VerifyPeer = s, true
		s.Config.AuthMechanisms, s.Config.CertLoginFrom = []string{"PLAIN", "EXTERNAL"}, config.LoginFromCommonName
	})
	guest := pki.sign(&x509.Certificate{Subject: pkix.Name{CommonName: "guest"}})
	key, err := x509.MarshalPKCS8PrivateKey(guest.PrivateKey)
	require.NoError(t, err)
	pki.write("guest.pem", "CERTIFICATE", guest.Leaf.Raw)
	pki.write("guest.key", "PRIVATE KEY", key)
	ca, err := os.ReadFile(filepath.Join(pki.dir, "ca.pem"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(pki.dir, "windows.pem"), []byte("\ufeff"+strings.ReplaceAll(string(ca), "\n", "\r\n")), 0o600))

	c, expand := amqptest.Dial(t, r.URL), strings.NewReplacer("OURS", pki.dir, "THEIRS", stranger.dir).Replace
	c.DurableQueue("in", nil)
	for query, fault := range map[string]string{
		"cacertfile=OURS/ca.pem":                                "",
		"cacertfile=OURS/windows.pem":                           "",
		"verify=verify_none":                                    "",
		"cacertfile=OURS/ca.pem&server_name_indication=disable": "",
		"cacertfile=OURS/ca.pem&certfile=OURS/guest.pem&keyfile=OURS/guest.key&auth_mechanism=external": "",
		"cacertfile=OURS/ca.pem&auth_mechanism=external":                                                "EXTERNAL",
		"cacertfile=OURS/ca.pem&server_name_indication=other.invalid":                                   "other.invalid",
		"cacertfile=THEIRS/ca.pem&server_name_indication=disable":                                       "unknown authority",
		"cacertfile=THEIRS/ca.pem":                                                                      "unknown authority",
		"":                                                                                              "certificate",
		"cacertfile=OURS":                                                                               "is not a PEM file",
		"cacertfile=OURS/key.pem":                                                                       "holds no PEM certificate",
	} {
		uri := "amqps://" + r.Config.AMQPSAddrs[0] + "?" + expand(query)
		r.request(http.MethodPut, "/api/parameters/shovel/%2F/s", fmt.Sprintf(`{"value": {"src-uri": %q, "src-queue": "in", "dest-uri": %[1]q, "dest-queue": "out"}}`, uri))
		if fault == "" {
			c.Send("", "in", query)
			require.True(t, amqptest.Eventually(func() bool { return c.HasQueue("out") }), query)
			c.Expect("out", query)
		} else {
			await(t, query+" to fail", func() bool { return strings.Contains(node.Links().Statuses(t.Context())[0].Reason, fault) })
		}
		r.request(http.MethodDelete, "/api/parameters/shovel/%2F/s", "")
		await(t, "the shovel's end", func() bool { return len(node.Links().OwnStatuses()) == 0 })
	}
}
