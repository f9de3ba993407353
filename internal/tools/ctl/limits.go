package ctl

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/model/topology"
)

var limitNames = map[string][]string{
	"vhost-limits": {topology.MaxConnections, topology.MaxQueues},
	"user-limits":  {topology.MaxConnections, topology.MaxChannels},
}

// putLimits sets the limits in text, and returns them. It checks every name
// first, so that a misspelt one sets nothing.
func (c *call) putLimits(resource, owner, text string) (limits definitions.Limits, err error) {
	if err := json.Unmarshal([]byte(text), &limits); err != nil {
		return nil, usagef("%v", err)
	}
	names := slices.Sorted(maps.Keys(limits))
	for _, name := range names {
		if !slices.Contains(limitNames[resource], name) {
			return nil, usagef("unknown limit '%s': expected %s", name, strings.Join(limitNames[resource], " or "))
		}
	}
	for _, name := range names {
		if err := put(c, path(resource, owner, name), map[string]definitions.Int{"value": limits[name]}); err != nil {
			return nil, err
		}
	}
	return limits, nil
}

// clearLimits lifts the limits for which lift is true.
func (c *call) clearLimits(resource, owner string, lift func(name string) bool) error {
	for _, name := range limitNames[resource] {
		if !lift(name) {
			continue
		}
		if err := ignoreMissing(c.delete(path(resource, owner, name))); err != nil {
			return err
		}
	}
	return nil
}

func (c *call) replaceVHostLimits(text string) error {
	limits, err := c.putLimits("vhost-limits", c.vhost, text)
	if err != nil {
		return err
	}
	return c.clearLimits("vhost-limits", c.vhost, func(name string) bool {
		_, kept := limits[name]
		return !kept
	})
}

func clearUserLimits(c *call) error {
	user, which := c.args[0], c.args[1]
	if which != "all" && !slices.Contains(limitNames["user-limits"], which) {
		return usagef("the limit must be %s or all", strings.Join(limitNames["user-limits"], ", "))
	}
	c.banner(`Clearing "%s" limit for user "%s" ...`, which, user)
	return c.clearLimits("user-limits", user, func(name string) bool { return which == "all" || which == name })
}

func listVHostLimits(c *call) error {
	if c.isSet("global") {
		c.banner("Listing limits for all vhosts ...")
		return c.list(path("vhost-limits"), "vhost limits=value")
	}
	c.banner(`Listing limits for vhost "%s" ...`, c.vhost)
	if err := c.needVHostOr(statusData, c.vhost); err != nil {
		return err
	}
	return c.printLimits(path("vhost-limits", c.vhost), func() error { return c.printRecords(nil, nil) })
}

func listUserLimits(c *call) error {
	if c.isSet("global") {
		c.banner("Listing limits for all users ...")
		return c.list(path("user-limits"), "user limits=value")
	}
	c.banner(`Listing limits for user "%s" ...`, c.text("user"))
	if err := c.needUser(c.text("user")); err != nil {
		return err
	}
	return c.printLimits(path("user-limits", c.text("user")), func() error { return c.printLimitValues(row{}) })
}

// printLimits prints the limits of one vhost or user, or else calls none.
func (c *call) printLimits(target string, none func() error) error {
	rows, err := get[[]struct{ Value row }](c, target)
	switch {
	case err != nil:
		return err
	case len(rows) == 0:
		return none()
	}
	return c.printLimitValues(rows[0].Value)
}

// printLimitValues has the limits in its JSON twice: as members, and as the text that rabbitmqctl gives.
func (c *call) printLimitValues(limits row) error {
	text := string(mustJSON(limits))
	c.printValue(text, extend(limits, row{"message": mustJSON(text), "value": mustJSON(text)}))
	return nil
}
