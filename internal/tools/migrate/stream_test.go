package migrate_test

import (
	"context"
	"io"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/tools/migrate"
)

func narrow(o *migrate.Options) { o.Window = 2 }

func TestAStreamIsCopiedOnceAndItsOffsetsAreTold(t *testing.T) {
	r := newRig(t)
	r.from.Bind(r.from.Stream("log", amqp.Table{"x-max-age": "7D"}), "k", "amq.direct")
	r.from.Send("amq.direct", "k", amqptest.Numbers(0, 9)...)
	r.Contains(r.succeeds(dryRun), `Would copy offsets 0 to 9 of queue "log"`)
	r.Contains(r.succeeds(narrow), "offsets 0 to 9 are now 0 to 9")
	to := r.to()
	deliveries := to.ReadStream("log", "first")
	last := to.ReceiveAt(deliveries, 0, amqptest.Numbers(0, 9)...)[9]
	r.Equal([]any{"amq.direct", "k", int64(9)}, []any{last.Exchange, last.RoutingKey, last.Headers["x-original-offset"]})

	// More than two windows of a client's own lie behind the copies.
	own := []string{"a", "b", "c", "d", "e"}
	to.Send("amq.direct", "k", own...)
	r.from.Send("", "log", "10", "11")
	r.Contains(r.succeeds(narrow), "offsets 10 to 11 are now 15 to 16")
	r.NotContains(r.succeeds(narrow), "Copied ")
	to.ReceiveAt(deliveries, 10, append(own, "10", "11")...)
	r.Equal(17, to.Depth("log"))

	// The way back brings only what the old broker has not had.
	r.Contains(r.succeeds(narrow, reversed), "Copied 5 message(s)")
	r.NotContains(r.succeeds(narrow, reversed), "Copied ")
	r.from.Receive(r.from.ReadStream("log", "first"), append(amqptest.Numbers(0, 11), own...)...)
}

func TestACopyThatTheTargetRefusedIsMadeUpFor(t *testing.T) {
	r := newRig(t)
	r.from.Send("", r.from.Stream("log", nil), "0", "1", "2")
	r.succeeds(definitionsOnly)
	to := r.to()
	to.SendMessages("", "log", amqp.Publishing{Body: []byte("1"), Headers: amqp.Table{"x-original-offset": int64(1)}})
	r.Regexp(`offsets 0 to 0 are now 1 to 1\n.*offsets 2 to 2 are now 2 to 2`, r.succeeds(narrow))
	to.ReceiveAt(to.ReadStream("log", "first"), 0, "1", "0", "2")
}

func TestAStreamIsNotCopiedIntoWhatDoesNotFit(t *testing.T) {
	r := newRig(t)
	to := r.prepareTarget()
	for _, name := range []string{"used", "classic", "shorter"} {
		r.from.Send("", r.from.Stream(name, nil), "old")
	}
	to.Send("", to.Stream("used", nil), "new")
	to.DurableQueue("classic", nil)
	to.Stream("shorter", amqp.Table{"x-max-age": "1h"})
	output := r.leaves(`1 message\(s\) in queue "used".* messages of its own`, messagesOnly)
	r.Regexp(`queue "classic".* is no stream`, output)
	r.Regexp(`queue "shorter".* max-age goes from none to 1h`, output)
	r.leaves(`1 message\(s\) in queue "classic"`, messagesOnly, force)
	to.ReceiveAt(to.ReadStream("used", "first"), 0, "new", "old")
	r.Equal(1, to.Depth("shorter"))
}

func TestAStreamIsFollowed(t *testing.T) {
	r := newRig(t)
	r.from.Send("", r.from.Stream("log", nil), "before")
	r.succeeds(definitionsOnly)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	ended := make(chan error, 1)
	go func() {
		ended <- migrate.Run(ctx, r.options(io.Discard, []func(*migrate.Options){func(o *migrate.Options) { o.Follow = true }}))
	}()
	to := r.to()
	deliveries := to.ReadStream("log", "first")
	to.ReceiveAt(deliveries, 0, "before")
	r.from.Send("", "log", "during")
	to.ReceiveAt(deliveries, 1, "during")
	stop()
	r.NoError(amqptest.Next(t, ended))
}
