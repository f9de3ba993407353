package mgmtapi

import "time"

// IncompleteHeader is on the answer of a search that has not looked everywhere. It says
// why, in sentences of printable ASCII.
const IncompleteHeader = "X-Incomplete"

// FoundMessage is one copy of a message that a search by id has found.
type FoundMessage struct {
	VHost string `json:"vhost"`
	// Queue is empty for a message that waits in a delayed exchange.
	Queue           string `json:"queue"`
	DelayedExchange string `json:"delayed_exchange,omitempty"`
	Node            string `json:"node"`
	// ID is the one that a browse shows.
	ID string `json:"id"`
	// Offset is that of a message in a stream.
	Offset *uint64 `json:"offset,omitempty"`
	// Matched is message_id, correlation_id or header.
	Matched string `json:"matched"`

	State      string `json:"state"`
	WaitingFor string `json:"waiting_for,omitempty"`
	// Reason is that of the death by which it has ended.
	Reason     string    `json:"reason,omitempty"`
	ArrivedAt  time.Time `json:"arrived_at"`
	DueAt      time.Time `json:"due_at,omitzero"`
	EndedAt    time.Time `json:"ended_at,omitzero"`
	Deliveries uint32    `json:"deliveries"`
	// Deaths are those that it had behind it when it arrived, the most recent first.
	Deaths []Death `json:"deaths"`

	Exchange      string `json:"exchange"`
	RoutingKey    string `json:"routing_key"`
	MessageID     string `json:"message_id,omitempty"`
	CorrelationID string `json:"correlation_id,omitempty"`
	PayloadBytes  int    `json:"payload_bytes"`
}

// Death is an entry of a message's x-death header.
type Death struct {
	Queue  string `json:"queue"`
	Reason string `json:"reason"`
	Count  int64  `json:"count"`
	// Time is that of the first, to the second.
	Time time.Time `json:"time,omitzero"`
}
