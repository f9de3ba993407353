package loadgen

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/rabbitmq/amqp091-go"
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

// endpoint is a broker to connect to.
type endpoint struct {
	url     string
	uri     amqp091.URI
	timeout time.Duration
}

func parseEndpoint(rawURL string, timeout time.Duration) (endpoint, error) {
	// The second URL would be taken for a vhost, and an error would show its password.
	if strings.Contains(rawURL, ",amqp://") || strings.Contains(rawURL, ",amqps://") {
		return endpoint{}, errors.New("give each URL separately, not in a list with commas")
	}
	uri, err := amqp091.ParseURI(rawURL)
	if _, ok := errors.AsType[*url.Error](err); ok {
		err = errors.New("malformed") // the error itself would repeat the password
	}
	if err != nil {
		return endpoint{}, fmt.Errorf("the URL must look like amqp://user:password@host:5672/vhost: %w", err)
	}
	return endpoint{rawURL, uri, timeout}, nil
}

func (e endpoint) address() string { return net.JoinHostPort(e.uri.Host, strconv.Itoa(e.uri.Port)) }

// dial returns a socket whose deadline bounds the handshake.
func (e endpoint) dial(ctx context.Context) (*net.TCPConn, error) {
	dialer := net.Dialer{Timeout: e.timeout}
	conn, err := dialer.DialContext(ctx, "tcp", e.address())
	if err != nil {
		return nil, fmt.Errorf("cannot reach a broker at %s: %w", e.address(), err)
	}
	_ = conn.SetDeadline(time.Now().Add(e.timeout)) // fails only on a closed socket
	return conn.(*net.TCPConn), nil
}

// abort closes a socket and discards what it has not sent, so that the broker
// is not still busy with it during the next run.
func abort(socket *net.TCPConn) {
	_ = socket.SetLinger(0)
	_ = socket.Close()
}

func (e endpoint) driver(name Driver) (driver, error) {
	switch {
	case name == DriverAMQP091:
		return libraryDriver{e}, nil
	case name != DriverLean && name != DriverAMQP10:
		return nil, fmt.Errorf("driver must be amqp091, lean or amqp10, not %q", name)
	case e.uri.Scheme != "amqp":
		return nil, fmt.Errorf("the %s driver does not speak TLS: use the amqp091 driver", name)
	case name == DriverAMQP10:
		return lean10Driver{e}, nil
	default:
		return leanDriver{e}, nil
	}
}
