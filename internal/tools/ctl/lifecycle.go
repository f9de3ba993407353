package ctl

import (
	"errors"
	"net/http"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/stowmq/stowmq/internal/vfs"
)

const pollInterval = 20 * time.Millisecond

// poll calls step until it is done or fails, or the command's time is up.
func (c *call) poll(step func() (done bool, err error)) error {
	for {
		if done, err := step(); done || err != nil {
			return err
		}
		select {
		case <-c.ctx.Done():
			return c.ctx.Err()
		case <-time.After(pollInterval):
		}
	}
}

// serves takes a broker that is absent, or that goes away in mid-answer, for one that is not up yet.
func (c *call) serves() (bool, error) {
	_, err := c.do(http.MethodGet, path("health", "checks", "is-in-service"), nil, nil)
	switch {
	case errors.Is(err, errDenied):
		return false, err
	case err == nil && c.node != "":
		return true, c.checkNode()
	}
	return err == nil, nil
}

func awaitStartup(c *call) error { return c.poll(c.serves) }

func waitForProcess(c *call) error {
	pid, _ := strconv.Atoi(c.text("pid")) // the flag holds a number
	c.banner("Waiting for the broker to start ...")
	return c.poll(func() (bool, error) {
		if pid > 0 && hasExited(pid) {
			return false, failf(statusUnavailable, "Process %d is not running", pid)
		}
		return c.serves()
	})
}

func hasExited(pid int) bool { return errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) || isZombie(pid) }

func shutdownFlags(f *pflag.FlagSet) {
	f.Bool("no-wait", false, "return as soon as the broker has been asked")
	f.Bool("idempotent", false, "succeed if no broker is running")
}

func shutDown(c *call) error {
	pid, dir, err := c.findProcess()
	if errors.Is(err, errNotRunning) && c.isSet("idempotent") {
		return nil
	}
	if err != nil {
		return err
	}
	c.banner("Shutting down the broker in %s ...", dir)
	if _, err := c.do(http.MethodPost, path("stowmq", "shutdown"), nil, nil); err != nil || c.isSet("no-wait") {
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
func (c *call) findProcess() (pid int, dir string, err error) {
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
