package amqptest

import (
	"context"
	"fmt"
	"testing"

	amqp10 "github.com/Azure/go-amqp"
	"github.com/stretchr/testify/require"
)

// Client10 is one session of a connection over AMQP 1.0.
type Client10 struct {
	*amqp10.Session
	// Context is for the library's calls, and ends if the test hangs.
	Context context.Context

	t testing.TB
}

// Dial10 opens a connection, which is closed when the test ends, and a session on it.
func Dial10(t testing.TB, url string) *Client10 {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 4*Patience)
	t.Cleanup(cancel)
	conn, err := amqp10.Dial(ctx, url, nil)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	session, err := conn.NewSession(ctx, nil)
	require.NoError(t, err)
	return &Client10{session, ctx, t}
}

// Durable10 returns a durable message.
func Durable10(body string) *amqp10.Message {
	return &amqp10.Message{Header: &amqp10.MessageHeader{Durable: true}, Data: [][]byte{[]byte(body)}}
}

// bareMessage returns the encoded parts of a message that no broker may change. Its maps must have one entry at most,
// since the library writes them in any order.
func bareMessage(t testing.TB, m *amqp10.Message) string {
	t.Helper()
	encoded, err := (&amqp10.Message{
		Properties: m.Properties, ApplicationProperties: m.ApplicationProperties, Data: m.Data, Value: m.Value, Sequence: m.Sequence, Footer: m.Footer,
	}).MarshalBinary()
	require.NoError(t, err)
	return string(encoded)
}

// Sender attaches a link to a target.
func (c *Client10) Sender(target string) *amqp10.Sender {
	c.t.Helper()
	sender, err := c.NewSender(c.Context, target, nil)
	require.NoError(c.t, err)
	return sender
}

// Accepted waits for a message's outcome, and returns an error for any but accepted. Any goroutine may call it.
func (c *Client10) Accepted(receipt amqp10.SendReceipt) error {
	outcome, err := receipt.Wait(c.Context)
	if _, ok := outcome.(*amqp10.StateAccepted); err == nil && !ok {
		return fmt.Errorf("the outcome is %v", outcome)
	}
	return err
}

// Send has each message accepted.
func (c *Client10) Send(target string, messages ...*amqp10.Message) {
	c.t.Helper()
	sender := c.Sender(target)
	for _, m := range messages {
		receipt, err := sender.SendWithReceipt(c.Context, m, nil)
		require.NoError(c.t, err)
		require.NoError(c.t, c.Accepted(receipt))
	}
	require.NoError(c.t, sender.Close(c.Context))
}

// Receiver attaches a link to a queue.
func (c *Client10) Receiver(queue string, filters ...amqp10.LinkFilter) *amqp10.Receiver {
	c.t.Helper()
	receiver, err := c.NewReceiver(c.Context, "/queues/"+queue, &amqp10.ReceiverOptions{Credit: 100, Filters: filters})
	require.NoError(c.t, err)
	return receiver
}

// Receive expects messages with the bare messages of those given, and settles none.
func (c *Client10) Receive(from *amqp10.Receiver, want ...*amqp10.Message) (got []*amqp10.Message) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.Context, Patience)
	defer cancel()
	for i, sent := range want {
		m, err := from.Receive(ctx, nil)
		require.NoError(c.t, err, "message %d", i)
		require.Equal(c.t, bareMessage(c.t, sent), bareMessage(c.t, m), "message %d", i)
		got = append(got, m)
	}
	return got
}

// Manager attaches the links for management. Its result makes a request, which fails unless its
// status is one of success. Any one goroutine may call that.
func (c *Client10) Manager() func(verb, path string, body any) error {
	c.t.Helper()
	const name, address = "management", "/management"
	settled, paired := amqp10.SenderSettleModeSettled.Ptr(), map[string]any{"paired": true}
	requests, err := c.NewSender(c.Context, address, &amqp10.SenderOptions{Name: name, SourceAddress: address, SettlementMode: settled, Properties: paired})
	require.NoError(c.t, err)
	replies, err := c.NewReceiver(c.Context, address, &amqp10.ReceiverOptions{
		Name: name, TargetAddress: address, RequestedSenderSettleMode: settled, Properties: paired, Credit: 10,
	})
	require.NoError(c.t, err)
	return func(verb, path string, body any) error {
		request := &amqp10.Message{Properties: &amqp10.MessageProperties{MessageID: path, Subject: &verb, To: &path, ReplyTo: new("$me")}, Value: body}
		if err := requests.Send(c.Context, request, nil); err != nil {
			return err
		}
		reply, err := replies.Receive(c.Context, nil)
		if err != nil {
			return err
		}
		if status := *reply.Properties.Subject; status[0] != '2' {
			return fmt.Errorf("%s %v", status, reply.Value)
		}
		return replies.AcceptMessage(c.Context, reply)
	}
}
