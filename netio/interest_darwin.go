package netio

import (
	"os"

	"golang.org/x/sys/unix"
)

// setReadInterest switches the reporting of fd's input on or off.
func setReadInterest(poller, fd int, on bool) error {
	flags := unix.EV_DISABLE
	if on {
		flags = unix.EV_ENABLE
	}
	var change [1]unix.Kevent_t
	unix.SetKevent(&change[0], fd, unix.EVFILT_READ, flags)
	_, err := unix.Kevent(poller, change[:], nil, nil)
	return os.NewSyscallError("kevent", err)
}
