package mgmt

import (
	"iter"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/auth"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/topology"
)

// access is who may call a route. The first four are users' tags.
type access string

const (
	management    access = "management"
	policymaker   access = "policymaker"
	monitoring    access = "monitoring"
	administrator access = "administrator"
	// observer is management, but a monitoring user may name any vhost.
	observer access = "observer"
	// scraper is anyone without a login, or a monitoring user.
	scraper access = "scraper"
	// anyone needs no login, and one that is given is not checked.
	anyone access = "anyone"
	// operator routes exist on the operator's handler only.
	operator access = "operator"
)

var theOperator = &auth.Principal{Tags: []string{string(administrator)}}

var refusals = map[access]string{
	management:    "Not management user",
	policymaker:   "User not authorised to access object",
	monitoring:    "Not monitor user",
	administrator: "Not administrator user",
}

func (c *call) authorize(needed access) error {
	tag := needed
	switch needed {
	case anyone:
		return nil
	case observer:
		tag = management
	case scraper:
		tag = monitoring
		if !c.isOperator && c.r.Header.Get("Authorization") == "" {
			return nil
		}
	}
	err := c.logInAs(tag)
	if _, given := c.credentials(); given && !c.isOperator {
		c.Broker.Logins.HTTP.Count(err == nil)
	}
	if err != nil {
		return err
	}
	switch vhost, named := c.params["vhost"]; {
	case !named:
	case c.state.VHost(vhost) == nil && (c.r.Method == put || c.r.Method == post):
		return &failure{http.StatusNotFound, "not_found", "vhost_not_found"}
	case c.state.VHost(vhost) == nil:
		return errNotFound
	case !c.mayEnter(vhost) && (needed != observer || !c.mayObserve(vhost)):
		return refused("User not authorised to access virtual host")
	}
	return nil
}

// logInAs is logIn for a caller who needs a tag's rights.
func (c *call) logInAs(tag access) error {
	if err := c.logIn(); err != nil {
		return err
	}
	for _, tag := range []access{management, tag} {
		if !c.is(tag) {
			if tag == management { // without which no route is open, so the login itself is refused
				c.Broker.RecordRefusal(c.user.Name, c.user.Origin, refusals[tag])
			}
			return refused(refusals[tag])
		}
	}
	return nil
}

func (c *call) logIn() error {
	if c.isOperator {
		c.user = theOperator
		return nil
	}
	credentials, given := c.credentials()
	tokensOnly := c.Config.Logins.RefusesBasic
	switch {
	case !given:
	case tokensOnly && credentials.Proof != auth.ByToken:
		c.Broker.RecordRefusal("", credentials.Origin, "management.disable_basic_auth is set")
	default:
		var err error
		c.user, err = c.Broker.Login(c.r.Context(), credentials)
		if err == nil {
			return nil
		}
	}
	switch {
	case tokensOnly:
		c.w.Header().Set("WWW-Authenticate", `Bearer realm="RabbitMQ Management"`)
	case c.r.Header.Get("X-Requested-With") != "stowmq": // or a browser would cover the web UI with its own dialog
		c.w.Header().Set("WWW-Authenticate", `Basic realm="RabbitMQ Management"`)
	}
	if !given {
		return &failure{status: http.StatusUnauthorized}
	}
	return &failure{http.StatusUnauthorized, "not_authorized", "Not_Authorized"}
}

// credentials returns those of the Authorization header, if it has any.
func (c *call) credentials() (credentials auth.Credentials, given bool) {
	from, _ := netip.ParseAddrPort(c.r.RemoteAddr) // the zero address is not loopback
	credentials.Origin = auth.Origin{Way: auth.WayHTTP, Mechanism: "Basic", From: netip.AddrPortFrom(c.peer(), from.Port()), TLS: c.r.TLS != nil}
	if scheme, token, _ := strings.Cut(c.r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		credentials.Mechanism, credentials.Proof, credentials.Password = "Bearer", auth.ByToken, strings.TrimSpace(token)
		return credentials, true
	}
	credentials.Name, credentials.Password, given = c.r.BasicAuth()
	return credentials, given
}

