package faults

import (
	"io"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/faults/rawclient"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

// beginMessage returns a publish and its header, and sent bytes of its body.
func beginMessage(announced uint64, sent int) []byte {
	frames := amqp.AppendPublish(nil, rawclient.Channel, amqp.AppendRoute(nil, "", "orders"), false)
	frames = amqp.AppendContentHeader(frames, rawclient.Channel, announced, nil)
	return amqp.AppendBody(frames, rawclient.Channel, make([]byte, sent), amqp.MinFrameMax)
}

func TestLargestMessageSurvivesARestartAndALargerIsRefusedOnItsHeader(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.fill("orders", 1, 128*miB)
	for _, size := range []uint64{128*miB + 1, 1<<64 - 1} {
		_, err := r.dial().Exchange(beginMessage(size, 0))
		require.False(t, requireClosed(t, err, amqp.PreconditionFailed, "max size 134217728"))
	}
	require.NoError(t, r.Stop())
	start(t, in(r.Config.DataDir)).drain("orders", 1)
}

func TestMessageSizeLimitBelowAFrame(t *testing.T) {
	t.Parallel()
	r := start(t, on(memfs.New(1)), func(s *server.Server) { s.Config.MaxMessageSize = 100 })
	r.fill("orders", 1, 100)
	requireClosed(t, r.dial().Publish(load("orders", 1, 101)), amqp.PreconditionFailed, "max size 100")
	require.Equal(t, 1, depth(t, r.dial(), "orders"))
}

func TestTransactionSizeLimit(t *testing.T) {
	t.Parallel()
	r := start(t, on(memfs.New(1)), func(s *server.Server) {
		s.Config.MaxTransactionSize, s.Config.MaxUnfinishedBytes = 100*kiB, 150*kiB
	})
	transact := func(c *rawclient.Conn, count int) error {
		require.NoError(t, c.Publish(rawclient.Load{Keys: []string{"orders"}, Count: count, Size: 10 * kiB}))
		return c.Do(&amqp.TxCommit{})
	}
	// Neither a committed nor a refused transaction may keep its share of the budget.
	for round := 1; round <= 3; round++ {
		c := r.dial(durable("orders"), &amqp.TxSelect{})
		require.NoError(t, transact(c, 9))
		requireClosed(t, transact(c, 10), amqp.PreconditionFailed, "transaction is larger than configured max size 102400")
		require.Equal(t, 9*round, depth(t, r.dial(), "orders"))
	}
}

func TestUnfinishedBytesAreLimitedAcrossClients(t *testing.T) {
	t.Parallel()
	const size = miB
	r := start(t, on(memfs.New(1)), func(s *server.Server) { s.Config.MaxUnfinishedBytes = 3*size + size/2 })
	observer := r.dial(durable("orders"))
	// begin leaves a message one byte short. The reply on another channel shows that the broker has read it.
	begin := func() (*rawclient.Conn, error) {
		c := r.dial()
		_, err := c.Exchange(amqp.AppendMethod(beginMessage(size, size-1), rawclient.Channel+1, &amqp.ChannelOpen{}))
		return c, err
	}
	var holders []*rawclient.Conn
	for range 3 {
		c, err := begin()
		require.NoError(t, err)
		holders = append(holders, c)
	}
	_, err := begin()
	require.True(t, requireClosed(t, err, amqp.ResourceError, "limit of 3670016 bytes"))
	r.serves()

	// One message is finished and another abandoned. Both give their room back.
	require.NoError(t, holders[0].Write(amqp.AppendBody(nil, rawclient.Channel, []byte{0}, amqp.MinFrameMax)))
	await(t, "the message is queued", func() bool { return depth(t, observer, "orders") == 1 })
	holders[1].Close()
	for range 2 {
		await(t, "there is room", func() bool {
			_, err := begin()
			return err == nil
		})
	}
	require.Equal(t, 1, depth(t, observer, "orders"))
}

func TestChannelLimit(t *testing.T) {
	t.Parallel()
	r := start(t, on(memfs.New(1)))
	c := r.dial()
	openChannel := func(id int) error {
		_, err := c.Exchange(amqp.AppendMethod(nil, uint16(id), &amqp.ChannelOpen{}))
		return err
	}
	for id := rawclient.Channel + 1; id <= r.Config.ChannelMax; id++ {
		require.NoError(t, openChannel(id))
	}
	requireClosed(t, openChannel(r.Config.ChannelMax+1), amqp.NotAllowed, "channel_max (2047)")
	r.serves()
}

func TestConnectionLimit(t *testing.T) {
	t.Parallel()
	r := start(t, on(memfs.New(1)), func(s *server.Server) { s.Config.MaxConnections = 2 })
	first, second := r.dial(durable("orders")), r.dial()
	_, err := r.open()
	requireClosed(t, err, amqp.NotAllowed, "connection limit (2)")
	require.NoError(t, first.Publish(load("orders", 10, kiB)))

	second.Close()
	await(t, "its place is free", func() bool {
		c, err := r.open()
		if err == nil {
			c.Close()
		}
		return err == nil
	})
}

func TestHandshakeTimeLimit(t *testing.T) {
	t.Parallel()
	pki := newAuthority(t)
	r := start(t, on(memfs.New(1)), pki.serve, func(s *server.Server) { s.Config.HandshakeTimeout = 500 * time.Millisecond })
	for name, client := range map[string]struct{ addr, says, isTold string }{
		"silent":          {addr: r.Addr},
		"half a header":   {addr: r.Addr, says: "AMQ"},
		"never logs in":   {r.Addr, amqp.ProtocolHeader, "handshake took longer than the limit of 500ms"},
		"silent over TLS": {addr: r.Config.AMQPSAddrs[0]},
	} {
		socket, err := net.Dial("tcp", client.addr)
		require.NoError(t, err)
		defer socket.Close()
		require.NoError(t, socket.SetDeadline(time.Now().Add(amqptest.Patience)))
		_, err = io.WriteString(socket, client.says)
		require.NoError(t, err)
		defer func() { // once all have connected
			told, err := io.ReadAll(socket)
			require.NoError(t, err, name)
			require.Contains(t, string(told), client.isTold, name)
		}()
	}
}

func TestGuestLogsInFromLoopbackOnly(t *testing.T) {
	t.Parallel()
	disk := memfs.New(1)
	r := start(t, on(disk))
	require.NoError(t, r.Stop())
	log := r.log.logger()
	b, err := broker.Open(broker.Options{Store: store.Options{FS: disk, Dir: dataDir, Logger: log}, Logger: log, LoopbackUsers: r.Config.LoopbackUsers})
	require.NoError(t, err)
	defer b.Close()
	for addr, admitted := range map[string]bool{
		"127.0.0.1": true, "127.8.8.8": true, "::1": true, "::ffff:127.0.0.1": true,
		"192.0.2.1": false, "::ffff:192.0.2.1": false, "2001:db8::1": false, "0.0.0.0": false, "unknown": false,
	} {
		from, _ := netip.ParseAddr(addr)
		for _, proof := range []auth.Proof{auth.ByPassword, auth.ByCertificate} {
			_, err := b.Login(t.Context(), auth.Credentials{Name: "guest", Password: "guest", Proof: proof, Origin: auth.Origin{From: netip.AddrPortFrom(from, 1)}})
			require.Equal(t, admitted, err == nil, "proof %d from %s", proof, addr)
		}
	}
}
