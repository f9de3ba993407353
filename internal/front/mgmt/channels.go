package mgmt

import (
	"fmt"
	"slices"

	"github.com/stowmq/stowmq/internal/front/endpoint"
)

type channelKey struct {
	client uint64
	number uint16
}

var channelCountNames = []string{"publish", "confirm", "return_unroutable", "deliver_get", "ack"}

func channelCounts(ch *endpoint.ChannelInfo) counts {
	return signed(ch.Published, ch.Confirmed, ch.Returned, ch.Delivered, ch.Acked)
}

func channelsOf(connections []*connection) (channels []*channelView) {
	for _, conn := range connections {
		for i := range conn.Channels {
			channels = append(channels, &conn.Channels[i])
		}
	}
	return channels
}

type channelView struct {
	Name            string        `json:"name"`
	Number          uint16        `json:"number"`
	Node            string        `json:"node"`
	VHost           string        `json:"vhost"`
	User            string        `json:"user"`
	ActingUser      string        `json:"user_who_performed_action"`
	State           string        `json:"state"`
	Connection      connectionRef `json:"connection_details"`
	Confirm         bool          `json:"confirm"`
	Transactional   bool          `json:"transactional"`
	Consumers       int           `json:"consumer_count"`
	Prefetch        int           `json:"prefetch_count"`
	GlobalPrefetch  int           `json:"global_prefetch_count"`
	Unacked         int           `json:"messages_unacknowledged"`
	Unconfirmed     int           `json:"messages_unconfirmed"`
	Uncommitted     int           `json:"messages_uncommitted"`
	AcksUncommitted int           `json:"acks_uncommitted"`
	MessageStats    counters      `json:"message_stats"`
	// ConsumerDetails is left out of lists.
	ConsumerDetails []consumerView `json:"consumer_details,omitzero"`
}

func (a *API) viewChannel(conn *connection, ch *endpoint.ChannelInfo) channelView {
	of := &conn.View
	view := channelView{
		Name: fmt.Sprintf("%s (%d)", of.Name, ch.Number), Number: ch.Number, Node: of.Node, VHost: of.VHost, User: of.User, ActingUser: of.User,
		State: "running", Connection: of.connectionRef, Confirm: ch.Confirm, Transactional: ch.Transactional,
		Consumers: len(ch.Consumers), Prefetch: ch.Prefetch, GlobalPrefetch: ch.GlobalPrefetch,
		Unacked: ch.Unacked, Unconfirmed: ch.Unconfirmed, Uncommitted: ch.Uncommitted, AcksUncommitted: ch.AcksInFlight,
		MessageStats:    a.rates.channels.read(channelKey{conn.ClientID, ch.Number}, channelCountNames, channelCounts(ch)),
		ConsumerDetails: make([]consumerView, len(ch.Consumers)),
	}
	for i := range ch.Consumers {
		view.ConsumerDetails[i] = a.viewConsumer(conn, &view, &ch.Consumers[i])
	}
	return view
}

func listChannels(c *call) error {
	connections, err := c.connections(monitoring)
	if err != nil {
		return err
	}
	return list(c, channelsOf(connections), func(ch *channelView) channelView {
		brief := *ch
		brief.ConsumerDetails = nil
		return brief
	})
}

func getChannel(c *call) error {
	connections, err := c.connections(monitoring)
	if err != nil {
		return err
	}
	channels := channelsOf(connections)
	i := slices.IndexFunc(channels, func(ch *channelView) bool { return ch.Name == c.params["channel"] })
	if i < 0 {
		return errNotFound
	}
	return c.show(struct {
		channelView
		Publishes  noBreakdown `json:"publishes"`
		Deliveries noBreakdown `json:"deliveries"`
	}{channelView: *channels[i]})
}
