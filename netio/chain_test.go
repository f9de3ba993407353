package netio

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/youmark/pkcs8"
)

// issue returns a certificate that may sign others. Without an issuer it is a root.
func issue(t *testing.T, name string, issuer *tls.Certificate) *tls.Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	require.NoError(t, err)
	leaf, err := x509.ParseCertificate(der)
	require.NoError(t, err)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

// savePEM writes each block as a Windows editor would have saved it before they were joined.
func savePEM(t *testing.T, blocks ...*pem.Block) string {
	t.Helper()
	var text []byte
	for _, block := range blocks {
		text = append(append(text, byteOrderMark...), pem.EncodeToMemory(block)...)
	}
	path := filepath.Join(t.TempDir(), "file.pem")
	require.NoError(t, os.WriteFile(path, text, 0o600))
	return path
}

func saveCerts(t *testing.T, certs ...*tls.Certificate) string {
	t.Helper()
	var blocks []*pem.Block
	for _, cert := range certs {
		blocks = append(blocks, &pem.Block{Type: "CERTIFICATE", Bytes: cert.Leaf.Raw})
	}
	return savePEM(t, blocks...)
}

func keyOf(t *testing.T, cert *tls.Certificate) *pem.Block {
	t.Helper()
	der, err := x509.MarshalPKCS8PrivateKey(cert.PrivateKey)
	require.NoError(t, err)
	return &pem.Block{Type: "PRIVATE KEY", Bytes: der}
}

// shakeHands returns the names in the chain that a client got, which trusts only
// root and shows shown, and what the server made of it.
func shakeHands(t *testing.T, files TLSFiles, root *tls.Certificate, shown ...*tls.Certificate) (names []string, err error) {
	t.Helper()
	config, err := ReloadingTLSConfig(files, &tls.Config{ClientAuth: tls.VerifyClientCertIfGiven}, quiet)
	require.NoError(t, err)
	listener, err := tls.Listen("tcp", "127.0.0.1:0", config)
	require.NoError(t, err)
	defer listener.Close()
	verdict := make(chan error, 1)
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			err = conn.(*tls.Conn).Handshake()
			conn.Close()
		}
		verdict <- err
	}()

	var own tls.Certificate
	for _, cert := range shown {
		own.Certificate, own.PrivateKey = append(own.Certificate, cert.Leaf.Raw), shown[0].PrivateKey
	}
	client := &tls.Config{
		RootCAs:              x509.NewCertPool(),
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own, nil },
	}
	client.RootCAs.AddCert(root.Leaf)
	conn, err := tls.Dial("tcp", listener.Addr().String(), client)
	require.NoError(t, err)
	defer conn.Close()
	for _, cert := range conn.ConnectionState().PeerCertificates {
		names = append(names, cert.Subject.CommonName)
	}
	return names, <-verdict
}

func TestTheChainIsCompletedFromTheAuthorities(t *testing.T) {
	root := issue(t, "root", nil)
	upper := issue(t, "upper", root)
	lower := issue(t, "lower", upper)
	leaf := issue(t, "leaf", lower)
	namesake := issue(t, "lower", root)
	for _, own := range [][]*tls.Certificate{{leaf}, {leaf, lower}, {leaf, lower, upper, root}} {
		files := TLSFiles{Cert: saveCerts(t, own...), Key: savePEM(t, keyOf(t, leaf)), CA: saveCerts(t, namesake, root, lower, upper)}
		names, err := shakeHands(t, files, root)
		require.NoError(t, err)
		require.Equal(t, []string{"leaf", "lower", "upper", "root"}, names)
	}
}

func TestIntermediatesAreLimitedWhoeverSuppliesThem(t *testing.T) {
	root := issue(t, "root", nil)
	upper := issue(t, "upper", root)
	lower := issue(t, "lower", upper)
	direct, deep := issue(t, "direct", root), issue(t, "deep", lower)
	for _, c := range []struct {
		authorities, shown []*tls.Certificate
		needs              int
	}{
		{[]*tls.Certificate{root}, nil, 0},
		{[]*tls.Certificate{root}, []*tls.Certificate{direct, root}, 0},
		{[]*tls.Certificate{root}, []*tls.Certificate{deep, lower, upper}, 2},
		{[]*tls.Certificate{root, upper}, []*tls.Certificate{deep, lower}, 2},
		{[]*tls.Certificate{root, upper, lower}, []*tls.Certificate{deep}, 2},
	} {
		for limit := range 3 {
			files := TLSFiles{Cert: saveCerts(t, direct), Key: savePEM(t, keyOf(t, direct)), CA: saveCerts(t, c.authorities...), MaxIntermediates: &limit}
			_, err := shakeHands(t, files, root, c.shown...)
			require.Equal(t, limit >= c.needs, err == nil, "%d intermediates under a limit of %d: %v", c.needs, limit, err)
		}
	}
}

func TestEncryptedKeys(t *testing.T) {
	cert := issue(t, "self", nil)
	modern, err := pkcs8.MarshalPrivateKey(cert.PrivateKey, []byte("hunter2"), nil)
	require.NoError(t, err)
	legacy, err := x509.EncryptPEMBlock(rand.Reader, "EC PRIVATE KEY", keyOf(t, cert).Bytes, []byte("hunter2"), x509.PEMCipherAES256) //nolint:staticcheck // Users have such keys.
	require.NoError(t, err)
	for _, block := range []*pem.Block{{Type: "ENCRYPTED PRIVATE KEY", Bytes: modern}, legacy} {
		open := func(password string) error {
			_, err := ReloadingTLSConfig(TLSFiles{Cert: saveCerts(t, cert), Key: savePEM(t, block), KeyPassword: password}, nil, quiet)
			return err
		}
		require.NoError(t, open("hunter2"))
		require.ErrorContains(t, open(""), "no password is set")
		require.Error(t, open("hunter3"))
	}
}
