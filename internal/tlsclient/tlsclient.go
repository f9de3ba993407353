// Package tlsclient turns the files and switches that an operator gives for a connection
// to another server into a TLS configuration. Any goroutine but an event loop may call it.
package tlsclient

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/stowmq/stowmq/netio"
)

const maxPEMSize = 4 << 20

// Options describe our side of a connection. The zero value verifies the server's
// certificate and name against the system's authorities.
type Options struct {
	CAFile string
	// CertFile, KeyFile and KeyPassword are our own certificate, if we are to show one.
	CertFile, KeyFile, KeyPassword string
	// ServerName, unless empty, is expected in place of the host that is dialled.
	ServerName string
	// AnyName accepts a valid certificate for whatever name, and SkipsVerification any at all.
	AnyName, SkipsVerification bool
	// MaxIntermediates, if not nil, is how many authorities may stand between the server's certificate and its root.
	MaxIntermediates *int
	// MinVersion, MaxVersion and CipherSuites are as in crypto/tls.Config.
	MinVersion, MaxVersion uint16
	CipherSuites           []uint16
}

// Config reads the files.
func (o Options) Config() (*tls.Config, error) {
	// Whoever sets a link names these, and may have named a device or a pipe.
	for _, path := range []string{o.CAFile, o.CertFile, o.KeyFile} {
		if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > maxPEMSize) {
			return nil, fmt.Errorf("%s is not a PEM file", path)
		}
	}
	cfg := &tls.Config{
		MinVersion: max(o.MinVersion, tls.VersionTLS12), MaxVersion: o.MaxVersion, CipherSuites: o.CipherSuites, ServerName: o.ServerName,
		InsecureSkipVerify: o.SkipsVerification || o.AnyName, //nolint:gosec // The operator asks for it.
	}
	if o.CAFile != "" {
		file, err := os.ReadFile(o.CAFile)
		if err != nil {
			return nil, fmt.Errorf("read cacertfile: %w", err)
		}
		cfg.RootCAs = x509.NewCertPool()
		if !cfg.RootCAs.AppendCertsFromPEM(bytes.ReplaceAll(file, []byte("\ufeff"), nil)) {
			return nil, fmt.Errorf("cacertfile %s holds no PEM certificate", o.CAFile)
		}
	}
	if o.CertFile != "" {
		pair, err := o.loadKeyPair()
		if err != nil {
			return nil, err
		}
		cfg.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return pair, nil }
	}
	if !o.SkipsVerification {
		cfg.VerifyConnection = func(state tls.ConnectionState) error { return o.verify(state, cfg.RootCAs) }
	}
	return cfg, nil
}

// loadKeyPair reads the files just as a listener's are read, with an encrypted key or a chain to complete.
func (o Options) loadKeyPair() (*tls.Certificate, error) {
	files := netio.TLSFiles{Cert: o.CertFile, Key: cmp.Or(o.KeyFile, o.CertFile), CA: o.CAFile, KeyPassword: o.KeyPassword}
	cfg, err := netio.ReloadingTLSConfig(files, nil, nil)
	if err == nil {
		cfg, err = cfg.GetConfigForClient(nil)
	}
	if err != nil {
		return nil, err
	}
	return &cfg.Certificates[0], nil
}

// verify does what crypto/tls has no setting for.
func (o Options) verify(state tls.ConnectionState, roots *x509.CertPool) (err error) {
	chains := state.VerifiedChains
	if o.AnyName {
		options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
		for _, cert := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(cert)
		}
		chains, err = state.PeerCertificates[0].Verify(options)
	}
	isShort := func(chain []*x509.Certificate) bool { return len(chain) <= *o.MaxIntermediates+2 }
	if err == nil && o.MaxIntermediates != nil && !slices.ContainsFunc(chains, isShort) {
		return errors.New("the server's certificate has more intermediate authorities than depth allows")
	}
	return err
}
