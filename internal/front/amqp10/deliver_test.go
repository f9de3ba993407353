package amqp10_test

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	wire "github.com/stowmq/stowmq/internal/amqp10"
	"github.com/stowmq/stowmq/internal/server"
)

func TestManagementRepliesThatAwaitCreditCountAsUnfinished(t *testing.T) {
	t.Parallel()
	r := start(t, func(s *server.Server) { s.Config.MaxMessageSize, s.Config.MaxUnfinishedBytes = 1000, 1000 })
	requests, replies := sender(0, "/management"), receiver(1, "/management")
	replies.Name = requests.Name
	r.attach(requests)
	r.attach(replies)
	id := strings.Repeat("i", 300) // a reply repeats it, and so takes over a third of the budget
	request := wire.BeginComposite(nil, wire.DescriptorProperties).String(id).Null().String("/exchanges/none").String("DELETE").String("$me").End()
	ask := func() {
		r.publish(0, request)
		r.expectOutcome(wire.DescriptorAccepted, r.nextID-1, r.nextID-1)
	}
	for sent := range uint32(3) {
		ask()
		r.expectNothing()
		r.flow(credit(1, sent, 1))
		r.expectPart()
	}
	for range 3 {
		ask()
	}
	r.Contains(r.expectError(wire.DescriptorDetach, wire.ResourceLimitExceeded), "1000 bytes")
}

func TestEachBodyOfTheTypeForEncodedOnesIsCheckedForItself(t *testing.T) {
	t.Parallel()
	r := start(t)
	encoded := wire.AppendString(wire.AppendDescriptor(nil, wire.DescriptorValue), "value")
	plain := strings.Repeat("x", len(encoded))
	for _, body := range []string{string(encoded), plain, string(encoded)} {
		r.old.SendMessages("", "q", amqp.Publishing{Type: "amqp-1.0", Body: []byte(body)})
	}
	r.attach(receiver(0, "/queues/q"))
	r.flow(credit(0, 0, 3))
	r.expectMessages("value", plain, "value")
}
