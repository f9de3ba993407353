package mgmt

import (
	"slices"

	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/model/topology"
)

func (c *call) viewUser(u *topology.User) definitions.User { return definitions.FromUser(c.state, u) }

type whoAmI struct {
	Name       string           `json:"name"`
	Tags       definitions.Tags `json:"tags"`
	IsInternal bool             `json:"is_internal_user"`
}

func getWhoAmI(c *call) error {
	return c.show(whoAmI{c.user.Name, c.user.Tags, c.user.Authn == auth.Internal})
}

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

// userChange is the body of a PUT.
type userChange struct {
	Password     *string           `json:"password"`
	PasswordHash *string           `json:"password_hash"`
	Algorithm    string            `json:"hashing_algorithm"`
	Tags         *definitions.Tags `json:"tags"`
	// Administrator is what RabbitMQ had before tags.
	Administrator *definitions.Bool `json:"administrator"`
	// Limits are added to those that the user has.
	Limits definitions.Limits `json:"limits"`
	// Permissions are by vhost, and only a new user gets them.
	Permissions map[string]patterns `json:"permissions"`
}

// applyTo keeps the password and the tags that the change leaves out. RabbitMQ would take
// the password away, but scripts written for the first release rely on its staying.
func (change *userChange) applyTo(name string, old *topology.User) (definitions.User, error) {
	user := definitions.User{Name: name}
	switch {
	case change.Tags != nil:
		user.Tags = *change.Tags
	case change.Administrator != nil && bool(*change.Administrator):
		user.Tags = definitions.Tags{string(administrator)}
	case change.Administrator != nil:
	case old != nil:
		user.Tags = old.Tags
	case change.Password == nil && change.PasswordHash == nil:
		return user, missingField("password, password_hash or tags")
	}
	switch password, hash := change.Password, change.PasswordHash; {
	case password != nil && *password != "" && hash != nil && *hash != "":
		return user, badRequest("both password and password_hash are provided")
	case password != nil && *password != "":
		user.Password = *password
	case hash != nil:
		user.PasswordHash, user.HashingAlgorithm = *hash, change.Algorithm
	case password == nil && old != nil:
		user.PasswordHash, user.HashingAlgorithm = old.PasswordHash, old.HashingAlgorithm
	}
	return user, nil
}

func putUser(c *call) error {
	var change userChange
	if err := c.read(&change, maxBody); err != nil {
		return err
	}
	name, created := c.params["user"], false
	err := c.change(func(plan *topology.Plan) error {
		old := plan.User(name)
		created = old == nil
		user, err := change.applyTo(name, old)
		if err != nil {
			return err
		}
		record, err := user.Record(plan.State)
		if err != nil {
			return badRequest("%v", err)
		}
		records := append([]topology.Record{record}, change.Limits.ForUser(name)...)
		if created {
			for vhost, given := range change.Permissions {
				permission, err := given.permission(vhost, name)
				if err != nil {
					return err
				}
				records = append(records, permission)
			}
		}
		return putAll(plan, records)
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
	return c.done(false, c.change(func(plan *topology.Plan) error {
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
