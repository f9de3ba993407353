package mgmt_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/server"
)

// newPair returns a certificate that lasts for some days, and its key, as PEM.
func newPair(t *testing.T, days int) (certificate, key []byte, expiry float64) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().AddDate(0, 0, days)}
	certificate, err = x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err = x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), float64(template.NotAfter.Unix())
}

func TestMetricsAndTheHealthCheckFollowARenewedCertificate(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "pair.pem")
	install := func(certificate, key []byte) {
		require.NoError(t, os.WriteFile(path, slices.Concat(certificate, key), 0o600))
	}
	old, oldKey, oldExpiry := newPair(t, 10)
	renewed, renewedKey, renewedExpiry := newPair(t, 90)
	const series = "stowmq_certificate_expiry_timestamp_seconds protocol=amqp/ssl"
	const check = "GET health/checks/certificate-expiration/4/weeks"
	install(old, oldKey)
	r := newRig(t, func(s *server.Server) {
		s.Config.AMQPSAddrs, s.Config.TLS.CertFile, s.Config.TLS.KeyFile = []string{"127.0.0.1:0", "127.0.0.1:0"}, path, path
	})
	r.awaitSamples("/metrics", samples{series: oldExpiry})

	install(renewed, oldKey) // clients still get the old one
	r.want(503, check, "")
	install(renewed, renewedKey)
	r.awaitSamples("/metrics", samples{series: renewedExpiry})
	r.want(200, check, "")
}
