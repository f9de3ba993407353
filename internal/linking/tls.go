package linking

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"

	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/netio"
)

const maxPEMSize = 4 << 20

// clientTLS reads the files at each connect, so a renewed certificate needs no restart.
func clientTLS(t *links.TLS) (*tls.Config, error) {
	// Whoever sets a link names these, and may have named a device or a pipe.
	for _, path := range []string{t.CAFile, t.CertFile, t.KeyFile} {
		if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > maxPEMSize) {
			return nil, fmt.Errorf("%s is not a PEM file", path)
		}
	}
	cfg := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: t.ServerName}
	if t.CAFile != "" {
		file, err := os.ReadFile(t.CAFile)
		if err != nil {
			return nil, fmt.Errorf("read cacertfile: %w", err)
		}
		cfg.RootCAs = x509.NewCertPool()
		if !cfg.RootCAs.AppendCertsFromPEM(bytes.ReplaceAll(file, []byte("\ufeff"), nil)) {
			return nil, fmt.Errorf("cacertfile %s holds no PEM certificate", t.CAFile)
		}
	}
	if t.CertFile != "" {
		pair, err := loadKeyPair(t)
		if err != nil {
			return nil, err
		}
		cfg.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return pair, nil }
	}
	cfg.InsecureSkipVerify = t.SkipsVerification || t.ServerName == "" //nolint:gosec // The URI asks for it.
	if t.ServerName == "" && !t.SkipsVerification {
		cfg.VerifyConnection = func(state tls.ConnectionState) error { return verifyForAnyName(state.PeerCertificates, cfg.RootCAs) }
	}
	return cfg, nil
}

// loadKeyPair reads the files just as a listener's are read, with an encrypted key or a chain to complete.
func loadKeyPair(t *links.TLS) (*tls.Certificate, error) {
	files := netio.TLSFiles{Cert: t.CertFile, Key: cmp.Or(t.KeyFile, t.CertFile), CA: t.CAFile, KeyPassword: t.KeyPassword}
	cfg, err := netio.ReloadingTLSConfig(files, nil, nil)
	if err == nil {
		cfg, err = cfg.GetConfigForClient(nil)
	}
	if err != nil {
		return nil, err
	}
	return &cfg.Certificates[0], nil
}

func verifyForAnyName(chain []*x509.Certificate, roots *x509.CertPool) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, cert := range chain[1:] {
		options.Intermediates.AddCert(cert)
	}
	_, err := chain[0].Verify(options)
	return err
}
