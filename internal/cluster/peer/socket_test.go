package peer

import (
	"bytes"
	"crypto/rand"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

type countedConn struct {
	net.Conn
	writes int
}

func (c *countedConn) Write(p []byte) (int, error) {
	c.writes++
	return c.Conn.Write(p)
}

func TestTheRecordsOfALargeWriteLeaveTogether(t *testing.T) {
	a, b := pair(t)
	received := make(chan []byte, 1)
	b.Handle("keep", func(c net.Conn, _ Identity) {
		all, _ := io.ReadAll(c) // it ends without TLS's farewell
		received <- all
	})
	c, err := a.dialMember(t.Context(), 2, "keep")
	require.NoError(t, err)
	s := c.transport.(*socket)
	counted := &countedConn{Conn: s.Conn}
	s.Conn = counted

	var sent []byte
	for size, writes := range map[int]int{1: 1, maxRecord: 1, maxRecord + 1: 1, gatherSize / 2: 1, gatherSize: 2, 4 * gatherSize: 5} {
		data := make([]byte, size)
		_, _ = rand.Read(data) // never fails
		counted.writes, sent = 0, append(sent, data...)
		_, err := c.Write(data)
		require.NoError(t, err)
		require.Equal(t, writes, counted.writes, "of %d bytes", size)
	}
	require.NoError(t, c.Close())
	require.True(t, bytes.Equal(sent, <-received))
	_, err = c.Write(make([]byte, 2*maxRecord))
	require.ErrorIs(t, err, net.ErrClosed)
}
