package mgmt

import (
	"slices"

	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/model/topology"
)

func (c *call) viewUser(u *topology.User) definitions.User { return definitions.FromUser(c.state, u) }

type whoAmI struct {
	Name       string           `json:"name"`
	Tags       definitions.Tags `json:"tags"`
	IsInternal bool             `json:"is_internal_user"`
}

func getWhoAmI(c *call) error { return c.show(whoAmI{c.user.Name, c.user.Tags, true}) }

func listUsers(c *call) error { return list(c, slices.Collect(c.state.Users()), c.viewUser) }

func listUsersWithoutPermissions(c *call) error {
	permitted := make(map[string]bool)
	for p := range c.state.Permissions() {
		permitted[p.User] = true
	}
	users := slices.DeleteFunc(slices.Collect(c.state.Users()), func(u *topology.User) bool { return permitted[u.Name] })
	return list(c, users, c.viewUser)
}

func getUser(c *call) error { return showFound(c, c.state.User(c.params["user"]), c.viewUser) }

// putUser leaves the password and the tags as they are unless the body has them.
func putUser(c *call) error {
	var body struct {
		Password     *string           `json:"password"`
		PasswordHash *string           `json:"password_hash"`
		Algorithm    string            `json:"hashing_algorithm"`
		Tags         *definitions.Tags `json:"tags"`
	}
	if err := c.read(&body, maxBody); err != nil {
		return err
	}
	var created bool
	err := c.Broker.Change(func(plan *topology.Plan) error {
		user := definitions.User{Name: c.params["user"]}
		old := plan.User(user.Name)
		created = old == nil
		if !created {
			user.Tags = old.Tags
		}
		if body.Tags != nil {
			user.Tags = *body.Tags
		}
		switch {
		case body.Password != nil && *body.Password != "" && body.PasswordHash != nil && *body.PasswordHash != "":
			return badRequest("both password and password_hash are provided")
		case body.Password != nil && (*body.Password != "" || body.PasswordHash == nil):
			user.Password = *body.Password
		case body.PasswordHash != nil:
			user.PasswordHash, user.HashingAlgorithm = *body.PasswordHash, body.Algorithm
		case !created:
			user.PasswordHash, user.HashingAlgorithm = old.PasswordHash, old.HashingAlgorithm
		case body.Tags == nil:
			return missingField("password, password_hash or tags")
		}
		record, err := user.Record(plan.State)
		if err != nil {
			return badRequest("%v", err)
		}
		return plan.Put(record)
	})
	return c.done(created, err)
}

func deleteUser(c *call) error { return c.remove(&topology.User{Name: c.params["user"]}) }

func deleteUsers(c *call) error {
	var body struct {
		Users []string `json:"users"`
	}
	if err := c.read(&body, maxBody); err != nil {
		return err
	}
	if body.Users == nil {
		return missingField("users")
	}
	return c.done(false, c.Broker.Change(func(plan *topology.Plan) error {
		for _, name := range body.Users {
			plan.Delete(&topology.User{Name: name})
		}
		return nil
	}))
}

// checkUser fails if the path names a user who does not exist.
func (c *call) checkUser() error {
	if user, named := c.params["user"]; !named || c.state.User(user) != nil {
		return nil
	}
	if c.r.Method == put {
		return badRequest("vhost_or_user_not_found")
	}
	return errNotFound
}
