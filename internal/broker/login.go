package broker

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/model/event"
)

func (b *Broker) newLoginChain(configured auth.Chain) auth.Chain {
	chain := configured
	chain.Backends = map[string]auth.Backend{auth.Internal: internalUsers{b}}
	maps.Copy(chain.Backends, configured.Backends)
	if len(chain.Steps) == 0 {
		chain.Steps = []auth.Step{{Authn: auth.Internal, Authz: auth.Internal}}
	}
	return chain
}

// Login returns whom the credentials prove. Every way in comes through here. It may
// wait for a back end. It records a refusal, whose error is not for the client.
func (b *Broker) Login(ctx context.Context, c auth.Credentials) (*auth.Principal, error) {
	p, err := b.logins.Login(ctx, c)
	// It goes by the principal's name, since a client may send any along with a token.
	if err == nil && slices.ContainsFunc(b.options.LoopbackUsers, p.IsCalled) && !c.IsLoopback() {
		err = auth.DenialError("the user may log in from loopback only")
	}
	if err != nil {
		b.RecordRefusal(cmp.Or(p.Name, shownName(c.Name)), c.Origin, err.Error())
		return nil, err
	}
	// Over HTTP each request is a login.
	if b.events.WantsNotices() && slices.Contains([]event.Way{event.AMQP091, event.AMQP10}, event.Way(c.Way)) {
		b.events.Record(loginEvent(event.LoginAccepted, event.Notice, p.Name, c.Origin))
	}
	return &p, nil
}

// MayEnter returns nil if a principal may use a vhost. It may wait for a back end.
func (b *Broker) MayEnter(ctx context.Context, p *auth.Principal, vhost string) error {
	return b.askBackend(ctx, p, auth.Request{VHost: vhost})
}

// internalUsers is the back end of the broker's own users.
type internalUsers struct{ broker *Broker }

func (u internalUsers) Login(_ context.Context, c auth.Credentials) (auth.Principal, error) {
	user := u.broker.State().User(c.Name)
	isProven := c.Proof == auth.ByCertificate || c.Authenticated != nil
	if user == nil || !isProven && !auth.CheckPassword(user.HashingAlgorithm, user.PasswordHash, c.Password) {
		return auth.Principal{}, auth.DenialError("unknown user or wrong password")
	}
	return auth.Principal{Name: user.Name, Tags: user.Tags}, nil
}

// Check compiles patterns for all but a vhost. A Client does that once, and matches them itself.
func (u internalUsers) Check(_ context.Context, p *auth.Principal, r auth.Request) error {
	state := u.broker.State()
	if state.Permission(r.VHost, p.Name) == nil {
		return auth.ErrDenied
	}
	if r.Resource == auth.VHost {
		return nil
	}
	return u.broker.grantsOf(state, r.VHost, p.Name).Check(r)
}

func (internalUsers) RestrictsKeys(*auth.Principal, string) bool { return true }

// Caller is whom one node does some work for at another's request.
type Caller struct {
	// User is nil for the operator. It is all that the first release reads, which would give
	// anybody the rights of their namesake among its own users. So it is empty for those who have others.
	User      *string
	Principal *auth.Principal `json:",omitempty"`
	// By is empty if a node of the first release has asked.
	By event.Actor `json:",omitzero"`
}

// Caller returns what lets another node act for the client, in its vhost.
func (c *Client) Caller() Caller {
	if c.isOperator {
		return Caller{By: c.by}
	}
	caller := Caller{User: new(string), Principal: c.Principal().Delegate(c.vhost.name), By: c.by}
	if caller.Principal.HasInternalRights() {
		*caller.User = c.user
	}
	return caller
}

// AsCaller is As for work that another node has passed on.
func (b *Broker) AsCaller(caller Caller, vhost string) (c *Client, err error) {
	switch {
	case caller.Principal != nil:
		c, err = b.As(caller.Principal, vhost)
	case caller.User != nil:
		c, err = b.As(auth.InternalUser(*caller.User), vhost)
	default:
		c, err = b.AsOperator(event.Actor{Way: event.Ctl}, vhost)
	}
	if err == nil {
		c.by = cmp.Or(caller.By, c.by)
	}
	return c, err
}
