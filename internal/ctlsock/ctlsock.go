// Package ctlsock is the Unix socket in a data directory through which ctl
// reaches the broker. Whoever can connect to it is an operator, so at no moment
// can anyone but its owner do so. Any goroutine may call this package.
package ctlsock

import (
	"context"
	"net"
	"os"
	"path/filepath"
)

// maxAddress is the longest socket address that both Linux and macOS take.
const maxAddress = 103

// socket is one of a data directory's sockets.
type socket struct {
	name string
	// stagingDir is a private directory in which the socket gets its mode.
	stagingDir string
}

var (
	control = socket{"ctl.sock", "ctl.new"}
	standby = socket{"standby.sock", "standby.new"}
)

// Path returns where a data directory's socket is.
func Path(dataDir string) string { return control.path(dataDir) }

// Dial connects to the broker that serves a data directory.
func Dial(ctx context.Context, dataDir string) (net.Conn, error) { return control.dial(ctx, dataDir) }

// Listen creates the socket, replacing one that a dead broker has left. The
// caller holds the data directory's lock until it has closed the listener,
// which removes the socket.
func Listen(dataDir string) (net.Listener, error) { return control.listen(dataDir) }

// DialStandby connects to a process whose broker is booting or stopped. That has
// a socket of its own, so that an answer on the other means a broker that serves.
func DialStandby(ctx context.Context, dataDir string) (net.Conn, error) {
	return standby.dial(ctx, dataDir)
}

// ListenStandby is Listen for DialStandby.
func ListenStandby(dataDir string) (net.Listener, error) { return standby.listen(dataDir) }

func (s socket) path(dataDir string) string { return filepath.Join(dataDir, s.name) }

func (s socket) dial(ctx context.Context, dataDir string) (net.Conn, error) {
	return withAddress(s.path(dataDir), func(address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", address)
	})
}

func (s socket) listen(dataDir string) (net.Listener, error) {
	private := filepath.Join(dataDir, s.stagingDir)
	if err := os.RemoveAll(private); err != nil {
		return nil, err
	}
	if err := os.Mkdir(private, 0o700); err != nil {
		return nil, err
	}
	defer os.RemoveAll(private) //nolint:errcheck // The next start removes it too.

	staged := filepath.Join(private, s.name)
	l, err := withAddress(staged, func(address string) (*net.UnixListener, error) {
		return net.ListenUnix("unix", &net.UnixAddr{Name: address, Net: "unix"})
	})
	if err != nil {
		return nil, err
	}
	l.SetUnlinkOnClose(false)
	err = os.Chmod(staged, 0o600)
	if err == nil {
		err = os.Rename(staged, s.path(dataDir))
	}
	if err != nil {
		_ = l.Close() // the first error is the one that explains
		return nil, err
	}
	return &listener{l, s.path(dataDir)}, nil
}

type listener struct {
	*net.UnixListener
	path string
}

func (l *listener) Close() error {
	_ = os.Remove(l.path) // a socket that stays behind is harmless
	return l.UnixListener.Close()
}

// withAddress calls use with an address for the socket at path. A path that is
// too long to be one is reached through a short-lived link to its directory.
func withAddress[T any](path string, use func(address string) (T, error)) (none T, err error) {
	path, err = filepath.Abs(path)
	if err != nil {
		return none, err
	}
	if len(path) <= maxAddress {
		return use(path)
	}
	short, err := os.MkdirTemp("/tmp", "stowmq") // TMPDIR may be long itself
	if err != nil {
		return none, err
	}
	defer os.RemoveAll(short) //nolint:errcheck // It holds only the link.
	link := filepath.Join(short, "d")
	if err := os.Symlink(filepath.Dir(path), link); err != nil {
		return none, err
	}
	return use(filepath.Join(link, filepath.Base(path)))
}
