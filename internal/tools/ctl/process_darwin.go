package ctl

import "golang.org/x/sys/unix"

// peerPID returns the process at the other end of a Unix socket, or 0.
func peerPID(fd int) int {
	pid, err := unix.GetsockoptInt(fd, unix.SOL_LOCAL, unix.LOCAL_PEERPID)
	if err != nil {
		return 0
	}
	return pid
}

// isZombie tells whether a process has ended, and only waits for its parent to notice.
func isZombie(pid int) bool {
	const zombie = 5 // SZOMB in sys/proc.h
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	return err == nil && info.Proc.P_stat == zombie
}
