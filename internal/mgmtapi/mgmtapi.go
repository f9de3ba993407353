// Package mgmtapi declares the JSON bodies of the HTTP API that both its server,
// package mgmt, and its client ctl know field by field. Users, policies and the
// like have the shapes of package definitions.
//
// The JSON names are released, and some of these also pass between nodes.
package mgmtapi

import "github.com/stowmq/stowmq/internal/model/definitions"

// Status is what ctl shows of the node that it has reached.
type Status struct {
	PID             int        `json:"pid"`
	Version         string     `json:"version"`
	RabbitMQVersion string     `json:"rabbitmq_version"`
	Node            string     `json:"node"`
	Nodes           []string   `json:"nodes"`
	ClusterName     string     `json:"cluster_name"`
	DataDir         string     `json:"data_directory"`
	Listeners       []Listener `json:"listeners"`
	Alarms          []Alarm    `json:"alarms"`
	Resources
	Totals StatusTotals `json:"totals"`
}

// StatusTotals counts what the whole cluster holds.
type StatusTotals struct {
	ObjectTotals
	VHosts int `json:"vhosts"`
	// Messages is absent if it is unknown.
	Messages *int64 `json:"messages,omitempty"`
}

// ObjectTotals counts connections and what they have declared.
type ObjectTotals struct {
	// The first three are absent if they are unknown.
	Connections *int64 `json:"connections,omitempty"`
	Channels    *int64 `json:"channels,omitempty"`
	Consumers   *int64 `json:"consumers,omitempty"`
	Exchanges   int    `json:"exchanges"`
	Queues      int    `json:"queues"`
}

// Node is a node of the cluster, or a lone broker.
type Node struct {
	Name         string   `json:"name"`
	Type         string   `json:"type"`
	Running      bool     `json:"running"`
	BeingDrained bool     `json:"being_drained"`
	Partitions   []string `json:"partitions"`
	Address      string   `json:"cluster_address,omitempty"`
	// Joined is false for a node that has been added or replaced and has yet to start.
	Joined         bool   `json:"joined"`
	Failure        string `json:"failure,omitempty"`
	MetadataLeader bool   `json:"metadata_leader"`
	Queues         int    `json:"unreplicated_queues"`
	Replicas       int    `json:"queue_replicas"`
	// Leaders is absent for a node that may be part of a majority which this one cannot reach.
	Leaders *int `json:"queue_leaders,omitempty"`
	// FeatureLevel is the cluster's, and KnownFeatureLevel the highest of the node's
	// release. A lone broker has neither, and a node that is down only the first.
	FeatureLevel      int `json:"feature_level,omitempty"`
	KnownFeatureLevel int `json:"known_feature_level,omitempty"`
	// Process is absent if the node does not answer.
	*Process
}

// Process describes a running node.
type Process struct {
	PID             string       `json:"os_pid"`
	RabbitMQVersion string       `json:"rabbitmq_version"`
	Processors      int          `json:"processors"`
	DataDir         string       `json:"db_dir"`
	Sockets         int64        `json:"sockets_used"`
	SocketLimit     int64        `json:"sockets_total"`
	ExchangeTypes   []Capability `json:"exchange_types"`
	AuthMechanisms  []Capability `json:"auth_mechanisms"`
	Resources
}

// Resources are what a node uses and may use.
type Resources struct {
	// Uptime is in milliseconds.
	Uptime          int64  `json:"uptime"`
	MemoryUsed      int64  `json:"mem_used"`
	MemoryLimit     int64  `json:"mem_limit"`
	MemoryAlarm     bool   `json:"mem_alarm"`
	DiskFree        int64  `json:"disk_free"`
	DiskFreeLimit   int64  `json:"disk_free_limit"`
	DiskAlarm       bool   `json:"disk_free_alarm"`
	Descriptors     uint64 `json:"fd_used"`
	DescriptorLimit uint64 `json:"fd_total"`
}

// Capability is an exchange type or a login mechanism.
type Capability struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Enabled     bool   `json:"enabled"`
}

// Alarm is a resource that a node is short of.
type Alarm struct {
	Node     string `json:"node"`
	Resource string `json:"resource"`
}

// Listener is an address that a node serves a protocol on.
type Listener struct {
	Node     string `json:"node"`
	Protocol string `json:"protocol"`
	Address  string `json:"ip_address"`
	Port     int    `json:"port"`
	TLS      bool   `json:"tls"`
}

// Error is the body of a refusal.
type Error struct {
	Error  string `json:"error"`
	Reason string `json:"reason"`
	// Queues is set by a health check that they fail.
	Queues []TroubledQueue `json:"queues,omitempty"`
}

// TroubledQueue is a queue that fails a health check.
type TroubledQueue struct {
	Name     string `json:"name"`
	Readable string `json:"readable_name"`
	VHost    string `json:"virtual_host"`
	Type     string `json:"type"`
}

// Policy is a policy as it is stored.
type Policy struct {
	definitions.Policy
	NotInEffect []string `json:"not_in_effect"`
	// Warnings say where the policy reaches otherwise than its apply-to suggests, or than in RabbitMQ.
	Warnings []string `json:"warnings,omitempty"`
	// MissingExchanges are those that its definition names and that do not exist.
	MissingExchanges []string `json:"missing_exchanges,omitempty"`
}

// QueueFilter selects queues with members. An empty field selects all.
type QueueFilter struct {
	VHostPattern string `json:"vhost_pattern"`
	QueuePattern string `json:"queue_pattern"`
	Type         string `json:"type"`
}

// Growth asks for a replica on a node for the queues that it selects.
type Growth struct {
	QueueFilter
	// Strategy is all, or even for the queues with an even number of members.
	Strategy string `json:"strategy"`
}

// Member names the node of a replica that is to be added or deleted.
type Member struct {
	Node string `json:"node"`
}

// NodeAddress says where a node that is added or replaced will be.
type NodeAddress struct {
	Address string `json:"address"`
}

// Credentials are a password to check.
type Credentials struct {
	Username string `json:"username"`
	Password string `json:"password"`
}
