package ctl

import (
	"errors"
	"net/http"
	"path/filepath"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/vfs"
)

func shutdownFlags(f *pflag.FlagSet) {
	f.Bool("wait", true, "wait until it has exited")
	f.Bool("no-wait", false, "return as soon as the broker has been asked")
	f.Bool("idempotent", false, "succeed if no broker is running")
}

func shutDown(c *call) error {
	err := c.reachNode()
	var p mgmtapi.NodePhase
	if err == nil {
		p, err = c.phase()
	}
	if (errors.Is(err, errNotRunning) || hasStatus(err, http.StatusBadGateway)) && c.isSet("idempotent") {
		return nil
	}
	if err != nil {
		return err
	}
	waits := c.isSet("wait") && !c.isSet("no-wait")
	if c.relayTo != "" {
		c.banner("Shutting down node %s ...", p.Node)
		if err := c.post(mgmtapi.ShutdownPath); err != nil || !waits {
			return err
		}
		return c.awaitSilence()
	}
	process := &c.client
	if p.Phase != mgmtapi.Running {
		process = c.standby()
	}
	pid, dir, err := process.findProcess()
	if err != nil {
		return err
	}
	c.banner("Shutting down the broker in %s ...", dir)
	if err := process.post(mgmtapi.ShutdownPath); err != nil || !waits {
		return err
	}
	err = c.poll(func() (bool, error) {
		if pid > 0 {
			return hasExited(pid), nil
		}
		return isUnlocked(dir)
	})
	if err == nil {
		c.banner("The broker has shut down")
	}
	return err
}

// findProcess asks the kernel, since the id that the broker knows itself by
// means another process outside its container. The id is 0 if it cannot be seen.
func (c *client) findProcess() (pid int, dir string, err error) {
	conn, dir, err := c.dial()
	if err != nil {
		return 0, "", err
	}
	defer conn.Close()
	if socket, ok := conn.(syscall.Conn); ok {
		var raw syscall.RawConn
		raw, err = socket.SyscallConn()
		if err == nil {
			err = raw.Control(func(fd uintptr) { pid = peerPID(int(fd)) })
		}
	}
	return pid, dir, err
}

// isUnlocked tells whether a broker has let go of its data, the last thing that it does.
func isUnlocked(dir string) (bool, error) {
	lock, err := vfs.OS.Lock(filepath.Join(dir, "lock"))
	if errors.Is(err, vfs.ErrLocked) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return true, lock.Close()
}
