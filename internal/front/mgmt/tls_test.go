package mgmt_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func savedPair(t *testing.T) (path string) {
	path = filepath.Join(t.TempDir(), "pair.pem")
	certificate, key, _ := newPair(t, 10)
	require.NoError(t, os.WriteFile(path, slices.Concat(certificate, key), 0o600))
	return path
}

func TestMetricsOverTLSResumeSessionsUnlessToldNotTo(t *testing.T) {
	for _, reuse := range []bool{true, false} {
		r := newRig(t, withConf(t, fmt.Sprintf(`listeners.metrics_tls = 127.0.0.1:0
prometheus.ssl.certfile = %[1]s
prometheus.ssl.keyfile = %[1]s
prometheus.ssl.reuse_sessions = %t
total_memory_available_override_value = 10GB`, savedPair(t), reuse)))
		client := http.Client{Transport: &http.Transport{
			DisableKeepAlives: true,
			TLSClientConfig:   &tls.Config{InsecureSkipVerify: true, ClientSessionCache: tls.NewLRUClientSessionCache(1)},
		}}
		for _, resumed := range []bool{false, reuse} {
			request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+r.broker.Config.Metrics.TLSAddrs[0]+"/metrics", http.NoBody)
			r.NoError(err)
			response, err := client.Do(request)
			r.NoError(err)
			page, err := io.ReadAll(response.Body)
			r.NoError(err)
			r.NoError(response.Body.Close())
			r.Equal(resumed, response.TLS.DidResume)
			r.Contains(string(page), "rabbitmq_resident_memory_limit_bytes 6000000000\n")
		}
	}
}

func TestTLSHandshakeHasItsOwnTimeout(t *testing.T) {
	r := newRig(t, withConf(t, fmt.Sprintf(`listeners.ssl = 127.0.0.1:0
ssl_options.certfile = %[1]s
ssl_options.keyfile = %[1]s
handshake_timeout = 1h
ssl_handshake_timeout = 1`, savedPair(t))))
	silent, err := new(net.Dialer).DialContext(t.Context(), "tcp", r.broker.Config.AMQPSAddrs[0])
	r.NoError(err)
	defer silent.Close()
	r.NoError(silent.SetDeadline(time.Now().Add(time.Minute)))
	_, err = silent.Read(make([]byte, 1))
	r.ErrorIs(err, io.EOF)
}
