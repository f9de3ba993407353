package clustered

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/test/e2e/checker"
)

const (
	// A publisher sends a batch at each pace, which leaves a small machine room for the nodes.
	clientPace  = 25 * time.Millisecond
	clientBatch = 4
	prefetch    = 10
	// poisonSuffix ends the body of a message that its consumers requeue until it dies.
	poisonSuffix = "poison"
)

// addressBook says where the nodes listen. A node's entry is cleared before it is
// killed, since the system may give its ports to somebody else.
type addressBook struct {
	mu    sync.RWMutex
	nodes [size]nodeAddress
}

type nodeAddress struct{ amqp, http string }

func (b *addressBook) set(node int, address nodeAddress) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.nodes[node] = address
}

// dial returns a socket to one of a node's ports, which is closed when ctx ends.
func (b *addressBook) dial(ctx context.Context, node int, port func(nodeAddress) string) (net.Conn, error) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	addr := port(b.nodes[node])
	if addr == "" {
		return nil, errors.New("the node is down")
	}
	socket, err := net.DialTimeout("tcp", addr, time.Second)
	if err == nil {
		context.AfterFunc(ctx, func() { socket.Close() })
	}
	return socket, err
}

// client is a publisher or a consumer of a workload. It belongs to one goroutine.
type client struct {
	name, queue string
	node        int
	history     *checker.History
	addresses   *addressBook
	random      *rand.Rand

	conn          *amqp.Connection
	subscriptions int
	composed      int
	unconfirmed   []checker.Event
}

func (c *client) connect(ctx context.Context) (*amqp.Channel, error) {
	socket, err := c.addresses.dial(ctx, c.node, func(a nodeAddress) string { return a.amqp })
	if err != nil {
		return nil, err
	}
	c.conn, err = amqp.Open(socket, amqp.Config{
		SASL: []amqp.Authentication{&amqp.PlainAuth{Username: "guest", Password: "guest"}}, Vhost: "/", Locale: "en_US",
	})
	if err != nil {
		return nil, err
	}
	return c.conn.Channel()
}

func (c *client) record(kind checker.Kind, events ...checker.Event) {
	for _, e := range events {
		e.Kind = kind
		c.history.Record(e)
	}
}

func (c *client) oneIn(n int) bool { return c.random.IntN(n) == 0 }

func (c *client) compose() checker.Event {
	c.composed++
	m := checker.Event{Client: c.name, Queue: c.queue, Body: fmt.Sprint(c.name, "/", c.composed), Priority: uint8(c.random.IntN(maxPriority + 1))}
	switch c.queue {
	case keyedQueue:
		m.Key = fmt.Sprint("k", c.random.IntN(16))
		if c.oneIn(40) {
			m.Body += " " + poisonSuffix
			m.TTL = time.Duration(c.random.IntN(2)) * 60 * time.Millisecond // which ends before its second wait does
		}
	case delayedQueue:
		m.Delay = time.Duration(1+c.random.IntN(3)) * 300 * time.Millisecond
	}
	return m
}

func (c *client) send(ch *amqp.Channel, m checker.Event) (*amqp.DeferredConfirmation, error) {
	exchange := ""
	p := amqp.Publishing{DeliveryMode: amqp.Persistent, MessageId: m.Body, Priority: m.Priority, Headers: amqp.Table{}, Body: []byte(m.Body)}
	if m.Key != "" {
		p.Headers[keyHeader] = m.Key
	}
	if m.Delay > 0 {
		exchange, p.Headers["x-delay"] = delayedQueue, m.Delay.Milliseconds()
	}
	if m.TTL > 0 {
		p.Expiration = strconv.FormatInt(m.TTL.Milliseconds(), 10)
	}
	c.record(checker.Sent, m)
	return ch.PublishWithDeferredConfirm(exchange, m.Queue, false, false, p)
}

// publishWithConfirms sends each message until it is confirmed.
func (c *client) publishWithConfirms(ctx context.Context) error {
	ch, err := c.connect(ctx)
	if err != nil {
		return err
	}
	if err := ch.Confirm(false); err != nil {
		return err
	}
	for {
		for len(c.unconfirmed) < 2*clientBatch {
			c.unconfirmed = append(c.unconfirmed, c.compose())
		}
		// The batch is spread over the pace, so that a fault finds its messages at different stages.
		var answers []*amqp.DeferredConfirmation
		for _, m := range c.unconfirmed {
			answer, err := c.send(ch, m)
			if err != nil {
				return err
			}
			answers = append(answers, answer)
			time.Sleep(clientPace / clientBatch)
		}
		var again []checker.Event
		for i, answer := range answers {
			if acked, _ := answer.WaitContext(ctx); acked {
				c.record(checker.Confirmed, c.unconfirmed[i])
			} else {
				again = append(again, c.unconfirmed[i])
			}
		}
		c.unconfirmed = again
	}
}

