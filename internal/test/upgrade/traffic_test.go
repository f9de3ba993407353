package upgrade

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// traffic publishes to some queues through every node, and consumes some of them
// through every node. Its clients reconnect to their node for as long as it takes.
type traffic struct {
	stopPublishing context.CancelFunc
	publishers     sync.WaitGroup

	mu sync.Mutex
	// sent has the bodies, which are all different, and whether each was confirmed.
	sent     map[string]bool
	received map[string]bool
	// confirms and deliveries count by node's URL and queue.
	confirms, deliveries map[route]int
	routes               struct{ published, consumed []route }
}

type route struct{ url, queue string }

const (
	burst    = 10
	prefetch = 100
	pace     = 100 * time.Millisecond // which leaves a small machine room for the nodes
)

func startTraffic(t *testing.T, urls, queues []string) *traffic {
	w := &traffic{sent: map[string]bool{}, received: map[string]bool{}, confirms: map[route]int{}, deliveries: map[route]int{}}
	ctx, cancel := context.WithCancel(t.Context())
	w.stopPublishing = cancel
	for _, url := range urls {
		for _, queue := range queues {
			r := route{url, queue}
			w.routes.published = append(w.routes.published, r)
			w.publishers.Go(func() { keepConnected(ctx, url, func(ch *amqp.Channel) { w.publish(ctx, ch, r) }) })
		}
	}
	return w
}

// consume adds a consumer of each queue on every node, until the test ends.
func (w *traffic) consume(t *testing.T, urls []string, queues ...string) {
	for _, url := range urls {
		for _, queue := range queues {
			r := route{url, queue}
			w.routes.consumed = append(w.routes.consumed, r)
			go keepConnected(t.Context(), url, func(ch *amqp.Channel) { w.receive(ch, r) })
		}
	}
}

// keepConnected calls use with a new channel whenever it has returned.
func keepConnected(ctx context.Context, url string, use func(*amqp.Channel)) {
	for ; ctx.Err() == nil; time.Sleep(pace) {
		conn, err := amqp.Dial(url)
		if err != nil {
			continue
		}
		hangUp := func() { _ = conn.CloseDeadline(time.Now().Add(time.Second)) }
		keep := context.AfterFunc(ctx, hangUp)
		if ch, err := conn.Channel(); err == nil {
			use(ch)
		}
		keep()
		hangUp()
	}
}

func (w *traffic) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

func (w *traffic) publish(ctx context.Context, ch *amqp.Channel, r route) {
	for err := ch.Confirm(false); err == nil && ctx.Err() == nil; time.Sleep(pace) {
		pending := make(map[string]*amqp.DeferredConfirmation)
		for i := range uint8(burst) {
			var body string
			w.locked(func() {
				body = fmt.Sprint(r.queue, " ", len(w.sent))
				w.sent[body] = false
			})
			m := amqptest.Persistent(body)
			m.Priority = i // the first release's quorum queues have no stream for the higher ones
			pending[body], err = ch.PublishWithDeferredConfirm("", r.queue, false, false, m)
		}
		for body, confirm := range pending {
			if confirm != nil && confirm.Wait() {
				w.locked(func() {
					w.sent[body] = true
					w.confirms[r]++
				})
			}
		}
	}
}

func (w *traffic) receive(ch *amqp.Channel, r route) {
	if ch.Qos(prefetch, 0, false) != nil {
		return
	}
	deliveries, err := ch.Consume(r.queue, "", false, false, false, false, nil)
	if err != nil {
		return
	}
	for d := range deliveries {
		w.locked(func() {
			w.received[string(d.Body)] = true
			w.deliveries[r]++
		})
		_ = d.Ack(false) // if this fails, the message comes again
	}
}

// awaitProgress waits until every client has got further than what it could have had in flight.
func (w *traffic) awaitProgress(t *testing.T) {
	t.Helper()
	await := func(what string, routes []route, counts map[route]int, inFlight int) {
		goals := make(map[route]int)
		w.locked(func() {
			for _, r := range routes {
				goals[r] = counts[r] + inFlight + 1
			}
		})
		for r, goal := range goals {
			require.True(t, amqptest.Eventually(func() (reached bool) {
				w.locked(func() { reached = counts[r] >= goal })
				return reached
			}), "no %s for %v", what, r)
		}
	}
	await("confirms", w.routes.published, w.confirms, burst)
	await("deliveries", w.routes.consumed, w.deliveries, prefetch)
}

// requireNothingLost stops the publishers, and waits until all that was confirmed has been received.
func (w *traffic) requireNothingLost(t *testing.T) {
	t.Helper()
	w.stopPublishing()
	w.publishers.Wait()
	var lost []string
	for body, confirmed := range w.sent {
		if confirmed {
			lost = append(lost, body)
		}
	}
	anotherArrives := func() bool {
		before := len(lost)
		w.locked(func() { lost = slices.DeleteFunc(lost, func(body string) bool { return w.received[body] }) })
		return len(lost) < before
	}
	for len(lost) > 0 && amqptest.Eventually(anotherArrives) {
		time.Sleep(pace)
	}
	require.Empty(t, lost[:min(len(lost), 5)], "%d confirmed messages are lost", len(lost))
	w.locked(func() {
		for body := range w.received {
			_, wasSent := w.sent[body]
			require.True(t, wasSent, "%q was never sent", body)
		}
		t.Logf("%d messages were sent and %d received", len(w.sent), len(w.received))
	})
}
