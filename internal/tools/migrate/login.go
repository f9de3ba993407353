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
	"sync"
	"syscall"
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
	ownUser  string
	admitted map[string]bool
}

// admit gives the login a permission in a vhost where it has none, as RabbitMQ
// does for whoever creates one.
func (p *peer) admit(ctx context.Context, vhost string) error {
	p.access.mu.Lock()
	defer p.access.mu.Unlock()
	if !p.access.grants || p.access.admitted[vhost] {
		return nil
	}
	if p.isLocal() && p.amqp.User == nil {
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

// doubtAdmission follows a failed login, since the vhost may have been deleted and made again.
func (p *peer) doubtAdmission(vhost string) {
	p.access.mu.Lock()
	defer p.access.mu.Unlock()
	delete(p.access.admitted, vhost)
}

// sweepOwnUsers deletes the logins that killed runs have left at a local broker.
// They are harmless until then, as nobody knows their passwords.
func (m *migration) sweepOwnUsers(ctx context.Context, p *peer) error {
	var users []named
	if err := p.get(ctx, path("users")+"?columns=name", &users); err != nil {
		return fmt.Errorf("%s: list the users: %w", p.flag, err)
	}
	for _, user := range users {
		suffix, isOurs := strings.CutPrefix(user.Name, ownPrefix)
		if pid, err := strconv.Atoi(suffix); isOurs && err == nil && pid > 0 && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
			m.deleteUser(ctx, p, user.Name)
		}
	}
	return nil
}

// addOwnUser makes a login, since the control socket carries no AMQP.
func (p *peer) addOwnUser(ctx context.Context) error {
	name, password := ownPrefix+strconv.Itoa(os.Getpid()), rand.Text()
	p.access.ownUser = name // a request that is interrupted may still have its effect
	if err := p.call(ctx, http.MethodPut, path("users", name), map[string]string{"password": password, "tags": "administrator"}, nil); err != nil {
		return err
	}
	p.amqp.User = url.UserPassword(name, password)
	return nil
}

func (m *migration) deleteUser(ctx context.Context, p *peer, name string) {
	if err := p.call(ctx, http.MethodDelete, path("users", name), nil, nil); err != nil && !isMissing(err) {
		m.warn("the temporary user '%s' is still at the broker in %s: %v", name, p.place, err)
	}
}
