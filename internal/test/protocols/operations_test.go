package protocols

import (
	"bytes"
	"encoding/json"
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

func TestARetainedMessageIsReplayedAndMovedAsItWasSent(t *testing.T) {
	r := start(t)
	sent := withProperty(order(amqp10.UUID{1}), "region", "eu")
	r.over10.Send("/queues/"+r.DurableQueue("q", amqp.Table{"x-retention-age": "1h"}), sent, order("other"))
	receiver := r.over10.Receiver("q")
	for _, m := range r.over10.Receive(receiver, sent, order("other")) {
		r.NoError(receiver.AcceptMessage(r.over10.Context, m))
	}
	r.NoError(receiver.Close(r.over10.Context))
	r.Call("POST", "queues/%2F/q/replay", `{"since": "1h", "state": "acked", "search": "region"}`)
	var ready []struct{ ID string }
	r.NoError(json.Unmarshal([]byte(r.get("queues/%2F/q/messages?details=true")), &ready))
	r.Len(ready, 1)
	r.Call("DELETE", "queues/%2F/q/messages/"+ready[0].ID+"?to="+r.DurableQueue("parked", nil), "")
	r.Equal("q", r.expect("parked", sent)[0].Annotations["x-replayed-from"])
}

func TestAMessageIsFoundByAnyTypeOfID(t *testing.T) {
	r := start(t)
	r.over10.Send("/queues/"+r.DurableQueue("q", amqp.Table{"x-id-header": "number"}),
		order("text"), order(uint64(7)), order(amqp10.UUID{15: 1}), order([]byte("binary")), withProperty(order(nil), "number", 1042))
	for _, id := range []string{"text", "7", "urn:uuid:00000000-0000-0000-0000-000000000001", "binary", "1042"} {
		var copies []struct{ Queue string }
		r.NoError(json.Unmarshal([]byte(r.get("messages/%2F?id="+id)), &copies))
		r.Len(copies, 1, id)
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
