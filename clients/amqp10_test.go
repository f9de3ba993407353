//go:build clients

package clients

import (
	"io"
	"os"
	"testing"

	amqp091 "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

// largeBody is the size of a message that takes several frames.
const largeBody = 300_000

// A tour is what every AMQP 1.0 library goes through, with queues that a 0-9-1 client has declared:
//
//  1. It accepts the message that this client has left in QUEUE.in, and checks its properties.
//  2. It is told "rejected" by QUEUE.full, and "released" by an exchange that routes nowhere.
//  3. It sends "accept", "reject", "retry" and a large message to the quorum queue QUEUE.work, and receives
//     them. It accepts the first and the last, and rejects the second. The third it releases, then
//     gives back as modified with an annotation, and at last modifies as undeliverable. Only RabbitMQ
//     keeps the annotation, and only StowMQ counts the release as a delivery.
//  4. It sends "survivor" and disconnects, and the broker is killed and restarted. It finds only that one.
//  5. It sends a message with properties to QUEUE.out, for the 0-9-1 client.
type tour struct {
	t          *testing.T
	url, queue string
	restart    func()
	isRabbitMQ bool
}

func TestAMQP10Clients(t *testing.T) {
	for name, walk := range map[string]func(tour){
		"rabbitmq-amqp-go-client": withRabbitMQGoClient,
		"go-amqp":                 withGoAMQP,
		"rhea":                    program("node", "node/with_rhea.mjs"),
		"proton":                  program(python, "python/with_proton.py"),
	} {
		t.Run(name, func(t *testing.T) {
			tour := newTour(t)
			walk(tour)
			tour.checkWhatIsLeft()
		})
	}
}

func newTour(t *testing.T) tour {
	tour := tour{t: t, url: os.Getenv(urlEnv), queue: uniqueName(), restart: func() {}}
	if tour.url == "" {
		broker := proc.Start(t, proc.Options{})
		broker.Args = []string{"--amqp-addr", broker.Addr}
		tour.url, tour.restart = broker.URL, func() {
			broker.Kill()
			broker.Restart()
		}
	}
	c := amqptest.Dial(t, tour.url)
	tour.isRabbitMQ = c.Conn.Properties["product"] == "RabbitMQ"
	for suffix, arguments := range map[string]amqp091.Table{
		".in": nil, ".out": nil, ".dead": nil,
		".full": {"x-max-length": 0, "x-overflow": "reject-publish"},
		".work": {"x-queue-type": "quorum", "x-dead-letter-exchange": "", "x-dead-letter-routing-key": tour.queue + ".dead"},
	} {
		removeAfter(t, tour.url, c.DurableQueue(tour.queue+suffix, arguments))
	}
	c.SendMessages("", tour.queue+".in", amqp091.Publishing{
		DeliveryMode: amqp091.Persistent, MessageId: "order-1", CorrelationId: "cart-1", ContentType: "text/plain",
		Headers: amqp091.Table{"who": "Zoë"}, Body: []byte("from 0-9-1"),
	})
	return tour
}

func (tour tour) checkWhatIsLeft() {
	t, c := tour.t, amqptest.Dial(tour.t, tour.url)
	got := c.Expect(tour.queue+".out", "from 1.0")[0]
	require.Equal(t, []string{"order-2", "cart-2", "text/plain"}, []string{got.MessageId, got.CorrelationId, got.ContentType})
	require.Equal(t, amqp091.Persistent, got.DeliveryMode)
	require.Equal(t, "Zoë", got.Headers["who"])
	for _, letter := range c.Expect(tour.queue+".dead", "reject", "retry") {
		require.Equal(t, "rejected", letter.Headers["x-first-death-reason"])
	}
	c.Expect(tour.queue + ".in")
	c.Expect(tour.queue + ".work")
}

// program is a tour in another language. It prints one line for the restart, and reads one when that is over.
func program(command ...string) func(tour) {
	return func(tour tour) {
		restarts := 0
		runProgram(tour.t, tour.url, tour.queue, command, func(line string, reply io.Writer) {
			require.Equal(tour.t, "restart the broker", line)
			tour.restart()
			restarts++
			_, err := io.WriteString(reply, "restarted\n")
			require.NoError(tour.t, err)
		})
		require.Equal(tour.t, 1, restarts)
	}
}
