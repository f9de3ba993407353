package clustered

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
	"github.com/stowmq/stowmq/internal/test/e2e/checker"
)

const (
	keyedQueue    = "keyed"    // its consumers requeue and reject, and its dead letters are redriven
	serialQueue   = "serial"   // its active consumer keeps leaving
	billedQueue   = "billed"   // used only in transactions
	delayedQueue  = "delayed"  // behind the delayed exchange of the same name
	expiringQueue = "expiring" // it has no consumer
	redriveQueue  = "keyed.dead"
	deadQueue     = "dead"

	keyHeader   = "key"
	maxPriority = 2
	// noLimit is a delivery limit that no message reaches.
	noLimit = 1000
)

var workloadQueues = map[string]checker.Queue{
	keyedQueue:    {Deduplicates: true, OrdersByKey: true, Backoff: 40 * time.Millisecond, DeliveryLimit: 2, DeadLetterQueue: redriveQueue},
	serialQueue:   {Deduplicates: true, SingleActive: true},
	billedQueue:   {},
	delayedQueue:  {Deduplicates: true},
	expiringQueue: {TTL: 200 * time.Millisecond, DeadLetterQueue: deadQueue},
	redriveQueue:  {},
	deadQueue:     {},
}

func queueArguments(q checker.Queue) amqp.Table {
	args := amqp.Table{
		amqp.QueueTypeArg: amqp.QueueTypeQuorum, "x-max-priority": maxPriority, "x-delivery-limit": noLimit,
		"x-message-deduplication": q.Deduplicates, "x-single-active-consumer": q.SingleActive,
	}
	if q.OrdersByKey {
		args["x-message-group-header"] = keyHeader
	}
	if q.DeliveryLimit > 0 {
		args["x-delivery-limit"], args["x-delayed-retry-min"] = q.DeliveryLimit, q.Backoff.Milliseconds()
	}
	if q.TTL > 0 {
		args["x-message-ttl"] = q.TTL.Milliseconds()
	}
	if q.DeadLetterQueue != "" {
		args["x-dead-letter-exchange"], args["x-dead-letter-routing-key"] = "", q.DeadLetterQueue
		args["x-dead-letter-strategy"], args["x-overflow"] = "at-least-once", "reject-publish"
	}
	return args
}

// workload is clients that use every delivery feature at once, and record what
// they see. After any error a client connects again, to any node.
type workload struct {
	*cluster
	seed      uint64
	began     time.Time
	history   checker.History
	addresses addressBook

	started   uint64 // clients
	producers clientGroup
	consumers clientGroup
}

