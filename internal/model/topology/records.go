// Package topology is all that is declared on a broker: vhosts, users,
// permissions, policies, exchanges, queues and bindings, as plain records, with
// the rules that keep them consistent.
//
// A State is an immutable set of records that any goroutine may read. A Plan
// checks changes against a private copy of one, and lists them with all that
// they entail. Nothing here has an effect: the broker stores a plan's changes as
// one atomic group and then makes them live. So AMQP, HTTP, imports, dry runs
// and recovery share one set of rules.
package topology

import (
	"encoding/json"
	"fmt"

	"github.com/stowmq/stowmq/internal/amqp"
)

// Record is one of this package's record types. A record that is in a State
// must not be changed.
type Record interface {
	// Key identifies the record. Keys sort so that a record follows those that
	// it depends on, and by name within a kind.
	Key() string
}

// VHost is a namespace of exchanges, queues and policies.
type VHost struct {
	Name        string   `json:"name"`
	Description string   `json:"description,omitempty"`
	Tags        []string `json:"tags,omitempty"`
	// DefaultQueueType is empty if the broker's default holds.
	DefaultQueueType string `json:"default_queue_type,omitempty"`
	// Protected forbids its deletion. It is stored as a tag: see protectedTag.
	Protected bool `json:"-"`
}

// User is a login.
type User struct {
	Name string `json:"name"`
	// PasswordHash is empty for a user who cannot log in with a password.
	PasswordHash     string   `json:"password_hash"`
	HashingAlgorithm string   `json:"hashing_algorithm"`
	Tags             []string `json:"tags,omitempty"`
}

// Permission lets a user into a vhost, and holds the patterns of the names
// that they may act on there.
type Permission struct {
	VHost     string `json:"vhost"`
	User      string `json:"user"`
	Configure string `json:"configure"`
	Write     string `json:"write"`
	Read      string `json:"read"`
}

// TopicPermission limits a user's routing keys on one topic exchange.
type TopicPermission struct {
	VHost    string `json:"vhost"`
	User     string `json:"user"`
	Exchange string `json:"exchange"`
	Write    string `json:"write"`
	Read     string `json:"read"`
}

// The limits. A vhost has MaxConnections and MaxQueues, a user MaxConnections
// and MaxChannels.
const (
	MaxConnections = "max-connections"
	MaxQueues      = "max-queues"
	MaxChannels    = "max-channels"
)

// VHostLimit is one limit on a vhost. A negative value is no limit.
type VHostLimit struct {
	VHost string `json:"vhost"`
	Name  string `json:"name"`
	Value int64  `json:"value"`
}

// UserLimit is one limit on a user. A negative value is no limit.
type UserLimit struct {
	User  string `json:"user"`
	Name  string `json:"name"`
	Value int64  `json:"value"`
}

// Policy is a policy or an operator policy.
type Policy struct {
	VHost      string    `json:"vhost"`
	Name       string    `json:"name"`
	Operator   bool      `json:"operator,omitempty"`
	Pattern    string    `json:"pattern"`
	ApplyTo    string    `json:"apply_to"`
	Priority   int64     `json:"priority"`
	Definition Arguments `json:"definition"`
}

// Parameter is a runtime parameter of a vhost. Unless it defines links (see
// Permit), it is kept for those who set it, and means nothing to the broker.
type Parameter struct {
	VHost     string          `json:"vhost"`
	Component string          `json:"component"`
	Name      string          `json:"name"`
	Value     json.RawMessage `json:"value"`
}

// GlobalParameter is a runtime parameter of the whole broker.
type GlobalParameter struct {
	Name  string          `json:"name"`
	Value json.RawMessage `json:"value"`
}

// Exchange is an exchange.
type Exchange struct {
	VHost      string    `json:"vhost"`
	Name       string    `json:"name"`
	Type       string    `json:"type"`
	Durable    bool      `json:"durable,omitempty"`
	AutoDelete bool      `json:"auto_delete,omitempty"`
	Internal   bool      `json:"internal,omitempty"`
	Arguments  Arguments `json:"arguments,omitempty"`
	// Used is set on an auto-delete exchange by its first binding, so that a
	// restart that takes its last binding takes the exchange too.
	Used bool `json:"used,omitempty"`
	// Home is the node of a cluster that keeps a recent-history exchange's history.
	Home uint32 `json:"home,omitempty"`
}

// Queue is a queue.
type Queue struct {
	VHost string `json:"vhost"`
	Name  string `json:"name"`
	// ID tells a queue from an earlier one of the same name. The plan assigns it.
	ID uint64 `json:"id"`
	// Type is policy.Classic, policy.Quorum or policy.Stream. The plan works it out.
	Type       string    `json:"type"`
	Durable    bool      `json:"durable,omitempty"`
	AutoDelete bool      `json:"auto_delete,omitempty"`
	Arguments  Arguments `json:"arguments,omitempty"`
	// Owner is the client that an exclusive queue belongs to, or 0.
	Owner uint64 `json:"owner,omitempty"`
	// HoldsFor is the delayed exchange whose holding queue this is, or empty.
	HoldsFor string `json:"holds_for,omitempty"`
	// Placement is empty on a lone broker.
	Placement
}

// Binding routes from an exchange to a queue or another exchange.
type Binding struct {
	VHost       string    `json:"vhost"`
	Source      string    `json:"source"`
	Destination string    `json:"destination"`
	ToExchange  bool      `json:"to_exchange,omitempty"`
	RoutingKey  Binary    `json:"routing_key"`
	Arguments   Arguments `json:"arguments,omitempty"`
	// Durable is set by the plan if both ends are durable.
	Durable bool `json:"durable,omitempty"`
}

// IsDurable tells whether a record survives a restart.
func IsDurable(r Record) bool {
	switch r := r.(type) {
	case *Exchange:
		return r.Durable
	case *Queue:
		return r.Durable
	case *Binding:
		return r.Durable
	}
	return true
}

// VHostOf returns the vhost that a record is in, if it is in one.
func VHostOf(r Record) (string, bool) {
	switch r := r.(type) {
	case *VHostLimit:
		return r.VHost, true
	case *Permission:
		return r.VHost, true
	case *TopicPermission:
		return r.VHost, true
	case *Parameter:
		return r.VHost, true
	case *Policy:
		return r.VHost, true
	case *Exchange:
		return r.VHost, true
	case *Queue:
		return r.VHost, true
	case *Binding:
		return r.VHost, true
	}
	return "", false
}

// String names the exchange as error texts do.
func (x *Exchange) String() string {
	return fmt.Sprintf("exchange '%s' in vhost '%s'", x.Name, x.VHost)
}

// String names the queue as error texts do.
func (q *Queue) String() string { return fmt.Sprintf("queue '%s' in vhost '%s'", q.Name, q.VHost) }

// Arguments is a field table that keeps its wire types when it is stored.
type Arguments amqp.Table

// Table returns the arguments as a table.
func (a Arguments) Table() amqp.Table { return amqp.Table(a) }

// Binary is a string that need not be UTF-8.
type Binary string
