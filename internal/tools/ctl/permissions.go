package ctl

var permissionCommands = []command{
	{name: "set_permissions", usage: "USER CONFIGURE WRITE READ", summary: "Set a user's permissions in a virtual host", run: inVHost(forUser(setPermissions))},
	{name: "set_permissions_globally", usage: "USER CONFIGURE WRITE READ", summary: "Set a user's permissions in every virtual host", run: forUser(setPermissionsGlobally)},
	{name: "clear_permissions", usage: "USER", summary: "Shut a user out of a virtual host", run: inVHost(forUser(clearPermissions))},
	{name: "list_permissions", summary: "List the permissions in a virtual host", run: inVHostOr(statusData, func(c *call) error {
		c.banner(`Listing permissions for vhost "%s" ...`, c.vhost)
		return c.list(path("vhosts", c.vhost, "permissions"), "user configure write read")
	})},
	{name: "list_user_permissions", usage: "USER", summary: "List a user's permissions", run: forUser(func(c *call) error {
		c.banner(`Listing permissions for user "%s" ...`, c.args[0])
		return c.list(path("users", c.args[0], "permissions"), "vhost configure write read")
	})},
	{
		name: "set_topic_permissions", usage: "USER EXCHANGE WRITE READ", summary: "Limit a user's routing keys on a topic exchange",
		run: inVHost(forUser(setTopicPermissions)),
	},
	{
		name: "clear_topic_permissions", usage: "USER [EXCHANGE]", summary: "Lift those limits on one exchange, or on all",
		run: inVHost(forUser(clearTopicPermissions)),
	},
	{name: "list_topic_permissions", summary: "List the topic permissions in a virtual host", run: inVHostOr(statusData, func(c *call) error {
		c.banner(`Listing topic permissions for vhost "%s" ...`, c.vhost)
		return c.list(path("vhosts", c.vhost, "topic-permissions"), "user exchange write read")
	})},
	{name: "list_user_topic_permissions", usage: "USER", summary: "List a user's topic permissions", run: forUser(func(c *call) error {
		c.banner(`Listing topic permissions for user "%s" ...`, c.args[0])
		return c.list(path("users", c.args[0], "topic-permissions"), "vhost exchange write read")
	})},
}

func (c *call) putPermissions(vhost string) error {
	return put(c, path("permissions", vhost, c.args[0]), map[string]string{"configure": c.args[1], "write": c.args[2], "read": c.args[3]})
}

func setPermissions(c *call) error {
	c.banner(`Setting permissions for user "%s" in vhost "%s" ...`, c.args[0], c.vhost)
	return c.putPermissions(c.vhost)
}

func setPermissionsGlobally(c *call) error {
	c.banner(`Setting permissions for user "%s" in all virtual hosts ...`, c.args[0])
	vhosts, err := c.fetch(path("vhosts"), columnsOf("name"))
	for i := 0; i < len(vhosts) && err == nil; i++ {
		err = c.putPermissions(vhosts[i].text("name"))
	}
	return err
}

func clearPermissions(c *call) error {
	c.banner(`Clearing permissions for user "%s" in vhost "%s" ...`, c.args[0], c.vhost)
	return ignoreMissing(c.delete(path("permissions", c.vhost, c.args[0])))
}

func setTopicPermissions(c *call) error {
	c.banner(`Setting topic permissions on "%s" for user "%s" in vhost "%s" ...`, c.args[1], c.args[0], c.vhost)
	return put(c, path("topic-permissions", c.vhost, c.args[0]), map[string]string{"exchange": c.args[1], "write": c.args[2], "read": c.args[3]})
}

func clearTopicPermissions(c *call) error {
	c.banner(`Clearing topic permissions for user "%s" in vhost "%s" ...`, c.args[0], c.vhost)
	return ignoreMissing(c.delete(path(append([]string{"topic-permissions", c.vhost}, c.args...)...)))
}
