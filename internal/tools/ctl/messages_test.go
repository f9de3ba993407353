package ctl_test

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

func TestBrowseAndRedrive(t *testing.T) {
	r := start(t)
	c := amqptest.Dial(t, r.URL)
	c.DurableQueue("dead", nil)
	c.Send("", "dead", "\x1b[2Jalive")
	c.DurableQueue("work", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	c.Send("", "work", "1", "2", "3", "4")
	for range 4 {
		c.Must(c.Take("work").Reject(false))
	}
	c.AwaitDepth("dead", 5)
	id := strings.TrimSpace(r.run(0, "browse_queue", "dead", "id", "-s", "--offset", "4"))
	r.play(`
browse_queue dead origin reason payload --count 2
  Browsing queue 'dead' in vhost '/' ...
  origin|reason|payload
  ||\x1b[2Jalive
  work|rejected|1
redrive_queue dead --origin work --count 1
  Redriving queue 'dead' in vhost '/' ...
  Moved: 1
  Left, not dead letters: 1
redrive_queue -q dead --id ` + id + `
  Moved: 1
65 redrive_queue dead --id ` + id + `
  No ready dead letter matches
64 redrive_queue dead --reason boredom
  reason must be one of rejected, expired, maxlen, delivery_limit
64 redrive_queue dead --origin=
64 redrive_queue dead --count many
64 redrive_queue absent
64 browse_queue absent
browse_queue -s work payload
  1
  4`)
	assert.Contains(t, r.run(0, "redrive_queue", "dead", "--count=1", "--formatter=json"), `"moved":1`)
	r.run(0, "delete_queue", "work")
	r.play(`
65 redrive_queue dead
  1 of the messages could not be moved`)
}
