package netio

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

const patience = 30 * time.Second

var quiet = slog.New(slog.DiscardHandler)

func TestMain(m *testing.M) {
	// gnet's worker pools start goroutines when they are imported.
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent())
}

// script is a Handler made of optional functions. Without data it drops input.
type script struct {
	data func(c *Conn, p []byte) int
	wake func(c *Conn)
	open func(c *Conn)
}

func echo(c *Conn, p []byte) int {
	*c.Out() = append(*c.Out(), p...)
	return len(p)
}

// peer is the server's side of a connection. It checks the promises made to
// every handler.
type peer struct {
	*Conn
	script
	tb     testing.TB
	busy   bool
	ended  bool
	closed chan error
	tasks  chan func()
}

func (p *peer) enter() {
	if p.busy || p.ended {
		p.tb.Errorf("callback while busy (%t) or after OnClose (%t)", p.busy, p.ended)
	}
	p.busy = true
}

func (p *peer) leave() { p.busy = false }

func (p *peer) OnData(b []byte) int {
	p.enter()
	defer p.leave()
	if p.data == nil {
		return len(b)
	}
	return p.data(p.Conn, b)
}

func (p *peer) OnWake() {
	p.enter()
	defer p.leave()
	for len(p.tasks) > 0 {
		(<-p.tasks)()
	}
	if p.wake != nil {
		p.wake(p.Conn)
	}
}

func (p *peer) OnClose(err error) {
	p.enter()
	defer p.leave()
	p.ended = true
	p.closed <- err
}

// do runs task in a callback of p and waits for it.
func (p *peer) do(task func()) {
	done := make(chan struct{})
	p.tasks <- func() { task(); close(done) }
	p.Wake()
	await(p.tb, done)
}

func await[T any](tb testing.TB, ch <-chan T) T {
	tb.Helper()
	select {
	case v := <-ch:
		return v
	case <-time.After(patience):
		tb.Fatal("timed out")
		panic("unreachable")
	}
}

// rig is a listening server with one loop.
type rig struct {
	*Server
	tb        testing.TB
	addr      string
	clientTLS *tls.Config
	scripts   chan script
	peers     chan *peer
}

func newRig(tb testing.TB, secure bool, opts Options) *rig {
	r := &rig{tb: tb, scripts: make(chan script, 1), peers: make(chan *peer, 1)}
	opts.Loops, opts.Logger = 1, quiet
	if opts.Accept == nil {
		opts.Accept = r.accept
	}
	var serverTLS *tls.Config
	var err error
	if secure {
		files, cert := writeCert(tb, tb.TempDir(), "server")
		serverTLS, err = ReloadingTLSConfig(files, nil, quiet)
		require.NoError(tb, err)
		r.clientTLS = trusting(cert)
	}
	r.Server, err = New(opts)
	require.NoError(tb, err)
	tb.Cleanup(r.Close)
	addr, err := r.Listen("127.0.0.1:0", serverTLS)
	require.NoError(tb, err)
	r.addr = addr.String()
	return r
}

func (r *rig) accept(c *Conn) Handler {
	p := &peer{Conn: c, script: <-r.scripts, tb: r.tb, closed: make(chan error, 2), tasks: make(chan func(), 1)}
	if p.open != nil {
		p.open(c)
	}
	r.peers <- p
	return p
}

// dial opens a TCP connection and does no more.
func (r *rig) dial() net.Conn {
	conn, err := net.Dial("tcp", r.addr)
	require.NoError(r.tb, err)
	r.tb.Cleanup(func() { conn.Close() })
	require.NoError(r.tb, conn.SetDeadline(time.Now().Add(2*patience)))
	return conn
}

// connect returns both ends of a connection that is served by s.
func (r *rig) connect(s script) (net.Conn, *peer) {
	r.scripts <- s
	client := r.dial()
	if r.clientTLS != nil {
		secure := tls.Client(client, r.clientTLS)
		require.NoError(r.tb, secure.Handshake())
		client = secure
	}
	return client, await(r.tb, r.peers)
}

func plainAndTLS(t *testing.T, opts Options, test func(*testing.T, *rig)) {
	t.Run("plain", func(t *testing.T) { test(t, newRig(t, false, opts)) })
	t.Run("tls", func(t *testing.T) { test(t, newRig(t, true, opts)) })
}

// reset closes client abruptly.
func reset(tb testing.TB, client net.Conn) {
	if secure, ok := client.(*tls.Conn); ok {
		client = secure.NetConn()
	}
	require.NoError(tb, client.(*net.TCPConn).SetLinger(0))
	require.NoError(tb, client.Close())
}

// settle waits until count has stopped growing, and returns it.
func settle(count func() uint64) uint64 {
	for {
		before := count()
		time.Sleep(100 * time.Millisecond)
		if count() == before {
			return before
		}
	}
}

var noise = sync.OnceValue(func() []byte {
	b := make([]byte, 48<<20)
	rand.Read(b)
	return b
})

// pattern is n bytes, not to be changed, in which a loss or a swap shows.
func pattern(n int) []byte { return noise()[:n:n] }

// writeCert writes a self-signed certificate for loopback into dir.
func writeCert(tb testing.TB, dir, name string) (TLSFiles, *x509.Certificate) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(tb, err)
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: name},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().Add(time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(tb, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(tb, err)
	files := TLSFiles{Cert: filepath.Join(dir, "cert.pem"), Key: filepath.Join(dir, "key.pem")}
	require.NoError(tb, os.WriteFile(files.Cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
	require.NoError(tb, os.WriteFile(files.Key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
	cert, err := x509.ParseCertificate(der)
	require.NoError(tb, err)
	return files, cert
}

func trusting(certs ...*x509.Certificate) *tls.Config {
	roots := x509.NewCertPool()
	for _, cert := range certs {
		roots.AddCert(cert)
	}
	return &tls.Config{RootCAs: roots, ServerName: "127.0.0.1"}
}