// peer returns the caller's address. Proxies' headers are not believed.
func (c *call) peer() netip.Addr {
	from, _ := netip.ParseAddrPort(c.r.RemoteAddr) // the zero address is not loopback
	return from.Addr().Unmap()
}

// is tells whether the caller has a tag's rights.
func (c *call) is(tag access) bool {
	has := func(tag access) bool { return slices.Contains(c.user.Tags, string(tag)) }
	return has(administrator) || has(tag) || tag == management && (has(policymaker) || has(monitoring))
}

// mayEnter tells whether the caller may see what is declared in a vhost.
func (c *call) mayEnter(vhost string) bool {
	return c.is(administrator) || c.hasPermissionIn(vhost)
}

// hasPermissionIn asks the caller's back end once about each vhost. When that has failed
// to answer it is not asked again, or a list would wait as long for each.
func (c *call) hasPermissionIn(vhost string) bool {
	if c.user.HasInternalRights() {
		return c.state.Permission(vhost, c.user.Name) != nil
	}
	allowed, known := c.permitted[vhost]
	if known || c.backendFailure != nil {
		return allowed
	}
	err := c.Broker.MayEnter(c.r.Context(), c.user, vhost)
	if err != nil && !auth.IsDenial(err) {
		c.backendFailure = err
	}
	if c.permitted == nil {
		c.permitted = make(map[string]bool)
	}
	c.permitted[vhost] = err == nil
	return err == nil
}

// setter is whose rights a link gets that the call sets. It may wait for a back end.
// Beside the vhosts that exist, it may enter those that are about to.
func (c *call) setter(newVHosts ...string) (topology.Setter, error) {
	switch {
	case c.isOperator:
		return topology.Operator, nil
	case c.user.HasInternalRights():
		return topology.Setter{User: c.user.Name}, nil
	}
	vhosts := newVHosts
	for v := range c.state.VHosts() {
		vhosts = append(vhosts, v.Name)
	}
	vhosts = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(vhosts))), func(name string) bool { return !c.hasPermissionIn(name) })
	if c.backendFailure != nil {
		return topology.Setter{}, errSilentBackend
	}
	return topology.Setter{User: c.user.Name, Delegate: c.user.Delegate(vhosts...)}, nil
}

// mayObserve tells whether the caller may know of a vhost and its totals.
func (c *call) mayObserve(vhost string) bool { return c.is(monitoring) || c.mayEnter(vhost) }

// vhosts returns the vhost in the path, or else all that are allowed.
func (c *call) vhosts(allowed func(string) bool) []string {
	if vhost, named := c.params["vhost"]; named {
		return []string{vhost}
	}
	var names []string
	for v := range c.state.VHosts() {
		if allowed(v.Name) {
			names = append(names, v.Name)
		}
	}
	return names
}

// inScope returns the records of the vhosts that the request is about.
func inScope[R topology.Record](c *call, list func(...string) iter.Seq[R]) []R {
	var records []R
	for _, vhost := range c.vhosts(c.mayEnter) {
		records = slices.AppendSeq(records, list(vhost))
	}
	return records
}

// client acts in the path's vhost with the caller's permissions. Even an
// administrator needs them.
func (c *call) client() (*broker.Client, error) { return c.clientIn(c.params["vhost"]) }

func (c *call) clientIn(vhost string) (client *broker.Client, err error) {
	if c.isOperator {
		client, err = c.Broker.AsOperator(c.by(), vhost)
	} else {
		client, err = c.Broker.As(c.user, vhost)
	}
	if err == nil {
		client.SubmitTo(c.review)
	}
	return client, err
}

// clientWith is client for a request with a small body, which it reads.
func (c *call) clientWith(body any) (*broker.Client, error) {
	if err := c.read(body, maxBody); err != nil {
		return nil, err
	}
	return c.client()
}
