package ctl

import (
	"bufio"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/model/definitions"
)

var userCommands = []command{
	{
		name: "add_user", usage: "USER [PASSWORD]", summary: "Create a user; a password that is left out is read from standard input", run: addUser,
		flags: func(f *pflag.FlagSet) {
			f.Bool("pre-hashed-password", false, "the password is a hash from hash_password")
		},
	},
	{name: "delete_user", usage: "USER", summary: "Delete a user and close their connections", run: deleteUser},
	{name: "change_password", usage: "USER [PASSWORD]", summary: "Change a user's password", run: changePassword},
	{name: "clear_password", usage: "USER", summary: "Stop a user from logging in with a password", run: clearPassword},
	{name: "authenticate_user", usage: "USER [PASSWORD]", summary: "Check a password", run: authenticateUser},
	{name: "hash_password", usage: "[PASSWORD]", summary: "Print a password's hash for a definitions file", run: hashPassword, offline: true},
	{name: "set_user_tags", usage: "USER [TAG...]", summary: "Replace a user's tags", run: setUserTags},
	{name: "list_users", summary: "List users and their tags", run: func(c *call) error {
		c.banner("Listing users ...")
		return c.list(path("users"), "user=name tags")
	}},
}

// findUser goes through the list, since some names have another meaning in a user's path.
func (c *call) findUser(name string) (definitions.User, error) {
	users, err := get[[]definitions.User](c, path("users"))
	if err != nil {
		return definitions.User{}, err
	}
	if i := slices.IndexFunc(users, func(u definitions.User) bool { return u.Name == name }); i >= 0 {
		return users[i], nil
	}
	return definitions.User{}, failf(statusNoUser, "User %s does not exist", name)
}

func (c *call) editUser(edit func(*definitions.User)) error {
	u, err := c.findUser(c.args[0])
	if err != nil {
		return err
	}
	edit(&u)
	return put(c, path("users", u.Name), u)
}

// password returns the argument at index, or else a line of standard input.
func (c *call) password(index int) (password string, err error) {
	if index < len(c.args) {
		password = c.args[index]
	} else if file, ok := c.in.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		printf(c.errOut, "Password: ")
		var typed []byte
		typed, err = term.ReadPassword(int(file.Fd()))
		printf(c.errOut, "\n")
		password = string(typed)
	} else {
		lines := bufio.NewScanner(c.in)
		lines.Scan()
		password, err = lines.Text(), lines.Err()
	}
	if err == nil && password == "" {
		err = failf(statusData, "Password is not provided via argument or stdin")
	}
	return password, err
}

func addUser(c *call) error {
	c.banner(`Adding user "%s" ...`, c.args[0])
	u := definitions.User{Name: c.args[0]}
	// An empty argument is how scripts make a user who logs in by certificate. In RabbitMQ too, it is no password to log in with.
	if len(c.args) == 1 || c.args[1] != "" {
		password, err := c.password(1)
		if err != nil {
			return err
		}
		u.PasswordHash = password
		if !c.isSet("pre-hashed-password") {
			u.PasswordHash, u.HashingAlgorithm = auth.HashPassword(password), auth.SHA256
		}
	}
	if err := c.needUser(u.Name); err == nil {
		return failf(statusSoftware, `User "%s" already exists`, u.Name)
	} else if statusOf(err) != statusNoUser {
		return err
	}
	if err := put(c, path("users", u.Name), u); err != nil {
		return err
	}
	done := "Done. The user has no permissions yet: see '" + c.tool + " help set_permissions'."
	if c.formatter == formatJSON {
		c.succeedWith(row{"status": mustJSON("ok")}, "%s", done)
	}
	c.banner("%s", done)
	return nil
}

func deleteUser(c *call) error {
	c.banner(`Deleting user "%s" ...`, c.args[0])
	return ignoreMissing(c.delete(path("users", c.args[0])))
}

func changePassword(c *call) error {
	c.banner(`Changing password for user "%s" ...`, c.args[0])
	password, err := c.password(1)
	if err != nil {
		return err
	}
	return c.editUser(func(u *definitions.User) {
		u.PasswordHash, u.HashingAlgorithm = auth.HashPassword(password), auth.SHA256
	})
}

func clearPassword(c *call) error {
	c.banner(`Clearing password for user "%s" ...`, c.args[0])
	return c.editUser(func(u *definitions.User) { u.PasswordHash = "" })
}

func authenticateUser(c *call) error {
	c.banner(`Authenticating user "%s" ...`, c.args[0])
	password, err := c.password(1)
	if err != nil {
		return err
	}
	err = send(c, http.MethodPost, path("stowmq", "authenticate"), mgmtapi.Credentials{Username: c.args[0], Password: password})
	if hasStatus(err, http.StatusUnauthorized) {
		return failf(statusData, `Failed to authenticate user "%s"`, c.args[0])
	}
	if err == nil {
		c.succeed("Success")
	}
	return err
}

func hashPassword(c *call) error {
	password, err := c.password(0)
	if err == nil {
		hash := auth.HashPassword(password)
		c.printValue(hash, row{"message": mustJSON(hash)})
	}
	return err
}

func setUserTags(c *call) error {
	c.banner(`Setting tags for user "%s" to [%s] ...`, c.args[0], strings.Join(c.args[1:], ", "))
	return c.editUser(func(u *definitions.User) { u.Tags = c.args[1:] })
}
