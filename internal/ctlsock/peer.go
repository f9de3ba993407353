package ctlsock

import (
	"fmt"
	"net"
)

// peerFormat is the remote address of a connection whose process is known.
const peerFormat = "uid %d pid %d"

// Peer returns the account and the process behind a connection's remote address, as the
// kernel has told them. It returns false for an address that is not of this package's sockets.
func Peer(remoteAddr string) (uid, pid int, ok bool) {
	_, err := fmt.Sscanf(remoteAddr, peerFormat, &uid, &pid)
	return uid, pid, err == nil
}

func (l *listener) Accept() (net.Conn, error) {
	conn, err := l.AcceptUnix()
	if err != nil {
		return nil, err
	}
	known := &peerConn{conn, conn.RemoteAddr()}
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // the peer stays unknown
			if uid, pid, err := peerOf(int(fd)); err == nil {
				known.peer = &net.UnixAddr{Net: "unix", Name: fmt.Sprintf(peerFormat, uid, pid)}
			}
		})
	}
	return known, nil
}

type peerConn struct {
	*net.UnixConn
	peer net.Addr
}

func (c *peerConn) RemoteAddr() net.Addr { return c.peer }
