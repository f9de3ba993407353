package server

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net"

	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/netio"
)

// listenFunc opens one listener, with TLS unless tlsConfig is nil.
type listenFunc func(addr string, tlsConfig *tls.Config) (net.Addr, error)

// bindAll opens a protocol's plain and TLS listeners. It writes the ports that
// they got back into the lists, so that a later instance gets the same,
// and the way to their certificates into settings.
func bindAll(protocol string, plain, secure []string, settings *config.TLS, log *slog.Logger, listen listenFunc) error {
	bind := func(addrs []string, tlsConfig *tls.Config) error {
		for i, addr := range addrs {
			bound, err := listen(addr, tlsConfig)
			if err != nil {
				return fmt.Errorf("listen for %s on %s: %w", protocol, addr, err)
			}
			host, _, _ := net.SplitHostPort(addr) // both have been listened on
			_, port, _ := net.SplitHostPort(bound.String())
			addrs[i] = net.JoinHostPort(host, port)
		}
		return nil
	}
	if len(secure) > 0 {
		tlsConfig, err := serverTLS(*settings, log)
		if err != nil {
			return fmt.Errorf("TLS for %s: %w", protocol, err)
		}
		settings.Served = func() []*x509.Certificate { return servedChain(tlsConfig) }
		if err := bind(secure, tlsConfig); err != nil {
			return err
		}
	}
	return bind(plain, nil)
}

// servedChain returns what the next handshake would send.
func servedChain(reloading *tls.Config) (chain []*x509.Certificate) {
	current, _ := reloading.GetConfigForClient(nil) // after a bad renewal it keeps the last good one
	for _, der := range current.Certificates[0].Certificate {
		if cert, err := x509.ParseCertificate(der); err == nil {
			chain = append(chain, cert)
		}
	}
	return chain
}

func serverTLS(t config.TLS, log *slog.Logger) (*tls.Config, error) {
	base := &tls.Config{MinVersion: t.MinVersion, MaxVersion: t.MaxVersion, CipherSuites: t.CipherSuites} //nolint:gosec // The configuration refuses old versions.
	base.SessionTicketsDisabled = t.NoResumption
	if t.RequirePeerCert {
		base.ClientAuth = tls.RequireAndVerifyClientCert
	} else if t.VerifyPeer {
		base.ClientAuth = tls.VerifyClientCertIfGiven
	}
	files := netio.TLSFiles{Cert: t.CertFile, Key: t.KeyFile, CA: t.CAFile, KeyPassword: t.KeyPassword, MaxIntermediates: t.MaxIntermediates}
	return netio.ReloadingTLSConfig(files, base, log)
}
