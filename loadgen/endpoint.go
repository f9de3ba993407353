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
