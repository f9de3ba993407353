package netio

import (
	"os"

	"github.com/panjf2000/gnet/v2/pkg/netpoll"
	"golang.org/x/sys/unix"
)

// setReadInterest switches the reporting of fd's input on or off. It never asks
// for EPOLLRDHUP, on which gnet would close over unread input.
func setReadInterest(poller, fd int, on bool) error {
	change := unix.EpollEvent{Fd: int32(fd)}
	if on {
		change.Events = netpoll.ReadEvents
	}
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(poller, unix.EPOLL_CTL_MOD, fd, &change))
}
