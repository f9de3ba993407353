package netio

import (
	"errors"
	"math"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// tlsDescriptors is the cost of a TLS connection: its socket and a socket pair.
const tlsDescriptors = 3

// ConnectionRoom returns how many connections fit in the process's descriptor
// limit once reserve descriptors are set aside for everything else, which
// includes four for each loop. withTLS says whether they may use TLS, which
// takes three descriptors for each. The result is at least 1.
func ConnectionRoom(reserve int, withTLS bool) (int, error) {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return 0, os.NewSyscallError("getrlimit", err)
	}
	room := int(min(limit.Cur, math.MaxInt32)) - reserve
	if withTLS {
		room /= tlsDescriptors
	}
	return max(room, 1), nil
}

// socketPair returns two connected sockets.
func socketPair() (a, b *net.UnixConn, err error) {
	// macOS cannot create them close-on-exec, so keep forks out until they are.
	syscall.ForkLock.RLock()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err == nil {
		unix.CloseOnExec(fds[0])
		unix.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}

	a, errA := adoptSocket(fds[0])
	b, errB := adoptSocket(fds[1])
	if err := errors.Join(errA, errB); err != nil {
		for _, end := range []*net.UnixConn{a, b} {
			if end != nil {
				_ = end.Close()
			}
		}
		return nil, nil, err
	}
	return a, b, nil
}

// adoptSocket turns fd into a connection, and closes fd in any case.
func adoptSocket(fd int) (*net.UnixConn, error) {
	file := os.NewFile(uintptr(fd), "socketpair")
	conn, err := net.FileConn(file)
	_ = file.Close()
	if err != nil {
		return nil, err
	}
	return conn.(*net.UnixConn), nil
}
