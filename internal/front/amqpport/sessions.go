package amqpport

// SessionInfo describes a session of AMQP 1.0, whose channel has the same number. The
// names in JSON are those of RabbitMQ's HTTP API.
type SessionInfo struct {
	Channel              uint16         `json:"channel_number"`
	HandleMax            uint32         `json:"handle_max"`
	NextIncomingID       uint32         `json:"next_incoming_id"`
	IncomingWindow       uint32         `json:"incoming_window"`
	NextOutgoingID       uint32         `json:"next_outgoing_id"`
	RemoteIncomingWindow uint32         `json:"remote_incoming_window"`
	RemoteOutgoingWindow uint32         `json:"remote_outgoing_window"`
	Unsettled            int            `json:"outgoing_unsettled_deliveries"`
	Incoming             []IncomingLink `json:"incoming_links"`
	Outgoing             []OutgoingLink `json:"outgoing_links"`
}

// LinkInfo is what links of both directions have.
type LinkInfo struct {
	Handle uint32 `json:"handle"`
	Name   string `json:"link_name"`
	// MaxMessageSize is 0 for no limit.
	MaxMessageSize uint64 `json:"max_message_size"`
	DeliveryCount  uint32 `json:"delivery_count"`
	Credit         uint32 `json:"credit"`
}

// IncomingLink describes a link on which a client publishes.
type IncomingLink struct {
	LinkInfo
	SettleMode string `json:"snd_settle_mode"`
	// Target is nil if each message names its own.
	Target      *string `json:"target_address"`
	Unconfirmed int     `json:"unconfirmed_messages"`
}

// OutgoingLink describes a link on which a client consumes.
type OutgoingLink struct {
	LinkInfo
	Source      string       `json:"source_address"`
	Queue       string       `json:"queue_name"`
	Unsettled   int          `json:"unsettled_deliveries"`
	SendSettled bool         `json:"send_settled"`
	Filters     []FilterInfo `json:"filter"`
}

// FilterInfo describes a filter of a link's source.
type FilterInfo struct {
	Name       string `json:"name"`
	Descriptor string `json:"descriptor"`
	Value      string `json:"value"`
}
