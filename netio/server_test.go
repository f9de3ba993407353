package netio

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestBadOptions(t *testing.T) {
	_, err := New(Options{})
	require.ErrorContains(t, err, "Accept")
	_, err = New(Options{Accept: func(*Conn) Handler { return nil }, MaxConns: -1})
	require.ErrorContains(t, err, "negative")
}

func TestAddressesAndSocketOptions(t *testing.T) {
	plainAndTLS(t, Options{}, func(t *testing.T, r *rig) {
		client, p := r.connect(script{})
		require.Equal(t, client.LocalAddr().String(), p.RemoteAddr().String())
		require.Equal(t, r.addr, p.LocalAddr().String())
		if r.clientTLS != nil {
			require.True(t, p.TLS().HandshakeComplete)
			return
		}
		require.Nil(t, p.TLS())
		for _, option := range [][2]int{{unix.IPPROTO_TCP, unix.TCP_NODELAY}, {unix.SOL_SOCKET, unix.SO_KEEPALIVE}} {
			value, err := unix.GetsockoptInt(p.fd, option[0], option[1])
			require.NoError(t, err)
			require.NotZero(t, value)
		}
	})
}

func TestConnectionsAreSpreadOverLoops(t *testing.T) {
	indexes := make(chan int, 1)
	s, err := New(Options{Loops: 3, Logger: quiet, Accept: func(c *Conn) Handler {
		indexes <- c.LoopIndex()
		return &peer{tb: t, closed: make(chan error, 1)}
	}})
	require.NoError(t, err)
	defer s.Close()
	addr, err := s.Listen("127.0.0.1:0", nil)
	require.NoError(t, err)
	clients := &rig{tb: t, addr: addr.String()}
	counts := make([]int, s.opts.Loops)
	for range 6 {
		clients.dial()
		counts[await(t, indexes)]++
	}
	require.Equal(t, []int{2, 2, 2}, counts)
}

func TestSuspendClosesThePortAndKeepsConnections(t *testing.T) {
	plainAndTLS(t, Options{}, func(t *testing.T, r *rig) {
		client, _ := r.connect(script{data: echo})
		r.Suspend()
		later, err := r.Listen("127.0.0.1:0", nil)
		require.NoError(t, err)
		for _, addr := range []string{r.addr, later.String()} {
			_, err = net.Dial("tcp", addr)
			require.ErrorIs(t, err, unix.ECONNREFUSED)
		}
		send(client, []byte("x"))
		_, err = io.ReadFull(client, make([]byte, 1))
		require.NoError(t, err)

		squatter, err := net.Listen("tcp", later.String())
		require.NoError(t, err)
		require.ErrorIs(t, r.Resume(), unix.EADDRINUSE)
		r.connect(script{})
		require.NoError(t, squatter.Close())
		require.NoError(t, r.Resume())
	})
}

func TestShutdown(t *testing.T) {
	plainAndTLS(t, Options{}, func(t *testing.T, r *rig) {
		_, err := r.Listen(r.addr, nil)
		require.ErrorIs(t, err, unix.EADDRINUSE)

		client, p := r.connect(script{data: echo})
		r.StopAccepting()
		_, err = r.Listen("127.0.0.1:0", nil)
		require.ErrorIs(t, err, net.ErrClosed)
		send(client, []byte("still here"))
		expect(t, client, []byte("still here"))

		r.Close()
		require.Len(t, p.closed, 1)
		require.NoError(t, <-p.closed)
		p.Wake()
		_, err = client.Read(make([]byte, 1))
		require.Equal(t, io.EOF, err)
	})
}

func TestMaxConns(t *testing.T) {
	plainAndTLS(t, Options{MaxConns: 1}, func(t *testing.T, r *rig) {
		first, _ := r.connect(script{})
		_, err := r.dial().Read(make([]byte, 1))
		require.Equal(t, io.EOF, err)

		first.Close()
		require.Eventually(t, func() bool { return r.open.Load() == 0 }, patience, time.Millisecond)
		r.connect(script{})
	})
}

func TestSilentClientsCannotHoldHandshakes(t *testing.T) {
	r := newRig(t, true, Options{MaxHandshakes: 1, HandshakeTimeout: 100 * time.Millisecond})
	start := time.Now()
	for _, silent := range []net.Conn{r.dial(), r.dial(), r.dial()} {
		_, err := silent.Read(make([]byte, 1))
		require.Equal(t, io.EOF, err)
	}
	require.GreaterOrEqual(t, time.Since(start), 300*time.Millisecond, "they should have been taken in turn")
}

func TestCloseAbandonsHandshakes(t *testing.T) {
	r := newRig(t, true, Options{MaxHandshakes: 1, HandshakeTimeout: time.Hour})
	r.dial()
	r.dial()
	require.Eventually(t, func() bool { return r.open.Load() == 2 }, patience, time.Millisecond)
	r.Close()
	require.Zero(t, r.open.Load())
}

const (
	starvedEnv   = "NETIO_TEST_STARVED_SERVER"
	starvedLimit = 40
)

// serveStarved is the child process of the test below. It echoes, with few
// descriptors, until its input ends.
func serveStarved(t *testing.T) {
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: starvedLimit, Max: starvedLimit}))
	plain, err := ConnectionRoom(10, false)
	require.NoError(t, err)
	secure, err := ConnectionRoom(10, true)
	require.NoError(t, err)
	require.Equal(t, []int{30, 10}, []int{plain, secure})

	r := newRig(t, false, Options{Accept: func(c *Conn) Handler {
		return &peer{Conn: c, script: script{data: echo}, tb: t, closed: make(chan error, 1)}
	}})
	fmt.Println(r.addr)
	_, err = io.Copy(io.Discard, os.Stdin)
	require.NoError(t, err)
}

func TestRunningOutOfDescriptorsHarmsNoClient(t *testing.T) {
	if os.Getenv(starvedEnv) != "" {
		serveStarved(t)
		return
	}
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), starvedEnv+"=1")
	stdin, err := child.StdinPipe()
	require.NoError(t, err)
	stdout, err := child.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, child.Start())
	defer func() {
		stdin.Close()
		require.NoError(t, child.Wait())
	}()
	lines := bufio.NewScanner(stdout)
	require.True(t, lines.Scan())
	r := &rig{tb: t, addr: lines.Text()}

	answers := func(client net.Conn) bool {
		send(client, chime)
		_, err := client.Read(make([]byte, 1))
		return err == nil
	}
	first := r.dial()
	require.True(t, answers(first))
	crowd := make([]net.Conn, 2*starvedLimit)
	for i := range crowd {
		crowd[i] = r.dial()
	}
	last := crowd[len(crowd)-1]
	require.NoError(t, last.SetReadDeadline(time.Now().Add(300*time.Millisecond)))
	require.False(t, answers(last))
	require.True(t, answers(first))

	for _, client := range crowd {
		client.Close()
	}
	for deadline := time.Now().Add(patience); !answers(r.dial()); {
		require.True(t, time.Now().Before(deadline), "the server never accepted again")
	}
}
