package migrate

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// ownUserPrefix, with a process id, names the login that a run makes for itself.
const ownUserPrefix = "stowmq-migrate-"

// admit gives the target's login a permission in a vhost where it has none, as
// RabbitMQ does for whoever creates one.
func (m *migration) admit(ctx context.Context, vhost string) error {
	if m.admitted[vhost] {
		return nil
	}
	if m.target.isLocal() && m.target.amqp.User == nil {
		if err := m.addOwnUser(ctx); err != nil {
			return err
		}
	}
	permission := path("permissions", vhost, m.target.amqp.User.Username())
	if err := m.target.get(ctx, permission, nil); !isMissing(err) {
		return err
	}
	return m.target.call(ctx, http.MethodPut, permission, map[string]string{"configure": ".*", "write": ".*", "read": ".*"}, nil)
}

// sweepOwnUsers deletes the logins that killed runs have left at a local target.
// They are harmless until then, as nobody knows their passwords.
func (m *migration) sweepOwnUsers(ctx context.Context) error {
	var users []named
	if err := m.target.get(ctx, path("users")+"?columns=name", &users); err != nil {
		return fmt.Errorf("--to: list the users: %w", err)
	}
	for _, user := range users {
		suffix, isOurs := strings.CutPrefix(user.Name, ownUserPrefix)
		if pid, err := strconv.Atoi(suffix); isOurs && err == nil && pid > 0 && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
			m.deleteUser(ctx, user.Name)
		}
	}
	return nil
}

// addOwnUser makes a login, since the control socket carries no AMQP.
func (m *migration) addOwnUser(ctx context.Context) error {
	name, password := ownUserPrefix+strconv.Itoa(os.Getpid()), rand.Text()
	m.ownUser = name // a request that is interrupted may still have its effect
	if err := m.target.call(ctx, http.MethodPut, path("users", name), map[string]string{"password": password, "tags": "administrator"}, nil); err != nil {
		return err
	}
	m.target.amqp.User = url.UserPassword(name, password)
	return nil
}

func (m *migration) deleteUser(ctx context.Context, name string) {
	if err := m.target.call(ctx, http.MethodDelete, path("users", name), nil, nil); err != nil && !isMissing(err) {
		m.warn("the temporary user '%s' is still at the target: %v", name, err)
	}
}
