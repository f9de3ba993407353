package mgmt

import (
	"encoding/json"

	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/topology"
)

func patchQueue(c *call) error {
	if c.state.Queue(c.params["vhost"], c.params["queue"]) == nil {
		return errNotFound
	}
	return c.alter((*broker.Client).AlterQueue, c.params["queue"])
}

func patchExchange(c *call) error {
	x := c.exchange()
	if x == nil {
		return errNotFound
	}
	return c.alter((*broker.Client).AlterExchange, x.Name)
}

// alter refuses a field that it would not change, so that a success means what it seems to.
func (c *call) alter(operation func(*broker.Client, string, topology.Alteration) error, name string) error {
	var fields map[string]json.RawMessage
	client, err := c.clientWith(&fields)
	if err != nil {
		return err
	}
	if len(fields) == 0 {
		return missingField("durable or arguments")
	}
	var change topology.Alteration
	for field, value := range fields {
		switch field {
		case "durable":
			if json.Unmarshal(value, &change.Durable) != nil || change.Durable == nil {
				return badRequest("'durable' must be true or false")
			}
		case "arguments":
			if err := json.Unmarshal(value, &change.Arguments); err != nil {
				return badRequest("'arguments': %v", err)
			}
		default:
			return badRequest("'%s' cannot be altered: only 'durable' and 'arguments' can", field)
		}
	}
	return c.done(false, operation(client, name, change))
}
