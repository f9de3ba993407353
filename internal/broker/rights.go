package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// verdictLife is how long a client remembers what a back end has allowed.
const verdictLife = time.Minute

// rights are what a client may do. They are replaced whole and never changed, so
// that a publisher notices any change by their address.
type rights struct {
	// principal is nil for an operator.
	principal *auth.Principal
	// Either the broker's own grants apply, or the principal's back end is asked.
	grants  *auth.Grants
	backend *backendRights
	// isExpired is set by a timer. See Client.watchExpiry.
	isExpired bool
}

// backendRights ask a back end, and remember what it has allowed.
type backendRights struct {
	restrictsKeys bool

	mu      sync.Mutex
	allowed map[auth.Request]bool
	since   time.Time
}

// rightsOf returns a principal's rights in a vhost, or the reason for which it has none.
func (b *Broker) rightsOf(p *auth.Principal, vhost string) (*rights, error) {
	r := &rights{principal: p}
	err := r.expiry()
	switch {
	case err != nil:
	case p.HasInternalRights():
		r.grants = b.grantsOf(b.State(), vhost, p.Name)
		if r.grants == nil {
			err = auth.ErrDenied
		}
	default:
		r.backend = &backendRights{restrictsKeys: b.logins.RestrictsKeys(p, vhost)}
		err = b.MayEnter(context.Background(), p, vhost)
	}
	if err != nil {
		return nil, amqp.Errorf(amqp.NotAllowed, "access to vhost '%s' refused for user '%s'%s", vhost, p.Name, explain(err))
	}
	return r, nil
}

// grantsOf compiles a user's permissions in a vhost. It returns nil if there are none.
func (b *Broker) grantsOf(state *topology.State, vhost, user string) *auth.Grants {
	grants, _ := state.Grants(vhost, user) // valid when they were set
	if grants != nil {
		grants.OnDisabled = func(why error) {
			b.log.Warn("Permission is disabled, and allows nothing until the client connects again", "vhost", vhost, "user", user, "reason", why)
		}
	}
	return grants
}

// errNoAnswer stands for the failure of a back end, whose details are not for clients.
var errNoAnswer = errors.New("its login back end has not answered")

// askBackend returns nil, an auth.DenialError or errNoAnswer.
func (b *Broker) askBackend(ctx context.Context, p *auth.Principal, request auth.Request) error {
	err := b.logins.Check(ctx, p, request)
	if err == nil || auth.IsDenial(err) {
		return err
	}
	b.warnOfBackend.Do(func() {
		b.log.Warn("Access refused: a login back end has not answered", "backend", p.Authz, "user", p.Name, "error", err)
	})
	return errNoAnswer
}

// explain returns what a refusal's text adds for its reason.
func explain(why error) string {
	if errors.Is(why, auth.ErrDenied) {
		return ""
	}
	return ": " + why.Error()
}

// expiry returns why nothing is allowed any more, or nil.
func (r *rights) expiry() error {
	if r.principal == nil || r.principal.Expires.IsZero() {
		return nil
	}
	now := time.Now()
	if !r.isExpired && now.Before(r.principal.Expires) {
		return nil
	}
	return auth.Expired(r.principal.Expires, now)
}

func (r *rights) publishesFreely() bool {
	return r.grants != nil && !r.isExpired && r.grants.PublishesFreely()
}

// check returns nil, or the reason for a refusal. It waits if it must ask a back end.
func (r *rights) check(b *Broker, request auth.Request) error {
	if err := r.expiry(); err != nil {
		return err
	}
	if r.backend == nil {
		return r.grants.Check(request)
	}
	if r.backend.remembers(request) {
		return nil
	}
	err := b.askBackend(context.Background(), r.principal, request) // each back end has a time limit of its own
	if err == nil {
		r.backend.remember(request)
	}
	return err
}

func (r *backendRights) remembers(request auth.Request) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.allowed[request] && time.Since(r.since) < verdictLife
}

func (r *backendRights) remember(request auth.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.allowed) >= maxVerdicts || time.Since(r.since) >= verdictLife {
		r.allowed, r.since = make(map[auth.Request]bool), time.Now()
	}
	r.allowed[request] = true
}

