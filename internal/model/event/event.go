// Package event says who did what: an Event is one thing that has happened, and an Actor
// is whoever brought it about. The events of a change of definitions are read off its plan,
// so that no way in has to remember them.
//
// No event holds a password, its hash, a token or a parameter's value. Nothing here has
// an effect: package eventlog writes events down.
package event

import (
	"net/netip"
	"time"

	"github.com/stowmq/stowmq/internal/amqp"
)

// Way is how an actor has reached the broker.
type Way string

// The ways.
const (
	AMQP091 Way = "amqp091"
	AMQP10  Way = "amqp10"
	HTTP    Way = "http"
	// Ctl is the control socket.
	Ctl Way = "ctl"
	// Link is a shovel or a federation link of this broker.
	Link Way = "link"
	// Config is the configuration, and the definitions that it names.
	Config Way = "config"
	// Command is one that works on the data directory of a stopped node.
	Command Way = "command"
	// Broker is the broker's own accord.
	Broker Way = "broker"
)

// Actor is whoever has asked for something.
type Actor struct {
	// User is a login, or for Ctl and Command an account of the operating system.
	User string `json:"by,omitempty"`
	Way  Way    `json:"via"`
	// From is a client's address and port, a process, a link's name or a file.
	From string `json:"from,omitempty"`
	// Why explains what nobody has asked for in so many words.
	Why string `json:"why,omitempty"`
}

// Itself is the broker as an actor.
func Itself(why string) Actor { return Actor{Way: Broker, Why: why} }

// Client is an actor on the network.
func Client(user string, way Way, from netip.AddrPort) Actor {
	a := Actor{User: user, Way: way}
	if from.IsValid() {
		a.From = netip.AddrPortFrom(from.Addr().Unmap(), from.Port()).String()
	}
	return a
}

// Class says how an event is written down. Each is kept apart, so that a flood of one
// pushes out none of another.
type Class uint8

// The classes.
const (
	// Action is always logged.
	Action Class = iota
	// Refusal is of a login. Churn is about a queue or an exchange that is made to go away,
	// or is something that a client may do in a loop. Clients can cause any number of these, so only some are logged.
	Refusal
	Churn
	// Election is always logged, though a node that stops causes one for each queue that it led.
	Election
	// Notice goes to the event exchange alone.
	Notice
)

// Event is one thing that has happened.
type Event struct {
	// Time and Node are filled in when it is recorded.
	Time time.Time `json:"time"`
	Node string    `json:"node"`
	Kind Kind      `json:"event"`
	Actor
	// VHost and Name are those of what it is about.
	VHost string `json:"vhost,omitempty"`
	Name  string `json:"name,omitempty"`
	// Messages is how many it has removed, moved or copied. It is nil for an event that never does.
	Messages *int64 `json:"messages,omitempty"`
	// MayBeMore is set if not all of the messages could be counted.
	MayBeMore bool `json:"may_be_more,omitempty"`
	// Details have the names of RabbitMQ's headers, where it has them.
	Details amqp.Table `json:"details,omitempty"`

	Class Class `json:"-"`
	// IsTrouble has it logged as a warning.
	IsTrouble bool `json:"-"`
}

// Text is a detail.
func Text(name, value string) amqp.Field { return amqp.Field{Name: name, Value: amqp.String(value)} }

// Number is a detail.
func Number(name string, n int64) amqp.Field { return amqp.Field{Name: name, Value: amqp.Int64(n)} }

// Flag is a detail.
func Flag(name string, on bool) amqp.Field { return amqp.Field{Name: name, Value: amqp.Bool(on)} }

// Table is a detail.
func Table(name string, t amqp.Table) amqp.Field {
	return amqp.Field{Name: name, Value: amqp.TableValue(t)}
}

// List is a detail.
func List(name string, texts []string) amqp.Field {
	values := make([]amqp.Value, len(texts))
	for i, text := range texts {
		values[i] = amqp.String(text)
	}
	return amqp.Field{Name: name, Value: amqp.Array(values...)}
}
