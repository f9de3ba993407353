package mgmt

import (
	"slices"
	"strings"

	"github.com/stowmq/stowmq/internal/model/policy"
	"github.com/stowmq/stowmq/router"
)

// choicesAfter has the refusals that list no valid values, by how they begin. An AMQP
// client gets them as RabbitMQ words them, since it may compare the text.
var choicesAfter = map[string]string{
	"unknown exchange type ":              policy.Expected(router.Types()...),
	"Unsupported property: ":              policy.Expected("correlation_id", "message_id", "timestamp"),
	"Invalid argument, 'x-delayed-type' ": policy.Expected(slices.DeleteFunc(router.Types(), func(t router.Type) bool { return t == router.Delayed })...),
}

// withChoices completes such a refusal for the person who will read it.
func withChoices(refusal string) string {
	for start, choices := range choicesAfter {
		if strings.HasPrefix(refusal, start) {
			return refusal + "; " + choices
		}
	}
	return refusal
}
