package mgmt

import (
	"cmp"
	"encoding/json"
	"maps"

	"github.com/stowmq/stowmq/internal/broker/queue"
	"github.com/stowmq/stowmq/internal/mgmtapi"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/internal/version"
	"github.com/stowmq/stowmq/router"
)

type overview struct {
	ProductName       string               `json:"product_name"`
	ProductVersion    string               `json:"product_version"`
	RabbitMQVersion   string               `json:"rabbitmq_version"`
	ManagementVersion string               `json:"management_version"`
	ClusterName       string               `json:"cluster_name"`
	ClusterTags       map[string]string    `json:"cluster_tags"`
	NodeTags          map[string]string    `json:"node_tags"`
	DefaultQueueType  string               `json:"default_queue_type"`
	ExchangeTypes     []mgmtapi.Capability `json:"exchange_types"`
	MessageStats      counters             `json:"message_stats"`
	QueueTotals       backlogSum           `json:"queue_totals"`
	ObjectTotals      mgmtapi.ObjectTotals `json:"object_totals"`
	Alarms            []mgmtapi.Alarm      `json:"alarms"`
	// WaitingFor names the nodes that are out of reach, if this one has no majority without them.
	WaitingFor []string `json:"waiting_for,omitempty"`
	// Unreachable names the nodes that have not answered, and so are in none of the figures.
	Unreachable []string `json:"unreachable_nodes,omitempty"`
	platform
	StatsDisabled            bool `json:"disable_stats"`
	QueueTotalsEnabled       bool `json:"enable_queue_totals"`
	OperatorPoliciesEditable bool `json:"is_op_policy_updating_enabled"`
	// These are empty: rates have no history, and figures pass through no queue of events.
	Retention  sampleRetention `json:"sample_retention_policies"`
	EventQueue int             `json:"statistics_db_event_queue"`
	// The rest is for monitoring users.
	Node       string             `json:"node,omitzero"`
	ChurnRates counters           `json:"churn_rates,omitzero"`
	Listeners  []mgmtapi.Listener `json:"listeners,omitzero"`
	Contexts   []webContext       `json:"contexts,omitzero"`
	Storage    *storage           `json:"storage,omitzero"`
}

type sampleRetention struct {
	Global   [0]int `json:"global"`
	Basic    [0]int `json:"basic"`
	Detailed [0]int `json:"detailed"`
}

type storage struct {
	Syncs          uint64  `json:"syncs"`
	SyncSeconds    float64 `json:"sync_seconds"`
	SyncedMessages uint64  `json:"synced_messages"`
	RawBytes       uint64  `json:"raw_bytes"`
	StoredBytes    uint64  `json:"stored_bytes"`
	DiskBytes      int64   `json:"disk_bytes"`
}

func (s *storage) add(other storage) {
	s.Syncs += other.Syncs
	s.SyncSeconds += other.SyncSeconds
	s.SyncedMessages += other.SyncedMessages
	s.RawBytes += other.RawBytes
	s.StoredBytes += other.StoredBytes
	s.DiskBytes += other.DiskBytes
}

// Nodes add up each other's counts by position, so new names go at the end.
var messageCountNames = []string{
	"publish", "confirm", "deliver", "deliver_no_ack", "get", "get_no_ack", "deliver_get",
	"get_empty", "ack", "redeliver", "drop_unroutable", "return_unroutable", "disk_writes",
}

func (a *API) messageCounts() counts {
	n := &a.Broker.Counters
	e := n.Events()
	return signed(n.Published.Load(), n.Confirmed.Load(), e[queue.Delivered], e[queue.DeliveredNoAck], e[queue.Got], e[queue.GotNoAck], e.Deliveries(),
		e[queue.GotEmpty], e[queue.Acked], e[queue.Redelivered], n.Unroutable(), n.Returned.Load(), a.Commits.SyncedMessages.Load())
}

