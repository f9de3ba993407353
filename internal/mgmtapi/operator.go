package mgmtapi

// The routes that a process serves on standby too.
const (
	PhasePath    = "/api/stowmq/phase"
	StartPath    = "/api/stowmq/start"
	ShutdownPath = "/api/stowmq/shutdown"
)

// Phase is what a process does with its broker.
type Phase string

// A process also counts as booting while it recovers from a failed write.
const (
	Booting Phase = "booting"
	Running Phase = "running"
	Stopped Phase = "stopped"
)

// NodePhase is all that a process can say in every phase.
type NodePhase struct {
	Node  string `json:"node"`
	Phase Phase  `json:"phase"`
	// Nodes names the cluster's nodes, as far as the process knows them.
	Nodes []string `json:"nodes,omitempty"`
	// WaitingFor is set while the node cannot go on without some of these.
	WaitingFor Absences `json:"waiting_for,omitempty"`
}

// Absence is a node that another waits for.
type Absence struct {
	Node    string `json:"node"`
	Address string `json:"address"`
	Reason  string `json:"reason"`
}

// Absences are all the nodes that one waits for.
type Absences []Absence

// Names returns those of the nodes.
func (as Absences) Names() (names []string) {
	for _, a := range as {
		names = append(names, a.Node)
	}
	return names
}

// NoMajorityHeader is on each answer of a node that cannot reach a majority of its
// cluster. What such a node shows may be out of date, and lacks what the others hold.
const NoMajorityHeader = "X-No-Majority"

// NodeStatus is Status with what only ctl needs.
type NodeStatus struct {
	Status
	OS        string `json:"os"`
	Drained   bool   `json:"is_under_maintenance"`
	Suspended bool   `json:"listeners_suspended"`
	// WatermarkFraction is absent if the memory watermark is set in bytes.
	WatermarkFraction float64 `json:"mem_limit_fraction,omitempty"`
	// ClusterListeners and ClusterAlarms are those of all nodes that answer.
	ClusterListeners []Listener `json:"cluster_listeners"`
	ClusterAlarms    []Alarm    `json:"cluster_alarms"`
}

// Settings changes what can change while the broker runs. A field that is absent stays.
type Settings struct {
	MemoryWatermark *Threshold `json:"vm_memory_high_watermark,omitempty"`
	DiskFreeLimit   *Threshold `json:"disk_free_limit,omitempty"`
	WatchDisk       *bool      `json:"disk_monitoring,omitempty"`
	LogLevel        *string    `json:"log_level,omitempty"`
}

// Threshold is in bytes, or a fraction of the total memory.
type Threshold struct {
	Bytes    int64   `json:"absolute,omitempty"`
	Fraction float64 `json:"relative,omitempty"`
}

// Environment is what a broker runs with. It holds no secret.
type Environment struct {
	// Settings is the configuration in force, as check-config prints it.
	Settings  string            `json:"settings"`
	Arguments []string          `json:"arguments"`
	Variables map[string]string `json:"variables"`
}

// ListenerCertificates are the certificates of a TLS listener's files, in PEM and without any key.
type ListenerCertificates struct {
	Listener
	Chain       string `json:"certfile"`
	Authorities string `json:"cacertfile"`
}

// BuiltInPlugins are RabbitMQ's plugins whose work the broker always does.
var BuiltInPlugins = []string{
	"rabbitmq_auth_backend_cache",
	"rabbitmq_auth_backend_http",
	"rabbitmq_auth_backend_ldap",
	"rabbitmq_auth_backend_oauth2",
	"rabbitmq_auth_mechanism_ssl",
	"rabbitmq_consistent_hash_exchange",
	"rabbitmq_delayed_message_exchange",
	EventPlugin,
	"rabbitmq_exchange_federation",
	"rabbitmq_federation",
	"rabbitmq_federation_common",
	"rabbitmq_federation_management",
	"rabbitmq_federation_prometheus",
	"rabbitmq_management",
	"rabbitmq_management_agent",
	"rabbitmq_prometheus",
	"rabbitmq_queue_federation",
	"rabbitmq_random_exchange",
	"rabbitmq_recent_history_exchange",
	"rabbitmq_shovel",
	"rabbitmq_shovel_management",
	"rabbitmq_shovel_prometheus",
	"rabbitmq_web_dispatch",
}

// PluginChoice names the built-in plugins that an operator has disabled. They
// work all the same, so it only tells rabbitmq-plugins what to list as asked for.
type PluginChoice struct {
	Disabled []string `json:"disabled"`
}
