package mgmt

import (
	"slices"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/front/endpoint"
)

const (
	// A slow consumer acks at less than this share of the rate that is usual for its queue.
	slowShare = 0.25
	// Below leastUsualRate a sample has so few acks that any consumer may have none by chance.
	leastUsualRate = 2
)

type consumerKey struct {
	channel channelKey
	tag     string
}

var consumerCountNames = []string{"ack"}

func consumerCounts(k *endpoint.ConsumerInfo) counts { return signed(k.Acked) }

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
	// A node of the first release gives none of these.
	ClientName   string   `json:"client_name,omitempty"`
	Unacked      *int     `json:"messages_unacknowledged,omitempty"`
	MessageStats counters `json:"message_stats,omitzero"`
	// Slow is set by the node that has gathered all of a queue's consumers.
	Slow bool `json:"slow,omitempty"`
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

func (a *API) viewConsumer(conn *connection, ch *channelView, k *endpoint.ConsumerInfo) consumerView {
	activity := "up"
	if q := a.Broker.Queue(ch.VHost, k.Queue); !k.Active {
		activity = "waiting"
	} else if q != nil && q.Options().SingleActive {
		activity = "single_active"
	}
	return consumerView{
		Tag: k.Tag, Queue: queueRef{k.Queue, ch.VHost},
		Channel:     channelRef{ch.Name, ch.Number, ch.Connection.Name, ch.Node, ch.User, ch.Connection.PeerHost, ch.Connection.PeerPort},
		AckRequired: !k.NoAck, Exclusive: k.Exclusive, Active: k.Active, Activity: activity,
		Prefetch: k.Prefetch, Timeout: k.Timeout.Milliseconds(), Arguments: k.Arguments,
		ClientName: conn.View.UserProvidedName, Unacked: &k.Unacked,
		MessageStats: a.rates.consumers.read(consumerKey{channelKey{conn.ClientID, ch.Number}, k.Tag}, consumerCountNames, consumerCounts(k)),
	}
}

func (k *consumerView) ackRate() float64 {
	_, acks := k.MessageStats.named("ack")
	return acks.Rate
}

// consumersOf takes all the connections of the vhosts concerned, so that it can tell which consumers are slow.
func consumersOf(connections []*connection) (consumers []consumerView) {
	for _, ch := range channelsOf(connections) {
		consumers = append(consumers, ch.ConsumerDetails...)
	}
	markSlow(consumers)
	return consumers
}

// markSlow marks those that hold messages and ack far less often than the median of their queue.
func markSlow(consumers []consumerView) {
	rates := make(map[queueRef][]float64)
	for i := range consumers {
		if k := &consumers[i]; k.Active && k.AckRequired && k.Unacked != nil {
			rates[k.Queue] = append(rates[k.Queue], k.ackRate())
		}
	}
	for _, ofQueue := range rates {
		slices.Sort(ofQueue)
	}
	for i := range consumers {
		k := &consumers[i]
		if peers := rates[k.Queue]; len(peers) > 0 && k.Unacked != nil && *k.Unacked > 0 {
			usual := peers[len(peers)/2]
			k.Slow = usual >= leastUsualRate && k.ackRate() < slowShare*usual
		}
	}
}

// A consumer belongs to its queue, so all who may see that may see the consumer. So may monitoring users.
func listConsumers(c *call) error {
	connections := slices.DeleteFunc(c.findConnections(selection{VHost: c.named("vhost")}), func(conn *connection) bool {
		return !c.mayObserve(conn.View.VHost)
	})
	return list(c, consumersOf(connections), itself)
}
