package broker

import (
	"context"
	"maps"
	"slices"

	"github.com/stowmq/stowmq/internal/auth"
)

func (b *Broker) newLoginChain(configured auth.Chain) auth.Chain {
	chain := auth.Chain{Steps: configured.Steps, Backends: map[string]auth.Backend{auth.Internal: internalUsers{b}}}
	maps.Copy(chain.Backends, configured.Backends)
	if len(chain.Steps) == 0 {
		chain.Steps = []auth.Step{{Authn: auth.Internal, Authz: auth.Internal}}
	}
	return chain
}

// Login returns whom the credentials prove. Every way in comes through here. It may
// wait for a back end. The error says why for the log, and is not for the client.
func (b *Broker) Login(ctx context.Context, c auth.Credentials) (*auth.Principal, error) {
	p, err := b.logins.Login(ctx, c)
	// It goes by the principal's name, since a client may send any along with a token.
	if err == nil && slices.Contains(b.options.LoopbackUsers, p.Name) && !c.IsLoopback() {
		err = auth.Denial("the user may log in from loopback only")
	}
	if err != nil {
		return nil, err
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
		return auth.Principal{}, auth.Denial("unknown user or wrong password")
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
}

// Caller returns what lets another node act for the client, in its vhost.
func (c *Client) Caller() Caller {
	if c.isOperator {
		return Caller{}
	}
	caller := Caller{User: new(string), Principal: c.Principal().Delegate(c.vhost.name)}
	if caller.Principal.HasInternalRights() {
		*caller.User = c.user
	}
	return caller
}

// AsCaller is As for work that another node has passed on.
func (b *Broker) AsCaller(caller Caller, vhost string) (*Client, error) {
	switch {
	case caller.Principal != nil:
		return b.As(caller.Principal, vhost)
	case caller.User != nil:
		return b.As(auth.InternalUser(*caller.User), vhost)
	}
	return b.AsOperator(vhost)
}