var churnCountNames = []string{"connection_created", "connection_closed", "channel_created", "channel_closed", "queue_created", "queue_deleted", "queue_declared"}

func (a *API) churnCounts() counts {
	s, n := &a.Sessions.Churn, &a.Broker.Counters
	return signed(s.ConnectionsOpened.Load(), s.ConnectionsClosed.Load(), s.ChannelsOpened.Load(), s.ChannelsClosed.Load(),
		n.QueuesCreated.Load(), n.QueuesDeleted.Load(), n.QueuesDeclared.Load())
}

// totals covers the vhosts that the caller may observe, and the connections
// that they may see. It also returns the sum of those vhosts' queues.
func (c *call) totals(nodes *nodeStats) (totals mgmtapi.ObjectTotals, queues queueSum) {
	vhosts := c.vhosts(c.mayObserve)
	s := c.readQueues(vhosts...)
	queues, totals.Queues = s.sum(s.queues), len(s.queues)
	totals.Consumers = queues.consumers()
	for _, vhost := range vhosts {
		totals.Exchanges += topology.Count(c.state.Exchanges(vhost))
	}
	if len(c.waitingFor()) > 0 { // the nodes that are out of reach may have clients
		return totals, queues
	}
	if c.is(monitoring) {
		totals.Connections, totals.Channels = new(nodes.Process.Sockets), new(nodes.Channels)
		return totals, queues
	}
	own := c.findConnections(selection{User: &c.user.Name})
	totals.Connections, totals.Channels = new(int64(len(own))), new(int64(len(channelsOf(own))))
	return totals, queues
}

func getOverview(c *call) error {
	nodes := c.sumNodeStats()
	totals, queues := c.totals(&nodes.nodeStats)
	view := overview{
		ProductName: version.Product, ProductVersion: version.Version,
		RabbitMQVersion: version.RabbitMQ, ManagementVersion: version.RabbitMQ,
		ClusterName: c.ClusterName(), ClusterTags: c.clusterTags(), NodeTags: map[string]string{}, DefaultQueueType: c.Config.DefaultQueueType,
		ExchangeTypes: capabilities(router.Types()), Alarms: nodes.Alarms,
		MessageStats: queues.counters, QueueTotals: queues.backlog(), ObjectTotals: totals, WaitingFor: c.waitingFor().Names(), Unreachable: nodes.silent,
		platform: thisPlatform, OperatorPoliciesEditable: !c.Config.Web.LockOperatorPolicies,
	}
	maps.Copy(view.NodeTags, c.Config.NodeTags)
	if c.is(monitoring) {
		view.Node, view.Listeners, view.Contexts = c.Config.NodeName, nodes.Listeners, c.contextsOf(nodes.Listeners)
		view.MessageStats, view.ChurnRates, view.Storage = nodes.Messages, nodes.Churn, &nodes.Storage
	}
	return c.show(view)
}

// clusterTags are those of the configuration, and else those of the global parameter, where RabbitMQ keeps them.
func (c *call) clusterTags() map[string]string {
	tags := map[string]string{}
	if p := c.state.GlobalParameter("cluster_tags"); p != nil && len(c.Config.ClusterTags) == 0 {
		var stored map[string]string
		_ = json.Unmarshal(p.Value, &stored) // RabbitMQ exports no tags as an empty list
		maps.Copy(tags, stored)
	}
	maps.Copy(tags, c.Config.ClusterTags)
	return tags
}

type named struct {
	Name string `json:"name"`
}

func getClusterName(c *call) error { return c.show(named{c.ClusterName()}) }

func putClusterName(c *call) error {
	var body named
	if err := c.read(&body, maxBody); err != nil {
		return err
	}
	if body.Name == "" {
		return missingField("name")
	}
	value, err := json.Marshal(body.Name)
	return c.done(false, cmp.Or(err, c.change(func(plan *topology.Plan) error {
		return plan.Put(&topology.GlobalParameter{Name: "cluster_name", Value: value})
	})))
}
