package migrate

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"
)

const (
	// redialPause is how long a failed dial answers for all who want a channel in that vhost.
	redialPause = 200 * time.Millisecond
	// closePatience bounds a goodbye, which a broker under an alarm does not read.
	closePatience = 5 * time.Second
	// rabbitCountPatience is how long RabbitMQ waits for a quorum queue's counts.
	rabbitCountPatience = 250 * time.Millisecond
	maxInspections      = 10
)

var errNoCount = errors.New("RabbitMQ does not count the queue in time")

// pool has a peer's connections for all but publishing, which an alarm could block.
type pool struct {
	mu      sync.Mutex
	byVHost map[string]*vhostConns
}

type vhostConns struct {
	// open has more than one only if the channels do not fit in one.
	open     []*amqp091.Connection
	failure  error
	failedAt time.Time
}

// openChannel returns a channel, whose end hands back all that was not acked on it.
func (p *peer) openChannel(ctx context.Context, vhost string) (*amqp091.Channel, error) {
	p.pool.mu.Lock()
	defer p.pool.mu.Unlock()
	conns := p.pool.byVHost[vhost]
	if conns == nil {
		conns = new(vhostConns)
		p.pool.byVHost[vhost] = conns
	}
	conns.open = slices.DeleteFunc(conns.open, (*amqp091.Connection).IsClosed)
	for _, conn := range conns.open {
		if ch, err := conn.Channel(); !errors.Is(err, amqp091.ErrChannelMax) {
			return ch, err
		}
	}
	if time.Since(conns.failedAt) < redialPause {
		return nil, conns.failure
	}
	conn, err := p.dial(ctx, vhost, amqp091.Table{})
	if err != nil {
		conns.failure, conns.failedAt = err, time.Now()
		return nil, err
	}
	conns.open = append(conns.open, conn)
	return conn.Channel()
}

// closeConns closes the pool's connections, but for those to the given vhosts.
func (p *peer) closeConns(except ...string) {
	p.pool.mu.Lock()
	defer p.pool.mu.Unlock()
	for vhost, conns := range p.pool.byVHost {
		if slices.Contains(except, vhost) {
			continue
		}
		for _, conn := range conns.open {
			hangUp(conn)
		}
		delete(p.pool.byVHost, vhost)
	}
}

// inspect returns a queue's exact counts of ready messages and of consumers, and renews its x-expires.
func (p *peer) inspect(ctx context.Context, vhost, name string) (amqp091.Queue, error) {
	ch, err := p.openChannel(ctx, vhost)
	if err != nil {
		return amqp091.Queue{}, err
	}
	defer hangUp(ch)
	return p.inspectOn(ch, name)
}

// inspectOn does not believe RabbitMQ's zeros if they come late. That is its answer for
// a quorum queue that is too busy to count, whatever messages and consumers that has.
func (p *peer) inspectOn(ch *amqp091.Channel, name string) (amqp091.Queue, error) {
	for range maxInspections {
		asked := time.Now()
		now, err := inspect(ch, name)
		if err != nil || p.isStowMQ() || now.Messages+now.Consumers > 0 || time.Since(asked) < rabbitCountPatience {
			return now, err
		}
	}
	return amqp091.Queue{}, errNoCount
}

func inspect(ch *amqp091.Channel, name string) (amqp091.Queue, error) {
	return ch.QueueDeclarePassive(name, false, false, false, false, nil)
}

// hangUp closes a connection or a channel. If that fails, the broker hands back
// what it has no ack for, and the count of what is left shows it.
func hangUp(c io.Closer) {
	if conn, ok := c.(*amqp091.Connection); ok {
		_ = conn.CloseDeadline(time.Now().Add(closePatience))
		return
	}
	_ = c.Close()
}
