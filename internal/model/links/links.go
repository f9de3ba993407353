// Package links reads the runtime parameters that define links, which are shovels and
// federation links, and has the words in which their status is told.
//
// Nothing here has an effect, and no error, String or status holds a password.
package links

import (
	"encoding/json"
	"errors"
	"strings"
)

// ComponentShovel is the component of the parameters that define shovels.
const ComponentShovel = "shovel"

// checks has, by component, what validates a parameter and returns its URIs.
var checks = map[string]func(name string, value json.RawMessage) ([]URI, error){
	ComponentShovel:      checkShovel,
	ComponentUpstream:    checkUpstream,
	ComponentUpstreamSet: checkUpstreamSet,
}

// IsLink tells whether the parameters of a component define links.
func IsLink(component string) bool { return checks[component] != nil }

// Check validates a parameter for which IsLink holds, and returns all its URIs.
// The error is an *InvalidError.
func Check(component, name string, value json.RawMessage) ([]URI, error) {
	return checks[component](name, value)
}

// InvalidError lists what is wrong with a parameter.
type InvalidError struct {
	Faults []string
	// IsUnsupported is set if RabbitMQ would store the parameter, so that it must not stop an import.
	IsUnsupported bool
}

// Error has RabbitMQ's layout.
func (e *InvalidError) Error() string {
	return "Validation failed\n\n" + strings.Join(e.Faults, "\n") + "\n"
}

// Reason returns an error's text on one line, for a status or a warning.
func Reason(err error) string {
	if invalid, ok := errors.AsType[*InvalidError](err); ok {
		return strings.Join(invalid.Faults, "; ")
	}
	return err.Error()
}

// AckMode says when a link lets the source forget a message.
type AckMode string

// The ack modes.
const (
	// OnConfirm waits until the destination has confirmed it.
	OnConfirm AckMode = "on-confirm"
	// OnPublish waits until it has been written to the destination.
	OnPublish AckMode = "on-publish"
	// NoAck waits only until it is its turn to be sent.
	NoAck AckMode = "no-ack"
)
