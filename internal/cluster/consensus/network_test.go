package consensus_test

import (
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/cluster/consensus"
	"github.com/stowmq/stowmq/internal/cluster/peer"
	"github.com/stowmq/stowmq/internal/store"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

// jam stands for a slow network: a connection that has brought jamAfter bytes brings no more until it is cleared.
type jam struct {
	net.Listener
	cleared chan struct{}
	jammed  *atomic.Int64 // connections
	total   *atomic.Int64 // bytes
}

const jamAfter = 256 << 10

func (j jam) Accept() (net.Conn, error) {
	conn, err := j.Listener.Accept()
	return &jammedConn{Conn: conn, jam: j}, err
}

type jammedConn struct {
	net.Conn
	jam   jam
	read  int
	waits sync.Once
}

func (c *jammedConn) Read(b []byte) (int, error) {
	if c.read > jamAfter {
		c.waits.Do(func() {
			c.jam.jammed.Add(1)
			<-c.jam.cleared
		})
	}
	n, err := c.Conn.Read(b)
	c.read += n
	c.jam.total.Add(int64(n))
	return n, err
}

// sink is a machine with no state.
type sink struct{}

func (sink) Apply(*store.Batch, []byte) error            { return nil }
func (sink) Lead(uint64)                                 {}
func (sink) Size() int64                                 { return 1 << 30 }
func (sink) Snapshot() func(io.Writer) error             { return func(io.Writer) error { return nil } }
func (sink) Restore(io.Reader) (consensus.Staged, error) { return stagedHistory(nil), nil }

// startJammed returns three hosts on real sockets, and the way to clear their jams.
func startJammed(t *testing.T) (hosts []*consensus.Host, j jam, clearJams func()) {
	quiet := slog.New(slog.DiscardHandler)
	key, err := peer.DeriveKey([]byte("a secret for the tests"))
	require.NoError(t, err)
	j = jam{cleared: make(chan struct{}), jammed: new(atomic.Int64), total: new(atomic.Int64)}
	var members []peer.Member
	var networks []*peer.Node
	for _, id := range three {
		j.Listener, err = net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		st, err := store.Open(store.Options{FS: memfs.New(1), Dir: "/data", Logger: quiet})
		require.NoError(t, err)
		member := peer.Member{Number: id.Node(), Name: fmt.Sprint("n", id.Node()), Addr: j.Addr().String()}
		l := peer.New(peer.Config{Key: key, Cluster: "test", Name: member.Name, Number: member.Number, Logger: quiet, DownAfter: time.Minute})
		host := consensus.Connect(st, l, quiet)
		t.Cleanup(func() {
			host.Close()
			l.Close()
			assert.NoError(t, st.Close())
		})
		l.Serve(j)
		members, networks, hosts = append(members, member), append(networks, l), append(hosts, host)
	}
	for _, l := range networks {
		l.SetMembers(members)
	}
	require.Eventually(t, func() bool {
		return networks[0].Up(2) && networks[0].Up(3) && networks[1].Up(1) && networks[2].Up(1)
	}, time.Minute, time.Millisecond)
	clearJams = sync.OnceFunc(func() { close(j.cleared) })
	t.Cleanup(clearJams)
	return hosts, j, clearJams
}

// foundLedByFirst returns the first host's replica of a new group, once that leads.
func foundLedByFirst(t *testing.T, hosts []*consensus.Host, id consensus.GroupID, urgent bool) (leader *consensus.Group) {
	for i := len(hosts) - 1; i >= 0; i-- {
		var err error
		leader, err = hosts[i].Open(consensus.Config{Group: id, Replica: three[i], Machine: sink{}, Voters: three, Urgent: urgent})
		require.NoError(t, err)
		leader.Start()
	}
	require.NoError(t, propose(leader, 1))
	require.True(t, leader.Status().Leading)
	return leader
}

func propose(g *consensus.Group, size int) error {
	return wait(func(done func(error)) { g.Propose(make([]byte, size), done) })
}

func TestEntriesThatAreSlowToArriveStartNoElection(t *testing.T) {
	for name, test := range map[string]struct {
		size          int
		otherIsUrgent bool
	}{
		"a large entry holds up no other group": {size: 8 << 20},
		"ordinary ones hold up no urgent group": {size: 1 << 20, otherIsUrgent: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hosts, j, clearJams := startJammed(t)
			busy, other := foundLedByFirst(t, hosts, 1, false), foundLedByFirst(t, hosts, 2, test.otherIsUrgent)
			require.Eventually(t, func() bool { return busy.Status().Resting }, time.Minute, time.Millisecond)
			term, outcome := busy.Status().Term, make(chan error, 1)
			busy.ProposeIn(term, make([]byte, test.size), func(err error) { outcome <- err })
			require.Eventually(t, func() bool { return j.jammed.Load() == 2 }, time.Minute, time.Millisecond)

			// The longest election timeout is 30 ticks.
			for range 35 {
				require.NoError(t, propose(other, 1))
				time.Sleep(consensus.TickInterval)
			}
			require.Empty(t, outcome)
			clearJams()
			require.NoError(t, <-outcome)
			require.Equal(t, term, busy.Status().Term)
			require.Less(t, j.total.Load(), int64(3*test.size), "each follower needs the entry once")
		})
	}
}
