//go:build clients

package clients

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
	rabbitmq "github.com/rabbitmq/rabbitmq-amqp-go-client/pkg/rabbitmqamqp"
	"github.com/stretchr/testify/require"
)

// goClient is one connection of a Go library. Both libraries have go-amqp's types.
type goClient struct {
	// send publishes to a queue, or to amq.direct if queue is empty.
	send func(queue string, m *amqp.Message) amqp.DeliveryState
	// subscribe returns the function that waits for a queue's next message.
	subscribe func(queue string) func() goDelivery
	close     func()
}

type goDelivery struct {
	*amqp.Message
	accept, reject, release func() error
	modify                  func(isUndeliverable bool, annotations amqp.Annotations) error
}

func durable(body string) *amqp.Message {
	return &amqp.Message{Header: &amqp.MessageHeader{Durable: true}, Data: [][]byte{[]byte(body)}}
}

func (tour tour) walk(connect func() goClient) {
	t, c, work := tour.t, connect(), tour.queue+".work"
	expect := func(next func() goDelivery, body string) goDelivery {
		d := next()
		require.Equal(t, body, string(d.GetData()))
		return d
	}
	d := expect(c.subscribe(tour.queue+".in"), "from 0-9-1")
	require.Equal(t, []any{"order-1", "cart-1", "text/plain", "Zoë"},
		[]any{d.Properties.MessageID, d.Properties.CorrelationID, *d.Properties.ContentType, d.ApplicationProperties["who"]})
	require.NoError(t, d.accept())

	require.IsType(t, &amqp.StateRejected{}, c.send(tour.queue+".full", durable("too many")))
	require.IsType(t, &amqp.StateReleased{}, c.send("", durable("lost")))

	large := strings.Repeat("x", largeBody)
	for _, body := range []string{"accept", "reject", "retry", large} {
		require.IsType(t, &amqp.StateAccepted{}, c.send(work, durable(body)))
	}
	next := c.subscribe(work)
	require.NoError(t, expect(next, "accept").accept())
	require.NoError(t, expect(next, "reject").reject())
	retry := expect(next, "retry")
	require.NoError(t, expect(next, large).accept())
	require.NoError(t, retry.release())
	retry = expect(next, "retry")
	require.False(t, retry.Header.FirstAcquirer)
	require.NoError(t, retry.modify(false, amqp.Annotations{"x-opt-why": "busy"}))
	retry = expect(next, "retry")
	require.Equal(t, tour.isRabbitMQ, retry.Annotations["x-opt-why"] == "busy")
	require.NoError(t, retry.modify(true, nil))
	require.IsType(t, &amqp.StateAccepted{}, c.send(work, durable("survivor")))
	c.close()

	tour.restart()
	c = connect()
	defer c.close()
	require.NoError(t, expect(c.subscribe(work), "survivor").accept())
	out := durable("from 1.0")
	out.Properties = &amqp.MessageProperties{MessageID: "order-2", CorrelationID: "cart-2", ContentType: new("text/plain")}
	out.ApplicationProperties = map[string]any{"who": "Zoë"}
	require.IsType(t, &amqp.StateAccepted{}, c.send(tour.queue+".out", out))
}

func limited(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// must ends the test if a call has failed: must(call())(t).
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

func withGoAMQP(tour tour) {
	t, ctx := tour.t, limited(tour.t)
	tour.walk(func() goClient {
		conn := must(amqp.Dial(ctx, tour.url, nil))(t)
		session := must(conn.NewSession(ctx, nil))(t)
		return goClient{
			send: func(queue string, m *amqp.Message) amqp.DeliveryState {
				target := "/queues/" + queue
				if queue == "" {
					target = "/exchanges/amq.direct/" + tour.queue
				}
				receipt := must(must(session.NewSender(ctx, target, nil))(t).SendWithReceipt(ctx, m, nil))(t)
				return must(receipt.Wait(ctx))(t)
			},
			subscribe: func(queue string) func() goDelivery {
				receiver := must(session.NewReceiver(ctx, "/queues/"+queue, &amqp.ReceiverOptions{Credit: 10}))(t)
				return func() goDelivery {
					m := must(receiver.Receive(ctx, nil))(t)
					return goDelivery{
						Message: m,
						accept:  func() error { return receiver.AcceptMessage(ctx, m) },
						reject:  func() error { return receiver.RejectMessage(ctx, m, nil) },
						release: func() error { return receiver.ReleaseMessage(ctx, m) },
						modify: func(isUndeliverable bool, annotations amqp.Annotations) error {
							return receiver.ModifyMessage(ctx, m, &amqp.ModifyMessageOptions{UndeliverableHere: isUndeliverable, Annotations: annotations})
						},
					}
				}
			},
			close: func() {
				require.NoError(t, session.Close(ctx))
				require.NoError(t, conn.Close())
			},
		}
	})
}

func withRabbitMQGoClient(tour tour) {
	t, ctx := tour.t, limited(tour.t)
	tour.walk(func() goClient {
		conn := must(rabbitmq.Dial(ctx, tour.url, nil))(t)
		return goClient{
			send: func(queue string, m *amqp.Message) amqp.DeliveryState {
				var target rabbitmq.ITargetAddress = &rabbitmq.QueueAddress{Queue: queue}
				if queue == "" {
					target = &rabbitmq.ExchangeAddress{Exchange: "amq.direct", Key: tour.queue}
				}
				return must(must(conn.NewPublisher(ctx, target, nil))(t).Publish(ctx, m))(t).Outcome
			},
			subscribe: func(queue string) func() goDelivery {
				consumer := must(conn.NewConsumer(ctx, queue, nil))(t)
				return func() goDelivery {
					d := must(consumer.Receive(ctx))(t)
					return goDelivery{
						Message: d.Message(),
						accept:  func() error { return d.Accept(ctx) },
						reject:  func() error { return d.Discard(ctx, nil) },
						release: func() error { return d.Requeue(ctx) },
						modify: func(isUndeliverable bool, annotations amqp.Annotations) error {
							if isUndeliverable {
								return d.DiscardWithAnnotations(ctx, annotations)
							}
							return d.RequeueWithAnnotations(ctx, annotations)
						},
					}
				}
			},
			close: func() { require.NoError(t, conn.Close(ctx)) },
		}
	})
}
