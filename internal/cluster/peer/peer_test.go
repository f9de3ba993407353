package peer

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/stowmq/stowmq/internal/cluster/peer/peertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = time.Minute

func keyOf(secret string) func() *Key {
	return sync.OnceValue(func() *Key {
		key, err := DeriveKey([]byte(secret))
		if err != nil {
			panic(err)
		}
		return key
	})
}

var rightKey, wrongKey = keyOf("the secret of this cluster"), keyOf("the secret of another one")

type testNode struct {
	*Node
	addr string

	mu  sync.Mutex
	log strings.Builder
}

func (n *testNode) Write(p []byte) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.log.Write(p)
}

func (n *testNode) logged(text string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return strings.Contains(n.log.String(), text)
}

func (n *testNode) member() Member { return Member{n.self.Number, n.self.Name, n.addr} }

func echo(c net.Conn, _ Identity) { _, _ = io.Copy(c, c) }

func start(t *testing.T, name string, number uint32, changes ...func(*Config)) *testNode {
	t.Helper()
	n := &testNode{}
	cfg := Config{
		Key: rightKey(), Cluster: "ours", Name: name, Number: number,
		PingInterval: 10 * time.Millisecond, DownAfter: patience, Logger: slog.New(slog.NewTextHandler(n, nil)),
	}
	for _, change := range changes {
		change(&cfg)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	n.Node, n.addr = New(cfg), listener.Addr().String()
	n.Handle("echo", echo)
	n.Serve(listener)
	t.Cleanup(n.Close)
	return n
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, patience, 2*time.Millisecond)
}

func pair(t *testing.T) (a, b *testNode) {
	t.Helper()
	a, b = start(t, "a", 1), start(t, "b", 2)
	a.SetMembers([]Member{a.member(), b.member()})
	b.SetMembers([]Member{a.member(), b.member()})
	eventually(t, func() bool { return a.Up(2) && b.Up(1) })
	return a, b
}

func TestShortSecretIsRefused(t *testing.T) {
	_, err := DeriveKey([]byte("short"))
	require.ErrorContains(t, err, "at least 16")
}

func TestFramesReachAPeerAndOneself(t *testing.T) {
	a, _ := pair(t)
	for _, node := range []uint32{1, 2} {
		c, err := a.Dial(t.Context(), node, "echo")
		require.NoError(t, err)
		require.NoError(t, WriteFrame(c, []byte("hello")))
		payload, err := ReadFrame(c, nil, 5)
		require.NoError(t, err)
		require.Equal(t, "hello", string(payload))
		require.NoError(t, WriteFrame(c, []byte("too long")))
		_, err = ReadFrame(c, nil, 5)
		require.ErrorIs(t, err, ErrFrameTooLarge)

		_, err = a.Dial(t.Context(), node, "missing")
		require.ErrorIs(t, err, ErrNoService)
	}
}

func TestBothSidesHearWhyTheyCannotConnect(t *testing.T) {
	for want, change := range map[error]func(*Config){
		ErrWrongSecret:  func(c *Config) { c.Key = wrongKey() },
		ErrWrongCluster: func(c *Config) { c.Cluster = "theirs" },
		ErrWrongNode:    func(c *Config) { c.Name = "c" },
		ErrNotMember:    func(*Config) {},
	} {
		t.Run(want.Error(), func(t *testing.T) {
			a, b := start(t, "a", 1), start(t, "b", 2, change)
			a.SetMembers([]Member{{2, "b", b.addr}})
			eventually(t, func() bool { return a.logged(want.Error()) && b.logged(want.Error()) })
			require.ErrorIs(t, a.Failure(2), want)
			require.False(t, a.Up(2))
		})
	}
}

func TestServerChecksTheKeyOfADiallerThatDoesNot(t *testing.T) {
	_, b := pair(t)
	careless := new(Key)
	careless.state.Store(&keyState{tls: wrongKey().config().Clone()})
	careless.config().VerifyConnection = nil
	stranger := start(t, "a", 1, func(c *Config) { c.Key = careless })
	_, err := stranger.DialAddr(t.Context(), b.addr, "echo")
	require.Error(t, err)
	eventually(t, func() bool { return b.logged(ErrWrongSecret.Error()) })
}

