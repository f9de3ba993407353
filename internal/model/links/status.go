package links

import (
	"cmp"
	"time"
)

// Kind is a kind of link.
type Kind string

// KindShovel is that of shovels.
const KindShovel Kind = "shovel"

// ID names a link in the whole cluster.
type ID struct {
	Kind        Kind
	VHost, Name string
}

// Compare orders by vhost, kind and name.
func (id ID) Compare(other ID) int {
	return cmp.Or(cmp.Compare(id.VHost, other.VHost), cmp.Compare(id.Kind, other.Kind), cmp.Compare(id.Name, other.Name))
}

// State is how far a link has got.
type State string

// The states.
const (
	// Stopped: it may not run until its parameter is set again, or it is restarted.
	Stopped State = "stopped"
	// Starting: it is making its first connections, or has no node yet.
	Starting State = "starting"
	// Running: it has both its ends. It may still be held up: see Progress.
	Running State = "running"
	// Terminated: it has failed. It stays so while it tries again.
	Terminated State = "terminated"
)

// Status describes a link.
type Status struct {
	ID
	// Node is empty while no node has the link.
	Node  string
	State State
	// Reason says why it is not running, if there is more to say than its state does.
	Reason string
	// Since is when the state last changed. It is zero while no node has the link.
	Since time.Time

	Source, Destination EndStatus
	Progress
}

// EndStatus describes one end of a link.
type EndStatus struct {
	// URI is the one in use, or else the first, as URI.String shows it.
	URI, Protocol string
	Queue         string
	// Exchange and Key are nil if the link names none.
	Exchange, Key *string
}

// Unlimited is Progress.Remaining of a link that does not delete itself.
const Unlimited = -1

// Progress is what a link has moved since it came to its node or was restarted, and what holds it up.
type Progress struct {
	// Forwarded counts the messages that it has settled at the source.
	Forwarded uint64
	// Pending messages have come from the source and wait to be sent. Unconfirmed ones have been sent.
	Pending, Unconfirmed int
	// Remaining is how many it has yet to settle before it deletes itself, or Unlimited.
	Remaining int64
	// Blocked is the destination's alarm, if it has one.
	Blocked string
	// Held says why the destination does not take the oldest message, if it does not.
	Held string
	// Backlog is how many messages were ready in the source's queue when it was last asked.
	Backlog int64
}
