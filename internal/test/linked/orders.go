package linked

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

const (
	confirmWindow = 100
	// lastOrder is the body that follows all numbers.
	lastOrder = "last"
)

// Orders publishes numbered, persistent messages through any failure. It sends none twice,
// so every duplicate is a link's.
type Orders struct {
	t             *testing.T
	url           string
	exchange, key string
	stop          func()

	count     atomic.Int64
	confirmed []int // belongs to the publisher until it has stopped
}

// PublishOrders begins to publish to the broker at a URL, which must keep its port.
func PublishOrders(t *testing.T, url, exchange, key string) *Orders {
	o := &Orders{t: t, url: url, exchange: exchange, key: key}
	ctx, cancel := context.WithCancel(t.Context())
	var publishing sync.WaitGroup
	publishing.Go(func() {
		for next := 0; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			next = o.publishFrom(ctx, next)
		}
	})
	o.stop = func() {
		cancel()
		publishing.Wait()
	}
	t.Cleanup(o.stop)
	return o
}

// publishFrom uses one connection, and returns the first number that it has not used.
func (o *Orders) publishFrom(ctx context.Context, next int) int {
	conn, err := amqp.Dial(o.url)
	if err != nil {
		return next
	}
	defer func() { _ = conn.CloseDeadline(time.Now().Add(time.Second)) }() // the broker may be gone
	ch, err := conn.Channel()
	if err != nil || ch.Confirm(false) != nil {
		return next
	}
	// The pause grows, which bounds what a test has to read however long its brokers take to start.
	for ; ctx.Err() == nil; time.Sleep(time.Duration(next) * 10 * time.Microsecond) {
		first := next
		var confirms []*amqp.DeferredConfirmation
		for range confirmWindow {
			confirm, err := ch.PublishWithDeferredConfirm(o.exchange, o.key, false, false, amqptest.Persistent(strconv.Itoa(next)))
			next++
			if err != nil {
				return next
			}
			confirms = append(confirms, confirm)
		}
		for i, confirm := range confirms {
			if isAck, _ := confirm.WaitContext(ctx); isAck {
				o.confirmed = append(o.confirmed, first+i)
				o.count.Add(1)
			}
		}
	}
	return next
}

// AwaitMore waits until so many further orders have been confirmed.
func (o *Orders) AwaitMore(count int64) {
	o.t.Helper()
	goal := o.count.Load() + count
	require.True(o.t, amqptest.Eventually(func() bool { return o.count.Load() >= goal }), "the publisher is stuck")
}

// Verify stops publishing, and reads a queue to the end. It must have each confirmed order,
// with their first copies in order. It returns the number of duplicates.
func (o *Orders) Verify(url, queue string) (duplicates int) {
	o.t.Helper()
	o.stop()
	amqptest.Dial(o.t, o.url).Send(o.exchange, o.key, lastOrder)
	deliveries, err := amqptest.Dial(o.t, url).Consume(queue, "", true, false, false, false, nil)
	require.NoError(o.t, err)
	seen, newest := make(map[int]bool), -1
	for body := string(amqptest.Next(o.t, deliveries).Body); body != lastOrder; body = string(amqptest.Next(o.t, deliveries).Body) {
		n, err := strconv.Atoi(body)
		require.NoError(o.t, err)
		if seen[n] {
			duplicates++
			continue
		}
		require.Greater(o.t, n, newest, "an order has been overtaken")
		seen[n], newest = true, n
	}
	for _, n := range o.confirmed {
		require.True(o.t, seen[n], "order %d was confirmed, and is lost", n)
	}
	o.t.Logf("%d orders were confirmed, and %d came twice", len(o.confirmed), duplicates)
	return duplicates
}
