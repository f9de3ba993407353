package mgmt

import "github.com/stowmq/stowmq/internal/front/amqpport"

// This file shows the sessions and links of AMQP 1.0.

func listSessions(c *call) error {
	connections, err := c.connections(monitoring)
	if err != nil {
		return err
	}
	sessions := connections[0].Sessions
	if sessions == nil {
		return badRequest("connection does not use AMQP 1.0")
	}
	return list(c, sessions, itself)
}

// sessionLinkView is a link of either direction, with where it belongs.
type sessionLinkView struct {
	amqpport.LinkInfo
	Connection string `json:"connection"`
	VHost      string `json:"vhost"`
	User       string `json:"user"`
	Channel    uint16 `json:"channel_number"`
	// Role is the client's.
	Role    string  `json:"role"`
	Address *string `json:"address"`
	// Unsettled counts the publishes or deliveries that await their outcome.
	Unsettled int                   `json:"unsettled"`
	Filters   []amqpport.FilterInfo `json:"filter,omitempty"`
}

func listSessionLinks(c *call) error {
	connections, err := c.connections(monitoring)
	if err != nil {
		return err
	}
	var views []sessionLinkView
	for _, conn := range connections {
		for _, s := range conn.Sessions {
			view := sessionLinkView{Connection: conn.View.Name, VHost: conn.View.VHost, User: conn.View.User, Channel: s.Channel}
			for _, l := range s.Incoming {
				view.LinkInfo, view.Role, view.Address, view.Unsettled = l.LinkInfo, "sender", l.Target, l.Unconfirmed
				views = append(views, view)
			}
			for _, l := range s.Outgoing {
				view.LinkInfo, view.Role, view.Address, view.Unsettled, view.Filters = l.LinkInfo, "receiver", &l.Source, l.Unsettled, l.Filters
				views = append(views, view)
			}
		}
	}
	return list(c, views, itself)
}
