package mgmt

import (
	"cmp"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/broker"
	"github.com/stowmq/stowmq/internal/model/topology"
	"github.com/stowmq/stowmq/lazyqueue"
)

// testAliveness sends a message through a queue of its own. Tests take turns, so
// that none deletes the queue under another.
func testAliveness(c *call) error {
	const name = "aliveness-test"
	// It is a GET in name only.
	asChange := *c.r
	asChange.Method = post
	if c.origins.Check(&asChange) != nil {
		return errCrossSite
	}
	client, err := c.client()
	if err != nil {
		return err
	}
	if err := c.mayPublish(); err != nil {
		return c.sendVerdict(verdict{Reason: err.Error()})
	}
	c.alivenessTest.Lock()
	defer c.alivenessTest.Unlock()
	status, err := client.DeclareQueue(topology.Queue{Name: name}, false)
	if err != nil {
		return err
	}
	v := verdict{Reason: "The test message did not come back"}
	_, err = client.Publish(amqp.AppendRoute(nil, "", name), new(amqp.Properties).Append(nil), []byte("test_message"))
	if err == nil {
		err = client.Take(c.r.Context(), name, 1, lazyqueue.AutoAck, func(*broker.Fetched) bool {
			v.Reason = ""
			return false
		})
	}
	if status.Created {
		_, deleteErr := client.DeleteQueue(name, false, false)
		err = cmp.Or(err, deleteErr)
	}
	if err != nil {
		return err
	}
	return c.sendVerdict(v)
}
