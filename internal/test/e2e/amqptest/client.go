// Package amqptest wraps amqp091-go for tests: each helper either succeeds or fails the test, and each wait has a
// deadline. It works with any AMQP 0-9-1 broker. Helpers belong to the test's goroutine; other goroutines use the
// embedded channel, which returns errors.
package amqptest

import (
	"errors"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"
)

// Patience bounds every wait. It is only ever reached by a failing test.
const Patience = 30 * time.Second

// Client is one channel of a connection.
type Client struct {
	*amqp.Channel
	Conn *amqp.Connection

	t          testing.TB
	closed     chan *amqp.Error
	confirming bool
}

// Dial opens a connection, which is closed when the test ends, and a channel on it.
func Dial(t testing.TB, url string) *Client {
	t.Helper()
	conn, err := amqp.Dial(url)
	require.NoError(t, err)
	// The library's calls have no deadlines. Closing the connection turns a missing reply into an error.
	hangUp := func() { _ = conn.CloseDeadline(time.Now().Add(Patience)) }
	watchdog := time.AfterFunc(8*Patience, hangUp) // longer than any test on a slow machine
	t.Cleanup(func() {
		watchdog.Stop()
		hangUp()
	})
	return open(t, conn)
}

// Sibling opens another channel on the same connection.
func (c *Client) Sibling() *Client {
	c.t.Helper()
	return open(c.t, c.Conn)
}

func open(t testing.TB, conn *amqp.Connection) *Client {
	t.Helper()
	ch, err := conn.Channel()
	require.NoError(t, err)
	return &Client{Channel: ch, Conn: conn, t: t, closed: ch.NotifyClose(make(chan *amqp.Error, 1))}
}

// Must fails the test if err is not nil.
func (c *Client) Must(err error) {
	c.t.Helper()
	require.NoError(c.t, err)
}

// CloseReason waits for the broker to close the channel or its connection, and returns why it did.
func (c *Client) CloseReason() *amqp.Error {
	c.t.Helper()
	return Next(c.t, c.closed)
}

// DurableQueue declares a durable queue and returns its name.
func (c *Client) DurableQueue(name string, args amqp.Table) string {
	c.t.Helper()
	_, err := c.QueueDeclare(name, true, false, false, false, args)
	c.Must(err)
	return name
}

// DurableExchange declares a durable exchange and returns its name.
func (c *Client) DurableExchange(name, kind string, args amqp.Table) string {
	c.t.Helper()
	c.Must(c.ExchangeDeclare(name, kind, true, false, false, false, args))
	return name
}

// Bind binds a queue to an exchange, without arguments.
func (c *Client) Bind(queue, key, exchange string) {
	c.t.Helper()
	c.Must(c.QueueBind(queue, key, exchange, false, nil))
}

// Inspect declares a queue passively.
func (c *Client) Inspect(queue string) amqp.Queue {
	c.t.Helper()
	q, err := c.QueueDeclarePassive(queue, false, false, false, false, nil)
	c.Must(err)
	return q
}

// Depth returns the number of ready messages in a queue.
func (c *Client) Depth(queue string) int {
	c.t.Helper()
	return c.Inspect(queue).Messages
}

// AwaitDepth waits until a queue has exactly n ready messages.
func (c *Client) AwaitDepth(queue string, n int) {
	c.t.Helper()
	if !Eventually(func() bool { return c.Depth(queue) == n }) {
		c.t.Fatalf("queue %q has %d ready messages, want %d", queue, c.Depth(queue), n)
	}
}

// HasQueue reports whether a queue exists. It asks on another channel, so a missing queue does not close this one.
func (c *Client) HasQueue(name string) bool {
	c.t.Helper()
	probe := c.Sibling()
	_, err := probe.QueueDeclarePassive(name, false, false, false, false, nil)
	return probe.found(err)
}

// HasExchange is HasQueue for an exchange.
func (c *Client) HasExchange(name string) bool {
	c.t.Helper()
	probe := c.Sibling()
	return probe.found(probe.ExchangeDeclarePassive(name, "direct", false, false, false, false, nil))
}

func (c *Client) found(err error) bool {
	c.t.Helper()
	if refusal, ok := errors.AsType[*amqp.Error](err); ok {
		// Another connection's exclusive queue is locked, so it exists.
		require.Contains(c.t, []int{amqp.NotFound, amqp.ResourceLocked}, refusal.Code, refusal.Reason)
		return refusal.Code == amqp.ResourceLocked
	}
	c.Must(err)
	c.Must(c.Close())
	return true
}

// Eventually polls cond on the calling goroutine, and reports whether it came true within Patience.
func Eventually(cond func() bool) bool {
	for deadline := time.Now().Add(Patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if cond() {
			return true
		}
	}
	return false
}

// Next waits for one value from ch.
func Next[T any](t testing.TB, ch <-chan T) T {
	t.Helper()
	var value T
	var ok bool
	select {
	case value, ok = <-ch:
		require.True(t, ok, "closed while waiting for a %T", value)
	case <-time.After(Patience):
		t.Fatalf("timed out waiting for a %T", value)
	}
	return value
}