// clientGroup is clients that stop together.
type clientGroup struct {
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func (g *clientGroup) stop() {
	g.cancel()
	g.running.Wait()
}

func startWorkload(c *cluster, seed uint64) *workload {
	w := &workload{cluster: c, seed: seed, began: time.Now()}
	for _, g := range []*clientGroup{&w.producers, &w.consumers} {
		g.ctx, g.cancel = context.WithCancel(c.t.Context())
		c.t.Cleanup(g.stop)
	}
	w.announce(0, 1, 2)
	// The node that declares a queue is its first leader.
	for i, name := range slices.Sorted(maps.Keys(workloadQueues)) {
		c.dial(i%size).DurableQueue(name, queueArguments(workloadQueues[name]))
	}
	admin := c.dial(1)
	admin.Bind(delayedQueue, delayedQueue, admin.DurableExchange(delayedQueue, "x-delayed-message", amqp.Table{"x-delayed-type": "direct"}))

	for _, queue := range []string{keyedQueue, keyedQueue, serialQueue, serialQueue, delayedQueue, expiringQueue} {
		w.startClient(&w.producers, queue, (*client).publishWithConfirms)
	}
	w.startClient(&w.producers, billedQueue, (*client).publishInTransactions)
	w.startClient(&w.producers, redriveQueue, (*client).redrive)
	for range size {
		w.startClient(&w.consumers, keyedQueue, (*client).consumeAndFail)
		w.startClient(&w.consumers, serialQueue, (*client).consumeAndLeave)
		w.startClient(&w.consumers, billedQueue, (*client).consumeInTransactions)
	}
	w.startClient(&w.consumers, delayedQueue, (*client).consumeAll)
	w.startClient(&w.consumers, deadQueue, (*client).consumeAll)
	return w
}

func (w *workload) announce(nodes ...int) {
	for _, node := range nodes {
		n := w.nodes[node]
		w.addresses.set(node, nodeAddress{amqp: n.Addr, http: strings.TrimPrefix(n.HTTPURL, "http://")})
	}
}

// startClient repeats work, which uses one connection, until the group stops.
func (w *workload) startClient(g *clientGroup, queue string, work func(*client, context.Context) error) {
	w.started++
	c := &client{
		name: fmt.Sprint(queue, "-", w.started), queue: queue, node: int(w.started % size),
		history: &w.history, addresses: &w.addresses, random: rand.New(rand.NewPCG(w.seed, w.started)),
	}
	g.running.Go(func() {
		for g.ctx.Err() == nil {
			ctx, hangUp := context.WithCancel(g.ctx)
			_ = work(c, ctx) // faults cause errors of every kind, and the history shows any harm
			hangUp()
			c.node = c.random.IntN(size)
			time.Sleep(clientPace)
		}
	})
}

// await waits until the history has had, from now on, an event for each of some descriptions.
func (w *workload) await(wanted map[string]func(checker.Event) bool) {
	w.t.Helper()
	seen := len(w.history.Events())
	met := patiently(func() bool {
		events := w.history.Events()
		maps.DeleteFunc(wanted, func(_ string, matches func(checker.Event) bool) bool {
			return slices.ContainsFunc(events[seen:], matches)
		})
		seen = len(events)
		return len(wanted) == 0
	})
	if !met {
		w.t.Fatalf("timed out waiting for %q", slices.Sorted(maps.Keys(wanted)))
	}
}

// patiently allows for several elections in a row, and the timeouts of those who waited for them.
func patiently(condition func() bool) bool {
	for range 3 {
		if amqptest.Eventually(condition) {
			return true
		}
	}
	return false
}

// awaitService waits until every queue takes messages and gives them out.
func (w *workload) awaitService() {
	w.t.Helper()
	wanted := make(map[string]func(checker.Event) bool)
	for _, queue := range []string{keyedQueue, serialQueue, billedQueue, delayedQueue, expiringQueue} {
		wanted["a confirm for "+queue] = func(e checker.Event) bool { return e.Kind == checker.Confirmed && e.Queue == queue }
	}
	for _, queue := range []string{keyedQueue, serialQueue, billedQueue, delayedQueue, deadQueue} {
		wanted["a delivery from "+queue] = func(e checker.Event) bool { return e.Kind == checker.Delivered && e.Queue == queue }
	}
	w.await(wanted)
}

// awaitEveryFeature keeps the test from passing because something never happened.
func (w *workload) awaitEveryFeature() {
	w.t.Helper()
	wanted := map[string]func(checker.Event) bool{
		"a retry":         func(e checker.Event) bool { return e.Queue == keyedQueue && e.Attempts > 0 },
		"a takeover":      func(e checker.Event) bool { return e.Queue == serialQueue && e.Redelivered },
		"a rollback":      func(e checker.Event) bool { return e.Kind == checker.RolledBack },
		"a committed ack": func(e checker.Event) bool { return e.Kind == checker.AckCommitted },
	}
	for _, death := range []string{checker.DeathRejected, checker.DeathExpired, checker.DeathDeliveryLimit} {
		wanted["a redrive after "+death] = func(e checker.Event) bool { return e.Queue == keyedQueue && e.Death == death }
	}
	w.await(wanted)
	w.awaitService()
}

// drain stops the publishers, and lets the consumers empty the queues. If a message
// never comes it gives up, and leaves the checker to say which.
func (w *workload) drain() {
	w.producers.stop()
	w.startClient(&w.consumers, redriveQueue, (*client).consumeAll)
	patiently(func() bool {
		violations := checker.Check(workloadQueues, w.history.Events())
		return !slices.ContainsFunc(violations, func(v checker.Violation) bool { return v.Rule == checker.Lost })
	})
	// What is left can only be unconfirmed messages and duplicates, which the checker must see too.
	inspector := w.dial(0)
	for queue := range workloadQueues {
		inspector.AwaitDepth(queue, 0)
	}
	w.consumers.stop()
}

// report fails the test for violations, and tells the story of the first few of each rule.
func (w *workload) report(violations []checker.Violation) {
	events := w.history.Events()
	kinds := make(map[checker.Kind]int)
	for _, e := range events {
		kinds[e.Kind]++
	}
	w.t.Logf("%d publishes, %d confirms, %d deliveries, %d requeues, %d rejects", kinds[checker.Sent], kinds[checker.Confirmed],
		kinds[checker.Delivered], kinds[checker.Requeued], kinds[checker.Rejected])
	counts := make(map[checker.Rule]int)
	for _, v := range violations {
		counts[v.Rule]++
		if counts[v.Rule] > 3 {
			continue
		}
		story := v.String()
		for _, e := range events {
			if e.Body == v.Body {
				story += fmt.Sprintf("\n%s: %v", w.timeOf(e.At), e)
			}
		}
		w.t.Log(story)
	}
	if len(violations) > 0 {
		w.t.Errorf("broken promises: %v", counts)
	}
}

// timeOf gives the time of day too, which is what the nodes log.
func (w *workload) timeOf(at time.Time) string {
	return fmt.Sprintf("%s (+%.3f s)", at.Format("15:04:05.000"), at.Sub(w.began).Seconds())
}
