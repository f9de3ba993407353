package eventlog

import (
	"os"
	"os/user"
	"strconv"

	"github.com/stowmq/stowmq/internal/model/event"
)

// CommandActor returns whoever runs this process, for a command that works on a stopped node.
func CommandActor() event.Actor { return ProcessActor(event.Command, os.Getuid(), os.Getpid()) }

// ProcessActor returns a process of this machine as an actor. An account without a name goes by its number.
func ProcessActor(way event.Way, uid, pid int) event.Actor {
	a := event.Actor{User: strconv.Itoa(uid), Way: way, From: "pid:" + strconv.Itoa(pid)}
	if account, err := user.LookupId(a.User); err == nil {
		a.User = account.Username
	}
	return a
}
