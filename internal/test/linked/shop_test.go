//go:build links

package linked

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

const (
	shopExchange = "orders"
	// A pipeline publishes a batch in each tick, and waits for its confirms.
	batchSize = 5
	batchTick = 10 * time.Millisecond
)

// pipeline is one queue's publisher and consumer, which can be stopped and pointed at another broker.
// The queue's name is the routing key.
type pipeline struct {
	t                           *testing.T
	queue                       string
	stopPublisher, stopConsumer func()

	mu        sync.Mutex
	confirmed int
	received  []int
	// delays are from each publish to its delivery.
	delays []time.Duration
}

func (p *pipeline) startPublisher(url string) {
	c := amqptest.Dial(p.t, url)
	require.NoError(p.t, c.Confirm(false))
	ctx, cancel := context.WithCancel(p.t.Context())
	var publishing sync.WaitGroup
	publishing.Go(func() {
		for ticks := time.Tick(batchTick); ctx.Err() == nil && p.publishBatch(c); {
			<-ticks
		}
	})
	p.stopPublisher = func() {
		cancel()
		publishing.Wait()
	}
	p.t.Cleanup(p.stopPublisher)
}

func (p *pipeline) publishBatch(c *amqptest.Client) bool {
	var confirms []*amqp.DeferredConfirmation
	for i := range batchSize {
		confirm, err := c.PublishWithDeferredConfirm(shopExchange, p.queue, false, false, amqp.Publishing{
			DeliveryMode: amqp.Persistent, MessageId: strconv.Itoa(p.confirmed + i), Headers: amqp.Table{"sent": time.Now().UnixNano()}, Body: make([]byte, 1024),
		})
		if !assert.NoError(p.t, err) {
			return false
		}
		confirms = append(confirms, confirm)
	}
	for _, confirm := range confirms {
		if !assert.True(p.t, confirm.Wait(), "an order was refused") {
			return false
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.confirmed += batchSize
	return true
}

func (p *pipeline) startConsumer(url string) {
	c := amqptest.Dial(p.t, url)
	require.NoError(p.t, c.Qos(50, 0, false))
	deliveries := c.Subscribe(p.queue, "shop", nil)
	var consuming sync.WaitGroup
	consuming.Go(func() {
		for d := range deliveries {
			p.receive(&d)
		}
	})
	p.stopConsumer = sync.OnceFunc(func() {
		assert.NoError(p.t, c.Cancel("shop", false))
		consuming.Wait()
		assert.NoError(p.t, c.Close())
	})
	p.t.Cleanup(p.stopConsumer)
}

func (p *pipeline) receive(d *amqp.Delivery) {
	n, err := strconv.Atoi(d.MessageId)
	sent, _ := d.Headers["sent"].(int64)
	assert.NoError(p.t, err)
	assert.Equal(p.t, p.queue, d.RoutingKey)
	assert.NoError(p.t, d.Ack(false))
	p.mu.Lock()
	defer p.mu.Unlock()
	p.received, p.delays = append(p.received, n), append(p.delays, time.Since(time.Unix(0, sent)))
}

func (p *pipeline) counts() (confirmed, received int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.confirmed, len(p.received)
}

// awaitOrders waits until the consumer has all that is confirmed, and so many more.
func (p *pipeline) awaitOrders(more int) {
	p.t.Helper()
	confirmed, _ := p.counts()
	require.True(p.t, amqptest.Eventually(func() bool {
		_, received := p.counts()
		return received >= confirmed+more
	}), "the orders of %s are stuck", p.queue)
}

// logDelays tells of the deliveries since it was last called.
func (p *pipeline) logDelays(stage string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	slices.Sort(p.delays)
	at := func(percent int) time.Duration {
		return p.delays[(len(p.delays)-1)*percent/100].Round(100 * time.Microsecond)
	}
	if len(p.delays) > 0 {
		p.t.Logf("%s, %s: %d orders, delayed by %v at the median, %v at p99 and %v at most", stage, p.queue, len(p.delays), at(50), at(99), at(100))
	}
	p.delays = nil
}

// verify ends the traffic. Each order must have come once, and in its turn.
func (p *pipeline) verify() {
	p.t.Helper()
	p.stopPublisher()
	p.awaitOrders(0)
	p.stopConsumer()
	for i, n := range p.received {
		require.Equal(p.t, i, n, "in %s", p.queue)
	}
	require.Len(p.t, p.received, p.confirmed)
}
