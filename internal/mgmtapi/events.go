package mgmtapi

import "github.com/stowmq/stowmq/internal/model/event"

// EventsPath lists the events that the nodes have kept.
const EventsPath = "/api/stowmq/events"

// MaxEvents is the most that one request may ask for.
const MaxEvents = 1000

// EventPlugin is RabbitMQ's plugin for the event exchange. It is enabled while that exists.
const EventPlugin = "rabbitmq_event_exchange"

// Events is the answer at EventsPath.
type Events struct {
	// Events has the newest first.
	Events []event.Event `json:"events"`
	// More is set if the limit has left older ones out.
	More bool `json:"more"`
	// Unreachable names the nodes whose events are missing, and Faults says which files could not be read.
	Unreachable []string `json:"unreachable_nodes"`
	Faults      []string `json:"faults"`
}
