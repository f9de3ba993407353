package netio

import (
	"crypto/tls"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const proxySignature = "\r\n\r\n\x00\r\nQUIT\n"

// prefixed sends a header in one segment with the first bytes that follow it.
type prefixed struct {
	net.Conn
	header string
}

func (p *prefixed) Write(b []byte) (int, error) {
	_, err := p.Conn.Write(append([]byte(p.header), b...))
	p.header = ""
	return len(b), err
}

func TestAProxyHeaderGivesTheAddresses(t *testing.T) {
	plainAndTLS(t, Options{ProxyProtocol: true}, func(t *testing.T, r *rig) {
		for header, want := range map[string]string{
			"PROXY TCP4 192.0.2.1 192.0.2.2 1000 5672\r\n":                                      "192.0.2.1:1000 192.0.2.2:5672",
			"PROXY TCP6 2001:db8::1 2001:db8::2 1000 5672\r\n":                                  "[2001:db8::1]:1000 [2001:db8::2]:5672",
			proxySignature + "\x21\x11\x00\x0c\xc0\x00\x02\x01\xc0\x00\x02\x02\x03\xe8\x16\x28": "192.0.2.1:1000 192.0.2.2:5672",
			"PROXY UNKNOWN\r\n":                 "",
			proxySignature + "\x20\x00\x00\x00": "",
		} {
			r.scripts <- script{data: echo}
			var client net.Conn = &prefixed{r.dial(), header}
			if r.clientTLS != nil {
				client = tls.Client(client, r.clientTLS)
			}
			_, err := client.Write([]byte("hello"))
			require.NoError(t, err)
			answer := make([]byte, 5)
			_, err = io.ReadFull(client, answer)
			require.NoError(t, err)
			require.Equal(t, "hello", string(answer))

			p := await(t, r.peers)
			if want == "" {
				want = client.LocalAddr().String() + " " + r.addr
			}
			require.Equal(t, want, p.RemoteAddr().String()+" "+p.LocalAddr().String())
			require.True(t, p.IsProxied())
			require.EqualValues(t, 5, p.BytesIn())
		}
	})
}

func TestAConnectionWithoutAProxyHeaderIsDropped(t *testing.T) {
	plainAndTLS(t, Options{ProxyProtocol: true, HandshakeTimeout: 50 * time.Millisecond}, func(t *testing.T, r *rig) {
		for _, opening := range []string{"", "AMQP\x00\x00\x09\x01", "PROXY TCP4 nowhere\r\n", proxySignature + "\x21\x11\x00\x0c\xc0"} {
			client := r.dial()
			_, err := client.Write([]byte(opening))
			require.NoError(t, err)
			_, err = client.Read(make([]byte, 1))
			require.ErrorIs(t, err, io.EOF, "%q", opening)
		}
		require.Empty(t, r.peers)
		require.Eventually(t, func() bool { return r.open.Load() == 0 }, patience, time.Millisecond)
	})
}
