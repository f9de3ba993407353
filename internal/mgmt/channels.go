package mgmt

import (
	"fmt"
	"slices"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/session"
)

type channel struct {
	*session.ChannelInfo
	connection *session.ConnectionInfo
}

type channelKey struct {
	client uint64
	number uint16
}

func (ch channel) key() channelKey { return channelKey{ch.connection.ClientID, ch.Number} }

func (ch channel) name() string { return fmt.Sprintf("%s (%d)", ch.connection.Name, ch.Number) }

var channelCountNames = []string{"publish", "confirm", "return_unroutable", "deliver_get", "ack"}

func (ch channel) counts() counts {
	return signed(ch.Published, ch.Confirmed, ch.Returned, ch.Delivered, ch.Acked)
}

func channelsOf(connections []*session.ConnectionInfo) (channels []channel) {
	for _, info := range connections {
		for i := range info.Channels {
			channels = append(channels, channel{&info.Channels[i], info})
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

func (c *call) viewChannel(ch channel) channelView {
	return channelView{
		Name: ch.name(), Number: ch.Number, Node: c.Config.NodeName, VHost: ch.connection.VHost, User: ch.connection.User,
		State: "running", Connection: referToConnection(ch.connection), Confirm: ch.Confirm, Transactional: ch.Transactional,
		Consumers: len(ch.Consumers), Prefetch: ch.Prefetch, GlobalPrefetch: ch.GlobalPrefetch,
		Unacked: ch.Unacked, Unconfirmed: ch.Unconfirmed, Uncommitted: ch.Uncommitted, AcksUncommitted: ch.AcksInFlight,
		MessageStats: c.rates.channels.read(ch.key(), channelCountNames, ch.counts()),
	}
}

func listChannels(c *call) error {
	connections, err := c.connections(monitoring)
	if err != nil {
		return err
	}
	return list(c, channelsOf(connections), c.viewChannel)
}

func getChannel(c *call) error {
	connections, err := c.connections(monitoring)
	if err != nil {
		return err
	}
	channels := channelsOf(connections)
	i := slices.IndexFunc(channels, func(ch channel) bool { return ch.name() == c.params["channel"] })
	if i < 0 {
		return errNotFound
	}
	view := c.viewChannel(channels[i])
	view.ConsumerDetails = []consumerView{}
	for _, k := range consumersOf(channels[i : i+1]) {
		view.ConsumerDetails = append(view.ConsumerDetails, c.viewConsumer(k))
	}
	return c.show(view)
}

type consumer struct {
	*session.ConsumerInfo
	channel channel
}

func consumersOf(channels []channel) (consumers []consumer) {
	for _, ch := range channels {
		for i := range ch.Consumers {
			consumers = append(consumers, consumer{&ch.Consumers[i], ch})
		}
	}
	return consumers
}

type consumerView struct {
	Tag         string     `json:"consumer_tag"`
	Queue       queueRef   `json:"queue"`
	Channel     channelRef `json:"channel_details"`
	AckRequired bool       `json:"ack_required"`
	Exclusive   bool       `json:"exclusive"`
	Active      bool       `json:"active"`
	Activity    string     `json:"activity_status"`
	Prefetch    int        `json:"prefetch_count"`
	Timeout     int64      `json:"consumer_timeout"`
	Arguments   amqp.Table `json:"arguments"`
}

type queueRef struct {
	Name  string `json:"name"`
	VHost string `json:"vhost"`
}

type channelRef struct {
	Name           string `json:"name"`
	Number         uint16 `json:"number"`
	ConnectionName string `json:"connection_name"`
	Node           string `json:"node"`
	User           string `json:"user"`
	PeerHost       string `json:"peer_host"`
	PeerPort       uint16 `json:"peer_port"`
}

func (c *call) viewConsumer(k consumer) consumerView {
	info, activity := k.channel.connection, "up"
	if q := c.Broker.Queue(info.VHost, k.Queue); !k.Active {
		activity = "waiting"
	} else if q != nil && q.Options().SingleActive {
		activity = "single_active"
	}
	host, port := splitAddr(info.Peer)
	return consumerView{
		Tag: k.Tag, Queue: queueRef{k.Queue, info.VHost},
		Channel:     channelRef{k.channel.name(), k.channel.Number, info.Name, c.Config.NodeName, info.User, host, port},
		AckRequired: !k.NoAck, Exclusive: k.Exclusive, Active: k.Active, Activity: activity,
		Prefetch: k.Prefetch, Timeout: k.Timeout.Milliseconds(), Arguments: k.Arguments,
	}
}

// A consumer belongs to its queue, so all who may see that may see the consumer.
func listConsumers(c *call) error {
	connections := slices.DeleteFunc(c.allConnections(), func(info *session.ConnectionInfo) bool {
		return !c.selects("vhost", info.VHost) || !c.mayEnter(info.VHost)
	})
	return list(c, consumersOf(channelsOf(connections)), c.viewConsumer)
}
