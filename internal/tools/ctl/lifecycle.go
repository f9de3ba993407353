package ctl

import (
	"errors"
	"net/http"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/stowmq/stowmq/internal/mgmtapi"
)

const (
	// The slow interval is for questions that the broker puts to every node.
	pollInterval, slowPollInterval = 20 * time.Millisecond, 250 * time.Millisecond
	// bootTimeout is for the commands that wait for a broker to open or close its data.
	bootTimeout = 5 * time.Minute
)

var lifecycleCommands = []command{
	{name: "await_startup", summary: "Wait until the broker serves", timeout: bootTimeout, offline: true, run: awaitStartup},
	{
		name: "wait", usage: "[PID_FILE]", summary: "Wait until the broker serves.\n\nThe broker writes no pid file, so none is read",
		timeout: 10 * time.Second, offline: true, run: waitForProcess,
		flags: func(f *pflag.FlagSet) { f.Uint32P("pid", "P", 0, "fail as soon as process `N` is gone") },
	},
	{name: "is_booting", summary: "Say whether the broker is opening its data or waiting for its cluster", run: sayIfBooting},
	{name: "is_running", summary: "Say whether the broker runs. Only check_running fails if it is stopped", run: sayIfRunning},
	{name: "stop_app", summary: "Close the clients, the ports and the data, and leave the process waiting for start_app", timeout: bootTimeout, run: stopApp},
	{name: "start_app", summary: "Undo stop_app, and wait until the broker runs", timeout: bootTimeout, run: startApp},
	{name: "shutdown", summary: "Stop the broker, and wait until it has exited", timeout: bootTimeout, offline: true, flags: shutdownFlags, run: shutDown},
	{name: "stop", usage: "[PID_FILE]", summary: "The same as shutdown", timeout: bootTimeout, offline: true, flags: shutdownFlags, run: shutDown},
	{name: "suspend_listeners", summary: "Close the AMQP ports. Clients that are connected stay", run: onNode(
		"Will suspend client connection listeners on node %s. The node will no longer accept client connections!", "listeners", "suspend")},
	{name: "resume_listeners", summary: "Undo suspend_listeners", run: onNode(
		"Will resume client connection listeners on node %s. The node will now accept client connections", "listeners", "resume")},
}

// onNode returns a command that prints a banner with the node's name and posts to an operator's route.
func onNode(banner string, route ...string) func(*call) error {
	return func(c *call) error {
		if err := c.nodeBanner(banner); err != nil {
			return err
		}
		return c.post(path(append([]string{"stowmq"}, route...)...))
	}
}

// poll calls step until it is done or fails, or the command's time is up.
func (c *call) poll(step func() (done bool, err error)) error { return c.pollEvery(pollInterval, step) }

func (c *call) pollSlowly(step func() (done bool, err error)) error {
	return c.pollEvery(slowPollInterval, step)
}

func (c *call) pollEvery(interval time.Duration, step func() (done bool, err error)) error {
	for {
		if done, err := step(); done || err != nil {
			return err
		}
		select {
		case <-c.ctx.Done():
			return c.ctx.Err()
		case <-time.After(interval):
		}
	}
}

// serves takes a broker that is absent, or that goes away in mid-answer, for one that is not up yet.
func (c *call) serves() (bool, error) {
	err := c.reachNode()
	if _, isWrongNode := errors.AsType[*failure](err); isWrongNode || errors.Is(err, errDenied) {
		return false, err
	}
	if err == nil {
		_, err = c.do(http.MethodGet, path("health", "checks", "is-in-service"), nil, nil)
	}
	switch {
	case errors.Is(err, errDenied):
		return false, err
	case hasStatus(err, http.StatusServiceUnavailable):
		// A node stays drained through a restart, and is revived only after this wait.
		s, _ := c.status() // if it fails, the next turn asks again
		return s.Drained, nil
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

func sayIfBooting(c *call) error {
	p, err := c.phase()
	if err != nil {
		return err
	}
	c.banner("Asking node %s for its boot status ...", p.Node)
	if p.Phase == mgmtapi.Booting {
		c.answer(true, "The broker on node "+p.Node+" is booting")
	} else {
		c.answer(false, "The broker on node "+p.Node+" is fully booted (check with is_running), stopped or has not started booting yet")
	}
	return nil
}

// sayIfRunning fails during a boot, when a probe that calls it must not send clients here.
func sayIfRunning(c *call) error {
	if p, err := c.phase(); err == nil && p.Phase == mgmtapi.Stopped {
		c.answer(false, "The broker on node "+p.Node+" is not running or has not fully booted yet (check with is_booting)")
		return nil
	}
	_, err := get[row](c, path("healthchecks", "node"))
	if err == nil {
		c.answer(true, isRunning)
	}
	return err
}

func (c *call) answer(yes bool, text string) { c.succeedWith(row{"result": mustJSON(yes)}, "%s", text) }

func stopApp(c *call) error {
	p, err := c.phase()
	if err != nil {
		return err
	}
	c.banner("Stopping the broker on node %s ...", p.Node)
	if p.Phase == mgmtapi.Stopped {
		return nil
	}
	if err := c.post(path("stowmq", "stop")); err != nil {
		return err
	}
	if c.relayTo != "" {
		c.warn("a stopped node cannot be reached through another, so start_app must be run on its host")
		return c.awaitSilence()
	}
	return c.poll(func() (bool, error) {
		p, err := c.phase() // there is none between the broker and the standby
		return err == nil && p.Phase == mgmtapi.Stopped, nil
	})
}

func startApp(c *call) error {
	p, err := c.phase()
	if err != nil {
		return err
	}
	c.banner("Starting node %s ...", p.Node)
	if p.Phase == mgmtapi.Stopped {
		if err := c.standby().post(mgmtapi.StartPath); err != nil {
			return err
		}
	}
	return c.poll(func() (bool, error) {
		p, err := c.phase()
		if errors.Is(err, errNotRunning) {
			return false, failf(statusUnavailable, "The broker could not start, and its process has ended. Its log says why.")
		}
		return err == nil && p.Phase == mgmtapi.Running, nil // the standby may close in mid-answer
	})
}

// awaitSilence waits until the node that requests are relayed to has closed its
// connections to the cluster, which is the last thing that can be seen of it from here.
func (c *call) awaitSilence() error {
	local := *c
	local.relayTo = ""
	return c.pollSlowly(func() (bool, error) {
		n, err := get[mgmtapi.Node](&local, path("nodes", c.relayTo))
		return !n.Running, err
	})
}