func TestGuestReachesOnlyGuestServices(t *testing.T) {
	a := start(t, "a", 1)
	a.HandleGuests("join", Calls(func(_ context.Context, from Identity, _ struct{}) (Identity, error) { return from, nil }))
	guest := start(t, "new", 0, func(c *Config) { c.Cluster = "" })
	seen, err := CallAddr[Identity](t.Context(), guest.Node, a.addr, "join", struct{}{})
	require.NoError(t, err)
	require.Equal(t, guest.Self(), seen)
	_, err = guest.DialAddr(t.Context(), a.addr, "echo")
	require.ErrorIs(t, err, ErrNotMember)
}

func TestCalls(t *testing.T) {
	a, b := pair(t)
	var connections atomic.Int32
	began, abandoned := make(chan struct{}), make(chan struct{})
	double := Calls(func(ctx context.Context, _ Identity, n int) (int, error) {
		switch n {
		case 0:
			return 0, errors.New("nothing to double")
		case -1:
			close(began)
			<-ctx.Done()
			close(abandoned)
		}
		return 2 * n, nil
	})
	b.Handle("double", func(c net.Conn, p Identity) {
		connections.Add(1)
		double(c, p)
	})

	got, err := Call[int](t.Context(), a.Node, 2, "double", 21)
	require.NoError(t, err)
	require.Equal(t, 42, got)
	_, err = Call[int](t.Context(), a.Node, 2, "double", 0)
	require.Equal(t, &CallError{"nothing to double"}, err)
	_, err = Call[int](t.Context(), a.Node, 2, "double", "text")
	require.ErrorContains(t, err, "malformed request")
	require.EqualValues(t, 1, connections.Load())

	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		<-began
		cancel()
	}()
	_, err = Call[int](ctx, a.Node, 2, "double", -1)
	require.ErrorIs(t, err, context.Canceled)
	<-abandoned
}

func TestPartitionClosesConnectionsAndHeals(t *testing.T) {
	a, b := start(t, "a", 1, func(c *Config) { c.DownAfter = 500 * time.Millisecond }), start(t, "b", 2)
	relay := peertest.NewRelay(t, b.addr)
	b.SetMembers([]Member{a.member()})
	a.SetMembers([]Member{{2, "b", relay.Addr()}})
	eventually(t, func() bool { return a.Up(2) })
	c, err := a.Dial(t.Context(), 2, "echo")
	require.NoError(t, err)

	relay.Silence()
	_, err = a.Dial(t.Context(), 2, "echo")
	require.Error(t, err)
	_, err = c.Read(make([]byte, 1))
	require.ErrorIs(t, err, net.ErrClosed)
	eventually(t, func() bool { return !a.Up(2) })
	relay.Heal()
	eventually(t, func() bool { return a.Up(2) })
}

func TestWatchersSeeARestartButNotABrokenConnection(t *testing.T) {
	a, b, reborn := start(t, "a", 1), start(t, "b", 2), start(t, "b", 2)
	relay := peertest.NewRelay(t, b.addr)
	changes := make(chan bool, 16)
	a.Watch(func(_ uint32, up bool) { changes <- up })
	b.SetMembers([]Member{a.member()})
	reborn.SetMembers([]Member{a.member()})
	a.SetMembers([]Member{{2, "b", relay.Addr()}})
	require.True(t, <-changes)

	pings := make(chan struct{}, 1)
	b.Handle(pingService, func(c net.Conn, p Identity) {
		_, _ = io.CopyN(c, c, 1)
		pings <- struct{}{}
		answerPings(c, p)
	})
	relay.Cut()
	<-pings
	require.Empty(t, changes)

	a.SetMembers([]Member{reborn.member()})
	b.Close()
	require.False(t, <-changes)
	require.True(t, <-changes)
	peer, _ := a.Peer(2)
	require.Equal(t, reborn.Self(), peer)

	a.SetMembers(nil)
	require.False(t, <-changes)
	_, err := a.Dial(t.Context(), 2, "echo")
	require.ErrorIs(t, err, ErrNotMember)
}

func FuzzReadFrame(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x02hi\x00\x00\x00\x00\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var again bytes.Buffer
		for r := bytes.NewReader(data); ; {
			payload, err := ReadFrame(r, nil, 1<<10)
			if err != nil {
				require.True(t, bytes.HasPrefix(data, again.Bytes()))
				require.Equal(t, again.Len() == len(data), errors.Is(err, io.EOF))
				return
			}
			require.NoError(t, WriteFrame(&again, payload))
		}
	})
}
