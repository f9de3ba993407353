package mgmt

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/stowmq/stowmq/internal/model/definitions"
	"github.com/stowmq/stowmq/internal/model/links"
	"github.com/stowmq/stowmq/internal/model/topology"
)

type shovelView struct {
	Node      string `json:"node"`
	Timestamp string `json:"timestamp"`
	Name      string `json:"name"`
	VHost     string `json:"vhost"`
	Type      string `json:"type"`
	State     string `json:"state"`
	Reason    string `json:"reason,omitempty"`
	*runningShovel
	*linkFigures
}

type runningShovel struct {
	SourceURI           string  `json:"src_uri"`
	SourceProtocol      string  `json:"src_protocol"`
	SourceAddress       string  `json:"src_address,omitempty"`
	SourceQueue         string  `json:"src_queue,omitempty"`
	SourceExchange      *string `json:"src_exchange,omitempty"`
	SourceKey           *string `json:"src_exchange_key,omitempty"`
	DestinationURI      string  `json:"dest_uri"`
	DestinationProtocol string  `json:"dest_protocol"`
	DestinationAddress  string  `json:"dest_address,omitempty"`
	DestinationQueue    string  `json:"dest_queue,omitempty"`
	DestinationExchange *string `json:"dest_exchange,omitempty"`
	DestinationKey      *string `json:"dest_exchange_key,omitempty"`

	// As in RabbitMQ, Remaining is how many it has yet to settle, and RemainingUnacked how many to send.
	Remaining        remainingCount `json:"remaining"`
	RemainingUnacked remainingCount `json:"remaining_unacked"`
	BlockedStatus    string         `json:"blocked_status"`
}

// remainingCount is a number, or links.Unlimited.
type remainingCount int64

// MarshalJSON implements json.Marshaler.
func (n remainingCount) MarshalJSON() ([]byte, error) {
	if n == links.Unlimited {
		return json.Marshal("unlimited")
	}
	return json.Marshal(int64(n))
}

func listShovels(c *call) error {
	return listStatuses(c, func(s links.Status) bool { return s.Kind == links.KindShovel }, viewShovel)
}

func viewShovel(s links.Status) shovelView {
	v := shovelView{
		Node: s.Node, Timestamp: lastChanged(s), Name: s.Name, VHost: s.VHost, Type: "dynamic",
		State: string(s.State), Reason: s.Reason, linkFigures: figuresOf(s),
	}
	if s.State != links.Running {
		return v
	}
	if s.Blocked != "" {
		v.State = "blocked"
	}
	from, to, unsent := s.Source, s.Destination, s.Remaining
	if s.Remaining != links.Unlimited {
		unsent -= int64(s.Unconfirmed)
	}
	v.runningShovel = &runningShovel{
		SourceURI: from.URI, SourceProtocol: from.Protocol, SourceQueue: from.Queue, SourceExchange: from.Exchange, SourceKey: from.Key,
		DestinationURI: to.URI, DestinationProtocol: to.Protocol, DestinationQueue: to.Queue, DestinationExchange: to.Exchange, DestinationKey: to.Key,
		SourceAddress: from.Address, DestinationAddress: to.Address,
		Remaining: remainingCount(s.Remaining), RemainingUnacked: remainingCount(unsent), BlockedStatus: v.State,
	}
	return v
}

// getShovel returns the parameter, with its passwords only to a caller who may read parameters.
func getShovel(c *call) error {
	p := c.state.Parameter(c.params["within"], links.ComponentShovel, c.params["name"])
	if p == nil || !c.mayEnter(p.VHost) {
		return errNotFound
	}
	return c.show(c.viewParameter(definitions.Parameter{VHost: p.VHost, Component: p.Component, Name: p.Name, Value: p.Value}))
}

// isProtected tells whether a shovel, which may be nil, says that other software manages it.
func isProtected(p *topology.Parameter) bool {
	if p == nil {
		return false
	}
	s, err := links.ParseShovel(p.Name, p.Value)
	return err == nil && s.IsInternal
}

// deleteShovel succeeds if there is none, as in RabbitMQ.
func deleteShovel(c *call) error {
	vhost, name := c.params["vhost"], c.params["name"]
	return c.done(false, c.change(func(plan *topology.Plan) error {
		switch p := plan.Parameter(vhost, links.ComponentShovel, name); {
		case isProtected(p):
			c.w.Header().Set("Allow", "GET, HEAD, OPTIONS")
			return &failure{http.StatusMethodNotAllowed, "Protected", fmt.Sprintf(
				"Cannot delete protected shovel '%s' in virtual host '%s'. Use delete_shovel --force, or delete its parameter", name, vhost)}
		case p != nil:
			plan.Delete(p)
		}
		return nil
	}))
}

func restartShovel(c *call) error {
	return c.restartLink(links.ID{Kind: links.KindShovel, VHost: c.params["vhost"], Name: c.params["name"]})
}
