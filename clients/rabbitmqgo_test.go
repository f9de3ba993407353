//go:build clients

package clients

import (
	"context"
	"os"
	"strconv"
	"testing"

	"github.com/Azure/go-amqp"
	rabbitmq "github.com/rabbitmq/rabbitmq-amqp-go-client/pkg/rabbitmqamqp"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

// TestRabbitMQGoClient covers what RabbitMQ's own library has beyond the protocol.
func TestRabbitMQGoClient(t *testing.T) {
	url, ctx := os.Getenv(urlEnv), limited(t)
	if url == "" {
		url = proc.Start(t, proc.Options{}).URL
	}
	conn := must(rabbitmq.Dial(ctx, url, nil))(t)
	defer func() { require.NoError(t, conn.Close(ctx)) }()
	management := conn.Management()
	declare := func(t *testing.T, queue rabbitmq.IQueueSpecification) *rabbitmq.AmqpQueueInfo {
		info := must(management.DeclareQueue(ctx, queue))(t)
		t.Cleanup(func() { require.NoError(t, management.DeleteQueue(ctx, info.Name())) })
		return info
	}

	t.Run("management", func(t *testing.T) {
		name := uniqueName()
		require.Equal(t, rabbitmq.Quorum, declare(t, &rabbitmq.QuorumQueueSpecification{Name: name, DeliveryLimit: 3}).Type())
		must(management.DeclareExchange(ctx, &rabbitmq.TopicExchangeSpecification{Name: name}))(t)
		defer func() { require.NoError(t, management.DeleteExchange(ctx, name)) }()
		binding := must(management.Bind(ctx, &rabbitmq.ExchangeToQueueBindingSpecification{SourceExchange: name, DestinationQueue: name, BindingKey: "order.*"}))(t)
		publisher := must(conn.NewPublisher(ctx, &rabbitmq.ExchangeAddress{Exchange: name, Key: "order.paid"}, nil))(t)
		require.IsType(t, &amqp.StateAccepted{}, must(publisher.Publish(ctx, durable("paid")))(t).Outcome)
		require.EqualValues(t, 1, must(management.QueueInfo(ctx, name))(t).MessageCount())
		require.Equal(t, 1, must(management.PurgeQueue(ctx, name))(t))
		require.NoError(t, management.Unbind(ctx, binding))
		require.IsType(t, &amqp.StateReleased{}, must(publisher.Publish(ctx, durable("paid")))(t).Outcome)

		_, err := management.DeclareQueue(ctx, &rabbitmq.ClassicQueueSpecification{Name: name})
		require.ErrorIs(t, err, rabbitmq.ErrPreconditionFailed)
		_, err = management.QueueInfo(ctx, name+".missing")
		require.ErrorIs(t, err, rabbitmq.ErrDoesNotExist)
	})

	t.Run("requests with a queue for replies", func(t *testing.T) {
		name := declare(t, &rabbitmq.ClassicQueueSpecification{Name: uniqueName()}).Name()
		responder := must(conn.NewResponder(ctx, rabbitmq.ResponderOptions{
			RequestQueue: name,
			Handler: func(context.Context, *amqp.Message) (*amqp.Message, error) {
				return amqp.NewMessage([]byte("pong")), nil
			},
		}))(t)
		defer func() { require.NoError(t, responder.Close(ctx)) }()
		requester := must(conn.NewRequester(ctx, &rabbitmq.RequesterOptions{RequestQueueName: name}))(t)
		defer func() { require.NoError(t, requester.Close(ctx)) }()
		for range 5 {
			require.NotNil(t, <-must(requester.Publish(ctx, requester.Message([]byte("ping"))))(t))
		}
	})

	t.Run("requests with direct replies", func(t *testing.T) {
		name := declare(t, &rabbitmq.ClassicQueueSpecification{Name: uniqueName()}).Name()
		// The library expects a reply only once its request is accepted, and drops one that overtakes that sync.
		expected := make(chan struct{})
		responder := must(conn.NewResponder(ctx, rabbitmq.ResponderOptions{
			RequestQueue: name,
			Handler: func(_ context.Context, request *amqp.Message) (*amqp.Message, error) {
				<-expected
				return amqp.NewMessage(append([]byte("re: "), request.GetData()...)), nil
			},
		}))(t)
		defer func() { require.NoError(t, responder.Close(ctx)) }()
		requester := must(conn.NewRequester(ctx, &rabbitmq.RequesterOptions{RequestQueueName: name, DirectReplyTo: true}))(t)
		defer func() { require.NoError(t, requester.Close(ctx)) }()
		replies := must(requester.Publish(ctx, requester.Message([]byte("ping"))))(t)
		close(expected)
		reply := <-replies
		require.NotNil(t, reply)
		require.Equal(t, "re: ping", string(reply.GetData()))
	})

	t.Run("streams", func(t *testing.T) {
		name := declare(t, &rabbitmq.StreamQueueSpecification{Name: uniqueName()}).Name()
		publisher := must(conn.NewPublisher(ctx, &rabbitmq.QueueAddress{Queue: name}, nil))(t)
		for n, region := range []string{"eu", "us", "eu", "us"} {
			m := rabbitmq.NewMessageWithFilter([]byte(strconv.Itoa(n)), region)
			m.Properties, m.ApplicationProperties = &amqp.MessageProperties{Subject: new("order." + region)}, map[string]any{"n": int64(n)}
			require.IsType(t, &amqp.StateAccepted{}, must(publisher.Publish(ctx, m))(t).Outcome)
		}
		for want, filter := range map[string]*rabbitmq.StreamFilterOptions{
			"0123": nil,
			"13":   {Values: []string{"us"}},
			"02":   {Properties: &amqp.MessageProperties{Subject: new("order.eu")}},
			"2":    {ApplicationProperties: map[string]any{"n": int64(2)}},
			"3":    {SQL: "n > 1 AND properties.subject LIKE '%.us'"},
		} {
			consumer := must(conn.NewConsumer(ctx, name, &rabbitmq.StreamConsumerOptions{Offset: &rabbitmq.OffsetFirst{}, StreamFilterOptions: filter}))(t)
			for _, body := range want {
				d := must(consumer.Receive(ctx))(t)
				require.Equal(t, string(body), string(d.Message().GetData()))
				require.Contains(t, d.Message().Annotations, "x-stream-offset")
				require.NoError(t, d.Accept(ctx))
			}
			require.NoError(t, consumer.Close(ctx))
		}
	})
}
