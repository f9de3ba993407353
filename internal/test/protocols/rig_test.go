package protocols

import (
	"net/http"
	"testing"

	amqp10 "github.com/Azure/go-amqp"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/server/servertest"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/fixtures/contents"
)

// rig is a broker or a node, through 0-9-1, HTTP and 1.0.
type rig struct {
	contents.Site
	*require.Assertions
	over10 *amqptest.Client10
	broker *servertest.Broker
}

func start(t *testing.T) *rig {
	t.Parallel()
	return visit(t, servertest.Start(t))
}

func visit(t *testing.T, b *servertest.Broker) *rig {
	return &rig{contents.Visit(t, b.Addr, b.HTTPURL), require.New(t), amqptest.Dial10(t, b.URL), b}
}

func (r *rig) get(path string) string { return string(r.Call(http.MethodGet, path, "")) }

// expect reads a queue over 1.0.
func (r *rig) expect(queue string, want ...*amqp10.Message) []*amqp10.Message {
	return r.over10.Receive(r.over10.Receiver(queue), want...)
}

// order has what a conversion to 0-9-1 would lose.
func order(id any) *amqp10.Message {
	m := amqptest.Durable10("an ")
	m.Data, m.Footer = append(m.Data, []byte("order")), amqp10.Annotations{"x-sum": "abc"}
	m.Properties = &amqp10.MessageProperties{MessageID: id, Subject: new("paid"), GroupSequence: new(uint32(3))}
	return m
}

func withProperty(m *amqp10.Message, name string, value any) *amqp10.Message {
	m.ApplicationProperties = map[string]any{name: value}
	return m
}

func withAnnotation(m *amqp10.Message, name string, value any) *amqp10.Message {
	m.Annotations = amqp10.Annotations{name: value}
	return m
}
