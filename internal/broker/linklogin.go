package broker

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/model/event"
	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// LinkUser returns whom a link acts as at a URI of this broker, or nil for the operator.
// A password in the URI is a login like any other, and so may wait for a back end. The
// error is a *links.InvalidError, unless that has not answered.
func (b *Broker) LinkUser(ctx context.Context, uri links.URI, setter topology.Setter) (*auth.Principal, error) {
	user, err := b.State().LocalUser(uri, setter)
	switch {
	case err != nil:
		return nil, err
	case uri.User != "" && uri.HasPassword:
		return b.logInLink(ctx, uri, setter)
	case user == topology.Operator:
		return nil, nil //nolint:nilnil // The operator has no principal.
	}
	return user.Principal(), nil
}

func (b *Broker) logInLink(ctx context.Context, uri links.URI, setter topology.Setter) (*auth.Principal, error) {
	credentials := auth.Credentials{Name: uri.User, Password: uri.Password, Origin: auth.Origin{Way: string(event.Link)}}
	if b.hasLoopback(setter) {
		credentials.From = netip.AddrPortFrom(netip.IPv6Loopback(), 0)
	}
	user, err := b.Login(ctx, credentials)
	if err == nil {
		err = b.MayEnter(ctx, user, uri.VHost)
	}
	switch {
	case err != nil && !auth.IsDenial(err):
		return nil, amqp.Errorf(amqp.InternalError, "cannot log in at %s: %v", uri, errNoAnswer)
	case user == nil:
		return nil, &links.InvalidError{Faults: []string{fmt.Sprintf("the user or the password in the URI %s is wrong, or that user may not log in this way", uri)}}
	case err != nil:
		return nil, &links.InvalidError{Faults: []string{fmt.Sprintf("user %q may not connect to vhost %q", user.Name, uri.VHost)}}
	}
	return user, nil
}

// KeepsOffLoopback tells whether a setter's link must not log in as a user over loopback.
// A link runs on this machine, and would lend anybody the users that are kept to it.
func (b *Broker) KeepsOffLoopback(setter topology.Setter, user string) bool {
	anySpelling := auth.Principal{Name: user, Authn: auth.LDAP} // the other side may ask a directory
	return slices.ContainsFunc(b.options.LoopbackUsers, anySpelling.IsCalled) && !b.hasLoopback(setter)
}

// hasLoopback is true of those who could give themselves any rights anyway.
func (b *Broker) hasLoopback(setter topology.Setter) bool {
	if setter.Delegate != nil {
		return slices.Contains(setter.Delegate.Tags, "administrator")
	}
	user := b.State().User(setter.User)
	return setter == topology.Operator || user != nil && slices.Contains(user.Tags, "administrator")
}
