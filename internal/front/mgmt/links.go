package mgmt

import (
	"errors"
	"slices"
	"time"

	"github.com/stowmq/stowmq/internal/linking"
	"github.com/stowmq/stowmq/internal/model/links"
)

// linkRoutes call a vhost {within} where RabbitMQ shows a caller who may not enter it
// nothing, instead of refusing.
var linkRoutes = []route{
	{get, "/api/links", management, costly, listLinks},
	{get, "/api/links/{within}", management, costly, listLinks},

	{get, "/api/shovels", monitoring, costly, listShovels},
	{get, "/api/shovels/{within}", monitoring, costly, listShovels},
	{get, "/api/shovels/vhost/{within}/{name}", monitoring, cheap, getShovel},
	{del, "/api/shovels/vhost/{vhost}/{name}", monitoring, cheap, deleteShovel},
	{del, "/api/shovels/vhost/{vhost}/{name}/restart", monitoring, cheap, restartShovel},

	{get, "/api/federation-links", monitoring, costly, listFederationLinks},
	{get, "/api/federation-links/{within}", monitoring, costly, listFederationLinks},
	{get, "/api/federation-links/state/down", monitoring, costly, listDownFederationLinks},
	{get, "/api/federation-links/{within}/state/down", monitoring, costly, listDownFederationLinks},
	{del, "/api/federation-links/vhost/{vhost}/{id}/{node}/restart", monitoring, costly, restartFederationLink},
}

// listStatuses answers with the wanted links of the vhosts that the request is about.
func listStatuses[V any](c *call, isWanted func(links.Status) bool, view func(links.Status) V) error {
	if vhost, named := c.params["within"]; named && c.state.VHost(vhost) == nil {
		return errNotFound
	}
	return list(c, slices.DeleteFunc(c.Links.Statuses(c.r.Context()), func(s links.Status) bool {
		return !isWanted(s) || !c.selects("within", s.VHost) || !c.mayEnter(s.VHost)
	}), view)
}

// restartLink has a link connect anew. To start one that is stopped gives it the caller's
// rights, as setting its parameter does, and so takes the same tag.
func (c *call) restartLink(id links.ID) error {
	err := c.Links.Reconnect(c.r.Context(), c.by(), id)
	if errors.Is(err, linking.ErrStopped) {
		if !c.is(policymaker) {
			return refused("The link is stopped, and only a policymaker or an administrator may start it")
		}
		setter, failure := c.setter()
		if failure != nil {
			return failure
		}
		err = c.Links.Restart(c.r.Context(), c.by(), id, setter)
	}
	if errors.Is(err, linking.ErrNotFound) {
		return errNotFound
	}
	return c.done(false, err)
}

// linkView is StowMQ's own view, which is the same for all kinds.
type linkView struct {
	Kind  links.Kind `json:"kind"`
	VHost string     `json:"vhost"`
	Name  string     `json:"name"`
	// ID, Upstream and Policy are of a federation link.
	ID       string `json:"id,omitempty"`
	Upstream string `json:"upstream,omitempty"`
	Policy   string `json:"policy,omitempty"`

	Node   string      `json:"node,omitempty"`
	State  links.State `json:"state"`
	Reason string      `json:"reason,omitempty"`
	// Since is in milliseconds.
	Since       int64       `json:"since,omitempty"`
	Source      linkEndView `json:"source"`
	Destination linkEndView `json:"destination"`
	IsProtected bool        `json:"protected"`
	Remaining   *int64      `json:"remaining,omitempty"`
	*linkFigures
}

type linkEndView struct {
	URI      string  `json:"uri"`
	Address  string  `json:"address,omitempty"`
	Queue    string  `json:"queue,omitempty"`
	Exchange *string `json:"exchange,omitempty"`
	Key      *string `json:"routing_key,omitempty"`
}

// linkFigures are in every view of a running link. RabbitMQ has the first two, for shovels.
type linkFigures struct {
	Forwarded   uint64 `json:"forwarded"`
	Pending     int    `json:"pending"`
	Unconfirmed int    `json:"unconfirmed"`
	Backlog     int64  `json:"backlog"`
	HeldUpBy    string `json:"held_up_by,omitempty"`
}

// figuresOf is nil unless the link runs.
func figuresOf(s links.Status) *linkFigures {
	if s.State != links.Running {
		return nil
	}
	return &linkFigures{s.Forwarded, s.Pending, s.Unconfirmed, s.Backlog, s.HeldUpBy()}
}

// listLinks is open to policymakers too, who would otherwise not learn why a link of theirs fails.
func listLinks(c *call) error {
	if !c.is(monitoring) && !c.is(policymaker) {
		return refused(refusals[monitoring])
	}
	return listStatuses(c, func(links.Status) bool { return true }, c.viewLink)
}

func (c *call) viewLink(s links.Status) linkView {
	end := func(e links.EndStatus) linkEndView { return linkEndView{e.URI, e.Address, e.Queue, e.Exchange, e.Key} }
	v := linkView{
		Kind: s.Kind, VHost: s.VHost, Name: s.Name, Upstream: s.Federation.Upstream, Policy: s.Federation.Policy,
		Node: s.Node, State: s.State, Reason: s.Reason, Source: end(s.Source), Destination: end(s.Destination), linkFigures: figuresOf(s),
	}
	if s.Kind.IsFederation() {
		v.ID = s.Short()
	} else {
		v.IsProtected = isProtected(c.state.Parameter(s.VHost, links.ComponentShovel, s.Name))
	}
	if !s.Since.IsZero() {
		v.Since = s.Since.UnixMilli()
	}
	if s.Remaining != links.Unlimited {
		v.Remaining = &s.Remaining
	}
	return v
}

// lastChanged is in the node's time zone, as in RabbitMQ. It is empty while no node has the link.
func lastChanged(s links.Status) string {
	if s.Since.IsZero() {
		return ""
	}
	return s.Since.In(time.Local).Format(time.DateTime)
}
