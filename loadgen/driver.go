package loadgen

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Driver is the AMQP client that carries the messages. Declaring and deleting
// always go through amqp091-go.
type Driver string

// The drivers.
const (
	// DriverAMQP091 is github.com/rabbitmq/amqp091-go: what applications see.
	DriverAMQP091 Driver = "amqp091"
	// DriverLean batches its reads and writes, to find the broker's own limit.
	DriverLean Driver = "lean"
	// DriverAMQP10 is DriverLean over AMQP 1.0.
	DriverAMQP10 Driver = "amqp10"
)

const (
	clientName  = "StowMQ loadgen"
	consumerTag = "loadgen"
	// streamOffset says where the consumer of a stream starts.
	streamOffset = "x-stream-offset"
	// forever is a wait with no limit.
	forever time.Duration = -1
	// closeGrace is how long a connection gets to close politely.
	closeGrace = time.Second
)

var (
	errInterrupted = errors.New("the run has ended")
	errCancelled   = lostError{errors.New("the broker cancelled the consumer")}
)

// lostError is the end of a connection, a channel or a subscription. Unlike a
// breach of the protocol, it is something that reconnecting may cure.
type lostError struct{ error }

func (e lostError) Unwrap() error { return e.error }

func errConnectionEnded(cause error) error {
	return lostError{fmt.Errorf("the connection to the broker ended: %w", cause)}
}

// connection is what senders and receivers have in common.
type connection interface {
	// interrupt makes the goroutine that uses the connection return soon. It is
	// called once, from another goroutine.
	interrupt()
	// close is called once that goroutine has returned.
	close()
	// abort drops the connection at once. Any goroutine may call it, at any time.
	abort()
}

// sender is a publisher's connection.
type sender interface {
	connection
	// batchLimit is the most that one call to send should be given.
	batchLimit() int
	// send publishes the sequence numbers from from up to but not including to.
	send(from, to uint64) error
	// receive hands confirms to the publisher, waiting at most wait for the first.
	receive(wait time.Duration) error
}

// receiver is a consumer's connection.
type receiver interface {
	connection
	// consume hands deliveries to the consumer until it fails or is interrupted.
	consume(ctx context.Context) error
}

type driver interface {
	openSender(ctx context.Context, p *publisher) (sender, error)
	openReceiver(ctx context.Context, c *consumer) (receiver, error)
}
