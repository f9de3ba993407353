package ctl_test

import (
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func TestFindMessage(t *testing.T) {
	t.Parallel()
	r := start(t)
	c := amqptest.Dial(t, r.URL)
	c.DurableQueue("dead", nil)
	c.DurableQueue("work", amqp.Table{"x-retention-age": "1h", "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	c.SendMessages("", "work", amqp.Publishing{MessageId: "order&1042", CorrelationId: "\x1b[2J"})
	c.Must(c.Take("work").Reject(false))
	c.AwaitDepth("dead", 1)
	c.AwaitDepth("work", 0)
	r.play(`
find_message order&1042 queue state reason deliveries deaths correlation_id
  Finding 'order&1042' in vhost '/' ...
  queue|state|reason|deliveries|deaths|correlation_id
  work|dead_lettered|rejected|1||\x1b[2J
  dead|ready||0|rejected in work|\x1b[2J
find_message -s --all-vhosts order&1042 vhost queue
  /|work
  /|dead
64 find_message
64 find_message order&1042 colour`)
	assert.Contains(t, r.run(0, "find_message", "1042"), "No queue has a message with that id")
	assert.JSONEq(t, "[]", r.run(0, "find_message", "1042", "--formatter=json"))
	assert.Contains(t, r.run(0, "find_message", "order&1042", "--formatter=json"), `"deaths":[{"queue":"work","reason":"rejected","count":1,`)

	c.SendMessages("", "dead", slices.Repeat([]amqp.Publishing{{MessageId: "same"}}, 1001)...)
	assert.Contains(t, r.run(69, "find_message", "same"), "The list is incomplete. There are more copies than")
}
