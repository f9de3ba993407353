package migrate

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/stowmq/stowmq/internal/model/definitions"
)

// ownPrefix begins the names of what a run makes for itself: a login, with its
// process id, and the exchanges through which it fills RabbitMQ's queues.
const ownPrefix = "stowmq-migrate-"

// access is what a run has done to get into a peer's vhosts.
type access struct {
	// grants lets the run give its login permissions. It may not at a remote source.
	grants bool

	mu sync.Mutex
	// ownUser is the login that the run has made for itself at a local broker.
	ownUser string
	// hasOwnUser is cleared when that may have gone.
	hasOwnUser bool
	admitted   map[string]bool
}

// admit gives the login a permission in a vhost where it has none, as RabbitMQ
// does for whoever creates one.
func (p *peer) admit(ctx context.Context, vhost string) error {
	p.access.mu.Lock()
	defer p.access.mu.Unlock()
	if !p.access.grants || p.access.admitted[vhost] {
		return nil
	}
	if p.isLocal() && !p.access.hasOwnUser {
		if err := p.addOwnUser(ctx); err != nil {
			return err
		}
	}
	permission := path("permissions", vhost, p.amqp.User.Username())
	err := p.get(ctx, permission, nil)
	if isMissing(err) {
		err = p.call(ctx, http.MethodPut, permission, map[string]string{"configure": ".*", "write": ".*", "read": ".*"}, nil)
	}
	p.access.admitted[vhost] = err == nil
	return err
}

// doubtAdmission follows a failed login, since the vhost or the user may have been deleted.
func (p *peer) doubtAdmission(vhost string) {
	p.access.mu.Lock()
	defer p.access.mu.Unlock()
	delete(p.access.admitted, vhost)
	p.access.hasOwnUser = false
}

// sweepOwnUsers deletes the logins that killed runs have left at a local broker.
// They are harmless until then, as nobody knows their passwords.
func (m *migration) sweepOwnUsers(ctx context.Context, p *peer) error {
	var users []named
	if err := p.get(ctx, path("users")+"?columns=name", &users); err != nil {
		return fmt.Errorf("%s: list the users: %w", p.flag, err)
	}
	// A process id says nothing of a run on another node's machine, but its connections do.
	type connection struct {
		User string `json:"user"`
	}
	var connections []connection
	if err := p.get(ctx, path("connections")+"?columns=user", &connections); err != nil {
		return fmt.Errorf("%s: list connections: %w", p.flag, err)
	}
	for _, user := range users {
		if slices.Contains(connections, connection{user.Name}) {
			continue
		}
		suffix, isOurs := strings.CutPrefix(user.Name, ownPrefix)
		if pid, err := strconv.Atoi(suffix); isOurs && err == nil && pid > 0 && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
			m.deleteUser(ctx, p, user.Name)
		}
	}
	return nil
}

// addOwnUser makes a login, since the control socket carries no AMQP.
func (p *peer) addOwnUser(ctx context.Context) error {
	if p.access.ownUser == "" { // it is named first, since a request that is interrupted may still have its effect
		p.access.ownUser = ownPrefix + strconv.Itoa(os.Getpid())
		p.amqp.User = url.UserPassword(p.access.ownUser, rand.Text())
	}
	password, _ := p.amqp.User.Password()
	err := p.call(ctx, http.MethodPut, path("users", p.access.ownUser), map[string]string{"password": password, "tags": "administrator"}, nil)
	p.access.hasOwnUser = err == nil
	return err
}

func (m *migration) deleteUser(ctx context.Context, p *peer, name string) {
	if err := p.call(ctx, http.MethodDelete, path("users", name), nil, nil); err != nil && !isMissing(err) {
		m.warn("the temporary user '%s' is still at the broker in %s: %v", name, p.place, err)
	}
}

// askTags fails as missing for a user of another login back end.
func (p *peer) askTags(ctx context.Context, user string) (definitions.Tags, error) {
	var found struct {
		Tags definitions.Tags `json:"tags"`
	}
	err := p.get(ctx, path("users", user), &found)
	return found.Tags, err
}
