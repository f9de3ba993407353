package event

// Kind names an event, and is its routing key in the event exchange.
type Kind string

// The kinds that RabbitMQ has too.
const (
	VHostCreated           Kind = "vhost.created"
	VHostUpdated           Kind = "vhost.updated"
	VHostDeleted           Kind = "vhost.deleted"
	VHostLimitsSet         Kind = "vhost.limits.set"
	VHostLimitsCleared     Kind = "vhost.limits.cleared"
	UserCreated            Kind = "user.created"
	UserDeleted            Kind = "user.deleted"
	UserPasswordChanged    Kind = "user.password.changed"
	UserPasswordCleared    Kind = "user.password.cleared"
	UserTagsSet            Kind = "user.tags.set"
	UserLimitsSet          Kind = "user.limits.set"
	UserLimitsCleared      Kind = "user.limits.cleared"
	PermissionCreated      Kind = "permission.created"
	PermissionDeleted      Kind = "permission.deleted"
	TopicPermissionCreated Kind = "topic.permission.created"
	TopicPermissionDeleted Kind = "topic.permission.deleted"
	PolicySet              Kind = "policy.set"
	PolicyCleared          Kind = "policy.cleared"
	OperatorPolicyCleared  Kind = "operator.policy.cleared"
	ParameterSet           Kind = "parameter.set"
	ParameterCleared       Kind = "parameter.cleared"
	ExchangeCreated        Kind = "exchange.created"
	ExchangeDeleted        Kind = "exchange.deleted"
	QueueCreated           Kind = "queue.created"
	QueueDeleted           Kind = "queue.deleted"
	BindingCreated         Kind = "binding.created"
	BindingDeleted         Kind = "binding.deleted"
	NodeAdded              Kind = "node.added"
	NodeDeleted            Kind = "node.deleted"
	NodeDrained            Kind = "maintenance.draining"
	NodeRevived            Kind = "maintenance.revived"
	LoginAccepted          Kind = "user.authentication.success"
	LoginRefused           Kind = "user.authentication.failure"
	ConnectionCreated      Kind = "connection.created"
	ConnectionClosed       Kind = "connection.closed"
	ChannelCreated         Kind = "channel.created"
	ChannelClosed          Kind = "channel.closed"
	ConsumerCreated        Kind = "consumer.created"
	ConsumerDeleted        Kind = "consumer.deleted"
	AlarmSet               Kind = "alarm.set"
	AlarmCleared           Kind = "alarm.cleared"
)

// The kinds that are StowMQ's own.
const (
	VHostAccessRefused Kind = "vhost.access.refused"
	TracingStarted     Kind = "vhost.tracing.started"
	TracingStopped     Kind = "vhost.tracing.stopped"
	ExchangeUpdated    Kind = "exchange.updated"
	QueueUpdated       Kind = "queue.updated"
	QueuePurged        Kind = "queue.purged"
	QueueRedriven      Kind = "queue.redriven"
	QueueReplayed      Kind = "queue.replayed"
	// MessageRemoved and MessageMoved are for one message that an operator has named.
	MessageRemoved Kind = "queue.message.removed"
	MessageMoved   Kind = "queue.message.moved"
	// MessagesTaken is a get over HTTP that has removed what it showed.
	MessagesTaken Kind = "queue.messages.taken"
	// QueueLost is for a queue that has come back without its messages.
	QueueLost                Kind = "queue.messages.lost"
	QueueMembersChanged      Kind = "queue.members.changed"
	QueueLeaderChanged       Kind = "queue.leader.changed"
	QueueRestored            Kind = "queue.restored"
	DefinitionsLeaderChanged Kind = "definitions.leader.changed"
	DefinitionsImported      Kind = "definitions.imported"
	DefinitionsExported      Kind = "definitions.exported"
	BackupTaken              Kind = "backup.taken"
	BackupFailed             Kind = "backup.failed"
	// NodeReplaced is for a node whose data directory has been written off.
	NodeReplaced  Kind = "node.replaced"
	LinkRestarted Kind = "link.restarted"
	// NodeForced is for a survivor that goes on alone, and NodeRetired for a member of the cluster that it has left.
	NodeForced     Kind = "node.forced"
	NodeRetired    Kind = "node.retired"
	SecretReloaded Kind = "cluster.secret.reloaded"
	// Omitted stands for events that came too fast to be logged one by one.
	Omitted Kind = "events.omitted"
)
