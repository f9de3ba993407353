package faults

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/auth/certname"
	"github.com/stowmq/stowmq/internal/config"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/test/faults/rawclient"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

// authority signs the certificates of one test.
type authority struct {
	t    *testing.T
	root tls.Certificate
	dir  string
}

func newAuthority(t *testing.T) *authority {
	a := &authority{t: t, dir: t.TempDir()}
	a.root = a.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "test authority"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	a.write("ca.pem", "CERTIFICATE", a.root.Leaf.Raw)
	a.renewServer("first")
	return a
}

func (a *authority) sign(template *x509.Certificate) tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(a.t, err)
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	signer := a.root
	if template.IsCA {
		signer = tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	require.NoError(a.t, err)
	leaf, err := x509.ParseCertificate(der)
	require.NoError(a.t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

func (a *authority) write(name, kind string, der []byte) {
	require.NoError(a.t, os.WriteFile(filepath.Join(a.dir, name), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
}

func (a *authority) renewServer(name string) {
	cert := a.sign(&x509.Certificate{Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}})
	key, err := x509.MarshalPKCS8PrivateKey(cert.PrivateKey)
	require.NoError(a.t, err)
	a.write("cert.pem", "CERTIFICATE", cert.Leaf.Raw)
	a.write("key.pem", "PRIVATE KEY", key)
}

// serve is the option that adds an AMQPS and an HTTPS listener.
func (a *authority) serve(s *server.Server) {
	c := &s.Config
	c.AMQPSAddrs, c.HTTPSAddrs = []string{"127.0.0.1:0"}, []string{"127.0.0.1:0"}
	c.TLS.CertFile, c.TLS.KeyFile, c.TLS.CAFile = filepath.Join(a.dir, "cert.pem"), filepath.Join(a.dir, "key.pem"), filepath.Join(a.dir, "ca.pem")
	c.ManagementTLS = c.TLS
}

// client trusts the authority, and shows cert, if there is one, whoever signed it.
func (a *authority) client(cert *tls.Certificate) *tls.Config {
	c := &tls.Config{RootCAs: x509.NewCertPool()}
	c.RootCAs.AddCert(a.root.Leaf)
	if cert != nil {
		c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return cert, nil }
	}
	return c
}

func (a *authority) open(r *rig) (*rawclient.Conn, error) {
	socket, err := tls.Dial("tcp", r.Config.AMQPSAddrs[0], a.client(nil))
	if err != nil {
		return nil, err
	}
	return rawclient.Open(socket)
}

// logIn connects over AMQPS with the client library and leaves again.
func logIn(r *rig, tlsConfig *tls.Config, mechanism amqp091.Authentication) error {
	conn, err := amqp091.DialConfig("amqps://"+r.Config.AMQPSAddrs[0], amqp091.Config{
		TLSClientConfig: tlsConfig, SASL: []amqp091.Authentication{mechanism},
	})
	if err != nil {
		return err
	}
	return conn.Close()
}

func TestRenewedCertificateIsServedWithoutARestart(t *testing.T) {
	t.Parallel()
	pki := newAuthority(t)
	r := start(t, on(memfs.New(1)), pki.serve)
	r.open = func() (*rawclient.Conn, error) { return pki.open(r) }
	early := r.dial(durable("orders"))
	served := func() [2]string {
		socket, err := tls.Dial("tcp", r.Config.AMQPSAddrs[0], pki.client(nil))
		require.NoError(t, err)
		defer socket.Close()
		web := http.Client{Transport: &http.Transport{TLSClientConfig: pki.client(nil), DisableKeepAlives: true}}
		response, err := web.Get("https://" + r.Config.HTTPSAddrs[0] + "/metrics")
		require.NoError(t, err)
		defer response.Body.Close()
		require.Equal(t, http.StatusOK, response.StatusCode)
		return [2]string{socket.ConnectionState().PeerCertificates[0].Subject.CommonName, response.TLS.PeerCertificates[0].Subject.CommonName}
	}
	require.Equal(t, [2]string{"first", "first"}, served())
	pki.renewServer("second")
	await(t, "both listeners have the new certificate", func() bool { return served() == [2]string{"second", "second"} })
	require.NoError(t, early.Publish(load("orders", 10, miB)))
	r.drain("orders", 10)
}

func TestEachSpellingOfASubjectLogsIn(t *testing.T) {
	t.Parallel()
	pki := newAuthority(t)
	uid, commonName := asn1.ObjectIdentifier{0, 9, 2342, 19200300, 100, 1, 1}, asn1.ObjectIdentifier{2, 5, 4, 3}
	raw, err := asn1.Marshal(pkix.RDNSequence{{{Type: commonName, Value: "Users"}}, {{Type: uid, Value: "u1"}}, {{Type: commonName, Value: "Zoë"}}})
	require.NoError(t, err)
	cert := pki.sign(&x509.Certificate{RawSubject: raw, EmailAddresses: []string{"a@shop.test", "b@shop.test"}})
	for _, c := range []struct {
		from, user string
		admitted   bool
	}{
		{config.LoginFromDistinguishedName, `CN=Zo\C3\AB,UID=u1,CN=Users`, true},
		{config.LoginFromDistinguishedName, `CN=Zoë,0.9.2342.19200300.100.1.1=#13027531,CN=Users`, true}, // as the first release spelt it
		{config.LoginFromDistinguishedName, `CN=Zoë,UID=u1,CN=Users`, false},
		{config.LoginFromCommonName, "Users,Zoë", true},
		{config.LoginFromCommonName, "Zoë", true}, // likewise
		{config.LoginFromCommonName, "Users", false},
		{config.LoginFromSubjectAlternativeName, "b@shop.test", true},
		{config.LoginFromSubjectAlternativeName, "a@shop.test", false},
	} {
		r := start(t, on(memfs.New(1)), pki.serve, func(s *server.Server) {
			cfg := &s.Config
			cfg.AuthMechanisms, cfg.CertLoginFrom, cfg.DefaultUser, cfg.TLS.VerifyPeer = []string{"EXTERNAL"}, c.from, c.user, true
			cfg.CertLoginName = config.AlternativeName{Kind: certname.Email, Index: 1}
		})
		require.Equal(t, c.admitted, logIn(r, pki.client(&cert), &amqp091.ExternalAuth{}) == nil, c.user)
	}
}

func TestExternalLogin(t *testing.T) {
	t.Parallel()
	pki, external := newAuthority(t), &amqp091.ExternalAuth{}
	identity := func(by *authority, name string) *tls.Config {
		cert := by.sign(&x509.Certificate{
			Subject:  pkix.Name{CommonName: name, Organization: []string{"Shop"}},
			DNSNames: []string{name + ".shop.test", "second.shop.test"},
		})
		return pki.client(&cert)
	}
	for from, user := range map[string]string{
		config.LoginFromDistinguishedName:      "CN=billing,O=Shop",
		config.LoginFromCommonName:             "billing",
		config.LoginFromSubjectAlternativeName: "billing.shop.test",
	} {
		t.Run(from, func(t *testing.T) {
			r := start(t, on(memfs.New(1)), pki.serve, func(s *server.Server) {
				c := &s.Config
				c.AuthMechanisms, c.CertLoginFrom, c.DefaultUser, c.TLS.VerifyPeer = []string{"EXTERNAL", "PLAIN"}, from, user, true
			})
			require.NoError(t, logIn(r, identity(pki, "billing"), external))
			require.ErrorContains(t, logIn(r, identity(pki, "stranger"), external), "(403)")
			require.Error(t, logIn(r, identity(newAuthority(t), "billing"), external), "another authority")
			require.ErrorIs(t, logIn(r, pki.client(nil), external), amqp091.ErrSASL, "no certificate")
			require.NoError(t, logIn(r, pki.client(nil), &amqp091.PlainAuth{Username: user, Password: "guest"}))
		})
	}
	t.Run("not verified", func(t *testing.T) {
		r := start(t, on(memfs.New(1)), pki.serve, func(s *server.Server) {
			s.Config.AuthMechanisms, s.Config.CertLoginFrom = []string{"EXTERNAL", "PLAIN"}, config.LoginFromCommonName
		})
		require.ErrorIs(t, logIn(r, identity(pki, "guest"), external), amqp091.ErrSASL)
	})
	t.Run("required", func(t *testing.T) {
		r := start(t, on(memfs.New(1)), pki.serve, func(s *server.Server) { s.Config.TLS.VerifyPeer, s.Config.TLS.RequirePeerCert = true, true })
		guest := &amqp091.PlainAuth{Username: "guest", Password: "guest"}
		require.Error(t, logIn(r, pki.client(nil), guest))
		require.NoError(t, logIn(r, identity(pki, "anyone"), guest))
	})
}
