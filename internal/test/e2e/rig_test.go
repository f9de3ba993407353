package e2e

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/e2e/proc"
)

func TestMain(m *testing.M) { proc.Main(m) }

// rig is a broker process of the test's own, and a client of it.
type rig struct {
	*amqptest.Client
	*require.Assertions

	t       *testing.T
	broker  *proc.Broker
	crashes bool // whether restart begins with SIGKILL
	twice   bool // whether restart ends with a second, clean restart
}

func newRig(t *testing.T) *rig {
	t.Helper()
	r := &rig{Assertions: require.New(t), t: t, broker: proc.Start(t, proc.Options{})}
	r.Client = r.dial()
	return r
}

func (r *rig) dial() *amqptest.Client {
	r.t.Helper()
	return amqptest.Dial(r.t, r.broker.URL)
}

// restart restarts the broker under its connected clients, and reconnects.
func (r *rig) restart() {
	r.t.Helper()
	if r.crashes {
		r.broker.Kill()
	}
	r.broker.Restart()
	if r.twice {
		r.broker.Restart()
	}
	r.Client = r.dial()
}

// letAcksLand gives acks and requeues, which nothing confirms, ten times the 100 ms that they may take to reach the
// disk. A clean stop needs no such time.
func (r *rig) letAcksLand() {
	r.t.Helper()
	r.Must(r.Qos(0, 0, false)) // the broker has read them
	if r.crashes {
		time.Sleep(time.Second)
	}
}

// acrossRestarts runs each case once for each kind of restart. The last kind shows that what was recovered from the
// log is also written to the next checkpoint.
func acrossRestarts(t *testing.T, cases map[string]func(*rig)) {
	t.Helper()
	for name, run := range cases {
		for _, kind := range []struct {
			name           string
			crashes, twice bool
		}{{"SIGTERM", false, false}, {"SIGKILL", true, false}, {"SIGKILL then SIGTERM", true, true}} {
			t.Run(name+"/"+kind.name, func(t *testing.T) {
				t.Parallel()
				r := newRig(t)
				r.crashes, r.twice = kind.crashes, kind.twice
				run(r)
			})
		}
	}
}

// deadLettering declares queue "dead", and queue "q" with args and the arguments that dead-letter into it.
func (r *rig) deadLettering(args amqp.Table) {
	r.t.Helper()
	args["x-dead-letter-exchange"], args["x-dead-letter-routing-key"] = "", r.DurableQueue("dead", nil)
	r.DurableQueue("q", args)
}

func transient(body string) amqp.Publishing {
	return amqp.Publishing{DeliveryMode: amqp.Transient, Body: []byte(body)}
}

func redelivered(deliveries []amqp.Delivery) []bool {
	flags := make([]bool, len(deliveries))
	for i := range deliveries {
		flags[i] = deliveries[i].Redelivered
	}
	return flags
}
