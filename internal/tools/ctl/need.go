package ctl

import "net/http"

// This file checks that the vhost or the user that a command names exists.

// needVHost and needUser come before a call whose 404 would not say what is missing.
func (c *call) needVHost(name string) error { return c.needVHostOr(statusUnavailable, name) }

// needVHostOr is needVHost with the exit status, which in rabbitmqctl varies by command.
func (c *call) needVHostOr(status int, name string) error {
	_, err := c.do(http.MethodGet, path("vhost-limits", name), nil, nil)
	if isMissing(err) {
		return failf(status, "Virtual host %s does not exist", name)
	}
	return err
}

func (c *call) needUser(name string) error {
	_, err := c.findUser(name)
	return err
}

// inVHost makes a command fail plainly if the vhost of -p does not exist.
func inVHost(run func(*call) error) func(*call) error { return inVHostOr(statusUnavailable, run) }

func inVHostOr(status int, run func(*call) error) func(*call) error {
	return func(c *call) error {
		if err := c.needVHostOr(status, c.vhost); err != nil {
			return err
		}
		return run(c)
	}
}

// forUser makes a command fail plainly if its first argument names no user.
func forUser(run func(*call) error) func(*call) error {
	return func(c *call) error {
		if err := c.needUser(c.args[0]); err != nil {
			return err
		}
		return run(c)
	}
}

// forVHost makes a command fail plainly if its first argument names no vhost.
func forVHost(run func(*call) error) func(*call) error {
	return func(c *call) error {
		if err := c.needVHostOr(statusData, c.args[0]); err != nil {
			return err
		}
		return run(c)
	}
}
