package cluster_test

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/server/servertest"
	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// activeConsumer is the single active consumer of a queue, about to leave.
type activeConsumer struct {
	socket  net.Conn
	conn    *amqp.Connection
	channel *amqp.Channel
}

// departures are the ways to go without basic.cancel. A consumer that is given
// a timeout needs to do nothing.
var departures = map[string]func(activeConsumer) error{
	"channel close":    func(a activeConsumer) error { return a.channel.Close() },
	"connection close": func(a activeConsumer) error { return a.conn.Close() },
	"cut socket":       func(a activeConsumer) error { return a.socket.Close() },
	"channel error":    func(a activeConsumer) error { return a.channel.Ack(1<<40, false) },
	"connection error": func(a activeConsumer) error { return a.channel.Publish("", "", false, true, amqp.Publishing{}) },
	"timeout":          nil,
}

// backlog is what the queue holds, and how much of it the active consumer may take.
type backlog struct{ count, size, prefetch int }

var backlogs = map[string]backlog{
	"held": {count: 30, prefetch: 10},
	// The shared limit leaves deliveries between the queue and the client.
	"on the way": {count: 30, prefetch: 10, size: 64 << 10},
}

// checkTakeover has the active consumer at url leave, and expects a standby to get all messages in order.
func checkTakeover(t *testing.T, home *amqptest.Client, url, queueType string, b backlog, leave func(activeConsumer) error) {
	queue := home.DurableQueue(t.Name(), amqp.Table{"x-queue-type": queueType, "x-single-active-consumer": true})
	var a activeConsumer
	var err error
	a.conn, err = amqp.DialConfig(url, amqp.Config{Dial: func(network, addr string) (_ net.Conn, err error) {
		a.socket, err = net.Dial(network, addr)
		return a.socket, err
	}})
	require.NoError(t, err)
	defer a.socket.Close()
	a.channel, err = a.conn.Channel()
	require.NoError(t, err)
	require.NoError(t, a.channel.Qos(b.prefetch, 0, false))
	var arguments amqp.Table
	if leave == nil {
		arguments = amqp.Table{"x-consumer-timeout": 300}
	}
	held, err := a.channel.Consume(queue, "", false, false, false, false, arguments)
	require.NoError(t, err)
	if b.size > 0 {
		require.NoError(t, a.channel.Qos(b.prefetch/2, 0, true))
	}
	standby := home.Sibling()
	standby.Must(standby.Qos(b.prefetch, 0, false))
	inherited := standby.Subscribe(queue, "", nil)

	bodies := amqptest.Numbers(0, b.count-1)
	for i := range bodies {
		bodies[i] += strings.Repeat(" ", b.size)
	}
	home.Send("", queue, bodies...)
	if leave != nil {
		amqptest.Next(t, held)
		require.NoError(t, leave(a))
	}
	for n := range b.count {
		d := amqptest.Next(t, inherited)
		require.Equal(t, strconv.Itoa(n), strings.TrimSpace(string(d.Body)))
		require.NoError(t, d.Ack(false))
	}
}

func checkTakeovers(t *testing.T, homeURL, consumerURL string) {
	for _, queueType := range []string{"classic", "quorum"} {
		for way, leave := range departures {
			for state, b := range backlogs {
				t.Run(fmt.Sprint(queueType, " ", way, " ", state), func(t *testing.T) {
					checkTakeover(t, amqptest.Dial(t, homeURL), consumerURL, queueType, b, leave)
				})
			}
		}
	}
}

func TestStandbyStartsAtTheFirstUnackedMessageOnALoneBroker(t *testing.T) {
	t.Parallel()
	b := servertest.Start(t, quiet)
	checkTakeovers(t, b.URL, b.URL)
}

func TestStandbyStartsAtTheFirstUnackedMessageInACluster(t *testing.T) {
	_, n0, n1, _ := three(t, quiet)
	checkTakeovers(t, n0.URL, n1.URL)
}

func TestStandbyStartsAtTheFirstUnackedMessageOfALostNode(t *testing.T) {
	for _, queueType := range []string{"classic", "quorum"} {
		t.Run(queueType, func(t *testing.T) {
			_, n0, n1, _ := three(t, quiet)
			checkTakeover(t, dial(t, n0), n1.URL, queueType, backlogs["on the way"], func(activeConsumer) error {
				n1.Isolate()
				return nil
			})
		})
	}
}
