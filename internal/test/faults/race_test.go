package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/stowmq/stowmq/internal/amqp"
	"github.com/stowmq/stowmq/internal/test/faults/rawclient"
	"github.com/stowmq/stowmq/internal/vfs/memfs"
)

var victims = []string{"victim-0", "victim-1", "victim-2"}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// A meddler does one connection's worth of work on the victims, and is cut off at a random moment.
type meddler func(c *rawclient.Conn, random *rand.Rand) error

func publishAtRandom(c *rawclient.Conn, random *rand.Rand) error {
	l := rawclient.Load{
		Exchange: pick(random, "", "amq.fanout"), Keys: victims, Count: 50,
		Size: pick(random, 8, kiB, kiB, 130*kiB), Transient: random.IntN(3) == 0, Window: pick(random, 0, 1, 16),
	}
	if l.Window > 0 {
		return c.Publish(l)
	}
	if err := c.Do(&amqp.TxSelect{}); err != nil {
		return err
	}
	if err := c.Publish(l); err != nil {
		return err
	}
	return c.Do(pick[amqp.Method](random, &amqp.TxCommit{}, &amqp.TxRollback{}))
}

func consumeAtRandom(c *rawclient.Conn, random *rand.Rand) error {
	if err := c.Subscribe(pick(random, victims...), pick[uint16](random, 0, 10), false); err != nil {
		return err
	}
	for {
		if err := c.Consume(1, nil); err != nil {
			return err
		}
		tag := uint64(c.Received.Load())
		answer := pick(random, amqp.AppendAck(nil, rawclient.Channel, tag, false), amqp.AppendNack(nil, rawclient.Channel, tag, false, random.IntN(2) == 0))
		if err := c.Write(answer); err != nil {
			return err
		}
	}
}

func administerAtRandom(c *rawclient.Conn, random *rand.Rand) error {
	queue := pick(random, victims...)
	return c.Do(
		pick[amqp.Method](random, &amqp.QueueDelete{Queue: queue}, &amqp.QueuePurge{Queue: queue}, &amqp.BasicGet{Queue: queue},
			&amqp.QueueUnbind{Queue: queue, Exchange: "amq.fanout"}),
		&amqp.ChannelClose{}, &amqp.ChannelOpen{}, durable(queue), &amqp.QueueBind{Queue: queue, Exchange: "amq.fanout"})
}

func meddle(ctx context.Context, r *rig, random *rand.Rand, work meddler) error {
	for ctx.Err() == nil {
		c, err := r.open()
		if err != nil {
			return err
		}
		if err := c.Do(durable(pick(random, victims...))); err != nil {
			c.Close()
			return err
		}
		cut := time.AfterFunc(time.Duration(random.IntN(100))*time.Millisecond, c.Close)
		err = work(c, random)
		wasCut := !cut.Stop()
		c.Close()
		closed, wasClosed := errors.AsType[*rawclient.ClosedError](err)
		switch {
		case wasClosed && (closed.ReplyCode == amqp.NotFound || closed.ReplyCode == amqp.PreconditionFailed && closed.ClassID == amqp.ClassTx):
			// The queue had just gone, or a policy made it refuse part of a transaction.
		case wasClosed, err != nil && !wasCut:
			return err
		}
	}
	return nil
}

// `make test-race` runs this under the race detector. It looks at all the
// process's goroutines, so it runs alone.
func TestAdministrationRacesWithTraffic(t *testing.T) {
	others := goleak.IgnoreCurrent()
	// The pattern library has one clock for the process, which stops by itself a little after the last match.
	patternClock := goleak.IgnoreAnyFunction("github.com/dlclark/regexp2/v2.runClock")
	t.Cleanup(func() { goleak.VerifyNone(t, others, patternClock) })
	disk := memfs.New(1)
	r := start(t, on(disk))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var waits []func() error
	for seed, work := range []meddler{publishAtRandom, publishAtRandom, consumeAtRandom, consumeAtRandom, administerAtRandom, administerAtRandom} {
		waits = append(waits, inBackground(func() error { return meddle(ctx, r, rand.New(rand.NewPCG(uint64(seed), 0)), work) }))
	}

	// One queue that nobody meddles with must lose nothing and keep its order.
	const policyPath = "/api/policies/%2F/meddling"
	random := rand.New(rand.NewPCG(1, 1))
	for round, began := 0, time.Now(); round < 20 || time.Since(began) < 2*time.Second; round++ {
		r.request(http.MethodPut, policyPath, fmt.Sprintf(`{"pattern": "^victim", "apply-to": "queues", "definition": {%s}}`, pick(random,
			`"max-length": 5`, `"max-length-bytes": 5000, "overflow": "reject-publish"`, `"expires": 5`, `"delivery-limit": 1`,
			`"message-ttl": 1, "dead-letter-exchange": "amq.fanout"`, `"max-length": 20, "dead-letter-exchange": "amq.fanout"`)))
		r.fill("orders", 100, kiB)
		r.request(http.MethodGet, pick(random, "/api/queues", "/api/channels", "/api/consumers", "/metrics"), "")
		r.drain("orders", 100)
		if random.IntN(3) == 0 {
			r.request(http.MethodDelete, policyPath, "")
		}
	}
	stop()
	for _, wait := range waits {
		require.NoError(t, wait())
	}

	c := r.dial()
	for _, queue := range victims {
		require.NoError(t, c.Do(&amqp.QueueDelete{Queue: queue}))
	}
	await(t, "no deleted message holds on to the disk", func() bool { return disk.Used() <= idleDisk })
	require.NoError(t, c.Goodbye())
	require.NoError(t, r.Stop())
	require.Zero(t, disk.OpenFiles())
	require.Zero(t, r.log.count("level=ERROR"))
	start(t, on(disk)).serves()
}
