package ctl

import (
	"bytes"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// peerPID returns the process at the other end of a Unix socket, or 0 if it is
// in a container that this process cannot see into.
func peerPID(fd int) int {
	credentials, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return 0
	}
	return int(credentials.Pid)
}

// isZombie tells whether a process has ended, and only waits for its parent to notice.
func isZombie(pid int) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // what cannot be read is not known to be one
	return bytes.Contains(status, []byte("\nState:\tZ")) && bytes.Contains(status, []byte("\nThreads:\t1\n"))
}
