package netio

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"
)

// certCheckInterval is the least time between two looks at the files.
const certCheckInterval = time.Second

// byteOrderMark would hide the block that follows it from package pem.
var byteOrderMark = []byte("\ufeff")

// TLSFiles names the PEM files of a TLS server, and says how to use them.
type TLSFiles struct {
	Cert, Key string
	// CA holds the authorities that client certificates must come from. It is
	// optional unless they are verified. Those of them that Cert comes from are
	// sent with it.
	CA string
	// KeyPassword opens Key if that is encrypted.
	KeyPassword string
	// MaxIntermediates, if not nil, is how many authorities may stand between a
	// client's certificate and its root.
	MaxIntermediates *int
}

// ReloadingTLSConfig returns a server configuration, for [Server.Listen] or an
// HTTPS server, that is base with its certificate and client authorities taken
// from files. base may be nil.
//
// Handshakes have the files read again, at most once a second, so a renewed
// certificate needs no restart. If what they hold has become unusable, that is
// logged once and the last good set stays in use.
func ReloadingTLSConfig(files TLSFiles, base *tls.Config, log *slog.Logger) (*tls.Config, error) {
	base = cmp.Or(base, &tls.Config{MinVersion: tls.VersionTLS12}).Clone()
	if files.CA == "" && base.ClientAuth >= tls.VerifyClientCertIfGiven {
		// crypto/tls would trust every public authority of the system instead.
		return nil, errors.New("verifying client certificates needs a CA file")
	}
	r := &certReloader{files: files, base: base, log: cmp.Or(log, slog.Default()), checked: time.Now()}
	if err := r.load(); err != nil {
		return nil, err
	}
	config := base.Clone()
	config.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) { return r.current(), nil }
	return config, nil
}

type certReloader struct {
	files TLSFiles
	base  *tls.Config
	log   *slog.Logger

	mu      sync.Mutex
	checked time.Time
	config  *tls.Config
	loaded  [][]byte // the contents that config was built from
	problem string   // the failure last logged
}

func (r *certReloader) current() *tls.Config {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.checked) < certCheckInterval {
		return r.config
	}
	r.checked = time.Now()
	previous := r.config
	if err := r.load(); err != nil {
		if err.Error() != r.problem {
			r.problem = err.Error()
			r.log.Error("Cannot reload the TLS certificate; keeping the old one", "error", err)
		}
		return r.config
	}
	r.problem = ""
	if r.config != previous {
		r.log.Info("Reloaded the TLS certificate", "file", r.files.Cert)
	}
	return r.config
}

// load replaces config if the files have changed. It compares contents, because
// tools that swap certificates do not all change modification times.
func (r *certReloader) load() error {
	cert, certErr := readPEM(r.files.Cert)
	key, keyErr := readPEM(r.files.Key)
	var ca []byte
	var caErr error
	if r.files.CA != "" {
		ca, caErr = readPEM(r.files.CA)
	}
	if err := cmp.Or(certErr, keyErr, caErr); err != nil {
		return fmt.Errorf("read TLS file: %w", err)
	}
	contents := [][]byte{cert, key, ca}
	if slices.EqualFunc(contents, r.loaded, bytes.Equal) {
		return nil
	}

	key, err := decryptKey(key, r.files.KeyPassword)
	if err != nil {
		return fmt.Errorf("key %s: %w", r.files.Key, err)
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return fmt.Errorf("certificate %s with key %s: %w", r.files.Cert, r.files.Key, err)
	}
	config := r.base.Clone()
	if r.files.CA != "" {
		authorities := parseCertificates(ca)
		if len(authorities) == 0 {
			return fmt.Errorf("CA file %s holds no PEM certificate", r.files.CA)
		}
		completeChain(&pair, authorities)
		r.trust(config, authorities)
	}
	config.Certificates = []tls.Certificate{pair}
	r.config, r.loaded = config, contents
	return nil
}

// trust has config verify clients against authorities.
func (r *certReloader) trust(config *tls.Config, authorities []*x509.Certificate) {
	config.ClientCAs = x509.NewCertPool()
	for _, authority := range authorities {
		config.ClientCAs.AddCert(authority)
	}
	if r.files.MaxIntermediates == nil {
		return
	}
	checkLength := limitIntermediates(*r.files.MaxIntermediates, authorities)
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if err := checkLength(state); err != nil || r.base.VerifyConnection == nil {
			return err
		}
		return r.base.VerifyConnection(state)
	}
}

func readPEM(path string) ([]byte, error) {
	data, err := os.ReadFile(path) //nolint:gosec // The operator names the file.
	return bytes.ReplaceAll(data, byteOrderMark, nil), err
}