// publishInTransactions sends each message once.
func (c *client) publishInTransactions(ctx context.Context) error {
	ch, err := c.connect(ctx)
	if err != nil {
		return err
	}
	if err := ch.Tx(); err != nil {
		return err
	}
	for ; ; time.Sleep(clientPace) {
		var batch []checker.Event
		for i := range clientBatch {
			batch = append(batch, c.compose())
			if _, err := c.send(ch, batch[i]); err != nil {
				return err
			}
		}
		end, outcome := ch.TxCommit, checker.Confirmed
		if c.oneIn(5) {
			end, outcome = ch.TxRollback, checker.RolledBack
		}
		if err := end(); err != nil {
			return err
		}
		c.record(outcome, batch...)
	}
}

// redrive sends the dead letters back once, through the HTTP API.
func (c *client) redrive(ctx context.Context) error {
	time.Sleep(10 * clientPace)
	node := c.node
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		return c.addresses.dial(ctx, node, func(a nodeAddress) string { return a.http })
	}}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://localhost/api/queues/%2F/"+c.queue+"/redrive", strings.NewReader("{}"))
	if err != nil {
		return err
	}
	request.SetBasicAuth("guest", "guest")
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// delivery is one that has been recorded.
type delivery struct {
	amqp.Delivery
	event checker.Event
}

// consume connects, prepares the channel, and passes deliveries to handle until that or the channel fails.
func (c *client) consume(ctx context.Context, inTransactions bool, handle func(*amqp.Channel, delivery) error) error {
	ch, err := c.connect(ctx)
	if err != nil {
		return err
	}
	if inTransactions {
		err = ch.Tx()
	}
	if err := errors.Join(err, ch.Qos(prefetch, 0, false)); err != nil {
		return err
	}
	deliveries, err := ch.Consume(c.queue, "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	c.subscriptions++
	subscription := fmt.Sprintf("%s#%d@%s", c.name, c.subscriptions, nodeName(c.node))
	for d := range deliveries {
		e := checker.Event{Client: subscription, Queue: c.queue, Body: string(d.Body), Redelivered: d.Redelivered}
		if count, ok := d.Headers["x-delivery-count"].(int64); ok {
			e.Attempts = int(count)
		}
		if deaths, ok := d.Headers["x-death"].([]any); ok {
			e.Death = deaths[0].(amqp.Table)["reason"].(string)
		}
		c.record(checker.Delivered, e)
		if err := handle(ch, delivery{d, e}); err != nil {
			return err
		}
	}
	return amqp.ErrClosed
}

func (c *client) ack(d delivery) error {
	c.record(checker.Acked, d.event)
	return d.Ack(false)
}

func (c *client) consumeAll(ctx context.Context) error {
	return c.consume(ctx, false, func(_ *amqp.Channel, d delivery) error { return c.ack(d) })
}

// consumeAndFail requeues and rejects some of what it gets.
func (c *client) consumeAndFail(ctx context.Context) error {
	return c.consume(ctx, false, func(_ *amqp.Channel, d delivery) error {
		switch {
		case strings.HasSuffix(d.event.Body, poisonSuffix) && d.event.Death == "", c.oneIn(20):
			c.record(checker.Requeued, d.event)
			if c.oneIn(2) {
				return d.Reject(true)
			}
			return d.Nack(false, true)
		case c.oneIn(30):
			c.record(checker.Rejected, d.event)
			return d.Reject(false)
		default:
			return c.ack(d)
		}
	})
}

// consumeAndLeave now and then lets its prefetch fill, and goes without a cancel:
// it closes its channel or its connection, or only its socket.
func (c *client) consumeAndLeave(ctx context.Context) error {
	return c.consume(ctx, false, func(ch *amqp.Channel, d delivery) error {
		if !c.oneIn(150) {
			return c.ack(d)
		}
		time.Sleep(3 * clientPace)
		var err error
		switch c.random.IntN(3) {
		case 0:
			err = ch.Close()
		case 1:
			err = c.conn.Close()
		}
		return errors.Join(err, amqp.ErrClosed)
	})
}

func (c *client) consumeInTransactions(ctx context.Context) error {
	return c.consume(ctx, true, func(ch *amqp.Channel, d delivery) error {
		if err := errors.Join(c.ack(d), ch.TxCommit()); err != nil {
			return err
		}
		c.record(checker.AckCommitted, d.event)
		return nil
	})
}
