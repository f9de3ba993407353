package mgmt

import (
	"cmp"
	"slices"

	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/model/topology"
)

func (c *call) permissionKey() *topology.Permission {
	return &topology.Permission{VHost: c.params["vhost"], User: c.params["user"]}
}

func listPermissions(c *call) error {
	if err := c.checkUser(); err != nil {
		return err
	}
	permissions := slices.DeleteFunc(inScope(c, c.state.Permissions), func(p *topology.Permission) bool { return !c.selects("user", p.User) })
	return list(c, permissions, definitions.FromPermission)
}

func getPermission(c *call) error {
	return showFound(c, find(c, c.permissionKey()), definitions.FromPermission)
}

// patterns are a permission as a request gives it.
type patterns struct{ Configure, Write, Read *string }

func (p patterns) permission(vhost, user string) (*topology.Permission, error) {
	if p.Configure == nil || p.Write == nil || p.Read == nil {
		return nil, missingField("configure, write or read")
	}
	return &topology.Permission{VHost: vhost, User: user, Configure: *p.Configure, Write: *p.Write, Read: *p.Read}, nil
}

func putPermission(c *call) error {
	var body patterns
	if err := cmp.Or(c.checkUser(), c.read(&body, maxBody)); err != nil {
		return err
	}
	permission, err := body.permission(c.params["vhost"], c.params["user"])
	if err != nil {
		return err
	}
	return c.save(permission)
}

func deletePermission(c *call) error { return c.remove(c.permissionKey()) }

func (c *call) topicPermissions() []*topology.TopicPermission {
	return slices.DeleteFunc(inScope(c, c.state.TopicPermissions), func(p *topology.TopicPermission) bool {
		return !c.selects("user", p.User) || !c.selects("exchange", p.Exchange)
	})
}

func listTopicPermissions(c *call) error {
	if err := c.checkUser(); err != nil {
		return err
	}
	return list(c, c.topicPermissions(), definitions.FromTopicPermission)
}

func getTopicPermissions(c *call) error {
	permissions := c.topicPermissions()
	if len(permissions) == 0 {
		return errNotFound
	}
	return list(c, permissions, definitions.FromTopicPermission)
}

func putTopicPermission(c *call) error {
	var body struct{ Exchange, Write, Read *string }
	if err := cmp.Or(c.checkUser(), c.read(&body, maxBody)); err != nil {
		return err
	}
	if body.Exchange == nil || body.Write == nil || body.Read == nil {
		return missingField("exchange, write or read")
	}
	return c.save(&topology.TopicPermission{
		VHost: c.params["vhost"], User: c.params["user"], Exchange: *body.Exchange, Write: *body.Write, Read: *body.Read,
	})
}

// deleteTopicPermissions succeeds for an exchange that has none if the user has others, as in RabbitMQ.
func deleteTopicPermissions(c *call) error {
	var records []topology.Record
	hasOthers := false
	for p := range c.state.TopicPermissions(c.params["vhost"], c.params["user"]) {
		if c.selects("exchange", p.Exchange) {
			records = append(records, p)
		} else {
			hasOthers = true
		}
	}
	if len(records) == 0 && hasOthers {
		return c.done(false, nil)
	}
	return c.remove(records...)
}
