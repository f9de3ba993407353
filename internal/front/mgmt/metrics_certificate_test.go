package mgmt_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/server"
)

func TestMetricsFollowARenewedCertificate(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "pair.pem")
	renew := func(days int) float64 {
		public, private, err := ed25519.GenerateKey(rand.Reader)
		require.NoError(t, err)
		template := &x509.Certificate{NotAfter: time.Now().AddDate(0, 0, days)}
		certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
		require.NoError(t, err)
		key, err := x509.MarshalPKCS8PrivateKey(private)
		require.NoError(t, err)
		pair := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
		require.NoError(t, os.WriteFile(path, pair, 0o600))
		return float64(template.NotAfter.Unix())
	}
	const series = "stowmq_certificate_expiry_timestamp_seconds protocol=amqp/ssl"
	first := renew(10)
	r := newRig(t, func(s *server.Server) {
		s.Config.AMQPSAddrs, s.Config.TLS.CertFile, s.Config.TLS.KeyFile = []string{"127.0.0.1:0", "127.0.0.1:0"}, path, path
	})
	r.awaitSamples("/metrics", samples{series: first})
	r.awaitSamples("/metrics", samples{series: renew(90)})
}
