package protocols

import (
	"bytes"
	"fmt"
	"log/slog"
	"testing"

	amqp10 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/backup"
	"github.com/stowmq/stowmq/internal/server"
	"github.com/stowmq/stowmq/internal/server/servertest"
	"github.com/stowmq/stowmq/internal/store"
)

func TestBrowseShowsWhatAConsumerOver091WouldSee(t *testing.T) {
	r := start(t)
	r.over10.Send("/queues/"+r.DurableQueue("q", nil), withProperty(order(uint64(7)), "region", "eu"))
	page := r.get("queues/%2F/q/messages")
	for _, part := range []string{`"payload":"an order"`, `"message_id":"7"`, `"headers":{"region":"eu"}`} {
		r.Contains(page, part)
	}
}

func TestABackupKeepsTheBareMessage(t *testing.T) {
	r := start(t)
	sent := order(amqp10.UUID{1})
	r.over10.Send("/queues/"+r.DurableQueue("q", nil), sent)
	into := store.Options{Dir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)}
	_, err := backup.Restore(bytes.NewReader(r.Call("GET", "backup", "")), into, func(uint64, uint64) {})
	r.NoError(err)
	visit(t, servertest.Start(t, func(s *server.Server) { s.Config.DataDir = into.Dir })).expect("q", sent)
}

func TestAShovelConvertsOnlyWhatItSendsOver091(t *testing.T) {
	r := start(t)
	sent := withProperty(order("1"), "region", "eu")
	for name, uri := range map[string]string{"inside": "amqp://", "outside": r.broker.URL} {
		r.over10.Send("/queues/"+r.DurableQueue("to-"+name, nil), sent)
		r.Call("PUT", "parameters/shovel/%2F/"+name, fmt.Sprintf(`{"value": {"src-uri": "amqp://", "src-queue": %q,
			"dest-uri": %q, "dest-queue": %q, "dest-add-forward-headers": true}}`, "to-"+name, uri, r.DurableQueue(name, nil)))
	}
	r.Contains(r.expect("inside", sent)[0].Annotations, "x-shovelled")
	r.AwaitDepth("outside", 1)
	converted := r.Expect("outside", "an order")[0]
	r.Equal("1", converted.MessageId)
	r.Subset(converted.Headers, amqp.Table{"region": "eu"})
}