// Principal returns who has logged in, or nil for an operator.
func (c *Client) Principal() *auth.Principal { return c.rights.Load().principal }

// HasTag tells whether the client's user has a tag. Those of the broker's own users may
// change at any time, and the others' are as they were at the login.
func (c *Client) HasTag(tag string) bool {
	r := c.rights.Load()
	switch p := r.principal; {
	case p == nil || r.isExpired:
		return false
	case p.Authn != auth.Internal || p.Authz != auth.Internal:
		return slices.Contains(p.Tags, tag)
	}
	user := c.broker.State().User(c.user)
	return user != nil && slices.Contains(user.Tags, tag)
}

// editRights replaces the client's rights by an edited copy. A review, a renewal and
// an expiry may meet here, and each changes only its own part.
func (c *Client) editRights(edit func(*rights)) {
	for {
		old := c.rights.Load()
		edited := *old
		edit(&edited)
		if c.rights.CompareAndSwap(old, &edited) {
			return
		}
	}
}

// may returns the refusal of the first request that is not allowed.
func (c *Client) may(requests ...auth.Request) error {
	for _, request := range requests {
		if why := c.rights.Load().check(c.broker, request); why != nil {
			return c.refused(request, why)
		}
	}
	return nil
}

func (c *Client) mayUseQueue(access auth.Access, name string) error {
	return c.may(c.onQueue(access, name))
}

func (c *Client) mayUseExchange(access auth.Access, name string) error {
	return c.may(c.onExchange(access, name))
}

// CheckLogin is for what needs no permission, but a login that still holds. It does not wait.
func (c *Client) CheckLogin() error {
	if why := c.rights.Load().expiry(); why != nil {
		return c.refused(auth.Request{VHost: c.vhost.name}, why)
	}
	return nil
}

func (c *Client) onQueue(access auth.Access, name string) auth.Request {
	return auth.Request{VHost: c.vhost.name, Resource: auth.Queue, Access: access, Name: name}
}

func (c *Client) onExchange(access auth.Access, name string) auth.Request {
	if name == "" {
		name = "amq.default"
	}
	return auth.Request{VHost: c.vhost.name, Resource: auth.Exchange, Access: access, Name: name}
}

func (c *Client) onTopic(access auth.Access, exchange, key string) auth.Request {
	return auth.Request{VHost: c.vhost.name, Resource: auth.Topic, Access: access, Name: exchange, Key: key}
}

func (c *Client) refused(r auth.Request, why error) error {
	var what string
	switch r.Resource {
	case auth.VHost:
		what = fmt.Sprintf("access to vhost '%s'", r.VHost)
	case auth.Queue:
		what = fmt.Sprintf("%s access to %s", r.Access, c.queueRef(r.Name))
	case auth.Exchange:
		what = fmt.Sprintf("%s access to %s", r.Access, c.exchangeRef(r.Name))
	case auth.Topic:
		what = fmt.Sprintf("%s access to topic '%s' in %s", r.Access, r.Key, c.exchangeRef(r.Name))
	}
	return amqp.Errorf(amqp.AccessRefused, "%s refused for user '%s'%s", what, c.user, explain(why))
}

// permitter is Client.may for use while a plan is built.
type permitter func(...auth.Request) error

var errMustAsk = errors.New("a back end must be asked first")

// changeIfAllowed is Broker.Change for a plan whose permissions depend on what is declared,
// and which build therefore checks with may. A back end is never asked while the topology is
// locked: the plan is dropped, and is built again once the answers are in.
func (c *Client) changeIfAllowed(build func(plan *topology.Plan, may permitter) error) error {
	var allowed, unasked []auth.Request
	may := c.may
	if c.rights.Load().backend != nil {
		may = func(requests ...auth.Request) error {
			unasked = slices.DeleteFunc(slices.Clone(requests), func(r auth.Request) bool { return slices.Contains(allowed, r) })
			if len(unasked) > 0 {
				return errMustAsk
			}
			return nil
		}
	}
	for {
		err := c.change(func(plan *topology.Plan) error { return build(plan, may) })
		if !errors.Is(err, errMustAsk) {
			return err
		}
		if err := c.may(unasked...); err != nil {
			return err
		}
		allowed = append(allowed, unasked...)
	}
}
