package mgmt

import "github.com/stowmq/stowmq/internal/model/links"

type federationLinkView struct {
	Node             string  `json:"node"`
	Queue            string  `json:"queue,omitempty"`
	UpstreamQueue    string  `json:"upstream_queue,omitempty"`
	ConsumerTag      string  `json:"consumer_tag,omitempty"`
	Exchange         *string `json:"exchange,omitempty"`
	UpstreamExchange *string `json:"upstream_exchange,omitempty"`
	Type             string  `json:"type"`
	VHost            string  `json:"vhost"`
	Upstream         string  `json:"upstream"`
	Policy           string  `json:"policy"`
	ID               string  `json:"id"`
	Status           string  `json:"status"`
	Error            string  `json:"error,omitempty"`
	URI              string  `json:"uri"`
	Timestamp        string  `json:"timestamp"`

	Channel *federationChannel `json:"local_channel,omitempty"`
	*linkFigures
}

// federationChannel has a link's figures where monitoring agents look for them. A link has no channel.
type federationChannel struct {
	Unconfirmed int `json:"messages_unconfirmed"`
	Stats       struct {
		Published uint64 `json:"publish"`
		Confirmed uint64 `json:"confirm"`
	} `json:"message_stats"`
}

func isFederation(s links.Status) bool { return s.Kind.IsFederation() }

func listFederationLinks(c *call) error { return listStatuses(c, isFederation, viewFederationLink) }

func listDownFederationLinks(c *call) error {
	return listStatuses(c, func(s links.Status) bool {
		return isFederation(s) && (s.State == links.Terminated || s.State == links.Stopped)
	}, viewFederationLink)
}

func viewFederationLink(s links.Status) federationLinkView {
	v := federationLinkView{
		Node: s.Node, VHost: s.VHost, Upstream: s.Federation.Upstream, Policy: s.Federation.Policy, ID: s.Short(),
		Status: s.FederationState(), Error: s.Reason, URI: s.Source.URI, Timestamp: lastChanged(s), linkFigures: figuresOf(s),
	}
	if s.Kind == links.KindQueueFederation {
		v.Type, v.Queue, v.UpstreamQueue, v.ConsumerTag = "queue", s.Destination.Queue, s.Source.Queue, s.Federation.ConsumerTag
	} else {
		v.Type, v.Exchange, v.UpstreamExchange = "exchange", s.Destination.Exchange, s.Source.Exchange
	}
	if s.State == links.Running {
		v.Channel = &federationChannel{Unconfirmed: s.Unconfirmed}
		v.Channel.Stats.Published, v.Channel.Stats.Confirmed = s.Forwarded+uint64(s.Unconfirmed), s.Forwarded
	}
	return v
}

// restartFederationLink pays no heed to the path's node, since the link may have moved or be on none.
func restartFederationLink(c *call) error {
	for _, s := range c.Links.Statuses(c.r.Context()) {
		if isFederation(s) && s.VHost == c.params["vhost"] && s.Short() == c.params["id"] {
			return c.restartLink(s.ID)
		}
	}
	return errNotFound
}
