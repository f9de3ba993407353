package links

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"
)

// Kind is a kind of link.
type Kind string

// The kinds.
const (
	KindShovel             Kind = "shovel"
	KindQueueFederation    Kind = "queue-federation"
	KindExchangeFederation Kind = "exchange-federation"
)

// IsFederation tells whether the links of the kind come from upstreams and policies.
func (k Kind) IsFederation() bool { return k == KindQueueFederation || k == KindExchangeFederation }

// ID names a link in the whole cluster.
type ID struct {
	Kind        Kind
	VHost, Name string
}

// Compare orders by vhost, kind and name.
func (id ID) Compare(other ID) int {
	return cmp.Or(cmp.Compare(id.VHost, other.VHost), cmp.Compare(id.Kind, other.Kind), cmp.Compare(id.Name, other.Name))
}

// Short returns the 8 hex digits by which RabbitMQ's routes and commands name a federation link.
func (id ID) Short() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q%q%q", id.Kind, id.VHost, id.Name))
	return hex.EncodeToString(sum[:4])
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

	// Of a federation link, the Source is the upstream's queue or exchange, and the
	// Destination the federated one.
	Source, Destination EndStatus
	// Federation is zero for a shovel.
	Federation FederationStatus
	Progress
}

// FederationStatus says what has made a federation link.
type FederationStatus struct {
	Upstream, Policy string
	// ConsumerTag is what the upstream lists the link under.
	ConsumerTag string
}

// EndStatus describes one end of a link.
type EndStatus struct {
	// URI is the one in use, or else the first, as URI.String shows it.
	URI, Protocol string
	// Address is that of an end over AMQP 1.0, which has none of the rest.
	Address string
	Queue   string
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

// HeldUpBy says why a running link passes nothing on, or is empty if nothing stops it.
func (p Progress) HeldUpBy() string {
	if p.Blocked != "" {
		return "the destination blocks publishers: " + p.Blocked
	}
	return p.Held
}

// Unsettled counts the messages that a link has taken from its source and not yet settled there.
func (p Progress) Unsettled() int { return p.Pending + p.Unconfirmed }

// FederationState is RabbitMQ's word for the state of a federation link.
func (s Status) FederationState() string {
	if s.State == Terminated {
		return "error"
	}
	return string(s.State)
}
