package topology

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/model/links"
)

// Setter is whose rights a link has.
type Setter struct {
	User string `json:"user"`
	// Delegate is set if they come from a login back end. Then the broker's own user of that
	// name, if there is one, is somebody else.
	Delegate *auth.Principal `json:"delegate,omitempty"`
}

// Operator is the setter of a change that was made on a node's own host, with ctl
// or a file of definitions. It needs no permission.
var Operator Setter

// Principal returns whom the link logs in as, unless the setter is the Operator.
func (s Setter) Principal() *auth.Principal {
	if s.Delegate != nil {
		return s.Delegate
	}
	return auth.InternalUser(s.User)
}

// isInternal tells whether the setter has logged in as one of the broker's own users.
func (s Setter) isInternal() bool { return s != Operator && s.Principal().Authn == auth.Internal }

// Permit lets the links of a parameter run, with a user's rights. Without one they are stopped.
//
// It is stored as a Parameter with an empty component. A field or a kind of its own would
// need a feature level, and a new cluster begins at the first. A note in the link's own
// value could be forged through a node of the first release, which applies a parameter
// without a component but lets nobody set one.
type Permit struct {
	Setter
	// Digest is of the value that was permitted. A node of the first release may replace
	// that, and would leave the permit as it is.
	Digest []byte `json:"digest"`
	// Serial differs each time that the parameter is set, which restarts its links.
	Serial uint64 `json:"serial"`
}

// IsPermit tells whether the record is a Permit, and no parameter to be shown.
func (r *Parameter) IsPermit() bool { return r.Component == "" }

// permitRecord has the key of the parameter's permit.
func (r *Parameter) permitRecord() *Parameter {
	return &Parameter{VHost: r.VHost, Name: r.Component + "/" + r.Name}
}

// Permitted returns the parameter that a permit's record is for, or nil.
func (s *State) Permitted(permit *Parameter) *Parameter {
	component, name, _ := strings.Cut(permit.Name, "/") // no link's component has a slash
	return s.Parameter(permit.VHost, component, name)
}

// digest is of the value as it is stored, which escapes some characters that were given bare.
func (r *Parameter) digest() []byte {
	sum := sha256.Sum256(Encode(r))
	return sum[:]
}

func (r *Parameter) asPermit() (permit Permit) {
	_ = json.Unmarshal(r.Value, &permit) // anything else permits nothing
	return permit
}

// Parameter looks up a parameter.
func (s *State) Parameter(vhost, component, name string) *Parameter {
	return get[*Parameter](s, kindParameter, vhost, component, name)
}

// PermitOf returns the permit of a link's parameter, or false if the link is stopped.
func (s *State) PermitOf(r *Parameter) (Permit, bool) {
	stored, ok := s.Find(r.permitRecord()).(*Parameter)
	if !ok {
		return Permit{}, false
	}
	permit := stored.asPermit()
	return permit, bytes.Equal(permit.Digest, r.digest()) && (!permit.isInternal() || s.User(permit.User) != nil)
}

func (s *State) permits(vhost string) []*Parameter {
	return slices.Collect(list[*Parameter](s, kindParameter, vhost, ""))
}

// putParameter leaves a link running only if it does not change it.
func (p *Plan) putParameter(r *Parameter) error {
	err := cmp.Or(p.needVHost(r.VHost), checkName("component", r.Component), checkName("parameter", r.Name), checkValue(r.Value))
	if err == nil && !p.has(r) {
		p.remove(r.permitRecord())
		p.Restore(r)
	}
	return err
}

// Permit validates a parameter that has been Put, and lets its links run as a user. It does
// nothing for one that defines no link. The error is a *links.InvalidError.
func (p *Plan) Permit(r *Parameter, user Setter) error {
	if !links.IsLink(r.Component) {
		return nil
	}
	uris, err := links.Check(r.Component, r.Name, r.Value)
	if err != nil {
		return err
	}
	for _, uri := range uris {
		if _, err := p.LocalUser(uri, user); err != nil {
			return err
		}
	}
	p.PermitUnchecked(r, user)
	return nil
}

// PermitUnchecked is Permit for a valid link whose user may lack the rights that it needs.
// It then fails when it starts, and says why.
func (p *Plan) PermitUnchecked(r *Parameter, user Setter) {
	if user.Delegate != nil {
		// Of what may be thousands of vhosts, the record keeps those that the link needs.
		uris, _ := links.Check(r.Component, r.Name, r.Value)
		user.Delegate = user.Delegate.Delegate(slices.DeleteFunc(slices.Clone(user.Delegate.VHosts), func(vhost string) bool {
			return vhost != r.VHost && !slices.ContainsFunc(uris, func(uri links.URI) bool { return uri.VHost == vhost })
		})...)
	}
	permit := r.permitRecord()
	permit.Value, _ = json.Marshal(Permit{Setter: user, Digest: r.digest(), Serial: NewID()}) // these always encode
	p.Restore(permit)
}

// LocalUser returns whom a link that was set by setter acts as at a URI of this broker.
// It has no objection to any other URI. Nor does it judge a password, which is for a login
// to do, and whose user then takes the setter's place. The error is a *links.InvalidError.
func (s *State) LocalUser(uri links.URI, setter Setter) (Setter, error) {
	refuse := func(format string, args ...any) (Setter, error) {
		return Setter{}, &links.InvalidError{Faults: []string{fmt.Sprintf(format, args...)}}
	}
	switch {
	case !uri.IsLocal():
		return setter, nil
	case !s.mayEnter(uri.VHost, setter):
		return refuse("user %q may not connect to vhost %q", setter.User, uri.VHost)
	case uri.User == "", uri.HasPassword:
		return setter, nil
	case uri.User == setter.User: // and not the setter's namesake among our own users
		return setter, nil
	case setter != Operator:
		return refuse("the URI %s names another user than %q, and so needs that user's password", uri, setter.User)
	case !s.mayEnter(uri.VHost, Setter{User: uri.User}):
		return refuse("user %q may not connect to vhost %q", uri.User, uri.VHost)
	}
	return Setter{User: uri.User}, nil
}

func (s *State) mayEnter(vhost string, who Setter) bool {
	if who.Delegate != nil {
		return slices.Contains(who.Delegate.VHosts, vhost)
	}
	return who == Operator || s.Permission(vhost, who.User) != nil
}

// deletePermitsOf stops the links that a user has set, which a later user of that name must not inherit.
func (p *Plan) deletePermitsOf(vhost, user string) {
	for _, r := range p.permits(vhost) {
		if permit := r.asPermit(); permit.User == user && permit.isInternal() {
			p.remove(r)
		}
	}
}
