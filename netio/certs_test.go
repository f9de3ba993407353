package netio

import (
	"bytes"
	"crypto/tls"
	"io"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestRenewedCertificateIsServedOverHTTPS(t *testing.T) {
	dir := t.TempDir()
	files, old := writeCert(t, dir, "old")
	config, err := ReloadingTLSConfig(files, nil, quiet)
	require.NoError(t, err)
	listener, err := tls.Listen("tcp", "127.0.0.1:0", config)
	require.NoError(t, err)
	server := &http.Server{Handler: http.NotFoundHandler()}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()

	served := func(trust *tls.Config) string {
		client := http.Client{Transport: &http.Transport{TLSClientConfig: trust, DisableKeepAlives: true}}
		response, err := client.Get("https://" + listener.Addr().String())
		require.NoError(t, err)
		defer response.Body.Close()
		return response.TLS.PeerCertificates[0].Subject.CommonName
	}
	require.Equal(t, "old", served(trusting(old)))
	_, renewed := writeCert(t, dir, "renewed")
	time.Sleep(certCheckInterval)
	require.Equal(t, "renewed", served(trusting(renewed)))
}

func TestBadRenewalKeepsTheOldCertificate(t *testing.T) {
	dir := t.TempDir()
	files, _ := writeCert(t, dir, "old")
	var log bytes.Buffer
	r := &certReloader{files: files, base: &tls.Config{}, log: slog.New(slog.NewTextHandler(&log, nil))}
	served := func() string {
		r.checked = time.Time{}
		return r.current().Certificates[0].Leaf.Subject.CommonName
	}
	require.Equal(t, "old", served())
	require.NoError(t, os.WriteFile(files.Key, []byte("half written"), 0o600))
	require.Equal(t, "old", served())
	require.Equal(t, "old", served())
	require.Equal(t, 1, strings.Count(log.String(), "keeping the old one"))
	writeCert(t, dir, "renewed")
	require.Equal(t, "renewed", served())
}

func TestUnusableFilesAreRefusedAtStart(t *testing.T) {
	good, _ := writeCert(t, t.TempDir(), "a")
	other, _ := writeCert(t, t.TempDir(), "b")
	for want, files := range map[string]TLSFiles{
		"no such file":             {Cert: good.Cert + ".missing", Key: good.Key, CA: good.Cert},
		"does not match":           {Cert: good.Cert, Key: other.Key, CA: good.Cert},
		"holds no PEM certificate": {Cert: good.Cert, Key: good.Key, CA: good.Key},
		"needs a CA file":          good,
	} {
		_, err := ReloadingTLSConfig(files, &tls.Config{ClientAuth: tls.VerifyClientCertIfGiven}, quiet)
		require.ErrorContains(t, err, want)
	}
}

func TestClientCertificates(t *testing.T) {
	files, cert := writeCert(t, t.TempDir(), "server")
	known, _ := writeCert(t, t.TempDir(), "billing")
	stranger, _ := writeCert(t, t.TempDir(), "billing")
	files.CA = known.Cert
	config, err := ReloadingTLSConfig(files, &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert}, quiet)
	require.NoError(t, err)
	r := newRig(t, false, Options{})
	addr, err := r.Listen("127.0.0.1:0", config)
	require.NoError(t, err)
	r.addr = addr.String()
	as := func(identity TLSFiles) *tls.Config {
		pair, err := tls.LoadX509KeyPair(identity.Cert, identity.Key)
		require.NoError(t, err)
		config := trusting(cert)
		config.Certificates = []tls.Certificate{pair}
		return config
	}

	_, err = io.ReadAll(tls.Client(r.dial(), as(stranger)))
	require.ErrorContains(t, err, "remote error")

	r.clientTLS = as(known)
	_, p := r.connect(script{})
	require.Equal(t, "billing", p.TLS().VerifiedChains[0][0].Subject.CommonName)
}
