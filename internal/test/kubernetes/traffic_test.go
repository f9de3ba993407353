//go:build helm

package kubernetes_test

import (
	"math/rand/v2"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/stowmq/stowmq/internal/test/e2e/amqptest"
)

// url logs in with the release's Secret, through the clients' Service.
func (k *kubelet) url(p *pod) string {
	login := k.secrets[name+"-auth"]
	return (&url.URL{Scheme: "amqp", User: url.UserPassword(login["username"], login["password"]), Host: k.serviceAddr(p, 5672)}).String()
}

// traffic is an application's publishers. They reconnect to any pod, since a
// Service goes on choosing one for a while after it has ceased to be ready.
type traffic struct {
	sent, confirmedCount atomic.Int64
	stopped              atomic.Bool
	publishers           sync.WaitGroup

	mu                sync.Mutex
	confirmed, nacked []string
}

func (k *kubelet) startTraffic(queue string) *traffic {
	tr := new(traffic)
	var urls []string
	for _, p := range k.pods {
		urls = append(urls, k.url(p))
	}
	for _, next := range urls {
		tr.publishers.Go(func() {
			for ; !tr.stopped.Load(); next = urls[rand.IntN(len(urls))] {
				tr.publish(next, queue)
				time.Sleep(20 * time.Millisecond)
			}
		})
	}
	k.t.Cleanup(tr.stop)
	return tr
}

// publish returns when its connection has ended.
func (tr *traffic) publish(url, queue string) {
	conn, err := amqp.Dial(url)
	if err != nil {
		return
	}
	defer conn.Close()
	ch, err := conn.Channel()
	if err != nil || ch.Confirm(false) != nil {
		return
	}
	// Unlike a deferred confirmation, this tells a nack from a closed channel.
	answers := ch.NotifyPublish(make(chan amqp.Confirmation, 1))
	for ; !tr.stopped.Load(); time.Sleep(2 * time.Millisecond) {
		body := strconv.FormatInt(tr.sent.Add(1), 10)
		if ch.Publish("", queue, false, false, amqptest.Persistent(body)) != nil {
			return
		}
		answer, isOpen := <-answers
		if !isOpen {
			return
		}
		tr.note(body, answer.Ack)
	}
}

func (tr *traffic) note(body string, isConfirmed bool) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if isConfirmed {
		tr.confirmed = append(tr.confirmed, body)
		tr.confirmedCount.Add(1)
	} else {
		tr.nacked = append(tr.nacked, body)
	}
}

func (k *kubelet) awaitConfirms(tr *traffic) {
	k.t.Helper()
	wanted := tr.confirmedCount.Load() + 100
	k.await("more publishes are confirmed", func() bool { return tr.confirmedCount.Load() >= wanted })
}

func (tr *traffic) stop() {
	tr.stopped.Store(true)
	tr.publishers.Wait()
}
