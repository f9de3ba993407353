package ctl

import (
	"maps"
	"net/http"
	"strings"

	"github.com/spf13/pflag"
)

var vhostCommands = []command{
	{name: "add_vhost", usage: "VHOST", summary: "Create a virtual host", flags: metadataFlags, run: addVHost},
	{
		name: "update_vhost_metadata", usage: "VHOST", summary: "Change a virtual host's description, tags, default queue type or protection", run: updateVHost,
		flags: func(f *pflag.FlagSet) {
			metadataFlags(f)
			f.Bool(protectionFlag, false, "refuse to delete it, or with =false no longer")
		},
	},
	{name: "set_vhost_tags", usage: "VHOST [TAG...]", summary: "Replace a virtual host's tags", run: forVHost(func(c *call) error {
		c.banner(`Setting tags for virtual host "%s" to [%s] ...`, c.args[0], strings.Join(c.args[1:], ", "))
		return c.putVHost(c.args[0], row{"tags": mustJSON(c.args[1:])})
	})},
	{name: "enable_vhost_deletion_protection", usage: "VHOST", summary: "Refuse to delete a virtual host", run: forVHost(protectVHost)},
	{name: "disable_vhost_deletion_protection", usage: "VHOST", summary: "Allow it again", run: forVHost(exposeVHost)},
	{name: "enable_vhost_protection_from_deletion", usage: "VHOST", summary: "The same as enable_vhost_deletion_protection", run: forVHost(protectVHost)},
	{name: "disable_vhost_protection_from_deletion", usage: "VHOST", summary: "The same as disable_vhost_deletion_protection", run: forVHost(exposeVHost)},
	{name: "restart_vhost", summary: "Succeed if the virtual host exists, since it runs whenever the broker does", run: inVHost(func(c *call) error {
		c.succeed("Vhost '%s' is already running", c.vhost)
		return nil
	})},
	check("reconcile_vhosts", "Succeed, since every node runs every virtual host", "All virtual hosts are running", "health/checks/virtual-hosts"),
	{name: "delete_vhost", usage: "VHOST", summary: "Delete a virtual host and all that is in it", run: deleteVHost},
	listing{
		defaults: "name", others: "description tags default_queue_type protected_from_deletion tracing cluster_state metadata",
		source: brokerSource("vhosts", "Listing vhosts ..."),
	}.command("list_vhosts", "List virtual hosts"),
	{name: "set_vhost_limits", usage: "JSON", summary: "Replace a virtual host's limits: max-connections and max-queues", run: inVHostOr(statusData, func(c *call) error {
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

const protectionFlag = "protected-from-deletion"

func metadataFlags(f *pflag.FlagSet) {
	f.StringP("description", "d", "", "what it is for, as `TEXT`")
	f.String("tags", "", "a `LIST` with commas")
	f.String("default-queue-type", "", "`TYPE` of queues that name none: classic, quorum or stream")
}

// givenMetadata returns what the options ask to change.
func (c *call) givenMetadata() row {
	given := row{}
	for _, flag := range []string{"description", "tags", "default-queue-type"} {
		if c.flags.Changed(flag) {
			given[strings.ReplaceAll(flag, "-", "_")] = mustJSON(c.text(flag))
		}
	}
	return given
}

// putVHost sends back the description and tags that it does not change, since a PUT would clear them.
func (c *call) putVHost(name string, changes row) error {
	body := row{}
	current, err := get[row](c, path("vhosts", name)+"?columns=description,tags")
	if ignoreMissing(err) != nil {
		return err
	}
	maps.Copy(body, current)
	maps.Copy(body, changes)
	return badRequestAs(statusData, put(c, path("vhosts", name), body))
}

func addVHost(c *call) error {
	c.banner(`Adding vhost "%s" ...`, c.args[0])
	return c.putVHost(c.args[0], c.givenMetadata())
}

func updateVHost(c *call) error {
	if len(c.givenMetadata()) == 0 && !c.flags.Changed(protectionFlag) {
		return usagef("not enough arguments: give an option that says what to change")
	}
	c.banner(`Updating metadata of vhost "%s" ...`, c.args[0])
	if err := c.needVHostOr(statusData, c.args[0]); err != nil {
		return err
	}
	if err := c.putVHost(c.args[0], c.givenMetadata()); err != nil || !c.flags.Changed(protectionFlag) {
		return err
	}
	return c.setProtection(c.isSet(protectionFlag))
}

func protectVHost(c *call) error {
	c.banner(`Protecting virtual host "%s" from removal by updating its metadata...`, c.args[0])
	return c.setProtection(true)
}

func exposeVHost(c *call) error {
	c.banner(`Removing deletion protection from virtual host "%s" by updating its metadata...`, c.args[0])
	return c.setProtection(false)
}

func (c *call) setProtection(protected bool) error {
	target := path("vhosts", c.args[0], "deletion", "protection")
	if protected {
		return c.post(target)
	}
	return c.delete(target)
}

func deleteVHost(c *call) error {
	c.banner(`Deleting vhost "%s" ...`, c.args[0])
	err := c.delete(path("vhosts", c.args[0]))
	switch {
	case isMissing(err):
		return failf(statusData, "Virtual host '%s' does not exist", c.args[0])
	case hasStatus(err, http.StatusPreconditionFailed):
		return failf(statusData, "Cannot delete this virtual host: it is protected from deletion. disable_vhost_deletion_protection lifts that.")
	}
	return err
}
