package ctl

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/model/topology"
)

var vhostCommands = []command{
	{name: "add_vhost", usage: "VHOST", summary: "Create a virtual host", flags: metadataFlags, run: addVHost},
	{name: "update_vhost_metadata", usage: "VHOST", summary: "Change a virtual host's description, tags or default queue type", flags: metadataFlags, run: updateVHost},
	{name: "delete_vhost", usage: "VHOST", summary: "Delete a virtual host and all that is in it", run: deleteVHost},
	listing{
		defaults: "name", others: "description tags default_queue_type tracing",
		source: brokerSource("vhosts", "Listing vhosts ..."),
	}.command("list_vhosts", "List virtual hosts"),
	{name: "set_vhost_limits", usage: "JSON", summary: "Replace a virtual host's limits: max-connections and max-queues", run: inVHost(func(c *call) error {
		c.banner(`Setting vhost limits to "%s" for vhost "%s" ...`, c.args[0], c.vhost)
		return c.replaceVHostLimits(c.args[0])
	})},
	{name: "clear_vhost_limits", summary: "Lift a virtual host's limits", run: inVHost(func(c *call) error {
		c.banner(`Clearing vhost "%s" limits ...`, c.vhost)
		return c.replaceVHostLimits("{}")
	})},
	{
		name: "list_vhost_limits", summary: "Show a virtual host's limits", run: listVHostLimits,
		flags: func(f *pflag.FlagSet) { f.Bool("global", false, "of all virtual hosts") },
	},
	{name: "set_user_limits", usage: "USER JSON", summary: "Set a user's limits: max-connections and max-channels", run: forUser(func(c *call) error {
		c.banner(`Setting user limits to "%s" for user "%s" ...`, c.args[1], c.args[0])
		_, err := c.putLimits("user-limits", c.args[0], c.args[1])
		return err
	})},
	{name: "clear_user_limits", usage: "USER LIMIT", summary: "Lift one of a user's limits, or all", run: forUser(clearUserLimits)},
	{
		name: "list_user_limits", summary: "Show a user's limits", run: listUserLimits,
		flags: func(f *pflag.FlagSet) {
			f.String("user", "guest", "the user's `NAME`")
			f.Bool("global", false, "of all users")
		},
	},
}

func metadataFlags(f *pflag.FlagSet) {
	f.StringP("description", "d", "", "what it is for, as `TEXT`")
	f.String("tags", "", "a `LIST` with commas")
	f.String("default-queue-type", "", "`TYPE` of queues that name none: classic or quorum")
}

// putVHost sends only what was given, so that the rest stays.
func (c *call) putVHost() error {
	body := map[string]string{}
	for _, flag := range []string{"description", "tags", "default-queue-type"} {
		if c.flags.Changed(flag) {
			body[strings.ReplaceAll(flag, "-", "_")] = c.text(flag)
		}
	}
	return put(c, path("vhosts", c.args[0]), body)
}

func addVHost(c *call) error {
	c.banner(`Adding vhost "%s" ...`, c.args[0])
	return c.putVHost()
}

func updateVHost(c *call) error {
	c.banner(`Updating metadata of vhost "%s" ...`, c.args[0])
	if err := c.needVHost(c.args[0]); err != nil {
		return err
	}
	return c.putVHost()
}

func deleteVHost(c *call) error {
	c.banner(`Deleting vhost "%s" ...`, c.args[0])
	err := c.delete(path("vhosts", c.args[0]))
	if isMissing(err) {
		return failf(statusData, "Virtual host '%s' does not exist", c.args[0])
	}
	return err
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

var limitNames = map[string][]string{
	"vhost-limits": {topology.MaxConnections, topology.MaxQueues},
	"user-limits":  {topology.MaxConnections, topology.MaxChannels},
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
	if err := c.needVHost(c.vhost); err != nil {
		return err
	}
	return c.printLimits(path("vhost-limits", c.vhost))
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
	return c.printLimits(path("user-limits", c.text("user")))
}

func (c *call) printLimits(target string) error {
	rows, err := get[[]row](c, target)
	for _, r := range rows {
		c.printJSON(r.field("value"))
	}
	return err
}
