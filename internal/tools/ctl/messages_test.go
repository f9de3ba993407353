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

func TestSearchRemoveAndReplay(t *testing.T) {
	r := start(t)
	c := amqptest.Dial(t, r.URL)
	c.DurableQueue("aside", nil)
	c.Send("", c.DurableQueue("orders", amqp.Table{"x-retention-age": "1D"}), "first", "poison", "odd", "last")
	idOf := func(text string) string {
		return strings.TrimSpace(r.run(0, "browse_queue", "orders", "id", "-s", "--search", text, "--since", "1h"))
	}
	poison, odd := idOf("poison"), idOf("odd")
	r.play(`
remove_message -q orders ` + poison + ` --dry-run
  The message would be removed
remove_message -q orders ` + poison + `
  The message was removed
65 remove_message orders ` + poison + `
  no message
64 remove_message orders poison
65 remove_message orders ` + odd + ` --to absent
64 remove_message orders ` + odd + ` --to=
remove_message -q orders ` + odd + ` --to aside
  The message was moved to queue 'aside'
purge_queue -q orders
browse_queue -s orders state payload --state retained
  purged|first
  removed|poison
  removed|odd
  purged|last
64 browse_queue orders --since yesterday
64 replay_queue orders
  --since
64 replay_queue orders --since 1h --rate 0
64 replay_queue aside --since 1h
  retains no messages
replay_queue -q orders --since 1h --dry-run
  Would replay to 'orders': 4
    purged: 2
    removed: 2
replay_queue -q orders --since 1h --state purged --rate 1000
  Replayed to 'orders': 2
    purged: 2`)
	c.Expect("orders", "first", "last")
	c.Expect("aside", "odd")
}
